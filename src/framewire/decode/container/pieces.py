"""What a demuxer is shown in place of a whole file: one of its joined recordings, or all but its holes."""

import bisect
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from framewire.decode.container.packet_table import PacketTable
from framewire.sources.base import ByteSource


class Part(NamedTuple):
    """Bytes of the source, and some that are put after them, in hexadecimal."""

    start: int
    stop: int
    filler: str = ""


class Piece(NamedTuple):
    """What a demuxer is shown as one file, its video stream, and how many of a table's packets that gives."""

    parts: Sequence[Part]
    stream: int
    packets: int

    def within(self, source: ByteSource) -> ByteSource:
        return Excerpt(source, self.parts) if self.parts else source


def pieces_of(table: PacketTable, stream: int) -> list[Piece]:
    if not table.pieces:
        return [Piece((), stream, len(table))]
    return [Piece([Part(*part) for part in parts], *rest) for parts, *rest in json.loads(table.pieces)]


def to_text(pieces: Iterable[Piece]) -> str:
    return json.dumps(list(pieces))


class Excerpt(ByteSource):
    """Parts of a source, end to end."""

    def __init__(self, source: ByteSource, parts: Iterable[Part]) -> None:
        self._source, self.label = source, source.label
        self._runs = [run for at, stop, filler in parts for run in (range(at, stop), bytes.fromhex(filler))]
        self._starts = [0, *itertools.accumulate(map(len, self._runs))]
        self.size = self._starts[-1]

    def read_at(self, offset: int, size: int) -> bytes:
        chunks, stop = [], min(offset + size, self.size)
        while offset < stop:
            number = bisect.bisect_right(self._starts, offset) - 1
            run = self._runs[number][offset - self._starts[number] : stop - self._starts[number]]
            chunks.append(self._source.read_at(run.start, len(run)) if isinstance(run, range) else bytes(run))
            offset += len(run)
        return b"".join(chunks)
