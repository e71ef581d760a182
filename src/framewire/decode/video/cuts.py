"""The scan for hard cuts, which looks at every frame of a span, in one decode where it can."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import av
import numpy as np

from framewire.changes.cuts import find_cuts
from framewire.changes.likeness import Thumbnail
from framewire.decode.context import ReadContext
from framewire.decode.pixels.converter import FrameConverter
from framewire.decode.pixels.scalers import ScalerPool
from framewire.decode.pixels.thumbnails import Thumbnailer
from framewire.decode.video.base import OpenedVideo, Revised
from framewire.decode.video.selection import intact_frames
from framewire.media import Indices
from framewire.sampling.size import Rect
from framewire.sampling.tolerance import Costs

# So many thumbnails, of 21 kB each, may wait for their turn.
_MOST_HELD = 2048


class CutScan:
    """Within a `region` of the picture, from `start` to `end`."""

    def __init__(
        self,
        context: ReadContext,
        video: OpenedVideo,
        pool: ScalerPool,
        region: Rect,
        start: float | None,
        end: float | None,
    ) -> None:
        self._context, self._video, self._start, self._end = context, video, start, end
        view, limits = video.view, context.limits
        converter = FrameConverter(view, "stretch", limits, tone_map=False, region=region, pool=pool)
        self._thumbnailer = Thumbnailer(view, region, converter, limits)
        self._lock, self._done, self._total = threading.Lock(), 0, 0

    def cuts(self) -> Indices:
        """The first frame after each. The video's timeline is then final."""
        self._context.is_scanning = True
        try:
            while True:
                with suppress(Revised), self._context.stage("decode"), closing(self._pictures()) as pictures:
                    return np.fromiter(find_cuts(pictures), np.int64)
        finally:
            self._context.is_scanning = False

    def frames(self) -> Indices:
        return intact_frames(self._context, self._video, self._start, self._end)

    def _pictures(self) -> Generator[Thumbnail, None, None]:
        """They go on past damage. `Revised` is raised only if those that were given no longer hold."""
        video, frames, given = self._video, self.frames(), 0
        while given < len(frames):
            times, costs = video.timeline.times, video.costs()
            self._done, self._total = given, len(frames)
            try:
                for part in _parts(frames[given:], costs):
                    is_held = costs is not None and len(part) <= _MOST_HELD
                    with closing(self._at_once(part) if is_held else self._in_order(part)) as pictures:
                        for picture in pictures:
                            yield picture
                            given += 1
                return
            except Revised as revision:
                if revision.renumbered:
                    raise
                before, frames = frames[:given], self.frames()
                given = int(np.searchsorted(frames, before[-1], "right")) if given else 0
                # A video that is decoded from the start learns its times and its damage only at its end.
                if costs is None and not (
                    np.array_equal(before, frames[:given])
                    and np.allclose(times[before], video.timeline.times[before], rtol=0, atol=1e-3)
                ):
                    raise

    def _in_order(self, part: Indices) -> Generator[Thumbnail, None, None]:
        with closing(self._video.stream(part)) as frames:
            for number, frame in frames:
                yield self._picture(number, frame)

    def _at_once(self, part: Indices) -> Generator[Thumbnail, None, None]:
        """With a decoder for each keyframe, which costs less than FFmpeg's frame threads."""
        held: dict[int, Thumbnail] = {}
        self._video.deliver(part, lambda number, frame: held.update({number: self._picture(number, frame)}))
        for number in part.tolist():
            self._context.deadline.check()
            yield held.pop(number)

    def _picture(self, number: int, frame: av.VideoFrame) -> Thumbnail:
        seconds = self._video.timeline.times.item(number)
        picture = Thumbnail(number, seconds, self._thumbnailer.make(frame), is_key=frame.key_frame)
        if progress := self._context.call.progress:
            with self._lock:
                self._done += 1
                progress(self._done, self._total)
        return picture


def _parts(frames: Indices, costs: Costs | None) -> Iterator[Indices]:
    """They are parted at keyframes, and are only too long to hold where those are too far apart."""
    starts = [] if costs is None else (np.flatnonzero(np.diff(costs.first_packet[frames])) + 1).tolist()
    first = last = 0
    for stop in (*starts, len(frames)):
        if stop - first > _MOST_HELD and last > first:
            yield frames[first:last]
            first = last
        last = stop
    yield frames[first:]
