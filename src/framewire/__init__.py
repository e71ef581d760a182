"""The media layer of a multimodal model server. `__all__` is the public API."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from framewire.decode import iter_video, load, load_audio, load_image, load_video, probe
    from framewire.encode import (
        FrameBatch,
        FrameDecoder,
        FrameEncoder,
        StreamEncoder,
        WriteFailed,
        encode_image,
        encode_video,
        iter_pixels,
        save_images,
        save_video,
        split_batch,
        to_base64,
        to_data_url,
    )
    from framewire.enhance import Enhancement, Enhancer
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
    from framewire.sources import Access, Cache
    from framewire.workers import Loader, LoaderStats, QueueFull

__all__ = [
    "Access",
    "AccessDenied",
    "Audio",
    "Cache",
    "Clip",
    "Damage",
    "DeadlineExceeded",
    "Enhancement",
    "Enhancer",
    "FrameBatch",
    "FrameDecoder",
    "FrameEncoder",
    "FramewireError",
    "InvalidMedia",
    "InvalidRequest",
    "LimitExceeded",
    "Limits",
    "Loader",
    "LoaderStats",
    "MissingExtra",
    "QueueFull",
    "Report",
    "SourceUnavailable",
    "StreamEncoder",
    "VideoInfo",
    "WorkerCrashed",
    "WriteFailed",
    "encode_image",
    "encode_video",
    "iter_pixels",
    "iter_video",
    "load",
    "load_audio",
    "load_image",
    "load_video",
    "probe",
    "save_images",
    "save_video",
    "split_batch",
    "to_base64",
    "to_data_url",
]

# Each part loads on first use, so that a program pays only for the parts that it needs.
_PARTS = {
    "decode": ("iter_video", "load", "load_audio", "load_image", "load_video", "probe"),
    "encode": (
        "FrameBatch",
        "FrameDecoder",
        "FrameEncoder",
        "StreamEncoder",
        "WriteFailed",
        "encode_image",
        "encode_video",
        "iter_pixels",
        "save_images",
        "save_video",
        "split_batch",
        "to_base64",
        "to_data_url",
    ),
    "enhance": ("Enhancement", "Enhancer"),
    "errors": (
        "AccessDenied",
        "DeadlineExceeded",
        "FramewireError",
        "InvalidMedia",
        "InvalidRequest",
        "LimitExceeded",
        "MissingExtra",
        "SourceUnavailable",
        "WorkerCrashed",
    ),
    "limits": ("Limits",),
    "media": ("Audio", "Clip", "Damage", "Report", "VideoInfo"),
    "sources": ("Access", "Cache"),
    "workers": ("Loader", "LoaderStats", "QueueFull"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for part, names in _PARTS.items():
            if name in names:
                globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{part}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
