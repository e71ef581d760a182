"""A fragmented MP4, one fragment at a time. Given all of it, FFmpeg would list every frame for ever."""

import struct
from collections.abc import Iterator

from framewire.errors import InvalidMedia
from framewire.sources.base import ByteSource
from framewire.sources.live.streams import ByteStream

_LONG_BOX = struct.Struct(">I4sQ")


class Fragment(ByteSource):
    """The header and one fragment as a file, with a `free` box for those between.

    The fragment stays at its own offset, `start`, because it may state where its samples are from the file's
    beginning.
    """

    def __init__(self, header: bytes, start: int, data: bytes, label: str) -> None:
        skipped = start - len(header)
        self._header = header + (_LONG_BOX.pack(1, b"free", skipped) if skipped else b"")
        self.start, self._data, self.label, self.size = start, data, label, start + len(data)
        self.is_first = not skipped

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        before = self._header[offset:stop].ljust(min(stop, self.start) - offset, b"\0")
        return before + self._data[max(0, offset - self.start) : max(0, stop - self.start)]


def is_fragmented(stream: ByteStream) -> bool:
    """Whether an MP4 is. The stream stays where it is."""
    at = 0
    while len(head := stream.peek(at + 16)[at:]) == 16 and head[4:8] not in (b"mdat", b"moof"):
        size = _size_of(head, stream.label)
        if head[4:8] == b"moov":
            return b"mvex" in stream.peek(at + size)[at:]
        at += size
    raise InvalidMedia(
        f"Cannot read {stream.label} as it arrives: it is an MP4 that does not start with its index (moov). "
        "Write it with -movflags frag_keyframe+empty_moov, or as MPEG-TS."
    )


def fragments_of(stream: ByteStream) -> Iterator[Fragment]:
    """A recorder that starts again sends a new header. A last fragment that is cut short is given too."""
    header, boxes, origin = b"", list[bytes](), stream.position
    while len(head := stream.peek(8)) == 8:
        kind = head[4:]
        if kind == b"ftyp":
            boxes, origin = [], stream.position
        boxes.append(
            stream.read_exactly(_size_of(stream.peek(16) if head[:4] == b"\0\0\0\1" else head, stream.label))
        )
        if kind in (b"moov", b"mdat"):
            data, boxes = b"".join(boxes), []
            stream.end_unit()
            if kind == b"moov":
                header, origin = data, stream.position - len(data)
            else:
                yield Fragment(header, stream.position - origin - len(data), data, stream.label)


def _size_of(head: bytes, label: str) -> int:
    size = int.from_bytes(head[:4])
    size = int.from_bytes(head[8:16]) if size == 1 else size
    if size < 8:
        raise InvalidMedia(
            f"Cannot read {label}: it is an MP4 with a box of {size} bytes. Send an intact stream."
        )
    return size
