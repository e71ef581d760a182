"""The scan for hard cuts, which looks at every frame of a span, in one decode where it can."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice

import numpy as np

from framewire.changes.cuts import find_cuts
from framewire.changes.likeness import Picture
from framewire.decode.context import ReadContext
from framewire.decode.pixels.converter import FrameConverter
from framewire.decode.pixels.scalers import ScalerPool
from framewire.decode.pixels.thumbnails import Thumbnails
from framewire.decode.video.base import OpenedVideo, Revised
from framewire.decode.video.selection import intact_frames
from framewire.media import Indices
from framewire.sampling.size import Rect

_BATCH = 64


def scan_for_cuts(
    context: ReadContext,
    video: OpenedVideo,
    pool: ScalerPool,
    start: float | None,
    end: float | None,
    region: Rect,
) -> Indices:
    """The first frame after each cut within `region`. The video's timeline is then final."""
    if start:
        # Until then, the video's end is a guess.
        video.settle()
    converter = FrameConverter(video.view, "stretch", context.limits, tone_map=False, region=region, pool=pool)
    thumbnails = Thumbnails(video.view, region, converter, context.limits)
    context.is_scanning = True
    try:
        while True:
            with suppress(Revised), closing(_pictures(context, video, thumbnails, start, end)) as pictures:
                return np.fromiter(find_cuts(_in_batches(pictures)), np.int64)
    finally:
        context.is_scanning = False


def _in_batches(pictures: Iterator[Picture]) -> Iterator[Picture]:
    """The decoder and the finder then each run from the processor's caches."""
    while batch := list(islice(pictures, _BATCH)):
        yield from batch


def _pictures(
    context: ReadContext, video: OpenedVideo, thumbnails: Thumbnails, start: float | None, end: float | None
) -> Generator[Picture, None, None]:
    """They go on past damage. `Revised` is raised only if those that were given no longer hold."""
    frames, done = intact_frames(context, video, start, end), 0
    while done < len(frames):
        times = video.timeline.times
        try:
            with context.stage("decode"), closing(video.stream(frames[done:])) as decoded:
                for number, frame in decoded:
                    yield Picture(number, times.item(number), thumbnails.make(frame), is_key=frame.key_frame)
                    done += 1
                    if progress := context.call.progress:
                        progress(done, len(frames))
            return
        except Revised as revision:
            if revision.renumbered:
                raise
            given, frames = frames[:done], intact_frames(context, video, start, end)
            done = int(np.searchsorted(frames, given[-1], "right")) if done else 0
            # A video that is decoded from the start learns its times and its damage only at its end.
            if video.costs() is None and not (
                np.array_equal(given, frames[:done])
                and np.allclose(times[given], video.timeline.times[given], rtol=0, atol=1e-3)
            ):
                raise
