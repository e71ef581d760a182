"""The error tree. Foreign errors are translated into it once, where they arise.

FramewireError
├── InvalidRequest      the call's arguments make no sense
├── InvalidMedia        the bytes are not the media asked for, or are damaged under `strict=True`
├── SourceUnavailable   the bytes could not be had; for a missing file, it is also a FileNotFoundError
├── AccessDenied        the access policy forbids the source
├── LimitExceeded       the work would pass one of `Limits`
│   └── QueueFull       too many requests are waiting already
├── DeadlineExceeded    the time ran out
├── WorkerCrashed       the process that held the request died
├── ModelError          a vision-language model failed, or its reply was unusable
├── GenerationFailed    a generator failed
├── Cancelled           the caller cancelled a generation
├── TransferFailed      frames did not reach a peer over NIXL
├── WriteFailed         the output could not be encoded or stored
└── MissingExtra        an optional dependency is not installed
"""

import errno

_SHORTAGES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "disk"),
    **dict.fromkeys((errno.EMFILE, errno.ENFILE), "file descriptors"),
    **dict.fromkeys((errno.ENOMEM, errno.ENOBUFS), "memory"),
}


class FramewireError(Exception):
    """The base of every error that framewire raises."""


class InvalidRequest(FramewireError, ValueError):
    """An argument is senseless, unknown, or conflicts with another."""


class InvalidMedia(FramewireError):
    """The source does not hold the kind of media that was asked for."""


class SourceUnavailable(FramewireError):
    """The source could not be found or read."""


class SourceNotFound(SourceUnavailable, FileNotFoundError):
    """A missing file. Callers know it by its two bases, so it is not exported."""

    errno = errno.ENOENT


class SourceChanged(SourceUnavailable):
    """A remote object was replaced while it was open. An open reader starts again, so it is not exported."""


class FrameNotFound(InvalidRequest, IndexError):
    """An index outside a `VideoReader`. Callers know it by its two bases."""


class RubricNotFound(InvalidRequest, FileNotFoundError):
    """The name of a missing rubric may have been meant as the steps themselves, so the request is wrong."""

    errno = errno.ENOENT


class AccessDenied(FramewireError):
    """The access policy does not allow the source."""


class LimitExceeded(FramewireError):
    """The request needs more than its limits allow."""


class DeadlineExceeded(FramewireError):
    """The request did not finish in the time that it was given."""


class WorkerCrashed(FramewireError):
    """The worker process died while it held the request."""


class QueueFull(LimitExceeded):
    """Every worker is busy and the queue is full. The same request may succeed later."""


class ModelError(FramewireError):
    """The model could not be loaded or reached, or its reply could not be used."""


class GenerationFailed(FramewireError):
    """The model could not be loaded, or raised an error of its own, which is the `__cause__`."""


class Cancelled(FramewireError):
    """The job was cancelled, the stream closed, or the engine shut down."""


class TransferFailed(FramewireError):
    """The peer could not be reached, or went away before the bytes had moved."""


class WriteFailed(FramewireError, OSError):
    """The output could not be encoded or stored. Whatever was at its path is untouched."""


class MissingExtra(FramewireError, ImportError):
    """A feature needs a package that the core does not install."""


def unreadable(message: str, cause: BaseException) -> SourceUnavailable:
    """The error for a local file that could not be opened."""
    return (SourceNotFound if isinstance(cause, FileNotFoundError) else SourceUnavailable)(message)


def shortage_of(error: BaseException | None) -> str | None:
    """What this machine ran out of, if that is behind `error`: "disk", "file descriptors" or "memory"."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        # FFmpeg's ENOMEM is its answer to a damaged file that states a huge table.
        number = 0 if isinstance(error, MemoryError) else getattr(error, "errno", 0)
        if found := vars(error).get("shortage") or _SHORTAGES.get(number):
            return found
        # SQLite has codes of its own.
        if getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
            return "disk"
        error = error.__cause__ or error.__context__
    return None


def error_name(error: BaseException) -> str:
    """The name that stands for `error` in manifests and replies: of ours, always an exported one."""
    if not isinstance(error, FramewireError):
        return next(kind.__name__ for kind in type(error).__mro__ if not kind.__name__.startswith("_"))
    ours = (kind for kind in type(error).__mro__ if kind.__module__ == __name__)
    return next(kind.__name__ for kind in ours if not issubclass(kind, FileNotFoundError))
