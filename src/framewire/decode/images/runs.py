"""PNG, PPM or BMP files that follow each other in one stream, as `ffmpeg -f image2pipe` writes them."""

import re
from collections.abc import Iterator

from framewire.decode.context import ReadContext
from framewire.sources.base import ByteSource

_GAP = rb"\s+(?:#[^\n]*\n\s*)*"
_PPM = re.compile(rb"(?:P4%b(\d+)%b(\d+)|P([56])%b(\d+)%b(\d+)%b(\d+))\s" % ((_GAP,) * 5))
# A signature and the picture's size. A picture of another size is a thumbnail, not a frame.
_HEAD_BYTES = {"png": 24, "bmp": 26, "ppm": 2}


def pictures_in(context: ReadContext, source: ByteSource, kind: str) -> Iterator[tuple[int, int]]:
    """Where each starts and stops. The last one stops past the end if it is cut."""
    if kind not in _HEAD_BYTES:
        return
    source.will_read_all()
    start, head = 0, _head(source, 0, kind)
    while start < source.size and _head(source, start, kind) == head:
        stop = _end_of(context, source, start, kind)
        if stop <= start:
            return
        yield start, stop
        start = stop


def _head(source: ByteSource, start: int, kind: str) -> bytes:
    head = source.read_at(start, _HEAD_BYTES[kind])
    # A compressed BMP's length varies.
    return head[:2] + head[14:] if kind == "bmp" else head


def _end_of(context: ReadContext, source: ByteSource, start: int, kind: str) -> int:
    context.deadline.check()
    if kind == "bmp":
        return start + int.from_bytes(source.read_at(start + 2, 4), "little")
    if kind == "ppm":
        if (header := _PPM.match(source.read_at(start, 512))) is None:
            return start
        if header[1]:
            return start + header.end() + -(-int(header[1]) // 8) * int(header[2])
        samples = int(header[4]) * int(header[5]) * (3 if header[3] == b"6" else 1)
        return start + header.end() + samples * (2 if int(header[6]) > 255 else 1)
    at = start + 8
    while at < source.size and (chunk := source.read_at(at, 8))[4:].isalpha():
        context.deadline.check()
        at += 12 + int.from_bytes(chunk[:4])
        if chunk[4:] == b"IEND":
            return at
    return source.size + 1
