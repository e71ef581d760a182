"""The errors that `framewire.generate` exports too. Its stub can only name modules of its own."""

from framewire.errors import Cancelled, GenerationFailed

__all__ = ["Cancelled", "GenerationFailed"]
