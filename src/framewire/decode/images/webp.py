"""A WebP's chunks: the frames' durations, which Pillow tells only by decoding, and where they end."""

from collections.abc import Iterator
from typing import NamedTuple

from framewire.decode.context import ReadContext
from framewire.decode.images.pillow import read_whole
from framewire.sources.base import ByteSource

# Browsers show a frame that asks for 10 ms or less for 100 ms.
_SHORTEST_MS, _DEFAULT_MS = 10, 100
_METADATA = (b"EXIF", b"XMP ")


class Layout(NamedTuple):
    """`end` is where the last whole chunk stops. `is_cut` tells that frames may be missing after it."""

    durations: list[float]
    end: int
    is_cut: bool


def layout(context: ReadContext, source: ByteSource) -> Layout:
    durations, end, last = [], 12, b""
    for last, start, stop in _chunks(source):
        context.deadline.check()
        if stop > source.size:
            break
        if last == b"ANMF":
            milliseconds = int.from_bytes(source.read_at(start + 12, 3), "little")
            durations.append((milliseconds if milliseconds > _SHORTEST_MS else _DEFAULT_MS) / 1000)
        end = stop + stop % 2
    stated = int.from_bytes(source.read_at(4, 4), "little") + 8
    is_short, is_broken = stated > max(end, source.size), end + 8 < min(stated, source.size)
    return Layout(durations, end, (is_short or is_broken) and last not in _METADATA)


def whole_chunks(context: ReadContext, source: ByteSource) -> bytes:
    """The file up to its last whole chunk, with a header that says so."""
    end = layout(context, source).end
    return b"RIFF" + (end - 8).to_bytes(4, "little") + read_whole(source)[8:end].ljust(end - 8, b"\0")


def _chunks(source: ByteSource) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, and where its content starts and stops."""
    at = 12
    while at + 4 <= source.size and (header := source.read_at(at, 8))[:4].isascii() and header[0]:
        stop = at + 8 + int.from_bytes(header[4:], "little")
        yield header[:4], at + 8, stop
        at = stop + stop % 2
