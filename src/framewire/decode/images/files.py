"""The picture in an image file or a caller's own image, whatever its format."""

import io
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from framewire.decode.context import ReadContext
from framewire.decode.images import bmp, ffmpeg, gif, heif, jpeg, tiff, webp
from framewire.decode.images.picture import FLAWED, Picture, Resize, note_repair, unchanged
from framewire.decode.images.pillow import decoded, read_whole, translating_errors, unless_refused
from framewire.decode.images.png import Png
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.sources.base import ByteSource
from framewire.sources.local import MemorySource
from framewire.sources.signatures import FFMPEG_IMAGES

_CHANNELS = ((), (1,), (3,), (4,))
# Pillow keeps only some of what these formats state, so a caller's image is read from its file if it can be.
_PARTLY_KEPT = ("PNG", "AVIF", "GIF", "BMP")
# A JPEG is too, if Pillow refuses it.
_REREAD = (*_PARTLY_KEPT, "JPEG")


def read_image(
    context: ReadContext, source: ByteSource, kind: str, resize: Resize = unchanged
) -> tuple[Image.Image, bool]:
    """The picture or an animation's first frame, as upright RGB, and whether it is HDR."""
    source.will_read_all()
    with translating_errors(source.label, kind):
        png = Png(context, source) if kind == "png" else None
        animation = png.animation(most=1) if png else None
        if kind == "gif":
            animation = gif.with_bare_background(context, source, 1, whole=False)
        if animation:
            image, hdr = animation.frame(0)
            return resize(image), hdr
        picture = png.still() if png else _read(context, source, kind)
        return picture.shown(resize), picture.hdr


def _read(context: ReadContext, source: ByteSource, kind: str) -> Picture:
    if kind in FFMPEG_IMAGES:
        return ffmpeg.read(context, read_whole(source), kind)
    if kind == "bmp":
        return bmp.read(context, source)
    if kind == "tiff":
        return tiff.read(context, source)
    if kind == "heic":
        return heif.read_heic(context, source)
    if kind == "avif":
        avif = heif.Avif(context, source)
        return avif.picture(avif.open())
    if kind in ("ico", "cur", "icns"):
        # An icon's directory need not tell the true size of a PNG in it, which Pillow decodes unasked.
        for header in re.finditer(rb"\0\0\0\rIHDR(.{8})", read_whole(source), re.DOTALL):
            context.limits.check_frame_size(*struct.unpack(">II", header[1]))
    image = decoded_despite_flaws(context, source, kind)
    return as_picture(context, image)


def as_picture(context: ReadContext, image: Image.Image) -> Picture:
    # Chromium heeds a WebP's profile only in a still.
    is_untagged = image.format == "WEBP" and getattr(image, "is_animated", False)
    return Picture(context, image, {} if is_untagged else image.info)


def decoded_despite_flaws(context: ReadContext, source: ByteSource, kind: str) -> Image.Image:
    if kind not in ("jpeg", "webp"):
        return decoded(context, source, kind)
    with unless_refused():
        return decoded(context, source, kind)
    if kind == "jpeg":
        image = jpeg.repaired(context, read_whole(source))
    else:
        image = decoded(context, webp.whole_chunks(context, source), kind)
    note_repair(context, FLAWED)
    return image


def read_given(context: ReadContext, frame: Any, resize: Resize = unchanged) -> tuple[Image.Image, bool]:
    """A PIL image or a uint8 array as upright RGB, and whether it is HDR."""
    if not isinstance(frame, Image.Image):
        on_cpu = frame.cpu() if hasattr(frame, "ndim") and hasattr(frame, "cpu") else frame
        pixels = np.asarray(on_cpu) if hasattr(frame, "ndim") else None
        if pixels is None or pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in _CHANNELS:
            found = type(frame).__name__ if pixels is None else f"{pixels.dtype} of shape {pixels.shape}"
            raise InvalidRequest(
                f"A frame is an image's path, URL or bytes, a PIL image or a uint8 array of shape (H, W, 3), "
                f"not {found}."
            )
        frame = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    if 0 in frame.size:
        raise InvalidMedia(f"A frame of {frame.width}x{frame.height} has no pixels.")
    context.limits.check_frame_size(*frame.size)
    with translating_errors("the frame", "PIL"):
        if frame.format not in _PARTLY_KEPT or not _is_unread(frame):
            # That is what Pillow 11 raises when the file is closed.
            with unless_refused(), suppress(AttributeError):
                picture = as_picture(context, frame)
                return picture.shown(resize), picture.hdr
        if frame.format not in _REREAD or not _is_unread(frame):
            raise InvalidMedia("Cannot read the PIL image: its file is damaged, cut short or closed.")
        return read_image(context, MemorySource(_file_of(frame), "the frame"), frame.format.lower(), resize)


def picklable(image: Any) -> object:
    """What to send to another process for a caller's image. Pickling would decode it, and lose tags."""
    if not (isinstance(image, ImageFile.ImageFile) and image.format in _REREAD and _is_unread(image)):
        return image
    return _Unread(_file_of(image), image.format)


@dataclass(frozen=True)
class _Unread:
    data: bytes
    format: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        return Image.open, (io.BytesIO(self.data), "r", [self.format])


def _file_of(image: Any) -> bytes:
    image.fp.seek(0)
    return bytes(image.fp.read())


def _is_unread(image: Any) -> bool:
    """Whether an image is just as `Image.open` gave it."""
    is_open = getattr(image, "tile", None) and image.fp and not getattr(image.fp, "closed", False)
    return bool(is_open and not image.tell() and not image.decoderconfig)
