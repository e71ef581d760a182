"""Clips that are written at their own times: when each frame ends, and where their audio goes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from framewire.encode.tensors.pixels import is_chunked
from framewire.errors import InvalidRequest
from framewire.media import Clip, Seconds, span_of
from framewire.sampling.labels import seconds_label


class TimedClip(NamedTuple):
    """`ends` has the end of each frame, in the file. That begins at `origin` on the clip's clock."""

    clip: Clip
    origin: float
    ends: Seconds


def timed_clips(video: Any) -> Iterator[TimedClip]:
    """From a clip, or an iterator of them.

    Clips that were read apart are joined end to end. Batches stay on one clock, where a frame lasts until the
    next, so this reads one ahead.
    """
    clips = _without_repeats(video if is_chunked(video) else [video])
    origin, written, earlier = 0.0, 0.0, None
    for clip, following in itertools.pairwise(itertools.chain(clips, [None])):
        assert clip is not None
        span = span_of(clip)
        if earlier is None:
            origin = (span.start if span else float(clip.timestamps[0])) - written
        if span or following is None or span_of(following):
            end, earlier = span.end if span else _end_of(clip, earlier), None
        else:
            end, earlier = following.timestamps[0], clip.timestamps
        yield TimedClip(clip, origin, np.append(clip.timestamps[1:], end) - origin)
        written = end - origin


def _without_repeats(parts: Any) -> Iterator[Clip]:
    """A frame that `repeat` or `pad` gave several times is on screen only once."""
    time, index = -np.inf, -1
    for clip in parts:
        if not isinstance(clip, Clip):
            raise InvalidRequest(
                f"A {type(clip).__name__} does not say how fast it plays. Give fps, as in fps=24. "
                "Only a Clip has times of its own."
            )
        if len(clip.timestamps) != len(clip) or not np.isfinite(clip.timestamps).all():
            raise InvalidRequest("The clip does not have a time for each of its frames. Give fps.")
        if is_apart := span_of(clip) is not None:
            time = -np.inf
        steps = np.diff(clip.timestamps, prepend=time)
        if (steps < 0).any():
            raise InvalidRequest(
                f"The clip's times step back, to {seconds_label(clip.timestamps[(steps < 0).argmax()])} s. "
                "Give fps to play the frames in this order, or read them in the order of their times."
            )
        is_new = (steps > 0) | (np.diff(clip.indices, prepend=index) != 0)
        if not is_new.all():
            kept = {name: getattr(clip, name)[is_new] for name in ("frames", "timestamps", "indices")}
            clip = replace(clip, **kept)
        if len(clip):
            time, index = -np.inf if is_apart else clip.timestamps[-1], clip.indices[-1]
            yield clip


def _end_of(clip: Clip, earlier: Seconds | None) -> float:
    """A batch does not know where its span ends, so its last frame lasts as the others do."""
    last, info = float(clip.timestamps[-1]), clip.info
    if clip.indices[-1] == info.num_frames - 1 and info.duration > last:
        return info.duration
    if clip.audio is not None:
        return max(clip.audio.start + clip.audio.duration, last + 1 / info.fps)
    gaps = np.diff(clip.timestamps if earlier is None else np.append(earlier, clip.timestamps))
    end = last + (float(np.median(gaps[gaps > 0])) if gaps.any() else 1 / info.fps)
    return min(end, info.duration) if info.duration > last else end
