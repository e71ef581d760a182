"""What a demuxer is shown in place of a whole file: one of its joined recordings, or all but its holes."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from framewire.decode.container.packet_table import PacketTable
from framewire.sources.base import ByteSource, EndToEnd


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


class Excerpt(EndToEnd):
    """Parts of a source, end to end."""

    def __init__(self, source: ByteSource, parts: Iterable[Part]) -> None:
        runs: list[range | bytes] = []
        for at, stop, filler in parts:
            runs += range(at, stop), bytes.fromhex(filler)
        super().__init__(source.read_at, runs, source.label)
