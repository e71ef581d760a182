"""When each frame of a video is on screen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framewire._core.arrays import Indices, Seconds
from framewire.errors import InvalidRequest
from framewire.sampling.labels import LABEL_ERROR, seconds_label

FLOAT_SLACK = 1e-6
# Matroska and WebM store whole milliseconds.
_STORED_TIME_ERROR = 0.0015
# The finest model clock that we know of, Qwen2.5-VL's, has two positions a second.
_UNNOTICED_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Timeline:
    """`times` ascend from 0 and may repeat. `lost` marks the frames that are known not to decode.

    `slack` is how far a stored time may be from the true one: Matroska rounds 2/30 s up to 0.067, and that
    frame must still count as on screen at 2/30 s.
    """

    times: Seconds
    duration: float
    lost: NDArray[np.bool_]
    slack: float = FLOAT_SLACK

    def __len__(self) -> int:
        return len(self.times)

    def on_screen(self, seconds: ArrayLike) -> Indices:
        shown: Indices = np.searchsorted(self.times, np.atleast_1d(seconds) + self.slack, side="right") - 1
        return shown

    def named_by(self, seconds: Seconds) -> Indices:
        """The frames on screen at a caller's times. A frame's own time names it, however close the next."""
        own = np.searchsorted(self.times, seconds + LABEL_ERROR, side="right") - 1
        # That holds after a stay in float32 too, which is torch's default.
        shown = self.on_screen(seconds * (1 + 2.0**-24))
        return np.where(seconds - self.times[own] <= LABEL_ERROR, own, shown)

    def span(self, start: float | None, end: float | None) -> range:
        """The frames that appear in [start, end), or the one that stays on screen throughout."""
        start = start or 0.0
        if start > 0 and start >= self.duration:
            raise InvalidRequest(
                f"start is {start} s, but the video ends at {seconds_label(self.duration, 3)} s."
            )
        first, stop = self.first_from(start), len(self) if end is None else self.first_from(end)
        if first < stop:
            return range(first, stop)
        held = int(self.on_screen(start)[0])
        return range(held, held + 1)

    def start_of(self, index: int) -> float:
        """When that frame appears. For the one after the last, that is the end."""
        return self.times.item(index) if index < len(self) else float(self.duration)

    def first_from(self, seconds: float) -> int:
        own, after = np.searchsorted(self.times, [seconds - LABEL_ERROR, seconds + LABEL_ERROR])
        return int(own if own < after else np.searchsorted(self.times, seconds - self.slack))


def overlaps(start: float, end: float | None, span_start: float, span_end: float) -> bool:
    """A stretch with no `end` runs on, and one of no length counts where it lies within the span."""
    return start < span_end and (end is None or end > span_start or start >= span_start)


def keeps_rate(timestamps: Seconds, indices: Indices, fps: float) -> bool:
    """Whether index / fps, which is how models reckon time, gives these frames' true times."""
    return bool(np.abs(timestamps - indices / fps).max() <= _STORED_TIME_ERROR)


def is_evenly_spaced(timestamps: Seconds, indices: Indices, fps: float, *, may_drift: bool = False) -> bool:
    """Whether frames can go to a model as a video: each within a quarter of a gap of where it is expected.

    With `may_drift` only the gaps must agree, for a caller that deals with their adding up by itself.
    """
    if len(timestamps) < 2:
        return False
    if may_drift:
        gaps = np.diff(timestamps)
        return bool(gaps.min() > 0 and np.ptp(gaps) <= max(gaps.mean() / 4, 1.01 / fps))
    grid, gap = np.linspace(timestamps[0], timestamps[-1], len(timestamps), retstep=True)
    allowed = min(float(gap) / 4, _UNNOTICED_SECONDS)
    if keeps_rate(timestamps, indices, fps):
        # Even sampling has to round to whole frames.
        allowed = max(allowed, 1 / fps + _STORED_TIME_ERROR)
    return bool(gap > 0 and np.abs(timestamps - grid).max() <= allowed)
