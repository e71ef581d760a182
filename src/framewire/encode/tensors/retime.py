"""Frames that have their own times, at a constant rate."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from fractions import Fraction

from framewire.media import Clip, Pixels


def tick_count(seconds: float, rate: Fraction) -> int:
    """How many frames at `rate` have their middle before `seconds`.

    Going by the middle keeps each frame of a steady video, however its container rounded the times.
    The small bias settles the ties that halving a rate brings, so that all fall the same way.
    """
    return max(0, math.ceil(seconds * rate - 0.4))


def at_constant_rate(clips: Iterable[Clip], rate: Fraction, *, warn: bool = False) -> Iterator[Pixels]:
    """One (H, W, 3) frame for each tick of `rate`, repeated or dropped so that motion keeps its speed.

    `warn` is for a rate that nobody chose, where losing frames would be a surprise.
    """
    shown, ticks, dropped, duration = None, 0, 0, 0.0
    for clip in clips:
        duration = clip.info.duration
        for frame, seconds in zip(clip.frames, clip.timestamps, strict=True):
            if shown is not None and (due := tick_count(seconds, rate)) > ticks:
                yield from itertools.repeat(shown, due - ticks)
                ticks = due
            elif shown is not None:
                dropped += 1
            shown = frame
    if shown is not None:
        left = max(1, tick_count(duration, rate)) - ticks
        dropped += left <= 0
        yield from itertools.repeat(shown, left)
    if warn and dropped:
        message = (
            f"The video's rate varies, and its mean of {float(rate):.4g} frames a second has no room for "
            f"{dropped} of its frames. A higher fps keeps more, and cut keeps them all."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
