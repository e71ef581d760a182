"""A video that is given as a list of pictures."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image

from framewire.decode.container.demuxer import identify
from framewire.decode.context import ReadContext
from framewire.decode.images.files import read_image
from framewire.decode.images.given import read_given
from framewire.decode.images.picture import Still, as_still, note_repair
from framewire.decode.images.pillow import read_whole
from framewire.decode.video.pillow import Pictures
from framewire.errors import InvalidMedia
from framewire.sources.local import SpooledSource
from framewire.sources.opening import url_scheme


def from_list(context: ReadContext, frames: Any) -> Pictures:
    """Only the first picture and the wanted ones are opened."""
    if isinstance(frames, Image.Image) or getattr(frames, "ndim", None) in (2, 3):
        frames = [frames]
    if not len(frames):
        raise InvalidMedia("The list of frames is empty. Give at least one.")
    if len(frames) > 1:
        note_repair(context, "the frames came with no times, so they were spaced at 1 a second")
        if wide := [frame for frame in _items(frames) if _is_wide_and_at_hand(frame)]:
            # The first to be read settles what white is, and a video may start dark.
            with suppress(ValueError):
                read_given(context, max(wide, key=lambda image: image.getextrema()[1]), as_still)
    return Pictures(context, ("frames", "frames"), [1.0] * len(frames), _List(context, frames).read)


class _List:
    def __init__(self, context: ReadContext, frames: Any) -> None:
        self._context, self._frames = context, frames
        self._first_url = next(filter(_is_web_url, _items(frames)), "")
        self._counted: set[int] = set()
        self._total_bytes = 0
        # A pipe can be read only once.
        self._piped: dict[int, bytes] = {}

    def read(self, number: int) -> Still:
        context, frame = self._context, self._frames[number]
        if not (
            isinstance(frame, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(frame, "read")
        ):
            return read_given(context, frame, as_still)
        try:
            with self._context_for(frame).open(self._piped.get(number, frame)) as source:
                if number not in self._counted:
                    self._counted.add(number)
                    self._total_bytes += source.size
                    context.limits.check_source_bytes(self._total_bytes)
                if isinstance(source, SpooledSource):
                    self._piped[number] = read_whole(source)
                signature = identify(source)
                if signature is None or signature.kind != "image":
                    raise InvalidMedia(
                        f"There is no image in {source.label}. A list holds the pictures of one video; read "
                        "several videos one by one."
                    )
                picture = read_image(context, source, signature.name, as_still)
                context.report.bytes_read += source.bytes_read
                return picture
        except InvalidMedia as exc:
            raise InvalidMedia(f"Frame {number} of the list: {exc}") from exc

    def _context_for(self, frame: Any) -> ReadContext:
        """Headers may be credentials, so they stay with the first URL's origin, as in a redirect."""
        context = self._context
        if context.call.headers and _is_web_url(frame):
            from framewire.sources.remote.http import shares_headers

            if not shares_headers(self._first_url.strip(), frame.strip()):
                return replace(context, call=replace(context.call, headers=None))
        return context


def _items(frames: Any) -> Any:
    """An array holds neither URLs nor PIL images."""
    return frames if isinstance(frames, list | tuple) else ()


def _is_web_url(frame: Any) -> bool:
    return isinstance(frame, str) and url_scheme(frame) in ("http", "https")


def _is_wide_and_at_hand(frame: Any) -> bool:
    is_wide = isinstance(frame, Image.Image) and frame.mode in ("F", "I")
    return is_wide and 0 not in frame.size and not getattr(frame, "tile", None)
