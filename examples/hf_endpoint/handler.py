"""The file that Hugging Face Inference Endpoints looks for at the root of a repository."""

from framewire import EndpointHandler

__all__ = ["EndpointHandler"]
