"""Which frames a request means, and from when until when they play."""

from dataclasses import dataclass

import numpy as np

from framewire.cutting.options import CutOptions
from framewire.decode.context import ReadContext
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.selection import select_frames
from framewire.media import Indices, Seconds
from framewire.sampling.labels import seconds_label
from framewire.sampling.options import Sampling

# A screen recording may hold a frame for minutes. One that outlasts the span by more than this ends with it.
_MAX_OVERRUN_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class CutSpan:
    """`edges` are the source's times at which each of `frames` begins, and then the end of the last."""

    frames: Indices
    edges: Seconds
    notes: list[str]

    @property
    def start(self) -> float:
        return self.edges.item(0)

    @property
    def end(self) -> float:
        return self.edges.item(-1)


def find_span(context: ReadContext, video: OpenedVideo, options: CutOptions) -> CutSpan:
    """For the timeline as it stands. A frame that is lost leaves its time to the one before."""
    video.settle()
    timeline, start, notes = video.timeline, options.start or 0.0, []
    frames = select_frames(context, video, Sampling(stride=1, start=options.start, end=options.end))
    context.limits.check_output_frames(len(frames))
    stop = max(timeline.span(options.start, options.end).stop, frames.item(-1) + 1)
    end = timeline.start_of(stop)
    edges = np.append(timeline.times[frames], end)
    if edges[0] < start - timeline.slack:
        edges[0] = start
        notes.append("no frame begins within the span, so it shows the one that stays on screen")
    elif edges[0] > start + _MAX_OVERRUN_SECONDS:
        notes.append(f"the cut begins at {seconds_label(edges[0], 3)} s, with the span's first frame")
    if options.end is not None and end > options.end + _MAX_OVERRUN_SECONDS and options.end > edges[-2]:
        edges[-1] = options.end
        notes.append(f"the last frame would stay until {seconds_label(end, 3)} s, and ends with the span")
    return CutSpan(frames, edges, notes)
