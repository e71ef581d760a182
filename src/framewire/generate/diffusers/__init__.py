"""The diffusers backend."""

from framewire.generate.diffusers.generator import PipelineGenerator
from framewire.generate.diffusers.loading import load_pipeline

__all__ = ["PipelineGenerator", "load_pipeline"]
