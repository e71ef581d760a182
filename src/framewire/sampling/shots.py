"""`select="shots"`: a budget of frames, spread over the shots."""

import heapq
from itertools import pairwise

import numpy as np

from framewire._core.arrays import Indices, Seconds
from framewire.sampling.frames import make_distinct
from framewire.sampling.timeline import Timeline


def spread_over_shots(frames: Indices, cuts: Indices, timeline: Timeline, budget: int) -> Indices:
    """So many of `frames`, which ascend. Each is in the middle of its part of a shot, away from the cuts."""
    if budget >= len(frames):
        return frames
    times = np.append(timeline.times[frames], timeline.start_of(frames.item(-1) + 1))
    bounds = np.unique([0, *np.searchsorted(frames, cuts), len(frames)])
    edges = times[bounds]
    counts = (
        _longest(edges, budget) if len(edges) - 1 > budget else _by_length(edges, np.diff(bounds), budget)
    )
    picks = []
    for shot in np.flatnonzero(counts):
        first, stop, count = bounds[shot], bounds[shot + 1], counts[shot]
        middles = edges[shot] + (np.arange(count) + 0.5) / count * (edges[shot + 1] - edges[shot])
        shown = np.searchsorted(times[first:stop], middles + timeline.slack, "right") - 1
        picks.append(first + make_distinct(shown, stop - first))
    chosen: Indices = frames[np.concatenate(picks)]
    return chosen


def _by_length(edges: Seconds, sizes: Indices, budget: int) -> Indices:
    """One frame for each shot. Each further one goes to the shot whose frames lie furthest apart."""
    lengths, counts = np.diff(edges).tolist(), np.ones(len(sizes), np.int64)
    waiting = sorted((-length, shot) for shot, length in enumerate(lengths) if sizes[shot] > 1)
    for _ in range(budget - len(sizes)):
        _, shot = heapq.heappop(waiting)
        counts[shot] += 1
        if counts[shot] < sizes[shot]:
            heapq.heappush(waiting, (-lengths[shot] / counts.item(shot), shot))
    return counts


def _longest(edges: Seconds, budget: int) -> Indices:
    """With more shots than frames, the longest shot of each stretch gets one, so that the span is covered."""
    lengths, middles = np.diff(edges), (edges[:-1] + edges[1:]) / 2
    starts = np.searchsorted(middles, np.linspace(edges[0], edges[-1], budget, endpoint=False))
    counts = np.zeros(len(lengths), np.int64)
    for first, stop in pairwise([*make_distinct(starts, len(lengths)), len(lengths)]):
        counts[first + lengths[first:stop].argmax()] = 1
    return counts
