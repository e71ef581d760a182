"""What differs between versions of vLLM, and the refusal of those that are too old."""

import functools
import re
import sys
from contextlib import suppress
from typing import Any

from framewire.errors import InvalidRequest, LimitExceeded

LOADER_NAME = "framewire"
_OLDEST = (0, 32)


def too_old() -> str | None:
    """What to tell someone who names the loader, if this vLLM is too old for it."""
    from vllm.version import __version__ as found

    release = tuple(map(int, re.findall(r"\d+", found)[:2]))
    # A build from a checkout without tags calls itself "dev" or 0.1.devN, however new it is.
    if not (0, 1) < release < _OLDEST:
        return None
    return (
        f'The "{LOADER_NAME}" video loader needs vLLM {_OLDEST[0]}.{_OLDEST[1]} or newer, and this is vLLM '
        f"{found}. Upgrade vLLM, or name another loader in video_backend or VLLM_VIDEO_LOADER_BACKEND."
    )


def refuse_when_named(reason: str) -> None:
    """Stop an engine that names the loader, and fail a request that does. Any other engine runs as before."""

    class RefusedLoader:
        def __init__(self) -> None:
            raise InvalidRequest(reason)

    # The oldest versions have no registry, and so no way to name a loader.
    with suppress(ImportError):
        from vllm.multimodal.video import VIDEO_LOADER_REGISTRY

        VIDEO_LOADER_REGISTRY.register(LOADER_NAME)(RefusedLoader)

    # vLLM runs plugins before it reads its arguments, and makes a loader only when a video arrives. So the
    # check goes where flags, a config file and the keywords of LLM() all end up, before any weights load.
    engine_args: Any = getattr(sys.modules.get("vllm.engine.arg_utils"), "EngineArgs", None)
    create = getattr(engine_args, "create_engine_config", None)
    if create is None:
        return

    @functools.wraps(create)
    def checked(self: Any, *args: Any, **keywords: Any) -> Any:
        if _loader_named_by(self) == LOADER_NAME:
            raise InvalidRequest(reason)
        return create(self, *args, **keywords)

    engine_args.create_engine_config = checked


def _loader_named_by(engine_args: Any) -> Any:
    from vllm import envs

    video = (getattr(engine_args, "media_io_kwargs", None) or {}).get("video") or {}
    return video.get("video_backend") or getattr(envs, "VLLM_VIDEO_LOADER_BACKEND", None)


def charge_frames(count: int, width: int, height: int) -> None:
    """Hold frames that are about to be decoded to the request's memory budget, which came with 0.33."""
    from vllm import envs
    from vllm.multimodal import video_decoders

    if charge := getattr(video_decoders, "charge_sampled_frames", None):
        charge(count, width, height)
        return
    # Before 0.35, vLLM charges the frames only once they exist.
    needed, allowed = count * width * height * 3, getattr(envs, "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", 0)
    if 0 < allowed < needed:
        raise LimitExceeded(
            f"{count} frames of {width}x{height} take {needed:,} bytes; VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES "
            f"allows {allowed:,}. Ask for fewer or smaller frames."
        )
