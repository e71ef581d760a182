"""The frames' times on the stream's own clock, equal to torchcodec's in every bit.

Programs pass a frame's `pts_seconds` back to ask for that frame, so the last bit decides what they get.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.coded import CodedVideo
from framewire.integrations.as_stored import stored_start
from framewire.media import Indices, Seconds

# A timeline is rounded to nanoseconds. A time that is further from a tick is a repaired one, and stays.
_ROUNDING = 1e-8
# What times are counted in where no container says, as in an animated PNG.
_FINE_TICK = Fraction(1, 1_000_000)


@dataclass(frozen=True, eq=False)
class StreamClock:
    starts: Seconds
    durations: Seconds
    end: float

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def begin(self) -> float:
        return float(self.starts[0])

    def on_screen(self, seconds: ArrayLike) -> Indices:
        shown: Indices = self.starts.searchsorted(seconds, side="right") - 1
        return shown

    def shown_between(self, start: float, stop: float) -> Indices:
        return np.arange(int(self.on_screen(start)), self.starts.searchsorted(stop))


def clock_of(video: OpenedVideo) -> StreamClock:
    tick = video.header.time_base if video.header else _FINE_TICK
    origin = stored_start(video)
    edges = _on_ticks(np.append(video.timeline.times, video.timeline.duration) + origin, tick)
    durations = _on_ticks(np.diff(edges), tick)
    if isinstance(video, CodedVideo) and video.info().container != "mp4":
        # Only MP4 stores each frame's duration. Elsewhere, frames 33 and 34 ms apart all last 33.
        stated = video.index.table.last_duration * tick.numerator / tick.denominator
        if stated > 2 * tick:
            durations[np.abs(durations - stated) < 1.5 * float(tick)] = stated
    return StreamClock(edges[:-1], durations, float(edges[-1]))


def _on_ticks(seconds: Seconds, tick: Fraction) -> Seconds:
    exact = np.rint(seconds / float(tick)) * tick.numerator / tick.denominator
    return np.where(np.abs(exact - seconds) < _ROUNDING, exact, seconds)
