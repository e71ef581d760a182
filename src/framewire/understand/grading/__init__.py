"""Grading a recording against a rubric."""
