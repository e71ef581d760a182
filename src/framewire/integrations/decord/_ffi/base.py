"""decord's errors."""

from framewire.errors import FramewireError, InvalidRequest, LimitExceeded


class DECORDError(FramewireError, RuntimeError):
    """The video could not be opened or read. The `__cause__` is framewire's own error.

    decord raises a `RuntimeError` for some such files and a `DECORDError` for others, so this is both.
    """


class DECORDLimitReachedError(LimitExceeded):
    """More frames were lost to damage than `fault_tol` allows."""


class FailedCheck(InvalidRequest, AssertionError):
    """An argument that decord checks with `assert`. Callers know it by its two bases."""
