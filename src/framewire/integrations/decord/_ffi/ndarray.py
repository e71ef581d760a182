"""Where programs find the type of `cpu()`."""

from framewire.integrations.decord.ndarray import DECORDContext as DECORDContext
