"""From packets to the frames that a player shows: their order, their times, and what each one needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from framewire.decode.container.packet_table import (
    AFTER_GAP,
    CORRUPT,
    HIDDEN,
    JOINED,
    KEY,
    MAX_REORDER,
    MISSING,
    SPLICE,
    TORN,
    PacketTable,
    usual_gap,
)
from framewire.decode.index.timestamps import Clock, packet_times
from framewire.media import Damage, Indices
from framewire.sampling.labels import seconds_label
from framewire.sampling.timeline import FLOAT_SLACK, Timeline

_ESTIMATED = "the file only counts its frames, so times after the damage are estimates"
_CUT_AWAY = "frames at a splice need pictures that were cut away"
_MISSING_PART = "part of the file is missing"
UNDECODABLE = "a frame does not decode"
# What the Python objects of an index take, beside the content of its arrays.
_OBJECT_BYTES = 1500


@dataclass(frozen=True, kw_only=True, eq=False)
class FrameIndex:
    """`packet_of` is by frame. `frame_of` and `key_of` are by packet, and -1 where there is none.

    `key_of` is the keyframe from which a packet can be decoded. `origin` is the first frame's time on the
    stream's clock, and `shifts` are what was added to that clock after each of its jumps. `broken` gives the
    reason for each packet that is known to be damaged.
    """

    table: PacketTable
    timeline: Timeline
    origin: float
    shifts: tuple[float, ...]
    packet_of: Indices
    frame_of: Indices
    key_of: Indices
    reorder_depth: int
    repairs: list[str]
    broken: Mapping[int, str]

    @property
    def nbytes(self) -> int:
        """The memory that this keeps, beside its table's."""
        arrays = self.packet_of, self.frame_of, self.key_of, self.timeline.times, self.timeline.lost
        return _OBJECT_BYTES + sum(array.nbytes for array in arrays)

    def with_broken(self, broken: Mapping[int, str]) -> "FrameIndex":
        """This index, where every frame that needs one of these packets is lost."""
        broken = {**self.broken, **broken}
        latest = np.full(len(self.table), -1)
        latest[list(broken)] = list(broken)
        latest = np.maximum.accumulate(latest)[self.packet_of]
        lost = (latest >= 0) & (latest >= self.key_of[self.packet_of]) | self.timeline.lost
        repairs = [*self.repairs, _ESTIMATED] if self.table.guessed and not self.broken else self.repairs
        return replace(self, broken=broken, timeline=replace(self.timeline, lost=lost), repairs=repairs)

    def with_none_lost(self) -> "FrameIndex":
        return replace(self, timeline=replace(self.timeline, lost=np.zeros_like(self.timeline.lost)))

    def damage(self) -> list[Damage]:
        times = self.timeline.times
        found: list[Damage] = []
        gaps = _flagged(self.table, AFTER_GAP, _MISSING_PART)
        if places := {**gaps, **self.broken}:
            keys = np.flatnonzero(self.table.has(KEY) & (self.frame_of >= 0))
            # The earliest frame that is stored at or after each packet.
            frames = np.where(self.frame_of < 0, len(times) - 1, self.frame_of)
            onward = np.minimum.accumulate(frames[::-1])[::-1]
            # Unless an index lists every frame, some may be gone, from before those that are stored ahead.
            margin = 0 if self.table.in_place and self.table.shown is None else 1 + self.reorder_depth
            # A frame with no time of its own was placed as if there were no hole beside it.
            has_time = ((self.table.pts != MISSING) | (self.table.dts != MISSING))[self.packet_of]
            timed = np.maximum.accumulate(np.arange(len(times)) * (has_time | ~has_time.any()))
            for packet, reason in sorted(places.items()):
                later = keys[np.searchsorted(keys, packet + (packet in self.broken)) :]
                end = float(times[self.frame_of[later[0]]]) if len(later) else None
                start = float(times[timed[max(0, onward[packet] - margin)]])
                if found and (found[-1].end is None or found[-1].end >= start):
                    found[-1] = replace(found[-1], end=end)
                else:
                    found.append(Damage(start=start, end=end, reason=reason))
        found = sorted([*found, *self._lost_at_splices()], key=lambda damage: damage.start)
        if self.table.truncated:
            start = float(times[max(0, len(times) - 1 - self.reorder_depth)])
            found.append(Damage(start=start, end=None, reason="the file is cut short"))
        if self.table.is_followed:
            reason = "another file is joined to its end, and was left out"
            found.append(Damage(start=self.timeline.duration, end=None, reason=reason))
        return found

    def _lost_at_splices(self) -> Iterator[Damage]:
        times, flags = self.timeline.times, self.table.flags
        for key in _splices(self.table, self.frame_of):
            after, frame = slice(key + 1, key + 1 + MAX_REORDER), self.frame_of[key]
            # A decoder gives such frames out of order, or not at all.
            leads = np.logical_and.accumulate((self.frame_of[after] < frame) & (flags[after] & KEY == 0))
            if len(frames := self.frame_of[after][leads & (flags[after] & HIDDEN == 0)]):
                start = times[max(0, np.where(frames < 0, frame - 1, frames).min())]
                yield Damage(start=float(start), end=float(times[frame]), reason=_CUT_AWAY)


def build_index(table: PacketTable, clock: Clock) -> FrameIndex | None:
    """None if the table has no frame to show."""
    if not len(table):
        return None
    if table.pieces and table.has_any(JOINED):
        # The clock was made for the first recording's codec.
        clock = clock._replace(may_reorder=True)
    times = packet_times(table, clock)
    key_of = _keys_needed(table, times.seconds, clock.may_reorder)
    by_time = times.in_order(table.visible() if table.shown is None else table.shown)
    packet_of = by_time if table.shown is None else table.shown
    if not len(packet_of):
        return None
    frame_of = np.full(len(table), -1)
    frame_of[packet_of] = np.arange(len(packet_of))
    in_stored_order = frame_of[frame_of >= 0]

    shown = np.maximum.accumulate(times.seconds[by_time])
    origin = float(shown[0])
    # Rounding removes what floats add, so that frame 3 at 10 fps is at 0.3 s.
    shown = (shown - origin).round(9)
    gap = usual_gap(shown, clock.rate)
    stated = table.last_duration * clock.tick
    # A duration of one tick of a fine clock is what a muxer writes when it does not know.
    last = stated if stated > clock.tick or stated >= gap / 2 else gap
    slack = clock.tick / 2 + FLOAT_SLACK if 0 < clock.tick <= 0.001 else FLOAT_SLACK
    splices = _splices(table, frame_of)
    lost = np.zeros(len(shown), np.bool_)
    if splices:
        latest = np.maximum.accumulate(np.arange(len(table)) * table.has(SPLICE))[packet_of]
        lost = (latest > 0) & (np.arange(len(shown)) < frame_of[latest])
        times.repairs.append(
            f"the stream is spliced without an IDR frame at {seconds_label(shown[frame_of[splices[0]]], 3)} s"
            f"{f' and {len(splices) - 1} more' * (len(splices) > 1)}, so decoding starts again there"
        )
    index = FrameIndex(
        table=table,
        timeline=Timeline(shown, round(float(shown[-1]) + last, 9), lost, slack),
        origin=origin,
        shifts=times.shifts,
        packet_of=packet_of,
        frame_of=frame_of,
        key_of=key_of,
        # A packet that gives several frames puts the later ones ahead, which is no reordering.
        reorder_depth=int((np.arange(len(in_stored_order)) - in_stored_order).max(initial=0)),
        repairs=times.repairs,
        broken={},
    )
    broken = _flagged(table, AFTER_GAP, _MISSING_PART, unless=KEY)
    broken |= _flagged(table, CORRUPT, "the container marks a frame as corrupt")
    if table.failed is not None:
        broken |= dict.fromkeys(table.failed.tolist(), UNDECODABLE)
    broken |= _flagged(table, TORN, _MISSING_PART)
    return index.with_broken(broken) if broken else index


def _flagged(table: PacketTable, flag: int, reason: str, unless: int = 0) -> dict[int, str]:
    if not table.has_any(flag):
        return {}
    return dict.fromkeys(np.flatnonzero(table.has(flag) & ~table.has(unless)).tolist(), reason)


def _splices(table: PacketTable, frame_of: Indices) -> list[int]:
    """Those whose keyframes are shown."""
    return np.flatnonzero(table.has(SPLICE) & (frame_of >= 0)).tolist() if table.has_any(SPLICE) else []


def _keys_needed(table: PacketTable, times: NDArray[np.float64], may_reorder: bool) -> Indices:
    is_key = table.has(KEY)
    keys = np.concatenate(([-1, -1], is_key.nonzero()[0]))
    group = is_key.cumsum() + 1
    if may_reorder:
        # In an open GOP, frames stored after a keyframe but shown before it also need the GOP before.
        group -= times < times[keys[group]]
    needed: Indices = keys[group]
    return needed
