"""Sampling many videos: as a job that resumes, or as a step of a Ray Data pipeline."""
