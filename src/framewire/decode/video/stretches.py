"""The stretches of a track that have been listed from its seek index, and one frame index over them.

A stretch starts at a keyframe. Anything irregular in one is left to a scan, which can mend and report it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from framewire.decode.codec.inspection import why_not_seekable
from framewire.decode.container.packet_table import HIDDEN, KEY, MAX_REORDER, SPLICE, PacketTable
from framewire.decode.container.seek_index.base import DAMAGED, MISLEADS, Enough, SeekIndex, UnusableIndex
from framewire.decode.index.frame_index import FrameIndex, build_index
from framewire.decode.index.timestamps import packet_times
from framewire.decode.video.indexing import IndexedTrack
from framewire.media import Indices, Seconds
from framewire.sampling.timeline import Timeline

# So many packets are kept from earlier reads. Each new frame index takes them all in.
_MAX_KEPT = 1 << 13
_COLUMNS = ("pos", "size", "pts", "dts", "flags")


class _Stretch(NamedTuple):
    """From tick `low` to tick `high` it has the frame on screen, and the one after that."""

    table: PacketTable
    low: float
    high: float

    def covers(self, start: float, stop: float) -> bool:
        return self.low <= start and stop <= self.high


class Stretches:
    """Times are in seconds from the first frame. Any method may raise `UnusableIndex`."""

    def __init__(self, head: IndexedTrack, seek_index: SeekIndex) -> None:
        self._head, self._seek_index, self._tick = head, seek_index, head.clock.tick
        # A frame is stored after at most `MAX_REORDER` that are shown later.
        self._margin = MAX_REORDER + 1 if head.clock.may_reorder else 1
        opening = seek_index.placed(head.table)
        self._origin = int(opening.pts[opening.visible()].min())
        self._opening = self._stretch(opening)._replace(low=-math.inf)
        self._listed: list[_Stretch] = []
        self._index: FrameIndex | None = None
        # The times of those that `find_keyframes` has listed for this read.
        self.lone_keyframes: list[float] = []
        ending = self._checked(seek_index.ending(), from_keyframe=False)
        self._in_place = ending.in_place
        ends = self._merged([opening, ending]).timeline
        self.duration, self.last_time = ends.duration, ends.times.item(-1)
        # Reordering leaves gaps where a listing was begun or ended.
        self.first_times = self._seconds(opening)[: len(opening.visible()) - self._margin + 1]
        self.last_times = self._seconds(ending)[self._margin - 1 :]

    @property
    def index(self) -> FrameIndex:
        """Of the listed frames. Each stretch that follows a gap starts with a `SPLICE`."""
        if self._index is None:
            index = self._merged([it.table for it in (self._opening, *self._listed)])
            timeline = replace(index.timeline, duration=self.duration)
            self._index = replace(index, timeline=timeline)
        return self._index

    @property
    def points(self) -> Seconds:
        """Where keyframes are expected."""
        return self._in_seconds(self._seek_index.times)

    def begin_read(self) -> None:
        self.lone_keyframes = []
        if sum(len(it.table) for it in self._listed[:-1]) > _MAX_KEPT:
            self._listed, self._index = self._listed[-1:], None

    def cover(self, starts: Seconds, stops: Seconds, *, reads_ahead: bool = False) -> Timeline:
        """The listed frames, with all those that are on screen from each start to its stop.

        With `reads_ahead`, a stretch that has to be made longer is listed up to the next point.
        """
        lows, highs = self._origin + starts / self._tick, self._origin + stops / self._tick
        is_new = np.ones(len(lows), np.bool_)
        for stretch in (self._opening, *self._listed):
            is_new &= (lows < stretch.low) | (highs > stretch.high)
        if not is_new.any():
            return self.index.timeline
        times, windows = self._seek_index.times, dict[int, tuple[float, float]]()
        lows, highs = lows[is_new].clip(times[0]), highs[is_new]
        points = np.searchsorted(times, lows, "right") - 1
        for point, low, high in zip(points.tolist(), lows.tolist(), highs.tolist(), strict=True):
            known = windows.get(point, (low, high))
            windows[point] = min(low, known[0]), max(high, known[1])
        if reads_ahead and len(windows) == 1:
            [(point, (low, high))] = windows.items()
            if (self._listed or [self._opening])[-1].covers(times[point], times[point]):
                windows[point] = low, max(high, times[point + 1] if point + 1 < len(times) else math.inf)
        # From the last, since a stretch that has to start at an earlier point then serves those before it.
        in_turn = sorted(windows.items(), reverse=True)
        self._seek_index.prepare([(point, int(min(high, 2**62))) for point, (_, high) in in_turn])
        for point, (low, high) in in_turn:
            if not (self._listed and self._listed[-1].covers(low, high)):
                self._add(self._from_keyframe(point, low, high))
        return self.index.timeline

    def find_keyframes(self, wishes: Sequence[tuple[int, float, float]]) -> list[float | None]:
        """For each point, the time of the first keyframe from there on that lies between two times."""
        times = self._seek_index.times
        if wishes:
            self._seek_index.prepare([(point, times.item(point)) for point, _, _ in wishes])
        found: list[float | None] = []
        for point, start, stop in wishes:
            key = self._keyframe(point, self._origin + start / self._tick, self._origin + stop / self._tick)
            if key is not None:
                self._add(_Stretch(key, math.inf, -math.inf))
                self.lone_keyframes.append(self._seconds(key).item())
            found.append(None if key is None else self.lone_keyframes[-1])
        return found

    def keyframes_at_points(self, most: float) -> list[PacketTable] | None:
        """The first keyframe from each point on. None if there are too many, or they are only guessed."""
        index = self._seek_index
        if index.is_guessed or len(index.times) > most:
            return None
        index.prepare(list(enumerate(index.times.tolist())))
        found = (self._keyframe(point, -math.inf, math.inf) for point in range(len(index.times)))
        return [key for key in found if key is not None]

    def close(self) -> None:
        self._seek_index.close()

    def _add(self, stretch: _Stretch) -> None:
        self._listed.append(stretch)
        self._index = None

    def _keyframe(self, point: int, low: float, high: float) -> PacketTable | None:
        table = self._seek_index.packets_from(
            point, lambda pts, is_key: pts > high or (is_key and pts >= low)
        )
        keys = np.flatnonzero(table.has(KEY) & (table.pts >= low) & (table.pts <= high))
        return self._checked(_rows(table, slice(keys[0], keys[0] + 1))) if len(keys) else None

    def _from_keyframe(self, point: int, low: float, high: float) -> _Stretch:
        step = 1
        while True:
            table = self._seek_index.packets_from(point, self._until_settled(low, high))
            if len(keys := np.flatnonzero(table.has(KEY) & (table.pts <= low))):
                stretch = self._stretch(_rows(table, slice(keys[-1], None)))
                return stretch._replace(high=math.inf) if table.complete else stretch
            if not point:
                raise UnusableIndex(MISLEADS)
            point, step = max(0, point - step), 2 * step

    def _until_settled(self, low: float, high: float) -> Enough:
        """It also ends a listing that has passed `low` without a keyframe."""
        has_key, later = False, 0

        def enough(pts: int, is_key: bool) -> bool:
            nonlocal has_key, later
            if is_key and pts <= low:
                has_key, later = True, 0
            later += pts > (high if has_key else low)
            return later >= self._margin

        return enough

    def _stretch(self, table: PacketTable) -> _Stretch:
        shown = np.sort(self._checked(table).pts[table.visible()])
        high = shown.item(-self._margin) - 0.5 if len(shown) >= self._margin else -math.inf
        return _Stretch(table, table.pts.item(table.first_key), high)

    def _checked(self, table: PacketTable, *, from_keyframe: bool = True) -> PacketTable:
        if reason := why_irregular(self._head, table, from_keyframe=from_keyframe):
            raise UnusableIndex(reason)
        return table

    def _seconds(self, table: PacketTable) -> Seconds:
        return self._in_seconds(np.sort(table.pts[table.visible()]))

    def _in_seconds(self, ticks: Indices) -> Seconds:
        """Rounded as in `build_index`."""
        seconds: Seconds = (ticks * self._tick - self._origin * self._tick).round(9)
        return seconds

    def _merged(self, tables: Iterable[PacketTable]) -> FrameIndex:
        """The first table is the track's start, whose flags hold where others list the same packets."""
        tables = list(tables)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(it, name) for it in tables]) for name in _COLUMNS
        }
        _, kept = np.unique(columns["pos"], return_index=True)
        columns = {name: column[kept] for name, column in columns.items()}
        firsts, lasts = np.array(sorted((it.pos[0], it.pos[-1]) for it in tables)).T
        after_gaps = np.searchsorted(
            columns["pos"], firsts[1:][firsts[1:] > np.maximum.accumulate(lasts)[:-1]]
        )
        begun_at = np.zeros(len(kept), np.int64)
        begun_at[after_gaps] = after_gaps
        begun_at = np.maximum.accumulate(begun_at)
        # The frames that lead a keyframe need the packets before it.
        pts, flags = columns["pts"], columns["flags"]
        flags[(begun_at > 0) & (pts < pts[begun_at]) & (flags[begun_at] & KEY > 0)] |= HIDDEN
        table = PacketTable(**columns, last_duration=tables[-1].last_duration, in_place=self._in_place)
        # The gaps are no jumps of the clock.
        index = build_index(table, self._head.clock._replace(broadcast=False))
        if index is None or index.repairs or round(index.origin / self._tick) != self._origin:
            raise UnusableIndex("its clock jumps")
        flags = flags.copy()
        flags[after_gaps] |= SPLICE
        return replace(index, table=replace(table, flags=flags))


def why_irregular(head: IndexedTrack, table: PacketTable, *, from_keyframe: bool = True) -> str:
    """What a scan would have to mend or report in these packets of the track, or "" if nothing."""
    if table.distrust:
        return table.distrust
    if table.truncated or table.has_any(0xFF ^ (KEY | HIDDEN)) or not len(table.visible()):
        return DAMAGED
    if from_keyframe and (reason := why_not_seekable(head.format, head.track, table, head.first_frame)):
        return reason
    if table.pos[0] < 0 or (np.diff(table.pos) <= 0).any():
        return "some of its frames have no place of their own"
    return "its clock jumps" if packet_times(table, head.clock).repairs else ""


def _rows(table: PacketTable, part: slice) -> PacketTable:
    return replace(table, **{name: getattr(table, name)[part] for name in _COLUMNS})
