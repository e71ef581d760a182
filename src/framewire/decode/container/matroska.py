"""Matroska's elements, and the holes between them that FFmpeg's demuxer passes over."""

from collections.abc import Iterator

from framewire.decode.container.demuxer import Packet
from framewire.sources.base import ByteSource

# Matroska's element IDs.
_FILE_HEADER = 0x1A45DFA3
_BLOCKS = (0xA3, 0xA1)
SEGMENT, TRACKS, CLUSTER = 0x18538067, 0x1654AE6B, 0x1F43B675
_TRACK = 0xAE
_SEEK_HEAD, _CUES = 0x114D9B74, 0x1C53BB6B
# What else a segment holds: those two, and its facts, tags, chapters and attachments.
BESIDE_CLUSTERS = (_SEEK_HEAD, _CUES, 0x1549A966, 0x1254C367, 0x1043A770, 0x1941A469)
# A header has no more elements than this, and a seek head no more bytes that matter.
_MAX_HEADER_ELEMENTS, _SEEK_HEAD_BYTES = 256, 1 << 16
# Cluster and block group: their children follow at once. A second file may also be joined on.
_ENTERED = (CLUSTER, 0xA0, SEGMENT)
_SKIPPED = frozenset(
    (0xA3, 0xA1, 0xE7, 0xA7, 0xAB, 0x5854, 0x9B, 0xFA, 0xFB, 0xA4, 0x75A1, 0x75A2, 0xEC, 0xBF)
) | {_FILE_HEADER, TRACKS, *BESIDE_CLUSTERS}
# The headers between two neighbouring blocks take less than this.
_USUAL_GAP = 40
# A block's ID and size take at most so many bytes. Its track, time and flags follow.
_BEFORE_BLOCK, BLOCK_HEADER_BYTES = 9, 4


def element(source: ByteSource, at: int) -> tuple[int, int, int]:
    """An element's ID, where its content starts, and its size, which is 0 if it is not stated."""
    header = source.read_at(at, 12).ljust(20, b"\0") if at < source.size else bytes(20)
    id_length = 9 - header[0].bit_length()
    size_length = 9 - header[id_length].bit_length()
    unknown = (1 << 7 * size_length) - 1
    size = int.from_bytes(header[id_length : id_length + size_length]) & unknown
    return int.from_bytes(header[:id_length]), at + id_length + size_length, size % unknown


def header_elements(source: ByteSource, at: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each element's ID, and where its content starts and stops, up to the first cluster."""
    for _ in range(_MAX_HEADER_ELEMENTS):
        kind, start, size = element(source, at)
        if at >= min(stop, source.size) or kind == CLUSTER:
            return
        yield kind, start, start + size
        at = start + size


def find_elements(source: ByteSource, start: int, stop: int, wanted: int) -> Iterator[tuple[int, int]]:
    return (child[1:] for child in header_elements(source, start, stop) if child[0] == wanted)


def track_entries(source: ByteSource) -> Iterator[tuple[int, int]]:
    """Where each track's description starts and stops."""
    # A live recording states no size for its segment.
    segment, _ = next(find_elements(source, 0, source.size, SEGMENT), (0, 0))
    return find_elements(source, *next(find_elements(source, segment, source.size, TRACKS), (0, 0)), _TRACK)


def has_cues(source: ByteSource) -> bool:
    """Whether they come before the first cluster, or a seek head there leads to them."""
    _, at, size = element(source, 0)
    _, at, _ = element(source, at + size)
    for _ in range(_MAX_HEADER_ELEMENTS):
        kind, start, size = element(source, at)
        if kind == CLUSTER or start >= source.size:
            break
        listed = source.read_at(start, min(size, _SEEK_HEAD_BYTES)) if kind == _SEEK_HEAD else b""
        if kind == _CUES or _CUES.to_bytes(4) in listed:
            return True
        at = start + size
    return False


def block_content(source: ByteSource, at: int, size: int) -> bytes | None:
    """The packet that FFmpeg lists at this place, or None unless its block holds just these `size` bytes.

    A block that is laced or compressed, or has lost a common header, states another size.
    """
    if at < _BEFORE_BLOCK:
        return None
    data = source.read_at(at - _BEFORE_BLOCK, _BEFORE_BLOCK + BLOCK_HEADER_BYTES + size)
    if len(data) < _BEFORE_BLOCK + BLOCK_HEADER_BYTES + size or data[_BEFORE_BLOCK] < 0x80:
        return None
    for length in range(1, _BEFORE_BLOCK):
        if data[_BEFORE_BLOCK - length - 1] in _BLOCKS and int.from_bytes(
            data[_BEFORE_BLOCK - length : _BEFORE_BLOCK]
        ) == BLOCK_HEADER_BYTES + size + (1 << 7 * length):
            return data[_BEFORE_BLOCK + BLOCK_HEADER_BYTES :]
    return None


class MatroskaHoles:
    """Follows the packets of all streams, and checks that only well-formed elements lie between them.

    FFmpeg's demuxer skips damage without a sign, and later frames decode against the wrong pictures.
    """

    def __init__(self, source: ByteSource, *, is_midway: bool = False) -> None:
        self._source, self._is_midway = source, is_midway
        self._block: int | None = None
        self._end = 0
        self._stream = self._torn_stream = -1
        # Where other files begin.
        self.joins: list[int] = []

    def follows_hole(self, packet: Packet) -> bool:
        at = packet.pos
        if at is None or at == self._block:
            return False
        self._torn_stream, hole = -1, False
        if not 0 <= at - self._end <= _USUAL_GAP and not (self._is_midway and self._block is None):
            hole = not self._leads_to(at)
        self._block, self._end, self._stream = at, at + packet.size, packet.stream_index
        return hole

    def is_torn(self, stream: int) -> bool:
        """Whether the last hole followed straight on a block of this stream, and so may begin inside it."""
        return self._torn_stream == stream

    def ends_in_hole(self) -> bool:
        size = self._source.size
        # Chrome ends a recording with the first byte of a next block, and loses nothing by it.
        ends_well = self._leads_to(size) or (
            self._source.read_at(size - 1, 1) == b"\xa3" and self._leads_to(size - 1)
        )
        return not ends_well or self._declared_size() > size

    def _declared_size(self) -> int:
        _, at, size = element(self._source, 0)
        _, start, size = element(self._source, at + size)
        return start + size

    def _leads_to(self, target: int) -> bool:
        at = first = self._end_of_block() if self._block else 0
        while at is not None and at < target:
            kind, start, size = element(self._source, at)
            if start == target and kind in _BLOCKS:
                return target < self._source.size
            if kind == _FILE_HEADER and at:
                self.joins.append(at)
            # Before the first block there may be elements of any kind.
            if kind not in _ENTERED and kind not in _SKIPPED and (self._block or kind >> 28 != 1):
                self._torn_stream = self._stream if at == first else -1
                return False
            at = start if kind in _ENTERED else start + size
        return at in (None, target)

    def _end_of_block(self) -> int | None:
        """A packet's position is that of its block's content, so the header lies just before it."""
        for header in range(2, 10) if self._block else ():
            assert self._block is not None
            kind, start, size = element(self._source, max(0, self._block - header))
            if kind in _BLOCKS and start == self._block:
                return start + size
        return None
