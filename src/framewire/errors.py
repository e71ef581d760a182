"""The error tree. Foreign errors are translated into it once, where they arise.

FramewireError
├── InvalidRequest      the call's arguments make no sense
├── InvalidMedia        the bytes are not the media asked for, or are damaged under `strict=True`
├── SourceUnavailable   the bytes could not be had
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


class FramewireError(Exception):
    """The base of every error that framewire raises."""


class InvalidRequest(FramewireError, ValueError):
    """An argument is senseless, unknown, or conflicts with another."""


class InvalidMedia(FramewireError):
    """The source does not hold the kind of media that was asked for."""


class SourceUnavailable(FramewireError):
    """The source could not be found or read."""


class AccessDenied(FramewireError):
    """The access policy does not allow the source."""


class LimitExceeded(FramewireError):
    """The request needs more than its limits allow."""


class DeadlineExceeded(FramewireError):
    """The request did not finish in the time that it was given."""


class WorkerCrashed(FramewireError):
    """The worker process died while it held the request."""


class MissingExtra(FramewireError, ImportError):
    """A feature needs a package that the core does not install."""
