"""Which of a live source's frames are given, and as what pixels."""

import math
from collections import deque
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import av
import numpy as np

from framewire.changes.finder import scan_size
from framewire.changes.regions import ChangeFilter
from framewire.decode.live.backlog import Backlog, TimedPixels
from framewire.decode.live.options import WatchRequest
from framewire.decode.live.packets import Opening
from framewire.decode.pixels.converter import FrameConverter
from framewire.decode.pixels.scalers import ScalerPool
from framewire.decode.video.indexing import info_of
from framewire.sampling.size import Size, region_of
from framewire.sampling.timeline import FLOAT_SLACK

# Matroska and FLV round times to milliseconds.
_MAX_SLACK = 0.001
# So many frames in a row show a steady rate. A slower one may be a screen that is about to move.
_STEADY_FRAMES, _MAX_STEADY_STEP = 3, 0.25


class LiveFrame(NamedTuple):
    """`step` is the shortest time between recent frames."""

    frame: av.VideoFrame
    seconds: float
    number: int
    step: float
    due: float


class Ticks:
    """The moments whose frames are wanted. With no rate, all frames are."""

    def __init__(self, fps: float | None, end: float | None) -> None:
        self._fps, self._number, self.slack = fps, 0, FLOAT_SLACK
        self.end = end or math.inf

    @property
    def next(self) -> float:
        """A frame that is stamped up to here is on screen in time for the next tick."""
        return self._number / self._fps + self.slack if self._fps else -math.inf

    def takes(self, seconds: float, step: float) -> bool:
        """Whether a frame is on screen at a tick. The next is then the one after that."""
        if self._fps is None:
            return True
        self._number = max(self._number, math.ceil((seconds - self.slack) * self._fps))
        is_taken = self.next < min(seconds + step, self.end)
        self._number += is_taken
        return is_taken


class FrameChooser:
    """A frame is given at once if a steady rate makes it last until a tick, or later if it turns out to."""

    def __init__(self, request: WatchRequest, backlog: Backlog) -> None:
        options = request.options
        self._request, self._backlog, self._scalers = request, backlog, ScalerPool()
        self._finds_changes = options.select == "changes"
        self.ticks = Ticks(request.rate, options.end)
        self.is_done = False
        self._window: Size | None = None
        self._latest: LiveFrame | None = None
        # The time and number of the frames that were offered last.
        self._recent: deque[tuple[float, int]] = deque(maxlen=_STEADY_FRAMES)
        self._changes = ChangeFilter()

    @property
    def has_latest(self) -> bool:
        return self._latest is not None

    def start(self, opening: Opening, frame: av.VideoFrame, start_time: float) -> None:
        """The very first frame sets the size. One of another shape gets bars, as in a player."""
        request, track = self._request, opening.track
        request.limits.check_frame_size(frame.width, frame.height)
        first = track.describe(frame, opening.decoder, waited=False)
        self._window = window = self._window or first.view.size
        region = region_of(window, request.sizing)
        _, size, fit = request.recipe(region.size)
        self._shape, self._dtype = (size.height, size.width, 3), np.dtype(request.colors.dtype)
        request.limits.check_frame_size(*size)
        request.limits.check_output_bytes(
            request.options.batch_size * math.prod(self._shape) * self._dtype.itemsize
        )
        self._converter, self._scanner = (
            FrameConverter(
                first.view._replace(size=window),
                each,
                request.limits,
                tone_map=request.decoding.tone_map,
                region=region,
                matrix=request.colors.color_matrix,
                pool=self._scalers,
            )
            for each in (fit, "stretch")
        )
        self._scan_size = Size(*scan_size(*region.size))
        self.ticks.slack = max(FLOAT_SLACK, min(float(track.time_base), _MAX_SLACK))
        self._latest = None
        self._backlog.describe(
            replace(
                info_of(track, first, opening.container),
                width=window.width,
                height=window.height,
                has_audio=opening.has_audio,
                video_streams=opening.video_streams,
                start_time=round(start_time, 9) if opening.is_timed else None,
            )
        )

    def offer(self, shown: LiveFrame) -> None:
        if self.ticks.next < shown.seconds:
            self.take_latest()
        if shown.seconds >= self.ticks.end - FLOAT_SLACK:
            self.is_done = True
        elif self.ticks.takes(shown.seconds, self._expected_stay(shown)):
            self._latest = None
            self._give(shown)
        else:
            self._latest = shown

    def take_latest(self) -> None:
        latest, self._latest = self._latest, None
        if latest and self.ticks.takes(latest.seconds, math.inf):
            self._give(latest)

    def miss(self, seconds: float, step: float) -> None:
        """Count a frame that is not decoded as dropped, if it was wanted."""
        self._latest = None
        if self.ticks.takes(seconds, step):
            self._backlog.count_dropped()

    def finish(self) -> None:
        if self._latest and (
            self._finds_changes or self.ticks.next < self._latest.seconds + self._latest.step
        ):
            self.take_latest()

    def close(self) -> None:
        self._latest = None
        self._scalers.clear()

    def _expected_stay(self, shown: LiveFrame) -> float:
        """Where the rate varies, only long enough for a frame that is on a tick."""
        self._recent.append((shown.seconds, shown.number))
        slack = 2 * self.ticks.slack + FLOAT_SLACK
        is_steady = len(self._recent) == _STEADY_FRAMES and all(
            abs((later - earlier) / (number - before) - shown.step) <= slack + shown.step / 100
            for (earlier, before), (later, number) in pairwise(self._recent)
        )
        return max(slack, shown.step) if is_steady and shown.step <= _MAX_STEADY_STEP else slack

    def _give(self, shown: LiveFrame) -> None:
        if self._finds_changes and not self._has_changed(shown.frame):
            return
        self._converter.convert(shown.frame, pixels := np.empty(self._shape, self._dtype))
        self._backlog.put(TimedPixels(pixels, shown.seconds, shown.number, shown.step), shown.due)

    def _has_changed(self, frame: av.VideoFrame) -> bool:
        width, height = self._scan_size
        self._scanner.convert_to_grey(frame, canvas := np.empty((height, width, 1), np.uint8))
        return self._changes.passes(canvas[..., 0])
