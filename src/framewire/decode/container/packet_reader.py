"""Reading a stretch of the packets that a table lists, from several threads at once."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import av
import numpy as np

from framewire.decode.container.demuxer import BROADCAST, SMALL_BUFFER, Demuxer, Packet
from framewire.decode.container.matroska import block_content
from framewire.decode.container.packet_table import KEY, MISSING, SPLICE, PacketTable
from framewire.decode.container.pieces import pieces_of
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource

Stored = bytes | Packet
# Reading through this many packets takes about as long as a seek.
_NEAR = 64
# A compressed block may have its packet's size by chance, but not so many in a row.
_BLOCKS_TRIED = 4


class PacketMismatch(Exception):
    """The demuxer did not give the packets that it gave before."""


def as_packet(stored: Stored, number: int) -> Packet:
    """A packet whose frame will carry `number` as its pts, since true times may repeat or be missing."""
    if isinstance(stored, bytes):
        # A packet made straight from bytes lacks the padding that decoders read into.
        packet: Packet = av.Packet(len(stored))
        packet.update(stored)
    else:
        packet = stored
    packet.pts, packet.dts = number, None
    return packet


@dataclass(eq=False)
class _Cursor:
    demuxer: Demuxer
    packets: Iterator[Packet]
    next_number: int


class PacketReader:
    """Reads from the source itself where it can, and else through demuxers, which it keeps until `close`.

    `in_blocks` says that the file is Matroska, and that the codec needs nothing that the demuxer adds.
    `in_place` says of a scanned table what an MP4's own says of itself.
    """

    def __init__(
        self,
        source: ByteSource,
        table: PacketTable,
        stream: int,
        deadline: Deadline,
        *,
        in_blocks: bool = False,
        in_place: bool = False,
    ) -> None:
        # Later pieces need decoders of their own, so only a decode from the start reads them.
        piece = pieces_of(table, stream)[0]
        self._source, self._stream, self._count = piece.within(source), piece.stream, piece.packets
        self._pos, self._size, self._table, self._deadline = table.pos, table.size, table, deadline
        self._in_place = in_place or table.in_place
        self._in_blocks = (
            in_blocks and not table.pieces and all(map(self._block, range(min(len(table), _BLOCKS_TRIED))))
        )
        self._keys: Indices | None = None
        # Used without a lock, since a collection may close an abandoned read at any point of any thread.
        self._idle: list[_Cursor] = []

    def prefetch(self, spans: Sequence[tuple[int, int]]) -> None:
        """Let a remote source fetch these (first, last) stretches ahead of their use."""
        ranges: list[tuple[int, int]] = []
        for first, last in spans if self._in_place or self._in_blocks else ():
            starts = self._pos[first : last + 1]
            stops = starts + self._size[first : last + 1]
            breaks = np.flatnonzero(starts[1:] != stops[:-1]).tolist() if self._in_place else []
            ranges += zip(
                starts[[0, *(at + 1 for at in breaks)]].tolist(), stops[[*breaks, -1]].tolist(), strict=True
            )
        if ranges:
            self._source.will_read(ranges)

    def read(self, first: int, last: int) -> Generator[tuple[int, Stored], None, None]:
        """Packets `first` to `last`, with their numbers. Going on after an earlier read needs no seek."""
        if self._in_place:
            for number in range(first, last + 1):
                yield number, self._source.read_at(self._pos.item(number), self._size.item(number))
            return
        if first >= self._count:
            raise PacketMismatch
        last = min(last, self._count - 1)
        while self._in_blocks and first <= last and (content := self._block(first)):
            yield first, content
            first += 1
        if first <= last:
            yield from self._demuxed(first, last)

    def one(self, key: int) -> Stored:
        [(_, stored)] = self.read(key, key)
        return stored

    def close(self) -> None:
        """Drop the idle demuxers. A later read opens another."""
        while cursor := self._take_idle(0):
            cursor.demuxer.close()

    def _block(self, number: int) -> bytes | None:
        return block_content(self._source, self._pos.item(number), self._size.item(number))

    def _demuxed(self, first: int, last: int) -> Generator[tuple[int, Stored], None, None]:
        cursor = self._take_idle(first) or self._open()
        try:
            self._approach(cursor, first)
            while (number := cursor.next_number) <= last:
                packet = next(cursor.packets, None)
                if packet is None or (number >= first and packet.size != self._size[number]):
                    raise PacketMismatch
                cursor.next_number += 1
                if number >= first:
                    yield number, packet
        except GeneratorExit:
            pass
        except BaseException:
            cursor.demuxer.close()
            raise
        self._idle.append(cursor)

    def _take_idle(self, number: int) -> _Cursor | None:
        """The cursor that is nearest before this packet, or else any."""
        for cursor in sorted(self._idle, key=lambda it: (it.next_number > number, -it.next_number)):
            # Another thread may have taken it.
            with suppress(ValueError):
                self._idle.remove(cursor)
                return cursor
        return None

    def _approach(self, cursor: _Cursor, number: int) -> None:
        """Bring the cursor to where reading on soon reaches this packet."""
        if 0 <= number - cursor.next_number <= _NEAR:
            return
        if self._keys is None:
            self._keys = np.flatnonzero(self._table.has(KEY))
        keys = self._keys[: np.searchsorted(self._keys, number, "right")][:-3:-1].tolist()
        key = keys[0] if keys else 0
        if key - _NEAR <= cursor.next_number <= number:
            return
        if key > _NEAR and (packet := self._seek(cursor, key, keys)):
            cursor.packets, cursor.next_number = itertools.chain([packet], cursor.packets), key
            return
        cursor.demuxer.close()
        anew = self._open()
        cursor.demuxer, cursor.packets, cursor.next_number = anew.demuxer, anew.packets, 0

    def _new_demuxer(self) -> Demuxer:
        return Demuxer(self._source, self._deadline)

    def _open(self) -> _Cursor:
        demuxer = self._new_demuxer()
        stream = demuxer.container.streams[self._stream]
        demuxer.read_only(stream)
        return _Cursor(demuxer, demuxer.packets(stream), 0)

    def _seek(self, cursor: _Cursor, number: int, keys: list[int]) -> Packet | None:
        """A demuxer seeks only roughly, so the packet is sought by its place, from each of `keys`."""
        table, demuxer = self._table, cursor.demuxer
        stream = demuxer.container.streams[self._stream]
        place = int(table.pos[number])
        # An edit list can bring the same bytes twice, at different times.
        time = int(table.pts[number]) if demuxer.format == "mov" else None
        for key in keys if place >= 0 else ():
            ticks = int(table.dts[key] if table.pts[key] == MISSING else table.pts[key])
            byte = int(table.pos[key]) if demuxer.format in BROADCAST else None
            if (byte is None and ticks == MISSING) or not demuxer.seek(stream, ticks=ticks, byte=byte):
                break
            cursor.packets = demuxer.packets(stream)
            for packet in cursor.packets:
                if packet.pos == place and packet.size == table.size[number] and time in (None, packet.pts):
                    return packet
                if packet.pos is not None and packet.pos > place:
                    break
        return None


class StretchReader(PacketReader):
    """For a table that lists only stretches of its stream. Each after the first starts with a `SPLICE`."""

    @cached_property
    def _stops(self) -> Indices:
        return np.append(np.flatnonzero(self._table.has(SPLICE)), len(self._table))

    def read(self, first: int, last: int) -> Generator[tuple[int, Stored], None, None]:
        """Up to the end of the stretch at most."""
        stop = self._stops.item(np.searchsorted(self._stops[:-1], first, "right"))
        return super().read(first, min(last, stop - 1))

    def _new_demuxer(self) -> Demuxer:
        return Demuxer(self._source, self._deadline, SMALL_BUFFER)

    def _approach(self, cursor: _Cursor, number: int) -> None:
        key = int(np.flatnonzero(self._table.flags[: number + 1] & KEY).max(initial=0))
        if key < cursor.next_number <= number:
            return
        if (packet := self._seek(cursor, key, [key])) is None:
            raise PacketMismatch
        cursor.packets, cursor.next_number = itertools.chain([packet], cursor.packets), key
