"""Sampling many videos: as a job that resumes, or as a step of a Ray Data pipeline."""

from framewire.batch.rows import FrameSampler
from framewire.batch.run import BatchResult, run_batch

__all__ = ["BatchResult", "FrameSampler", "run_batch"]
