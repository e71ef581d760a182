"""A time for every packet, where the container's are missing, all the same, or jump."""

from typing import NamedTuple

import numpy as np

from framewire.decode.table import HIDDEN, KEY, MISSING, PacketTable
from framewire.media import Indices, Seconds

# As in FFmpeg's own player and converter.
BROADCAST_JUMP_SECONDS = 10.0
_JITTER_SECONDS = 1.0


class Clock(NamedTuple):
    """How a stream keeps time. `rate` is the nominal one, used only where there are no times at all."""

    tick: float
    rate: float
    may_reorder: bool
    broadcast: bool


def packet_times(table: PacketTable, clock: Clock) -> tuple[Seconds, list[str]]:
    """Seconds on the stream's own clock, and a sentence for each repair that was made."""
    repairs = []
    has_pts, has_dts = table.pts != MISSING, table.dts != MISSING
    ticks, known = (table.pts, has_pts) if has_pts.sum() >= has_dts.sum() else (table.dts, has_dts)
    times: Seconds = np.multiply(ticks, clock.tick, dtype=np.float64)
    if not known.any() or (len(table) > 1 and np.ptp(times[known]) == 0):
        repairs.append(f"the frames have no usable times, so they were spaced at {clock.rate:g} a second")
        return (times[known][0] if known.any() else 0) + np.arange(len(table)) / clock.rate, repairs
    if not known.all():
        repairs.append(f"{(~known).sum()} frames had no time, and were placed between their neighbours")
        times = _interpolate(times, np.flatnonzero(known), clock.rate)

    visible = np.flatnonzero(~table.has(HIDDEN))
    jumps = visible[1:][_jumps(table, times, visible, clock)]
    if len(jumps):
        repairs.append(f"the clock jumps in {len(jumps)} places, and was made to run on")
        _close_jumps(times, visible, jumps, clock.rate)
    if not clock.may_reorder and (np.diff(times[visible]) < 0).any():
        repairs.append("times that stepped back were raised to that of the frame before")
        times[visible] = np.maximum.accumulate(times[visible])
    return times, repairs


def usual_gap(ascending: Seconds, rate: float) -> float:
    gaps = np.diff(ascending)
    gaps = gaps[gaps > 0]
    # np.median would import numpy.ma, which takes longer than decoding a short clip.
    return float(np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]) if len(gaps) else 1 / rate


def _interpolate(times: Seconds, known: Indices, rate: float) -> Seconds:
    numbers = np.arange(len(times))
    step = usual_gap(np.sort(times[known]), rate) / usual_gap(known.astype(np.float64), 1)
    beyond = numbers - numbers.clip(known[0], known[-1])
    filled: Seconds = np.interp(numbers, known, times[known]) + beyond * step
    return filled


def _jumps(table: PacketTable, times: Seconds, visible: Indices, clock: Clock) -> Indices:
    """Which steps from one visible packet to the next are breaks in the clock."""
    steps = np.diff(times[visible])
    # Reordering steps back all the time, but never onto a keyframe.
    breaks = (steps < 0) & table.has(KEY)[visible[1:]] if clock.may_reorder else steps < -_JITTER_SECONDS
    if clock.broadcast:
        breaks |= np.abs(steps) > max(BROADCAST_JUMP_SECONDS, 20 * usual_gap(np.sort(times), clock.rate))
    return np.flatnonzero(breaks)


def _close_jumps(times: Seconds, visible: Indices, jumps: Indices, rate: float) -> None:
    starts = np.concatenate(([0], np.searchsorted(visible, jumps)))
    lows, highs = np.minimum.reduceat(times[visible], starts), np.maximum.reduceat(times[visible], starts)
    gap = usual_gap(np.sort(times[: jumps[0]]), rate)
    shifts = np.zeros(len(times))
    shifts[jumps] = highs[:-1] + gap - lows[1:]
    times += np.cumsum(shifts)
