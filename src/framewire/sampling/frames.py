"""From a `Sampling` and a timeline to frame indices."""

import math

import numpy as np

from framewire._core.arrays import Indices, Seconds
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Limits
from framewire.sampling.labels import seconds_label
from framewire.sampling.options import Sampling
from framewire.sampling.timeline import Timeline

_TIE_SECONDS = 1e-9


def choose_frames(timeline: Timeline, sampling: Sampling, limits: Limits) -> Indices:
    """The frames that `sampling` names, whether or not they decode. A preset's own rule is not applied."""
    if sampling.indices is not None:
        if max(sampling.indices) >= len(timeline):
            if sampling.pad:
                return np.minimum(np.array(sampling.indices, np.int64), len(timeline) - 1)
            raise InvalidRequest(
                f"Index {max(sampling.indices)} is past the end: the frames are 0 to {len(timeline) - 1}."
            )
        return np.array(sampling.indices, np.int64)
    if sampling.timestamps is not None:
        if max(sampling.timestamps) > timeline.duration + timeline.slack and not sampling.pad:
            end = seconds_label(timeline.duration, 3)
            raise InvalidRequest(f"Timestamp {max(sampling.timestamps)} s is past the end, at {end} s.")
        seconds = np.array(sampling.timestamps, np.float64)
        return (
            _nearest(timeline.times, seconds) if sampling.match == "nearest" else timeline.named_by(seconds)
        )
    if sampling.fps is not None:
        return _at_rate(timeline, sampling, float(sampling.fps), limits)
    span = timeline.span(sampling.start, sampling.end)
    if sampling.first or sampling.last or sampling.stride:
        return _at_stride(timeline, span, sampling)
    count = min(sampling.budget, len(span))
    if sampling.spacing == "index":
        return span.start + evenly(len(span), count)
    moments = np.linspace(timeline.times[span[0]], timeline.times[span[-1]], count)
    return span.start + make_distinct(timeline.on_screen(moments) - span.start, len(span))


def replace_lost(picks: Indices, timeline: Timeline, sampling: Sampling) -> Indices:
    """`picks`, with a frame that decodes standing in for each one that does not."""
    if not timeline.lost[picks].any():
        return picks
    span = timeline.span(sampling.start, sampling.end)
    intact = _intact(timeline, range(min(span.start, picks.min()), span.stop))
    if sampling.match == "nearest":
        return intact[_nearest(timeline.times[intact], np.array(sampling.timestamps, np.float64))]
    before = np.maximum(np.searchsorted(intact, picks, side="right") - 1, 0)
    if sampling.rule not in (None, "num_frames"):
        # A player holds the last good picture until the next keyframe.
        held: Indices = intact[before]
        return np.unique(held) if sampling.fps and not sampling.repeat else held
    # Callers stack clips into batches, so the count is kept while there are frames to keep it with.
    if len(intact) <= len(picks):
        return intact
    after = np.minimum(before + 1, len(intact) - 1)
    nearest = np.where(picks - intact[before] <= intact[after] - picks, before, after)
    return intact[make_distinct(nearest, len(intact))]


def pad_frames(picks: Indices, sampling: Sampling, limits: Limits) -> Indices:
    """`picks`, with the last one repeated up to the count that `pad` fills."""
    count = sampling.padded_count
    if not 0 < len(picks) < count:
        return picks
    limits.check_output_frames(count)
    return np.pad(picks, (0, count - len(picks)), mode="edge")


def evenly(total: int, count: int) -> Indices:
    """floor(linspace(0, total - 1, count)), in the floats that other samplers use, so that all agree."""
    return np.linspace(0, total - 1, count).astype(np.int64)


def _intact(timeline: Timeline, span: range) -> Indices:
    intact = span.start + np.flatnonzero(~timeline.lost[span.start : span.stop])
    if not len(intact):
        raise InvalidMedia("The video is damaged, and no frame decodes in the span that was asked for.")
    return intact


def _at_stride(timeline: Timeline, span: range, sampling: Sampling) -> Indices:
    """Strides count from the span's first frame, or back from its last. Lost frames are passed over."""
    step = (sampling.stride or 1) * (-1 if sampling.last else 1)
    count, steps = sampling.first or sampling.last, span[::step]
    wanted = steps[:count]
    picks = np.arange(wanted.start, wanted.stop, wanted.step, dtype=np.int64)
    if timeline.lost[picks].any():
        picks = np.arange(steps.start, steps.stop, steps.step, dtype=np.int64)
        picks = picks[~timeline.lost[picks]]
        picks = (picks if len(picks) else _intact(timeline, span)[::step])[:count]
    if sampling.max_frames and len(picks) > sampling.max_frames:
        return picks[evenly(len(picks), sampling.max_frames)]
    return picks[::-1].copy() if sampling.last else picks


def _nearest(times: Seconds, seconds: Seconds) -> Indices:
    """A tie goes to the earlier time. Of frames that share a time the last counts, as on screen."""
    after = np.minimum(np.searchsorted(times, seconds), len(times) - 1)
    before = np.maximum(after - 1, 0)
    # Rounding must not decide a tie, such as 0.06 between 0.04 and 0.08.
    is_after = times[after] - seconds < seconds - times[before] - _TIE_SECONDS
    found: Indices = np.searchsorted(times, times[np.where(is_after, after, before)], side="right") - 1
    return found


def make_distinct(ascending: Indices, total: int) -> Indices:
    """Move repeats to their next free neighbours below `total`."""
    steps = np.arange(len(ascending))
    return np.minimum(np.maximum.accumulate(ascending - steps), total - len(ascending)) + steps


def _at_rate(timeline: Timeline, sampling: Sampling, fps: float, limits: Limits) -> Indices:
    span = timeline.span(sampling.start, sampling.end)
    start = float(sampling.start or 0)
    end = min(float(sampling.end or math.inf), timeline.duration)
    # Faster ticks find no other frames, and could not be counted.
    fps = min(fps, 1e9)
    num_ticks = max(1, math.ceil(min((end - timeline.slack - start) * fps, 2**53)))
    if sampling.repeat:
        count = min(num_ticks, sampling.max_frames or num_ticks)
        limits.check_output_frames(count)
        ticks = np.arange(count) if count == num_ticks else evenly(num_ticks, count)
        return np.minimum(timeline.on_screen(start + ticks / fps), span[-1])
    # Going by frames, not by ticks, keeps an absurd rate cheap: a frame counts if a tick falls in its turn.
    times = timeline.times[: span.stop]
    first_tick = np.clip(np.ceil((times - timeline.slack - start) * fps), 0, num_ticks)
    picks = np.flatnonzero(np.diff(first_tick, append=num_ticks) > 0)
    if sampling.max_frames and len(picks) > sampling.max_frames:
        return picks[evenly(len(picks), sampling.max_frames)]
    return picks
