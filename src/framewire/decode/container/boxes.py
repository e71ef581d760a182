"""The boxes that MP4, QuickTime, HEIC and AVIF files are made of."""

import struct
from collections.abc import Callable, Iterator

Read = Callable[[int, int], bytes]
_HEADER = struct.Struct(">I4s")


def boxes(read: Read, at: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's type, and where its content starts and stops."""
    while at + 8 <= end:
        header = read(at, 16)
        size, start = int.from_bytes(header[:4]), at + 8
        if size == 1:
            size, start = int.from_bytes(header[8:]), at + 16
        stop = at + size if size else end
        if stop < start or not header[4:8].strip(b"\0"):
            return
        yield header[4:8], start, stop
        at = stop


def children(box: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """As `boxes`, for content that is in memory."""
    at, end = 0, len(box)
    while at + 8 <= end:
        size, kind = _HEADER.unpack_from(box, at)
        start = at + 8
        if size == 1:
            size, start = int.from_bytes(box[start : at + 16]), at + 16
        stop = at + size if size else end
        if stop < start or kind == b"\0\0\0\0":
            return
        yield kind, box[start:stop]
        at = stop
