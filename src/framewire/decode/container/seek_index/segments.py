"""An HLS playlist, whose segments are the points. Each is fetched and listed only when it is needed.

Sizes are unknown until then, so a packet's place is its segment's number and its offset within that.
"""

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from av.video.stream import VideoStream

from framewire.decode.container.demuxer import Demuxer, Packet
from framewire.decode.container.header import VideoHeader
from framewire.decode.container.listing.recording import CheckedScan
from framewire.decode.container.packet_reader import PacketMismatch, Stored, StretchReader
from framewire.decode.container.packet_table import KEY, MISSING, PacketTable
from framewire.decode.container.seek_index.base import DAMAGED, Enough, SeekIndex, UnusableIndex
from framewire.errors import InvalidMedia
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.hls.source import PlaylistSource, SegmentRun

_OFFSET_BITS = 40
_COLUMNS = ("pos", "size", "pts", "dts", "flags")
_WRAP_TICKS, _UNIT, _UNITS_SEARCHED = 1 << 33, 188, 1024
# How far each stated length may be from the true one, in seconds, if the first one is exact.
_LEAST_ROUNDING = 0.02
_STRAYS = "its clock does not keep to the playlist's lengths"


class Segments(SeekIndex):
    """`head` lists the first packets of the stream with this `id`, in the `opening` segments."""

    is_guessed = True

    def __init__(
        self,
        playlist: PlaylistSource,
        opening: SegmentRun,
        id: int,
        header: VideoHeader,
        head: PacketTable,
        deadline: Deadline,
    ) -> None:
        self._playlist, self._opening, self._id, self._deadline = playlist, opening, id, deadline
        self._count, tick = len(playlist.segments), float(header.time_base)
        origin, stated = head.pts.item(head.first_key), np.array(playlist.starts) / tick
        self._times, self._slack = origin + stated[:-1], np.inf
        self._latest: tuple[int, PacketTable] | None = None
        first = self._listed(0)
        error = abs(int(first.pts.max(initial=origin)) + first.last_duration - origin - stated[1])
        # The last segments may hold only audio, or lean on the ones before.
        keyed = (at for at in range(self._count - 1, 0, -1)[:4] if self._listed(at).has_any(KEY))
        if not (last := next(keyed, 0)) or not stated[last]:
            raise UnusableIndex("its last segments have no keyframe")
        self._last, length = last, self._listed(last).pts.item(0) - origin
        self._slack = 1 / tick + last * max(_LEAST_ROUNDING / tick, 2 * min(error, 1 / tick))
        if length <= 0 or abs(length - stated[last]) > self._slack:
            raise UnusableIndex(_STRAYS)
        playlist.slack = self._slack * tick
        # Lengths are often rounded, and the same way each time.
        self._times = origin + np.rint(stated[:-1] * (length / stated[last]))
        seconds = playlist.starts[len(opening.numbers)]
        self.guessed_size = round(opening.size * playlist.starts[-1] / max(seconds, tick))

    @property
    def times(self) -> Indices:
        return np.asarray(self._times[: self._last + 1], np.int64)

    def placed(self, head: PacketTable) -> PacketTable:
        places = np.array(self._opening.places)
        numbers = np.searchsorted(places, head.pos, "right") - 1
        return replace(head, pos=(numbers << _OFFSET_BITS) + head.pos - places[numbers])

    def reader(self, table: PacketTable) -> StretchReader:
        return _SegmentReader(self, self._opening, table, self._deadline)

    def prepare(self, stretches: Sequence[tuple[int, int]]) -> None:
        stops = np.searchsorted(self._times, [time for _, time in stretches], "right").tolist()
        runs = (range(point, max(stop, point + 1)) for (point, _), stop in zip(stretches, stops, strict=True))
        self._playlist.fetch(itertools.chain.from_iterable(runs))

    def packets_from(self, point: int, enough: Enough) -> PacketTable:
        tables: list[PacketTable] = []
        for number in range(point, self._count):
            if len(table := self._listed(number)):
                tables.append(table)
            if any(map(enough, table.pts.tolist(), table.has(KEY).tolist())):
                break
        if not tables:
            raise UnusableIndex(DAMAGED)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(it, name) for it in tables]) for name in _COLUMNS
        }
        complete = number == self._count - 1
        return PacketTable(**columns, last_duration=tables[-1].last_duration, complete=complete)

    def packets_in(self, number: int) -> Generator[tuple[int, Packet], None, None]:
        """With their places."""
        with self._opened(number) as (run, demuxer, stream):
            demuxer.read_only(stream)
            for packet in demuxer.packets(stream):
                yield (number << _OFFSET_BITS) + (packet.pos or 0) - run.places[0], packet

    @contextmanager
    def _opened(self, number: int) -> Iterator[tuple[SegmentRun, Demuxer, VideoStream]]:
        run = self._playlist.excerpt(number, number + 1)
        try:
            demuxer = Demuxer(run, self._deadline)
        except InvalidMedia as exc:
            raise UnusableIndex("one of its segments cannot be read by itself") from exc
        with demuxer:
            streams = [it for it in demuxer.video_streams() if it.id == self._id and it.codec_context]
            if not streams:
                raise UnusableIndex("it is joined from several recordings")
            yield run, demuxer, streams[0]

    def _listed(self, number: int) -> PacketTable:
        if self._latest is None or self._latest[0] != number:
            self._latest = number, self._list(number)
        return self._latest[1]

    def _list(self, number: int) -> PacketTable:
        with self._opened(number) as (run, demuxer, stream):
            found, is_broadcast = CheckedScan(run, demuxer, stream), demuxer.format == "mpegts"
        table = found.table
        if found.joins or table.truncated or table.distrust or table.pieces:
            raise UnusableIndex(table.distrust or DAMAGED)
        if not len(table):
            return table
        if MISSING in table.pts or table.pos.min() < 0:
            raise UnusableIndex("some of its frames have no time or place of their own")
        if is_broadcast and number and _begins_midway(run, self._id):
            raise UnusableIndex("its segments are cut within frames")
        early = self._times[number] - table.pts.item(0)
        wraps = round(early / _WRAP_TICKS) * _WRAP_TICKS if is_broadcast else 0
        if abs(early - wraps) > self._slack:
            raise UnusableIndex(_STRAYS)
        return replace(
            table,
            pos=(number << _OFFSET_BITS) + table.pos - run.places[0],
            pts=table.pts + wraps,
            dts=np.where(table.dts == MISSING, MISSING, table.dts + wraps),
        )


class _SegmentReader(StretchReader):
    def __init__(self, index: Segments, opening: SegmentRun, table: PacketTable, deadline: Deadline) -> None:
        super().__init__(opening, table, 0, deadline)
        self._index = index

    def _demuxed(self, first: int, last: int) -> Generator[tuple[int, Stored], None, None]:
        number = first
        while number <= last:
            before = number
            with closing(self._index.packets_in(self._pos.item(number) >> _OFFSET_BITS)) as packets:
                for place, packet in packets:
                    if place == self._pos[number] and packet.size == self._size[number]:
                        yield number, packet
                        if (number := number + 1) > last:
                            return
            if number == before:
                raise PacketMismatch


def _begins_midway(run: SegmentRun, pid: int) -> bool:
    """Whether the stream's first unit goes on with a packet of the segment before."""
    data = run.read_at(run.places[0], _UNIT * _UNITS_SEARCHED)
    headers = (int.from_bytes(data[at + 1 : at + 4]) for at in range(0, len(data), _UNIT))
    own = (it for it in headers if it >> 8 & 0x1FFF == pid and it & 0x10)
    return not next(own, 1 << 22) & 1 << 22
