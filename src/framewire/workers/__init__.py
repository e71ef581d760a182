"""Where decoding runs, and how frames come back."""

from framewire.workers.loader import Loader, LoaderStats, QueueFull

__all__ = ["Loader", "LoaderStats", "QueueFull"]
