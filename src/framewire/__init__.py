"""The media layer of a multimodal model server. `__all__` is the public API."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from framewire.batch import BatchResult, FrameSampler, run_batch
    from framewire.client.client import Client
    from framewire.decode import iter_video, load, load_audio, load_image, load_video, plan, probe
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
    from framewire.generate.errors import Cancelled, GenerationFailed
    from framewire.integrations.dynamo.encode_worker import EncodeWorker
    from framewire.integrations.dynamo.nixl_link import NixlLink, TransferFailed
    from framewire.limits import Limits
    from framewire.media import Audio, Clip, Damage, Plan, Report, VideoInfo
    from framewire.sources import Access, Cache
    from framewire.understand import (
        Backend,
        EndpointHandler,
        Finish,
        Grades,
        Message,
        ModelError,
        Reply,
        ReplyOptions,
        StepGrade,
        ask,
        grade,
        open_backend,
        parse_rubric,
    )
    from framewire.workers import Loader, LoaderStats, QueueFull
    from framewire.workers.ray.loader import RayLoader

__version__ = "0.2.0"

__all__ = [
    "Access",
    "AccessDenied",
    "Audio",
    "Backend",
    "BatchResult",
    "Cache",
    "Cancelled",
    "Client",
    "Clip",
    "Damage",
    "DeadlineExceeded",
    "EncodeWorker",
    "EndpointHandler",
    "Enhancement",
    "Enhancer",
    "Finish",
    "FrameBatch",
    "FrameDecoder",
    "FrameEncoder",
    "FrameSampler",
    "FramewireError",
    "GenerationFailed",
    "Grades",
    "InvalidMedia",
    "InvalidRequest",
    "LimitExceeded",
    "Limits",
    "Loader",
    "LoaderStats",
    "Message",
    "MissingExtra",
    "ModelError",
    "NixlLink",
    "Plan",
    "QueueFull",
    "RayLoader",
    "Reply",
    "ReplyOptions",
    "Report",
    "SourceUnavailable",
    "StepGrade",
    "StreamEncoder",
    "TransferFailed",
    "VideoInfo",
    "WorkerCrashed",
    "WriteFailed",
    "ask",
    "encode_image",
    "encode_video",
    "grade",
    "iter_pixels",
    "iter_video",
    "load",
    "load_audio",
    "load_image",
    "load_video",
    "open_backend",
    "parse_rubric",
    "plan",
    "probe",
    "run_batch",
    "save_images",
    "save_video",
    "split_batch",
    "to_base64",
    "to_data_url",
]

# Each part loads on first use, so that a program pays only for the parts that it needs.
_PARTS = {
    "batch": ("BatchResult", "FrameSampler", "run_batch"),
    "decode": ("iter_video", "load", "load_audio", "load_image", "load_video", "plan", "probe"),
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
    "generate.errors": ("Cancelled", "GenerationFailed"),
    "limits": ("Limits",),
    "media": ("Audio", "Clip", "Damage", "Plan", "Report", "VideoInfo"),
    "client.client": ("Client",),
    "sources": ("Access", "Cache"),
    "understand": (
        "Backend",
        "EndpointHandler",
        "Finish",
        "Grades",
        "Message",
        "ModelError",
        "Reply",
        "ReplyOptions",
        "StepGrade",
        "ask",
        "grade",
        "open_backend",
        "parse_rubric",
    ),
    "workers": ("Loader", "LoaderStats", "QueueFull"),
    "integrations.dynamo.encode_worker": ("EncodeWorker",),
    "integrations.dynamo.nixl_link": ("NixlLink", "TransferFailed"),
    "workers.ray.loader": ("RayLoader",),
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
