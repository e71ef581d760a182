"""Our errors, each also of the built-in type that torchcodec raises in its place.

They are classes of this module, not made on demand, because a DataLoader's worker pickles an error's type.
"""

from framewire import errors


class WrongType(errors.InvalidRequest, TypeError):
    pass


class InvalidRequest(errors.InvalidRequest, RuntimeError):
    pass


class InvalidMedia(errors.InvalidMedia, RuntimeError, ValueError):
    """torchcodec has a ValueError for empty bytes and for a file with only sound."""


class SourceUnavailable(errors.SourceUnavailable, RuntimeError):
    pass


class SourceNotFound(errors.SourceNotFound, RuntimeError):
    pass


class AccessDenied(errors.AccessDenied, RuntimeError):
    pass


class LimitExceeded(errors.LimitExceeded, RuntimeError):
    pass


class DeadlineExceeded(errors.DeadlineExceeded, RuntimeError):
    pass


_BY_BASE: dict[type, type[errors.FramewireError]] = {
    kind.__bases__[0]: kind
    for kind in (
        InvalidRequest,
        InvalidMedia,
        SourceUnavailable,
        SourceNotFound,
        AccessDenied,
        LimitExceeded,
        DeadlineExceeded,
    )
}


def as_runtime_error(error: errors.FramewireError) -> errors.FramewireError:
    """An error of the reader as one that `except RuntimeError` catches too."""
    kind = type(error)
    if kind.__module__ != __name__ and not isinstance(error, IndexError):
        kind = next((_BY_BASE[base] for base in kind.__mro__ if base in _BY_BASE), kind)
    return kind(*error.args)
