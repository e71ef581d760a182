"""Which frames of an opened video a request means, and what they would cost. Nothing here decodes."""

import numpy as np

from framewire.changes.finder import SCAN_FPS
from framewire.decode.context import ReadContext
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.estimated import EstimatedVideo
from framewire.decode.video.time_selection import select_by_time
from framewire.media import Clip, Indices, Plan, ReadSpan
from framewire.presets.models import form_of, rules_of
from framewire.presets.recipe import Recipe, pick_frames
from framewire.sampling.frames import pad_frames, replace_lost
from framewire.sampling.options import Sampling
from framewire.sampling.tolerance import move_to_cheaper

# How many seconds early the scan may look: one frame at 30 a second.
_SCAN_SLACK = 0.035


def select_frames(context: ReadContext, video: OpenedVideo, sampling: Sampling) -> Indices:
    """The frames for the timeline as it stands, where the pictures do not choose them."""
    if isinstance(video, EstimatedVideo) and video.is_estimated:
        picks = select_by_time(context, video, sampling)
        if picks is not None:
            return pad_frames(picks, sampling, context.limits)
    timeline = video.timeline
    fps = video.info().fps if sampling.preset else None
    picks = replace_lost(pick_frames(timeline, sampling, context.limits, fps), timeline, sampling)
    costs = video.costs() if sampling.tolerance else None
    if costs is not None:
        picks = move_to_cheaper(picks, timeline, costs, sampling)
    return pad_frames(picks, sampling, context.limits) if sampling.pad else picks


def needs_whole_listing(video: OpenedVideo, sampling: Sampling, picks: Indices) -> bool:
    """Whether `picks` came from a listing of the file's start that was too short for them."""
    if not video.is_partial:
        return False
    if len(np.unique(picks)) != sampling.first:
        return True
    # A lost frame costs a whole stride, which can reach the listing's end, where reordering leaves gaps.
    first = video.timeline.span(sampling.start, sampling.end).start
    return bool(sampling.stride and picks[-1] - first >= (sampling.frames_from_start or 0))


def leaves_screen(video: OpenedVideo, seconds: float) -> float:
    """When the frame that appears at `seconds` does."""
    timeline = video.timeline
    if video.is_estimated:
        return min(seconds + 1 / video.info().fps, timeline.duration)
    return timeline.start_of(int(timeline.times.searchsorted(seconds, side="right")))


def span_read(video: OpenedVideo, sampling: Sampling, clip: Clip) -> ReadSpan:
    """It starts with the span's first frame, and an `end` within a frame is rounded up."""
    times, info = clip.timestamps.tolist(), clip.info
    start, latest, asked = min(times), max(times), sampling.end or info.duration
    if sampling.select != "even":
        start = video.timeline.times.item(video.timeline.span(sampling.start, sampling.end).start)
    end = min(leaves_screen(video, latest), asked + 1 / info.fps)
    return ReadSpan(
        start, max(end, min(asked, info.duration)) if sampling.is_spread else end, min(times), latest
    )


def every_frame(context: ReadContext, video: OpenedVideo, sampling: Sampling) -> Indices:
    if video.is_estimated:
        return select_frames(context, video, Sampling(stride=1, start=sampling.start, end=sampling.end))
    span = video.timeline.span(sampling.start, sampling.end)
    return span.start + np.flatnonzero(~video.timeline.lost[span.start : span.stop])


def intact_frames(
    context: ReadContext, video: OpenedVideo, start: float | None, end: float | None
) -> Indices:
    """The frames among which cuts are looked for. Unlike `every_frame`, it fails if there is none."""
    return select_frames(context, video, Sampling(stride=1, start=start, end=end))


def scanned_frames(context: ReadContext, video: OpenedVideo, sampling: Sampling) -> Indices:
    """The frames that `select="changes"` looks at, and chooses among."""
    ticks = Sampling(fps=SCAN_FPS, start=sampling.start, end=sampling.end)
    last = Sampling(last=1, start=sampling.start, end=sampling.end)
    looks = _moved_to_references(select_frames(context, video, ticks), video)
    return np.union1d(looks, select_frames(context, video, last))


def _moved_to_references(picks: Indices, video: OpenedVideo) -> Indices:
    """Each pick after the first, or a frame just before it that has to be decoded anyway."""
    if (costs := video.costs()) is None:
        return picks
    times, stored = video.timeline.times, costs.last_packet
    # A frame is stored ahead of an earlier one only so that the earlier one can refer to it.
    is_reference = (np.maximum.accumulate(stored) > stored) & ~video.timeline.lost
    latest = np.maximum.accumulate(np.arange(len(stored)) * is_reference)[picks]
    return np.where((latest > picks[0]) & (times[picks] - times[latest] <= _SCAN_SLACK), latest, picks)


def plan_video(context: ReadContext, video: OpenedVideo, recipe: Recipe) -> Plan:
    sampling, size, _ = recipe
    info, model = video.info(), rules_of(sampling.preset)
    if sampling.select != "even":
        scanned = (
            scanned_frames(context, video, sampling)
            if sampling.select == "changes"
            else intact_frames(context, video, sampling.start, sampling.end)
        )
        indices, timestamps, count, form = None, None, min(sampling.budget, len(scanned)), model.uneven
        frames_to_decode = video.frames_to_decode(scanned) + _worst_cost(video, scanned, count)
        count = max(count, sampling.padded_count)
    else:
        indices = select_frames(context, video, sampling)
        info, timestamps, count = video.info(), video.timeline.times[indices], len(indices)
        form = form_of(sampling.preset, timestamps, indices, info.fps)
        frames_to_decode = video.frames_to_decode(np.unique(indices))
    return Plan(
        num_frames=count,
        width=size.width,
        height=size.height,
        dtype=context.colors.dtype,
        indices=indices,
        timestamps=timestamps,
        preset=sampling.preset,
        form=form,
        visual_tokens=model.tokens(count, *size, form),
        frames_to_decode=frames_to_decode,
        exact=indices is not None,
        info=info,
        report=context.report,
    )


def _worst_cost(video: OpenedVideo, candidates: Indices, count: int) -> int:
    """The most frames that have to be decoded to get any `count` of the candidates."""
    cost_of_all, costs = video.frames_to_decode(candidates), video.costs()
    if costs is None:
        return cost_of_all
    each = costs.last_packet[candidates] - costs.first_packet[candidates] + 1
    return min(cost_of_all, int(np.sort(each)[-count:].sum()))
