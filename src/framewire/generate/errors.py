"""The two ways in which an accepted request can end without a result."""

from framewire.errors import FramewireError


class Cancelled(FramewireError):
    """The job was cancelled, the stream closed, or the engine shut down."""


class GenerationFailed(FramewireError):
    """The model could not be loaded, or raised an error of its own, which is the `__cause__`."""
