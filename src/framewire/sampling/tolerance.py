"""Moving chosen frames, within a tolerance, to ones that are cheaper to decode."""

from typing import NamedTuple

import numpy as np

from framewire._core.arrays import Indices, Seconds
from framewire.sampling.options import Sampling
from framewire.sampling.timeline import FLOAT_SLACK, Timeline


class Costs(NamedTuple):
    """For each frame, the first and the last packet that must be decoded to get it."""

    first_packet: Indices
    last_packet: Indices


def move_to_cheaper(picks: Indices, timeline: Timeline, costs: Costs, sampling: Sampling) -> Indices:
    """`picks`, each moved no further than the tolerance. Distinct frames stay distinct and in order."""
    wanted, positions = np.unique(picks, return_inverse=True)
    span = timeline.span(sampling.start, sampling.end)
    times = timeline.times[wanted]
    back, forward = reach_of(times, sampling, timeline.duration)
    lows = np.maximum(np.searchsorted(timeline.times, times - back - FLOAT_SLACK), span.start)
    stops = np.searchsorted(timeline.times, times + forward + FLOAT_SLACK, side="right")
    # Stopping short of the next frame's own place leaves that frame somewhere to be.
    stops = np.minimum(stops, np.append(wanted[1:], span.stop))

    moved = wanted.copy()
    for k, own in enumerate(wanted):
        low = min(own, lows[k])
        candidates = np.arange(max(low, moved[k - 1] + 1) if k else low, max(own + 1, stops[k]))
        candidates = candidates[~timeline.lost[candidates]]
        first, last = costs.first_packet[candidates], costs.last_packet[candidates]
        extra = last - first + 1
        if k:
            shares_run = first == costs.first_packet[moved[k - 1]]
            extra = np.where(shares_run, np.maximum(last - costs.last_packet[moved[k - 1]], 0), extra)
        # Of equally cheap frames, leave to the next pick those that it can reach, if it has to move.
        is_costly = (
            k + 1 < len(wanted) and costs.first_packet[wanted[k + 1]] != costs.last_packet[wanted[k + 1]]
        )
        contested = candidates >= (lows[k + 1] if is_costly else len(timeline))
        moved[k] = candidates[np.lexsort((abs(candidates - own), contested, extra))[0]]
    _undo_idle_moves(moved, wanted, costs)
    return moved[positions]


def reach_of(times: Seconds, sampling: Sampling, duration: float) -> tuple[Seconds, Seconds]:
    """How far each frame may move back, and forward."""
    if sampling.tolerance != "auto" or len(times) == 1:
        reach = np.full(len(times), duration if sampling.tolerance == "auto" else float(sampling.tolerance))
        return reach, reach
    gaps = np.diff(times)
    back, forward = np.append(0.0, gaps / 2), np.append(gaps / 2, 0.0)
    forward[0], back[-1] = gaps[0], gaps[-1]
    return back, forward


def _undo_idle_moves(moved: Indices, wanted: Indices, costs: Costs) -> None:
    """Put back each frame that the decoder passes anyway, on its way to a later one."""
    reached: dict[int, int] = {}
    for k in reversed(range(len(moved))):
        own = wanted[k]
        fits = (k == 0 or moved[k - 1] < own) and (k == len(moved) - 1 or own < moved[k + 1])
        if fits and costs.last_packet[own] <= reached.get(costs.first_packet[own], -1):
            moved[k] = own
        first = costs.first_packet[moved[k]]
        reached[first] = max(reached.get(first, -1), costs.last_packet[moved[k]])
