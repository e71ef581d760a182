"""The media in a chat request: finding it among the content parts, and reading it as the model wants."""

import asyncio
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field
from starlette.requests import Request

from framewire.media import Clip
from framewire.sampling.conflicts import RULES, over_defaults
from framewire.server.chat.blocking import ModelCall
from framewire.server.chat.words import WordFields, word_options
from framewire.server.http.bodies import parse
from framewire.server.http.errors import invalid
from framewire.server.http.quotas import quotas_of
from framewire.server.http.schemas import Body, MediaLocation, properties_of
from framewire.server.media import tasks
from framewire.server.media.references import ReadingOptions, reading_options, resolve
from framewire.server.services import services_of
from framewire.understand.backends.base import Backend
from framewire.understand.loading import frame_pixels
from framewire.understand.showing import Shown, show
from framewire.understand.words.options import WordOptions
from framewire.workers.loader import aread_in_worker

MOST_MEDIA = 64
_AT_ONCE = 4
_FRAME_LIST = "data:video/jpeg;base64,"
_KINDS: dict[str, Literal["video", "image"] | None] = {
    "video_url": "video",
    "image_url": "image",
    "input_image": "image",
    "file": None,
}
_RULES = (*RULES, "max_frames")
# Choices of other servers' decoders and processors, which have no counterpart here.
_IGNORED = ("video_backend", "backend", "do_sample_frames", "min_pixels", "total_pixels", "min_frames")


class MediaPointer(Body):
    """Any keyword of /v1/media/frames may stand beside these."""

    model_config = ConfigDict(extra="allow")
    url: str | None = Field(None, description="A URL, a data URL, base64, a file id, or vLLM's frame list.")
    file_id: str | None = Field(None, description="Instead of url: a file from /v1/files.")
    file_data: str | None = Field(None, description="OpenAI's name for url in a file part.")
    filename: str | None = Field(None, description="Ignored.")
    detail: str | None = Field(None, description="Ignored.")


def _show_reading_options(schema: dict[str, Any]) -> None:
    """They are checked later, together with those for all videos, so they are no fields of the model."""
    keywords = properties_of(ReadingOptions)
    # Models take only 8 bits.
    del keywords["dtype"]
    schema["properties"] |= keywords | properties_of(WordFields)


class VideoPointer(MediaPointer):
    """Where a video is, and which of its frames the model sees. By default, as many as suit the model."""

    model_config = ConfigDict(json_schema_extra=_show_reading_options)


class ContentPart(Body):
    model_config = ConfigDict(extra="allow")
    type: str = Field(
        description="text, video_url, image_url or file. The field of that name holds the part.",
        examples=["video_url"],
    )
    text: str | None = None
    video_url: VideoPointer | str | None = Field(
        None, description="A video: its `url`, beside any keywords of /v1/media/frames, such as `num_frames`."
    )
    image_url: MediaPointer | str | None = Field(None, description="An image.")
    file: MediaPointer | None = Field(None, description="A video or an image, told by its content.")
    file_id: str | None = None

    @property
    def is_media(self) -> bool:
        return self.type in _KINDS


class _FrameListTiming(Body):
    """How vLLM says when the frames of a frame list are."""

    model_config = ConfigDict(extra="ignore")
    fps: float = Field(1, ge=1e-6)
    frames_indices: list[int] | None = None
    total_num_frames: int | None = Field(None, ge=1, le=2**53)
    duration: float | None = Field(None, ge=0)


async def read_media(
    request: Request, call: ModelCall, parts: list[ContentPart], for_videos: Mapping[str, Any]
) -> list[Shown]:
    """What the model gets for each of `parts`. `for_videos` is what the request says of all its videos."""
    if len(parts) > MOST_MEDIA:
        raise invalid(f"A chat may hold {MOST_MEDIA} videos and images, not {len(parts)}.", "messages")
    limits, turns, total = services_of(request).loader.limits, asyncio.Semaphore(_AT_ONCE), 0
    hold = quotas_of(request).frame_bytes.take(request)

    async def read(part: ContentPart) -> Shown:
        nonlocal total
        async with turns:
            shown = await _read_part(request, call, part, for_videos)
        media = shown.media
        size = media.frames.nbytes if isinstance(media, Clip) else media.width * media.height * 3
        total += size
        limits.check_output_bytes(total)
        hold(size)
        return shown

    try:
        async with asyncio.TaskGroup() as group:
            readings = [group.create_task(read(part)) for part in parts]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [reading.result() for reading in readings]


async def _read_part(
    request: Request, call: ModelCall, part: ContentPart, for_videos: Mapping[str, Any]
) -> Shown:
    kind = _KINDS[part.type]
    pointer = getattr(part, f"{kind}_url" if kind else "file")
    if not isinstance(pointer, MediaPointer):
        pointer = MediaPointer.model_validate({"url": pointer, "file_id": part.file_id})
    url = pointer.url or pointer.file_data
    if (url is None) == (pointer.file_id is None):
        raise invalid(f"A part of type {part.type} needs either a url or a file_id.", "messages")
    own, shared = pointer.model_extra or {}, {} if kind == "image" else for_videos
    model: Backend = request.app.state.gateway or call.backend
    said = {name: value for name, value in {**shared, **own}.items() if name in WordFields.model_fields}
    if said.get("subtitles") is False and not said.get("transcribe") and "language" not in own:
        # The request's language is for its other videos.
        said["language"] = None
    words = await word_options(request, parse(WordFields, said))
    own, shared = ({name: it for name, it in each.items() if name not in said} for each in (own, shared))
    if url and url.startswith(_FRAME_LIST):
        crop = _reading_options(request, {"crop": own.get("crop", shared.get("crop"))}).get("crop")
        clip = await _read_frame_list(request, url, parse(_FrameListTiming, for_videos), crop)
        if (wanted := WordOptions(**words)).are_wanted and not wanted.are_given:
            return Shown(clip, [clip], ["A frame list has no subtitles or audio, so the model got no words."])
        return await call.run(show, model, clip, words, reader=call)
    source = await resolve(request, MediaLocation(url=url, file_id=pointer.file_id))
    return await call.run(show, model, source, _merged(request, shared, own) | words, kind=kind, reader=call)


def _merged(request: Request, shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A part's own keywords, and those for all videos that can go with them."""
    replaced = {*own, *(_RULES if any(name in own for name in _RULES) else ())}
    defaults = _reading_options(
        request, {name: value for name, value in shared.items() if name not in replaced}
    )
    return over_defaults(defaults, _reading_options(request, own)) if own else defaults


def _reading_options(request: Request, fields: Mapping[str, Any]) -> dict[str, Any]:
    # vLLM writes -1 for "no limit", and with both a count and a rate it takes the lesser.
    wanted = {name: value for name, value in fields.items() if name not in _IGNORED and value != -1}
    options = reading_options(request, parse(ReadingOptions, wanted))
    if "fps" in options and "num_frames" in options:
        options.setdefault("max_frames", options.pop("num_frames"))
    return options


async def _read_frame_list(
    request: Request, url: str, timing: _FrameListTiming, crop: list[int] | None
) -> Clip:
    count, loader = url.count(","), services_of(request).loader
    loader.limits.check_output_frames(count)
    numbers = range(count) if timing.frames_indices is None else timing.frames_indices
    if len(numbers) != count or not all(0 <= number < 2**53 for number in numbers):
        raise invalid(f"frames_indices needs one index for each of the {count} frames.", "media_io_kwargs")
    sizing = {"max_pixels": frame_pixels(count), "crop": crop}
    clip = await aread_in_worker(loader, tasks.frame_list, url, sizing)
    indices = np.array(numbers, np.int64)
    total = timing.total_num_frames or int(indices.max()) + 1
    facts = {"fps": timing.fps, "num_frames": total, "duration": timing.duration or total / timing.fps}
    info = dataclasses.replace(clip.info, **facts)  # type: ignore[arg-type]
    return dataclasses.replace(clip, indices=indices, timestamps=indices / timing.fps, info=info)
