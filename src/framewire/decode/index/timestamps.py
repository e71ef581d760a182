"""A time for every packet, where the container's are missing, all the same, or jump."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framewire.decode.container.demuxer import BROADCAST_JUMP_SECONDS
from framewire.decode.container.packet_table import (
    AFTER_GAP,
    JOINED,
    KEY,
    MISSING,
    PacketTable,
    usual_gap,
)
from framewire.media import Indices, Seconds

# As in FFmpeg's own player and converter.
JITTER_SECONDS = 1.0


class Clock(NamedTuple):
    """How a stream keeps time. `rate` is the nominal one, used only where there are no times at all.

    `restarts` are bytes of the source from which on the clock is another, however small its step.
    """

    tick: float
    rate: float
    may_reorder: bool
    broadcast: bool
    restarts: tuple[int, ...] = ()


class PacketTimes(NamedTuple):
    """`seconds` are on the stream's own clock, plus one of `shifts` after each jump that was closed.

    `joins` are the first packets of pieces that are shown after the one before, though their times overlap.
    """

    seconds: Seconds
    repairs: list[str]
    shifts: tuple[float, ...] = ()
    joins: tuple[int, ...] = ()

    def in_order(self, packets: Indices) -> Indices:
        """These packets, in the order that their times and the joins give."""
        if not self.joins:
            return packets[self.seconds[packets].argsort(kind="stable")]
        pieces = np.searchsorted(self.joins, packets, side="right")
        return packets[np.lexsort((self.seconds[packets], pieces))]


def packet_times(table: PacketTable, clock: Clock) -> PacketTimes:
    repairs = []
    ticks, known = table.pts, table.pts != MISSING
    if (count := np.count_nonzero(known)) < len(table) and count < np.count_nonzero(table.dts != MISSING):
        ticks, known = table.dts, table.dts != MISSING
        count = np.count_nonzero(known)
    times: Seconds = np.multiply(ticks, clock.tick, dtype=np.float64)
    stated = times if count == len(table) else times[known]
    if not count or (len(table) > 1 and (stated == stated[0]).all()):
        repairs.append(f"the frames have no usable times, so they were spaced at {clock.rate:g} a second")
        first = stated[0] if count else 0
        return PacketTimes(first + np.arange(len(table)) / clock.rate, repairs)
    if count < len(table):
        repairs.append(f"{(~known).sum()} frames had no time, and were placed between their neighbours")
        times = _interpolate(times, np.flatnonzero(known), clock.rate)
        if ticks is table.pts and table.shown is not None and known[table.shown].any():
            # A frame's true neighbours are those that are shown beside it, not stored beside it.
            shown = table.shown
            times[shown] = _interpolate(times[shown], np.flatnonzero(known[shown]), clock.rate)

    visible = table.visible()
    jumps, joins = _breaks(table, times, visible, clock)
    shifts: tuple[float, ...] = ()
    if len(jumps):
        repairs.append(f"the clock jumps in {len(jumps)} places, and was made to run on")
        shifts = _close_jumps(times, visible, jumps, clock.rate)
    steps_back = not clock.may_reorder and (np.diff(times[visible]) < 0).any()
    if steps_back:
        times[visible] = np.maximum.accumulate(times[visible])
    if steps_back or len(joins):
        repairs.append("times that stepped back were raised to that of the frame before")
    return PacketTimes(times, repairs, shifts, tuple(joins.tolist()))


def _interpolate(times: Seconds, known: Indices, rate: float) -> Seconds:
    numbers, spans, rises = np.arange(len(times)), np.diff(known), np.diff(times[known])
    slopes = rises / spans
    step = usual_gap(np.cumsum(np.append(0.0, slopes)), rate)
    # A jump of the clock stays one jump, instead of being spread over the frames that lead up to it.
    slopes[(rises < -JITTER_SECONDS) | (rises > spans * step + BROADCAST_JUMP_SECONDS)] = step
    before = np.searchsorted(known, numbers, side="right") - 1
    anchors = known[before.clip(0)]
    filled: Seconds = times[anchors] + (numbers - anchors) * np.append(slopes, step)[before]
    return filled


def _breaks(table: PacketTable, times: Seconds, visible: Indices, clock: Clock) -> tuple[Indices, Indices]:
    """The packets at which the clock jumps, and those at which it only overlaps what came before.

    Joining copied cuts leaves such overlaps. Closing them would put the video later than the audio, and
    more so with each join.
    """
    seen = times[visible]
    steps = np.zeros(len(seen))
    steps[1:] = seen[1:] - seen[:-1]
    if not (clock.broadcast or clock.restarts or table.has_any(JOINED) or (steps < 0).any()):
        return visible[:0], visible[:0]
    overlaps = np.zeros(len(seen), np.bool_)
    if clock.may_reorder and len(seen):
        # Reordering steps back all the time, but never into the GOP before a keyframe.
        starts = np.concatenate(([0], 1 + table.has(KEY)[visible[1:]].nonzero()[0]))
        back = np.zeros(len(seen))
        back[starts[1:]] = np.maximum.reduceat(seen, starts)[:-1] - np.minimum.reduceat(seen, starts)[1:]
        jumps = (steps < 0) & (back > (0 if clock.broadcast else JITTER_SECONDS))
        # An MP4 with no table of keyframes claims that every frame is one.
        overlaps = (back > 0) & (len(starts) < len(seen))
    else:
        jumps, back = steps < -JITTER_SECONDS, -steps
    if clock.broadcast:
        longest = max(BROADCAST_JUMP_SECONDS, 20 * usual_gap(np.sort(times), clock.rate))
        jumps |= (steps < -longest) | (steps > longest + _seconds_in_holes(table, visible, steps, longest))
    if table.has_any(JOINED):
        jumps |= _follow(table, JOINED, visible) & (back >= 0)
    if clock.restarts:
        clocks = np.searchsorted(clock.restarts, np.maximum.accumulate(table.pos)[visible], "right")
        jumps |= np.diff(clocks, prepend=clocks[:1]) > 0
    return visible[jumps], visible[overlaps & ~jumps]


def _follow(table: PacketTable, flag: int, visible: Indices) -> NDArray[np.bool_]:
    """Which of the `visible` packets have the flag, or come next after a hidden one that has."""
    counts = np.cumsum(table.has(flag))[visible]
    return np.diff(counts, prepend=counts[:1]) > 0


def _seconds_in_holes(table: PacketTable, visible: Indices, steps: Seconds, longest: float) -> Seconds:
    """The most time that the bytes before each packet may have held. Time that a hole took is no jump."""
    is_hole = _follow(table, AFTER_GAP, visible)
    places = np.maximum.accumulate(table.pos)[visible]
    sizes = np.diff(places, prepend=places[:1])
    is_plain = ~is_hole & (np.abs(steps) <= longest)
    seconds: Seconds = is_hole * sizes * (4 * max(0.0, steps[is_plain].sum()) / max(1, sizes[is_plain].sum()))
    return seconds


def _close_jumps(times: Seconds, visible: Indices, jumps: Indices, rate: float) -> tuple[float, ...]:
    starts = np.concatenate(([0], np.searchsorted(visible, jumps)))
    lows, highs = np.minimum.reduceat(times[visible], starts), np.maximum.reduceat(times[visible], starts)
    gap = usual_gap(np.sort(times[: jumps[0]]), rate)
    shifts = np.zeros(len(times))
    shifts[jumps] = highs[:-1] + gap - lows[1:]
    times += np.cumsum(shifts)
    return tuple(np.cumsum(shifts[jumps]).tolist())
