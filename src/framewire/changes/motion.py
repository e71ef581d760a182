"""Places that change by themselves: a playing video, a spinner, a clock."""

import numpy as np

from framewire.changes.pointer import POINTER_SIDE
from framewire.changes.regions import Box, enclose
from framewire.changes.rules import HOVER_HEIGHT

# A video or a spinner never rests this long, and is known for one after so many seconds.
MOTION_REST, MOTION_SECONDS = 0.35, 1.0
# Clocks and block cursors come round every second.
TICK_REST, TICK_SECONDS = 1.15, 3.0
# The largest spinner, or the digits of a clock.
MINOR_SIDE = 2 * POINTER_SIDE
# Where more of the picture than this never rests, it is a camera's, and none of it does.
CAMERA_SHARE = 0.25
# In pixels: about a digit.
_CELL = 16


class Motion:
    """Tells the changes that are motion or ticks from those that are news."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._pixels = shape[0] * shape[1]
        self._moving = _Streaks(shape, MOTION_REST, MOTION_SECONDS)
        self._ticking = _Streaks(shape, TICK_REST, TICK_SECONDS)
        # When and where it last moved, by whether that was minor: a spinner must not hide a scroll's end.
        self._latest: dict[bool, tuple[float, Box]] = {}

    def news_among(self, boxes: list[Box], seconds: float, busy_pointer: Box | None) -> list[Box]:
        """`busy_pointer` is one that moves or has just stopped, so that it may be the cause."""
        news, moving = [], []
        for box in boxes:
            is_minor = box.side <= MINOR_SIDE
            ticks = is_minor and self._ticking.continues(box, seconds, is_prompted=bool(busy_pointer))
            if busy_pointer and box.height <= HOVER_HEIGHT and box.touches(busy_pointer):
                news.append(box)
            elif self._moving.continues(box, seconds):
                moving.append(box)
                self._latest[is_minor] = seconds, enclose(moving)
            elif not ticks:
                news.append(box)
        return [] if sum(box.area for box in moving) > CAMERA_SHARE * self._pixels else news

    def has_taken_over(self, area: Box, since: float) -> bool:
        """Whether most of a change that seemed to end at `since` has gone on, as motion."""
        return any(at > since and 2 * box.area >= area.area for at, box in self._latest.values())

    def has_stopped(self, seconds: float) -> bool:
        """True once for each motion that comes to rest."""
        count = len(self._latest)
        self._latest = {size: it for size, it in self._latest.items() if seconds - it[0] <= MOTION_REST}
        return len(self._latest) < count


class _Streaks:
    """Finds places that have changed again and again, never resting `max_rest` seconds, for `min_length`."""

    def __init__(self, shape: tuple[int, ...], max_rest: float, min_length: float) -> None:
        cells = (shape[0] // _CELL + 1, shape[1] // _CELL + 1)
        self._began = np.zeros(cells)
        self._last = np.full(cells, -np.inf)
        self._max_rest, self._min_length = max_rest, min_length

    def continues(self, box: Box, seconds: float, *, is_prompted: bool = False) -> bool:
        """Note a change, and say whether most of it lies in such a place. A prompted one makes none."""
        cells = tuple(slice(side.start // _CELL, (side.stop - 1) // _CELL + 1) for side in box.slices)
        began, last = self._began[cells], self._last[cells]
        began[(seconds - last > self._max_rest) | (is_prompted & (last - began < self._min_length))] = seconds
        last[:] = seconds
        return bool(2 * np.count_nonzero(seconds - began >= self._min_length) >= began.size)
