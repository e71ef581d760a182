"""Telling what a source holds, and opening it as a video."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

from PIL import Image

from framewire._core.release import releasing
from framewire.decode.container.demuxer import Demuxer, identify
from framewire.decode.container.packet_listing import first_frames
from framewire.decode.container.seek_index.base import UnusableIndex
from framewire.decode.context import ReadContext
from framewire.decode.images.pillow import translating_errors
from framewire.decode.images.png import Png
from framewire.decode.images.runs import pictures_in
from framewire.decode.video import pillow
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.indexing import IndexedTrack
from framewire.decode.video.lists import from_list
from framewire.decode.video.playlists import open_by_segments, open_first_segments, open_segments
from framewire.decode.video.seek_opening import open_by_seek_index
from framewire.errors import InvalidMedia, LimitExceeded
from framewire.sampling.options import Sampling, Sizing
from framewire.sources.base import ByteSource
from framewire.sources.hls.source import PlaylistSource
from framewire.sources.opening import unwrap_bytes
from framewire.sources.signatures import Signature, is_playlist

Wanted = tuple[Sampling, Sizing]
_FIRST_JPEG_BYTES = 4 << 20
_FRAME_LIST = re.compile(r"\s*data:video/jpeg;base64,", re.IGNORECASE)


@contextmanager
def opened(context: ReadContext, source: Any, wanted: Wanted | None = None) -> Iterator[Any]:
    """The bytes of `source`, or the source itself where it is frames or is open already.

    Of a playlist's variants, the smallest that serves what is `wanted` is opened, or else the largest.
    """
    if isinstance(source, str) and (frames := _frame_list(context, source)):
        source = frames
    elif isinstance(source, list | tuple):
        source = [unwrap_bytes(picture) for picture in source]
    if isinstance(source, ByteSource | Image.Image | list | tuple) or getattr(source, "ndim", 0) > 1:
        with releasing():
            yield source
        return
    with releasing(), context.open(source) as given, _followed(context, source, given, wanted) as data:
        try:
            yield data
        finally:
            context.report.bytes_read = data.bytes_read


def _followed(
    context: ReadContext, source: Any, data: ByteSource, wanted: Wanted | None
) -> AbstractContextManager[ByteSource]:
    if not is_playlist(data):
        return nullcontext(data)
    with context.stage("open"):
        return open_segments(context, source, data, *(wanted or (Sampling(), Sizing())))


def _frame_list(context: ReadContext, text: str) -> list[str] | None:
    """The frames of vLLM's form for a video: JPEGs in base64, with commas between."""
    prefix = _FRAME_LIST.match(text)
    if prefix is None or not (commas := text.count(",", prefix.end())):
        return None
    context.limits.check_source_bytes((len(text) - prefix.end()) // 2)
    context.limits.check_output_frames(commas)
    return [f"data:image/jpeg;base64,{frame}" for frame in text[prefix.end() :].split(",") if frame.strip()]


def video_in(
    context: ReadContext, source: Any, first: int | None = None, start: float | None = None
) -> OpenedVideo:
    """An opened source as a video, for the caller to close. `first` and `start` are for `open_coded`."""
    video: OpenedVideo | None = None
    note_variant(context, source)
    if not isinstance(source, ByteSource):
        video = from_list(context, source)
    elif (signature := identify(source)) and signature.kind == "image":
        with context.stage("open"):
            if _is_animated(source, signature):
                video = pillow.from_animation(context, source, signature.name, None if start else first)
            else:
                video = pillow.from_stills(context, source, signature.name)
    # The first frames of a file are found without its index.
    is_scanned = context.is_exact or (first and not start)
    video = video or (open_coded if is_scanned else _open_unscanned)(context, source, first, start)
    try:
        context.limits.check_frame_size(*video.view.size)
    except LimitExceeded:
        video.close()
        raise
    return video


def note_variant(context: ReadContext, source: Any) -> None:
    if isinstance(source, PlaylistSource) and source.note:
        context.note_fallback(source.note)


def open_coded(
    context: ReadContext, source: ByteSource, first: int | None, start: float | None = None
) -> CodedVideo:
    """List only the `first` frames from `start` on, unless none of them decodes, as in a gradual refresh."""
    if (
        first
        and isinstance(source, PlaylistSource)
        and (video := open_first_segments(context, source, first, start or 0))
    ):
        return video
    if first:
        with suppress(InvalidMedia):
            return CodedVideo(context, IndexedTrack(context, source, first_frames(first, start or 0)))
    return CodedVideo(context, IndexedTrack(context, source, None))


def _open_unscanned(
    context: ReadContext, source: ByteSource, first: int | None, start: float | None
) -> OpenedVideo:
    try:
        if isinstance(source, PlaylistSource):
            return open_by_segments(context, source)
        return open_by_seek_index(context, source)
    except UnusableIndex as reason:
        why = str(reason)
    context.note_fallback(
        f"scanned the {'file up to the last frame' if first else 'whole file'}, because {why}"
    )
    return open_coded(context, source, first, start)


def kind_of(context: ReadContext, source: Any) -> str:
    """Whether an opened source is an "image", a "video" or "audio"."""
    if not isinstance(source, ByteSource):
        return "video" if isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 4 else "image"
    signature = identify(source)
    if signature and signature.kind == "image" and not _is_animated(source, signature):
        return "video" if any(islice(pictures_in(context, source, signature.name), 1, 2)) else "image"
    if signature and signature.name == "png":
        with translating_errors(source.label, "png"):
            return "video" if Png(context, source).animation(most=1) else "image"
    if signature and signature.name == "webp":
        return "video"
    with Demuxer(source.opening(), context.deadline) as demuxer:
        if signature and signature.name == "gif":
            packets = demuxer.packets()
            return "video" if next(packets, None) and next(packets, None) else "image"
        return "audio" if demuxer.container.streams.audio and not demuxer.video_streams() else "video"


def _is_animated(source: ByteSource, signature: Signature) -> bool:
    """Whether an image file may hold an animation."""
    head = source.read_at(0, 32)
    if signature.name == "png":
        at = 8
        while (chunk := source.read_at(at, 8))[4:] not in (b"acTL", b"IDAT", b"") and at < 1 << 20:
            at = min(at + 12 + int.from_bytes(chunk[:4]), source.size)
        return chunk[4:] == b"acTL"
    if signature.name == "webp":
        return head[12:16] == b"VP8X" and len(head) > 20 and bool(head[20] & 2)
    if signature.name == "jpeg":
        return _is_motion_jpeg(source)
    return signature.name == "gif" or (signature.name == "avif" and head[8:12] == b"avis")


def _is_motion_jpeg(source: ByteSource) -> bool:
    """Whether JPEGs follow each other. A photo with a depth or gain map after it says so in APP1 or APP2."""
    at = 2
    while (segment := source.read_at(at, 4))[:1] == b"\xff" and at < 1 << 12:
        if segment[1:2] in (b"\xe1", b"\xe2"):
            break
        if segment[1:2] == b"\xda":
            return b"\xff\xd9\xff\xd8\xff" in source.read_at(at, _FIRST_JPEG_BYTES)
        at = min(at + 2 + int.from_bytes(segment[2:]), source.size)
    return False
