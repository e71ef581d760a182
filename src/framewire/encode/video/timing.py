"""The clock of a track whose frames have their own times."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from framewire.encode.options import frame_rate
from framewire.media import Seconds

# Ticks a second. Between them they hold the times of every usual rate.
_USUAL_SCALES = (90_000, 120_000)
# An MP4 counts a frame's duration in 32 bits.
_MAX_TICKS = 2**31 - 1
# Matroska rounds times to milliseconds, and a steady rate still counts as one after that.
_STEADY_SECONDS = 0.0015


@dataclass(frozen=True)
class FrameTiming:
    """`rate` is the mean. Unless the track `is_steady`, its frames are stored in the order they are shown.

    An MP4 takes its length from the times of decoding, which after reordering fit only a steady rate.
    """

    time_base: Fraction
    rate: Fraction
    is_steady: bool


def timing_of(edges: Seconds, source_base: Fraction | None = None) -> FrameTiming:
    """`edges` are each frame's time, from 0, and then the end of the last one."""
    durations = np.diff(edges)
    own = (source_base.denominator,) if source_base and durations.min() > 0 else ()
    scales = [scale for scale in (*own, *_USUAL_SCALES) if durations.max() * scale < _MAX_TICKS] or [1000]
    exact = (it for it in scales if np.abs(edges - np.rint(edges * it) / it).max() < 1e-8)
    rate = frame_rate(float(np.clip(len(durations) / max(edges[-1], 1e-9), 0.01, 1000)))
    is_steady = bool(np.ptp(durations) <= _STEADY_SECONDS < durations.min())
    return FrameTiming(Fraction(1, next(exact, None) or max(scales)), rate, is_steady)
