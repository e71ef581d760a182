"""Still images, through Pillow: upright, RGB, and at the size that was asked for."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from framewire.errors import FramewireError, InvalidMedia, LimitExceeded
from framewire.limits import Limits
from framewire.sampling.options import Sizing
from framewire.sampling.size import Size, output_size, place
from framewire.sources.base import ByteSource

# Pillow is held to the one format that the bytes claim. Some of its others run programs, such as Ghostscript.
_PILLOW_FORMATS = {
    name: name.upper() for name in ("jpeg", "png", "gif", "webp", "bmp", "tiff", "jpeg2000", "ppm", "avif")
}
_FAILURES = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error)


class _SourceFile(io.RawIOBase):
    def __init__(self, source: ByteSource) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = (
            self._source.read_at(self._position, len(buffer)) if self._position < self._source.size else b""
        )
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def translating_errors(label: str, kind: str) -> Iterator[None]:
    try:
        yield
    except FramewireError:
        raise
    except Image.DecompressionBombError as exc:
        raise LimitExceeded(
            f"The image in {label} has more pixels than Pillow allows. Use a smaller one."
        ) from exc
    except _FAILURES as exc:
        raise InvalidMedia(f"Cannot read {label}: the {kind} image is damaged or cut short.") from exc


def open_image(source: ByteSource, kind: str, limits: Limits) -> Image.Image:
    """The image, not yet decoded where Pillow can wait. `kind` is the name of its signature."""
    source.will_read_all()
    file = io.BufferedReader(_SourceFile(source), 1 << 16)
    with translating_errors(source.label, kind):
        if kind == "heic":
            import pillow_heif

            # Registering its opener would change Pillow for the whole program.
            heif = pillow_heif.open_heif(file)
            limits.check_frame_size(*heif.size)
            turned: Image.Image = Image.frombytes(
                heif.mode, heif.size, heif.data, "raw", heif.mode, heif.stride
            )
            return turned
        image = Image.open(file, formats=[_PILLOW_FORMATS[kind]])
        limits.check_frame_size(*image.size)
        return image


def upright_rgb(image: Image.Image) -> Image.Image:
    """A new image, turned by its EXIF orientation, with any transparency over white."""
    image.load()
    try:
        image = ImageOps.exif_transpose(image)
    except _FAILURES:
        # Viewers show a picture whose EXIF block is broken.
        image = image.copy()
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8))
    if image.has_transparency_data:
        return over_white(image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    image.info.pop("exif", None)
    return image


def over_white(rgba: Image.Image) -> Image.Image:
    flat = Image.new("RGB", rgba.size, "white")
    flat.paste(rgba, mask=rgba)
    return flat


def resize(image: Image.Image, sizing: Sizing, limits: Limits) -> Image.Image:
    own = Size(*image.size)
    canvas = output_size(own, sizing)
    size, x, y = place(own, canvas, sizing.fit)
    limits.check_frame_size(*canvas)
    limits.check_frame_size(*size)
    limits.check_output_bytes(3 * canvas.width * canvas.height)
    scaled = image if size == own else image.resize(size, Image.Resampling.BICUBIC)
    return scaled if size == canvas else scaled.crop((-x, -y, canvas.width - x, canvas.height - y))
