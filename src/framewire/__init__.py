"""The media layer of a multimodal model server. `__all__` is the public API."""

from framewire.errors import (
    AccessDenied,
    DeadlineExceeded,
    FramewireError,
    InvalidMedia,
    InvalidRequest,
    LimitExceeded,
    MissingExtra,
    SourceUnavailable,
    WorkerCrashed,
)
from framewire.limits import Limits
from framewire.media import Audio, Clip, Damage, Report, VideoInfo

__all__ = [
    "AccessDenied",
    "Audio",
    "Clip",
    "Damage",
    "DeadlineExceeded",
    "FramewireError",
    "InvalidMedia",
    "InvalidRequest",
    "LimitExceeded",
    "Limits",
    "MissingExtra",
    "Report",
    "SourceUnavailable",
    "VideoInfo",
    "WorkerCrashed",
]
