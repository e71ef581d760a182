"""The diffusers backend."""

from framewire.generate.pipelines.generator import PipelineGenerator
from framewire.generate.pipelines.loading import load_pipeline

__all__ = ["PipelineGenerator", "load_pipeline"]
