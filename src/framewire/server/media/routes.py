"""/v1/media: a video's facts, and its frames with their times."""

import dataclasses
from collections.abc import AsyncIterator
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from framewire.client import arrays
from framewire.media import Report, VideoInfo
from framewire.server.http.bodies import read_body
from framewire.server.http.errors import invalid
from framewire.server.http.quotas import quotas_of
from framewire.server.http.schemas import given, request_body, response_types
from framewire.server.media import tasks
from framewire.server.media.references import (
    ReadingOptions,
    SoundFields,
    SourceBody,
    reading_options,
    source_in,
)
from framewire.server.services import services_of
from framewire.workers.loader import aread_in_worker

router = APIRouter(prefix="/v1/media", tags=["Media"])
# A client at the minimum rate takes one in about --stall-seconds.
_PIECE_BYTES = 256 << 10


class ProbeBody(SourceBody):
    exact: bool = Field(True, description="Read through a file that has no index, to count its frames.")
    stream: int | None = Field(None, description="The stream to read, by its number in the file.")


class FramesBody(ReadingOptions, SoundFields, SourceBody):  # type: ignore[misc]
    format: Literal["jpeg", "png", "webp", "safetensors"] = Field(
        "jpeg", description="Images as data URLs in JSON, or the arrays as a safetensors file."
    )
    quality: int | None = Field(None, ge=0, le=100, description="For JPEG and WebP. Default: 90.")


class Frame(BaseModel):
    index: int
    timestamp: float
    url: str


class FramesAudio(BaseModel):
    sample_rate: int
    channels: int
    start: float
    duration: float
    report: Report
    url: str = Field(description="A data URL of a 16-bit WAV file.")


class Frames(BaseModel):
    object: Literal["media.frames"]
    width: int
    height: int
    preset: str | None
    form: str = Field(
        description="How the preset's model is handed the frames so that their times stay true."
    )
    visual_tokens: int | None = Field(description="What the frames cost the preset's model.")
    info: VideoInfo
    report: Report
    frames: list[Frame]
    audio: FramesAudio | None = Field(None, description="With audio=true. It is null for a silent video.")


@router.post("/probe", openapi_extra=request_body(ProbeBody), response_model=VideoInfo)
async def probe(request: Request) -> Any:
    """Describe a video as a player shows it. The body may be the bare file, with options in the query."""
    body = await read_body(request, ProbeBody, bare="file")
    source = await source_in(request, body)
    info = await services_of(request).loader.aprobe(source, **given(body, ["exact", "stream"]))
    return dataclasses.asdict(info)


@router.post(
    "/frames",
    openapi_extra=request_body(FramesBody),
    response_model=Frames,
    responses=response_types(arrays.MEDIA_TYPE),
)
async def frames(request: Request) -> Response:
    """Read frames with their true times. The body may be the bare file, with options in the query."""
    services = services_of(request)
    body = await read_body(request, FramesBody, bare="file")
    if body.dtype == "uint16" and body.format in ("jpeg", "webp"):
        raise invalid(
            f"{body.format} holds only 8 bits. For uint16, set format to png or safetensors.", "format"
        )
    options, source = reading_options(request, body), await source_in(request, body)
    options |= given(body, SoundFields.model_fields)
    hold = quotas_of(request).frame_bytes.take(request)
    with services.metrics.stage("read", "total"):
        if body.format == "safetensors":
            clip = await services.loader.aload_video(source, **options)
            parts, stages = arrays.pack(clip, tasks.clip_facts(clip)), clip.report.stage_seconds
        else:
            options |= {"format": body.format, "quality": body.quality}
            text, stages = await aread_in_worker(services.loader, tasks.frames_as_json, source, options)
            parts = [memoryview(text)]
    services.metrics.count_stages("read", stages)
    hold(size := sum(map(len, parts)))
    return StreamingResponse(
        _pieces(parts),
        headers={"Content-Length": str(size)},
        media_type=arrays.MEDIA_TYPE if body.format == "safetensors" else "application/json",
    )


async def _pieces(parts: list[memoryview]) -> AsyncIterator[memoryview]:
    """Written whole, a large reply would be copied into the connection's buffer, on the event loop."""
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):
            yield part[start : start + _PIECE_BYTES]
