"""Grading and `select="changes"`, measured on recordings of real programs."""
