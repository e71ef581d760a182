"""Dynamo's encode-worker pattern: a request names a video, and its frames land in the consumer's memory."""

import asyncio
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from framewire._core.checks import Flag
from framewire._core.options import Groups, Options, field_names, option, pick, takes
from framewire._core.suggestions import refuse_unknown
from framewire.client.options import OPERATOR_ONLY, REMOTE_VIDEO, RemoteVideoKeywords
from framewire.decode.options import Colors, with_preset
from framewire.errors import InvalidRequest, QueueFull
from framewire.integrations.dynamo.nixl_link import NixlLink
from framewire.integrations.dynamo.nixl_metadata import Metadata, Operation
from framewire.media import Clip, Pixels
from framewire.sampling.conflicts import RULES
from framewire.sampling.options import Sampling, Sizing
from framewire.workers.loader import Loader


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PadOptions(Options):
    pad: Flag = option(True, "Repeat the last frame of a video that is too short.")


class EncodeWorkerKeywords(RemoteVideoKeywords, total=False):
    pad: bool


_GROUPS: Groups = (_PadOptions, *REMOTE_VIDEO)
_DEFAULTS = {"num_frames": 8, "width": 336, "height": 336, "pad": True}
_OPTIONS = [name for name in field_names(*_GROUPS) if name not in OPERATOR_ONLY]
# Giving any of the first of a pair drops the defaults for all of the second.
_RULES = set(RULES)
_SIZES = {"width", "height", "short_side", "max_pixels"}
_OVERRIDES = (
    (_RULES, _RULES | {"max_frames", "spacing", "select", "repeat", "match"}),
    ({"indices", "timestamps", "first", "last", "select"}, {"tolerance"}),
    ({"indices", "timestamps"}, {"start", "end"}),
    (_SIZES, _SIZES),
    (
        {"preset"},
        _RULES | _SIZES | {"max_frames", "spacing", "select", "repeat", "match", "fit", "multiple_of"},
    ),
)
# Frames that wait for their readers. One clip of any size is always admitted.
_MAX_OFFERED_BYTES = 2 << 30


class EncodeWorker:
    """Answers requests for frames, whatever carries them. The manual has the request and the reply.

    The keywords are for requests that do not give their own. With none, that is 8 frames of 336x336, padded.
    Only here may `preset` be a processor, a hub id or a folder.
    """

    @takes(*_GROUPS, omit=OPERATOR_ONLY)
    def __init__(self, loader: Loader, link: NixlLink, **defaults: Unpack[EncodeWorkerKeywords]) -> None:
        self._loader, self._link = loader, link
        self._defaults = _merged(_DEFAULTS, with_preset(defaults))

    async def handle(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Write the frames into the buffer that the request offers or, if it offers none, offer them."""
        url, options = _read_request(request)
        options = _merged(self._defaults, options)
        pads = options.pop("pad")
        count = _fixed_count(pick(Sampling, options)) if pads else None
        dtype = pick(Colors, options).dtype
        offered = request.get("serialized_request")
        target = None if offered is None else Metadata.from_json(offered, Operation.WRITE)
        if count and options.get("width") and options.get("height"):
            self._check_size((count, options["height"], options["width"], 3), dtype, target)
        clip = await self._loader.aload_video(url, **options)
        shape = (count or len(clip), *clip.frames.shape[1:])
        self._check_size(shape, dtype, target)
        frames = (
            clip.frames if shape[0] == len(clip) else await asyncio.to_thread(_padded, clip.frames, shape[0])
        )
        reply = {"request_id": request.get("request_id"), **_describe(clip, shape)}
        if offered is not None:
            await self._link.write(frames, offered)
            return reply
        offer = await self._link.offer_readable(frames)
        return {**reply, "serialized_request": offer.metadata, "expires_in": self._link.timeout_seconds}

    def _check_size(self, shape: tuple[int, ...], dtype: str, target: Metadata | None) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._loader.limits.check_output_frames(shape[0])
        self._loader.limits.check_output_bytes(size)
        if target is not None and target.region.size != size:
            raise InvalidRequest(
                f"The buffer has {target.region.size:,} bytes, but {dtype} frames of shape {shape} need "
                f"{size:,}. Offer a buffer of that size, or offer none and read the frames."
            )
        held = self._link.held_bytes
        if target is None and held and held + size > _MAX_OFFERED_BYTES:
            raise QueueFull(f"{held:,} bytes of frames are waiting to be read. Try again shortly.")


def _read_request(request: object) -> tuple[str, Mapping[str, Any]]:
    if not isinstance(request, Mapping):
        raise InvalidRequest(f"A request is an object with a video_url, not {type(request).__name__}.")
    inner = request.get("multimodal_input")
    url = request.get("video_url") or (inner.get("video_url") if isinstance(inner, Mapping) else None)
    if not (isinstance(url, str) and url):
        raise InvalidRequest("The request needs a video_url, by itself or within multimodal_input.")
    # Other fields are for later stages of the pipeline, but these would be taken to have had an effect.
    if misplaced := [name for name in _OPTIONS if name in request and name != "stream"]:
        raise InvalidRequest(f'{misplaced[0]} belongs within "options".')
    options = {} if request.get("options") is None else request["options"]
    if not (isinstance(options, Mapping) and all(isinstance(name, str) for name in options)):
        raise InvalidRequest('options must be an object, such as {"num_frames": 16}.')
    return url, options


def _merged(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    refuse_unknown(options, _OPTIONS)
    given = {name: value for name, value in options.items() if value is not None}
    dropped = set[str]().union(*(names for causes, names in _OVERRIDES if causes & given.keys()))
    if "max_frames" in given:
        # Alone it acts as num_frames, which a smaller default would overrule.
        dropped.add("num_frames")
    merged = {**{name: value for name, value in defaults.items() if name not in dropped}, **given}
    pick(_PadOptions, merged)
    # The worker pads by itself, so that the reply can say how many frames are real.
    for group in (Sampling, Sizing, Colors):
        pick(group, {**merged, "pad": False})
    return merged


def _fixed_count(sampling: Sampling) -> int | None:
    """How many frames were asked for, if a short video can give fewer."""
    if sampling.preset:
        return None
    if sampling.rule in (None, "num_frames"):
        return sampling.budget
    return sampling.first or sampling.last or sampling.max_frames


def _padded(frames: Pixels, count: int) -> Pixels:
    padded = np.empty((count, *frames.shape[1:]), frames.dtype)
    padded[: len(frames)], padded[len(frames) :] = frames, frames[-1]
    return padded


def _describe(clip: Clip, shape: tuple[int, ...]) -> dict[str, Any]:
    shown = np.minimum(np.arange(shape[0]), len(clip) - 1)
    return {
        "shape": list(shape),
        # The name under which Dynamo's own consumers look for it.
        "embeddings_shape": list(shape),
        "dtype": clip.frames.dtype.name,
        "valid_frames": len(clip),
        "timestamps": clip.timestamps[shown].tolist(),
        "indices": clip.indices[shown].tolist(),
        "visual_tokens": clip.visual_tokens,
        "info": {**dataclasses.asdict(clip.info), "video_streams": list(clip.info.video_streams)},
        "notes": clip.report.notes(),
    }
