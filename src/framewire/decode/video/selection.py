"""Which frames of an opened video a request means."""

import numpy as np

from framewire.changes.finder import SCAN_FPS, ChangeFinder, scan_size
from framewire.decode.context import ReadContext
from framewire.decode.video.base import Video
from framewire.decode.video.clips import Choose, ClipReader
from framewire.media import Indices, Plan
from framewire.presets.models import PRESETS, form_of
from framewire.presets.recipe import Recipe, follow_preset, pick_frames
from framewire.sampling.frames import replace_lost
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.size import Size, output_size
from framewire.sampling.tolerance import move_to_cheaper

_SCAN_BATCH = 8


def recipe_for(context: ReadContext, video: Video, sampling: Sampling, sizing: Sizing) -> Recipe:
    """The request, with its preset and token budget worked out for the timeline as it stands."""
    if sampling.preset is None:
        return Recipe(sampling, output_size(video.view.size, sizing), sizing.fit)
    return follow_preset(
        video.timeline, video.info(), sampling, sizing, lambda fitted: chooser(context, video, fitted)()
    )


def chooser(context: ReadContext, video: Video, sampling: Sampling) -> Choose:
    """A function that gives the frames for the video's timeline as it stands at the time."""
    if sampling.select == "changes":
        changes = _find_changes(context, video, sampling)
        return lambda: changes[~video.timeline.lost[changes]]

    def choose() -> Indices:
        timeline = video.timeline
        fps = video.info().fps if sampling.preset else None
        picks = replace_lost(pick_frames(timeline, sampling, context.limits, fps), timeline, sampling)
        costs = video.costs() if sampling.tolerance else None
        return picks if costs is None else move_to_cheaper(picks, timeline, costs, sampling)

    return choose


def every_frame(video: Video, start: float | None, end: float | None) -> Indices:
    span = video.timeline.span(start, end)
    return span.start + np.flatnonzero(~video.timeline.lost[span.start : span.stop])


def scanned_frames(context: ReadContext, video: Video, sampling: Sampling) -> Indices:
    """The frames that `select="changes"` looks at, and chooses among."""
    ticks = Sampling(fps=SCAN_FPS, start=sampling.start, end=sampling.end)
    last = Sampling(last=1, start=sampling.start, end=sampling.end)
    return np.union1d(chooser(context, video, ticks)(), chooser(context, video, last)())


def _find_changes(context: ReadContext, video: Video, sampling: Sampling) -> Indices:
    finder = ChangeFinder()
    reader = ClipReader(context, video, Size(*scan_size(*video.view.size)), "stretch")
    for batch in reader.batches(lambda: scanned_frames(context, video, sampling), _SCAN_BATCH):
        for index, seconds, frame in zip(batch.indices, batch.timestamps, batch.frames, strict=True):
            finder.feed(index, seconds, frame)
    return np.array(finder.choose(sampling.budget), np.int64)


def plan_video(context: ReadContext, video: Video, sampling: Sampling, sizing: Sizing) -> Plan:
    sampling, size, _ = recipe_for(context, video, sampling, sizing)
    info, model = video.info(), PRESETS[sampling.preset]
    if sampling.select == "changes":
        scanned = scanned_frames(context, video, sampling)
        indices, timestamps, count, form = None, None, min(sampling.budget, len(scanned)), model.uneven
        frames_to_decode = video.frames_to_decode(scanned) + _worst_cost(video, scanned, count)
    else:
        indices = chooser(context, video, sampling)()
        timestamps, count = video.timeline.times[indices], len(indices)
        form = form_of(sampling.preset, timestamps, indices, info.fps)
        frames_to_decode = video.frames_to_decode(np.unique(indices))
    return Plan(
        num_frames=count,
        width=size.width,
        height=size.height,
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


def _worst_cost(video: Video, candidates: Indices, count: int) -> int:
    """The most frames that have to be decoded to get any `count` of the candidates."""
    cost_of_all, costs = video.frames_to_decode(candidates), video.costs()
    if costs is None:
        return cost_of_all
    each = costs.last_packet[candidates] - costs.first_packet[candidates] + 1
    return min(cost_of_all, int(np.sort(each)[-count:].sum()))
