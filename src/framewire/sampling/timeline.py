"""When each frame of a video is on screen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framewire.errors import InvalidRequest
from framewire.media import Indices, Seconds

FLOAT_SLACK = 1e-6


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

    def span(self, start: float | None, end: float | None) -> range:
        """The frames that appear in [start, end), or the one that stays on screen throughout."""
        start = start or 0.0
        if start > 0 and start >= self.duration:
            raise InvalidRequest(f"start is {start} s, but the video ends at {self.duration:.3f} s.")
        first = int(np.searchsorted(self.times, start - self.slack))
        stop = len(self) if end is None else int(np.searchsorted(self.times, end - self.slack))
        if first < stop:
            return range(first, stop)
        held = int(self.on_screen(start)[0])
        return range(held, held + 1)
