"""Which frames a request means in a video that was not scanned.

A rule that counts frames is applied to the estimated timeline, which gives times. The frames that are on
screen at those times are then listed. Rules for consecutive frames list their whole span.
"""

import math

import numpy as np

from framewire.decode.container.seek_index.base import UnusableIndex
from framewire.decode.context import ReadContext
from framewire.decode.video.estimated import EstimatedVideo
from framewire.media import Indices, Seconds
from framewire.presets.recipe import pick_frames
from framewire.sampling.frames import choose_frames, evenly
from framewire.sampling.options import Sampling
from framewire.sampling.timeline import FLOAT_SLACK, Timeline
from framewire.sampling.tolerance import Costs, move_to_cheaper, reach_of

# A time may name a frame that is this much later, besides the timeline's slack: see `Timeline.named_by`.
_LATER, _LATER_SHARE = 2 * FLOAT_SLACK, 2.0**-23


def select_by_time(context: ReadContext, video: EstimatedVideo, sampling: Sampling) -> Indices | None:
    """The frames' numbers in `video.timeline`. None if the video had to be scanned instead."""
    try:
        with context.stage("index"):
            video.stretches.begin_read()
            return video.number(_listed_frames(context, video, sampling))
    except UnusableIndex as reason:
        why = str(reason)
    video.scan(why)
    return None


def _listed_frames(context: ReadContext, video: EstimatedVideo, sampling: Sampling) -> Indices:
    grid, limits = video.grid, context.limits
    span, start = grid.span(sampling.start, sampling.end), sampling.start or 0.0
    end = min(sampling.end or math.inf, grid.duration)
    if sampling.first or sampling.last or (sampling.stride == 1 and not sampling.max_frames):
        return _consecutive(context, video, sampling, start, end)
    if sampling.timestamps is not None:
        # For its errors.
        choose_frames(grid, sampling, limits)
        asked = np.minimum(np.array(sampling.timestamps, np.float64), grid.duration)
        seconds = _moved(video, sampling, asked, asked)
        listed = _cover(context, video, seconds)
        return choose_frames(listed, Sampling(timestamps=seconds.tolist(), match=sampling.match), limits)
    if sampling.fps and (sampling.preset is None or sampling.repeat):
        fps = min(sampling.fps, 1e9)
        ticks = max(1, math.ceil(min((end - grid.slack - start) * fps, 2**53)))
        count = min(ticks, sampling.max_frames or ticks)
        if sampling.repeat:
            limits.check_output_frames(count)
        elif count > len(span):
            return _consecutive(context, video, sampling, start, end)
        asked = start + (np.arange(count) if count == ticks else evenly(ticks, count)) / fps
        seconds = _moved(video, sampling, asked, asked)
        picks = _cover(context, video, seconds).on_screen(seconds)
        return picks if sampling.repeat else np.unique(picks)
    numbers = pick_frames(grid, sampling, limits, video.rate if sampling.preset else None)
    if sampling.indices is None and sampling.preset is None and len(np.unique(numbers)) >= len(span):
        # The span may hold more frames than its estimate, or fewer, and none is to come twice.
        return _consecutive(context, video, sampling, start, end)
    asked = grid.times[numbers]
    # Half a frame on, so that rounded and jittery times do not matter.
    middles = np.minimum(asked + (numbers > 0) * 0.5 / video.rate, max(start, end - 2 * grid.slack))
    seconds = _moved(video, sampling, asked, middles)
    listed = _cover(context, video, seconds)
    # The frame that is on screen at the start may be from before the span.
    return np.maximum(listed.on_screen(seconds), listed.span(sampling.start, sampling.end).start)


def _cover(context: ReadContext, video: EstimatedVideo, seconds: Seconds) -> Timeline:
    """Keyframes that were found for these very times are there already."""
    seconds = np.setdiff1d(seconds, video.stretches.lone_keyframes)
    stops = seconds * (1 + _LATER_SHARE) + _LATER + video.grid.slack
    return video.stretches.cover(seconds + FLOAT_SLACK, stops, reads_ahead=context.is_lasting)


def _consecutive(
    context: ReadContext, video: EstimatedVideo, sampling: Sampling, start: float, end: float
) -> Indices:
    count, slack = sampling.first or sampling.last, video.grid.slack + _LATER
    if not count and not start and end == video.grid.duration:
        raise UnusableIndex("every frame was asked for")
    needed = (count - 1) * (sampling.stride or 1) + 1 if count else math.inf
    length = (needed + 1) / video.rate
    while True:
        low, high = (max(start, end - length), end) if sampling.last else (start, min(end, start + length))
        bounds = np.array([low + FLOAT_SLACK]), np.array([high + slack])
        listed = video.stretches.cover(*bounds, reads_ahead=context.is_lasting)
        if (low, high) == (start, end) or len(listed.span(low, high)) >= needed:
            return choose_frames(listed, sampling, context.limits)
        length *= 4


def _moved(video: EstimatedVideo, sampling: Sampling, asked: Seconds, seconds: Seconds) -> Seconds:
    """The `seconds` at which to look for the `asked` times, moved to cheaper frames within the tolerance."""
    if not sampling.tolerance:
        return seconds
    grid, half = video.grid, 0.5 / video.rate
    own, firsts, positions = np.unique(grid.on_screen(seconds), return_index=True, return_inverse=True)
    keys = video.nearest(video.stretches.points)
    costs = Costs(np.repeat(keys, np.diff(keys, append=len(grid))), np.arange(len(grid)))
    moved = move_to_cheaper(own, grid, costs, sampling)
    back, forward = reach_of(grid.times[own], sampling, grid.duration)
    # Of the frames on screen at the asked times.
    at = np.minimum(asked[firsts], grid.times[own]) + grid.slack * np.array([[-1], [1]])
    lows = np.maximum(np.maximum(at[0] - back, grid.times[moved] - half), (sampling.start or 0) - grid.slack)
    highs = np.minimum(at[1] + forward, np.append(grid.times[moved[1:]] - half, math.inf))
    highs = np.minimum(highs, (sampling.end or math.inf) - 2 * grid.slack)
    found = np.where(moved == own, np.nan, grid.times[moved] + half * (moved > 0))
    # Half a frame on may lie beyond the span, or the video.
    end = min(sampling.end or math.inf, grid.duration)
    found = np.minimum(found, max(sampling.start or 0, end - 2 * grid.slack))
    wishes = np.flatnonzero(np.isin(moved, keys))
    nearest = np.searchsorted(keys, moved[wishes]).tolist()
    times = video.stretches.find_keyframes(list(zip(nearest, lows[wishes], highs[wishes], strict=True)))
    for wish, time in zip(wishes.tolist(), times, strict=True):
        found[wish] = found[wish] if time is None else time
    return np.where(np.isnan(found[positions]), seconds, found[positions])
