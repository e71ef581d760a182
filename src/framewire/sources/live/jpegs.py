"""A stream of JPEGs, told apart by their own markers.

Cameras and small web apps frame them in many ways that FFmpeg refuses, and without a length it would wait for
the next picture. So whatever lies between them is replaced.
"""

import re
from collections.abc import Iterator

from framewire.sources.live.streams import ByteStream

_STARTS_JPEGS = re.compile(rb"\xff\xd8\xff|[\t-\r -~]*?content-type: *image/jpe?g", re.IGNORECASE)
_START, _END = b"\xff\xd8", b"\xff\xd9"
_PICTURE = re.compile(rb"\xff\xd8(?=\xff)")
# Neither an escaped byte, padding, nor a restart. All but the two ends have a length.
_MARKER = re.compile(rb"\xff(?:[\xd8\xd9]|[\xc0-\xcf\xda-\xfe](..))", re.DOTALL)
_HEAD_BYTES, _CHUNK_BYTES = 256, 1 << 16


def holds_jpegs(stream: ByteStream) -> bool:
    return bool(_STARTS_JPEGS.match(stream.peek(_HEAD_BYTES)))


def as_multipart(stream: ByteStream) -> Iterator[bytes]:
    for picture in _pictures(stream):
        stream.end_unit()
        yield b"--a\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(picture), picture)


def _pictures(stream: ByteStream) -> Iterator[bytes]:
    """One that is cut short is given as an empty one, for the decoder to refuse."""
    data, at, is_inside = bytearray(), 0, False
    while True:
        if not (found := (_MARKER if is_inside else _PICTURE).search(data, at)):
            # A marker may be split between two chunks.
            at = max(at, len(data) - 3)
            if not (chunk := stream.read(_CHUNK_BYTES)):
                break
            data += chunk
        elif found[0] == _START:
            yield from [_START + _END] * is_inside
            data, at, is_inside = data[found.start() :], 2, True
        elif found[0] == _END:
            yield bytes(data[: found.end()])
            data, at, is_inside = data[found.end() :], 0, False
        else:
            # Past the segment, which may hold a thumbnail's markers.
            at = found.start() + 2 + int.from_bytes(found[1])
    yield from [_START + _END] * is_inside
