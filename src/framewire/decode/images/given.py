"""A caller's own PIL image or array. What its `info` says counts for more than what its file does."""

import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from framewire.decode.context import ReadContext
from framewire.decode.images import bmp, gif
from framewire.decode.images.files import as_picture, read_image
from framewire.decode.images.picture import SHOWN_BY, Show, T, info_of
from framewire.decode.images.pillow import open_image, translating_errors, unless_refused
from framewire.decode.images.png import Png
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.sources.local import MemorySource

_CHANNELS = ((), (1,), (3,), (4,))
# Pillow keeps only some of what these formats can state, so an unread image may be read from its file.
_PARTLY_KEPT = ("PNG", "AVIF", "GIF", "BMP")
# A JPEG is too, if Pillow refuses it.
_REREAD = (*_PARTLY_KEPT, "JPEG")


def read_given(context: ReadContext, frame: Any, show: Show[T]) -> T:
    """What `show` takes of a PIL image or a uint8 array."""
    image = frame if isinstance(frame, Image.Image) else _from_array(frame)
    if 0 in image.size:
        raise InvalidMedia(f"A frame of {image.width}x{image.height} has no pixels.")
    context.limits.check_frame_size(*image.size)
    with translating_errors("the frame", "PIL"):
        kind = str(image.format).lower()
        info = info_of(image) if image.format in _REREAD and is_unread(image) else {}
        data = _file_of(image) if image.format in _PARTLY_KEPT and is_unread(image) else None
        if data is None or not _states_more(context, MemorySource(data, "the frame"), kind):
            # That is what Pillow 11 raises when the file is closed.
            with unless_refused(), suppress(AttributeError):
                image.load()
                return show(as_picture(context, image))
        if data is None and not (image.format in _REREAD and is_unread(image)):
            raise InvalidMedia("Cannot read the PIL image: its file is damaged, cut short or closed.")
        data = data or _file_of(image)
        own = open_image(context, data, kind).info
        edits = {key: info.get(key) for key in SHOWN_BY if info.get(key) != own.get(key)}
        return read_image(context, MemorySource(data, "the frame"), kind, show, edits)


def _from_array(frame: Any) -> Image.Image:
    on_cpu = frame.cpu() if hasattr(frame, "ndim") and hasattr(frame, "cpu") else frame
    pixels = np.asarray(on_cpu) if hasattr(frame, "ndim") else None
    if pixels is None or pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in _CHANNELS:
        found = type(frame).__name__ if pixels is None else f"{pixels.dtype} of shape {pixels.shape}"
        raise InvalidRequest(
            f"A frame is an image's path, URL or bytes, a PIL image or a uint8 array of shape (H, W, 3), "
            f"not {found}."
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _states_more(context: ReadContext, source: MemorySource, kind: str) -> bool:
    """If not, the caller's image is loaded, and keeps its pixels for the next call."""
    if kind == "png":
        return not Png(context, source).is_plain_still()
    if kind == "gif":
        return gif.unlike_video(context, source, 1, whole=False) is not None
    # A loaded AVIF would keep its decoder's threads too.
    return kind == "avif" or bool(bmp.profile_of(source))


def picklable(image: Any) -> object:
    """What to send to another process for a caller's image. Pickling would decode it, and lose tags."""
    if not isinstance(image, Image.Image):
        return image
    if isinstance(image, ImageFile.ImageFile) and image.format in _REREAD and is_unread(image):
        return _Sent(_file_of(image), image.format, info_of(image))
    # Loading turns a TIFF by itself.
    info = image.info if image.format == "TIFF" and is_unread(image) else info_of(image)
    return image if info.get("exif") == image.info.get("exif") else _Sent(image, image.format, info)


@dataclass(frozen=True)
class _Sent:
    content: bytes | Image.Image
    format: str | None
    info: dict[Any, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.content, self.format, self.info)


def _received(content: bytes | Image.Image, format: str, info: dict[Any, Any]) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=[format]) if isinstance(content, bytes) else content
    # In place, since a PNG's reader adds to the same dictionary.
    image.info.clear()
    image.info.update(info)
    return image


def _file_of(image: Any) -> bytes:
    image.fp.seek(0)
    return bytes(image.fp.read())


def is_unread(image: Any) -> bool:
    """Whether an image's pixels are still as `Image.open` left them."""
    is_open = getattr(image, "tile", None) and image.fp and not getattr(image.fp, "closed", False)
    return bool(is_open and not image.tell() and not image.decoderconfig)
