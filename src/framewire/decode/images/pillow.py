"""Pillow's readers, over a `ByteSource`."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image

from framewire.decode.context import ReadContext
from framewire.decode.images.picture import FAILURES
from framewire.errors import FramewireError, InvalidMedia, LimitExceeded
from framewire.sources.base import ByteSource

# A file that has to be in memory whole. The largest picture that the default limits admit takes less.
_MAX_WHOLE_BYTES = 2 << 30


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


def as_file(source: ByteSource) -> io.BufferedReader:
    return io.BufferedReader(_SourceFile(source), 1 << 16)


def read_whole(source: ByteSource) -> bytes:
    if source.size > _MAX_WHOLE_BYTES:
        raise LimitExceeded(f"The image in {source.label} has {source.size:,} bytes. Send a smaller one.")
    return source.read_at(0, source.size)


def open_image(context: ReadContext, source: ByteSource | bytes, kind: str) -> Image.Image:
    """The image, not yet decoded where Pillow can wait. `kind` is the name of its signature."""
    file = io.BytesIO(source) if isinstance(source, bytes) else as_file(source)
    # Pillow is held to the format that the bytes claim. Some of its others run programs, like Ghostscript.
    image = Image.open(file, formats=[kind.upper()])
    context.limits.check_frame_size(*image.size)
    return image


def decoded(context: ReadContext, source: ByteSource | bytes, kind: str) -> Image.Image:
    image = open_image(context, source, kind)
    image.load()
    return image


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
    except FAILURES as exc:
        raise InvalidMedia(f"Cannot read {label}: the {kind} image is damaged or cut short.") from exc


@contextmanager
def unless_refused() -> Iterator[None]:
    """Go on after the block if Pillow refuses the file. Our own errors are of the same built-in types."""
    try:
        yield
    except FramewireError:
        raise
    except FAILURES:
        pass
