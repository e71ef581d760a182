"""Reading a stretch of the packets that a table lists, from several threads at once."""

import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np

from framewire.decode.container.demuxer import BROADCAST, Demuxer, Packet
from framewire.decode.container.packet_table import KEY, MISSING, PacketTable
from framewire.decode.container.pieces import pieces_of
from framewire.limits import Deadline
from framewire.sources.base import ByteSource

Stored = bytes | Packet
# Reading through this many packets takes about as long as a seek.
_NEAR = 64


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


@dataclass
class _Cursor:
    demuxer: Demuxer
    packets: Iterator[Packet]
    next_number: int


class PacketReader:
    def __init__(self, source: ByteSource, table: PacketTable, stream: int, deadline: Deadline) -> None:
        # Later pieces need decoders of their own, so only a decode from the start reads them.
        piece = pieces_of(table, stream)[0]
        self._source, self._stream, self._count = piece.within(source), piece.stream, piece.packets
        self._table, self._deadline = table, deadline
        self._idle: list[_Cursor] = []
        self._lock = threading.Lock()

    def prefetch(self, spans: Sequence[tuple[int, int]]) -> None:
        """Let a remote source fetch these (first, last) stretches ahead of their use."""
        if not self._table.in_place:
            return
        ranges: list[tuple[int, int]] = []
        for first, last in spans:
            starts = self._table.pos[first : last + 1]
            stops = starts + self._table.size[first : last + 1]
            breaks = np.flatnonzero(starts[1:] != stops[:-1])
            ranges += zip(
                starts[np.append(0, breaks + 1)].tolist(), stops[np.append(breaks, -1)].tolist(), strict=True
            )
        self._source.will_read(ranges)

    def read(self, first: int, last: int) -> Generator[tuple[int, Stored], None, None]:
        """Packets `first` to `last`, with their numbers. Going on after an earlier read needs no seek."""
        table = self._table
        if table.in_place:
            for number in range(first, last + 1):
                yield number, self._source.read_at(int(table.pos[number]), int(table.size[number]))
            return
        if first >= self._count:
            raise PacketMismatch
        cursor, packet = self._cursor_at(first)
        try:
            for number in range(first, min(last + 1, self._count)):
                packet = packet if number == first else next(cursor.packets, None)
                if packet is None or packet.size != table.size[number]:
                    raise PacketMismatch
                cursor.next_number = number + 1
                yield number, packet
        except GeneratorExit:
            pass
        except BaseException:
            cursor.demuxer.close()
            raise
        with self._lock:
            self._idle.append(cursor)

    def one(self, key: int) -> Stored:
        [(_, stored)] = self.read(key, key)
        return stored

    def close(self) -> None:
        """Drop the idle demuxers. A later read opens another."""
        with self._lock:
            idle, self._idle = self._idle, []
        for cursor in idle:
            cursor.demuxer.close()

    def _cursor_at(self, number: int) -> tuple[_Cursor, Packet | None]:
        with self._lock:
            self._idle.sort(key=lambda cursor: (cursor.next_number <= number, cursor.next_number))
            cursor = self._idle.pop() if self._idle else None
        cursor = cursor or self._open()
        if not 0 <= number - cursor.next_number <= _NEAR:
            if number > _NEAR and (packet := self._seek(cursor, number)):
                return cursor, packet
            cursor.demuxer.close()
            cursor = self._open()
        for _ in range(number - cursor.next_number):
            next(cursor.packets, None)
        return cursor, next(cursor.packets, None)

    def _open(self) -> _Cursor:
        demuxer = Demuxer(self._source, self._deadline)
        stream = demuxer.container.streams[self._stream]
        demuxer.read_only(stream)
        return _Cursor(demuxer, demuxer.packets(stream), 0)

    def _seek(self, cursor: _Cursor, number: int) -> Packet | None:
        """A demuxer seeks only roughly, so the packet is recognised by its position in the file."""
        table, demuxer = self._table, cursor.demuxer
        stream = demuxer.container.streams[self._stream]
        place = int(table.pos[number])
        # An edit list can bring the same bytes twice, at different times.
        time = int(table.pts[number]) if demuxer.format == "mov" else None
        keys = np.flatnonzero(table.flags[: number + 1] & KEY)
        for key in keys[::-1][:2] if place >= 0 else ():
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
