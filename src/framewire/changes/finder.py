"""`select="changes"`: spend a budget of frames where the picture changes.

Feed a `ChangeFinder` the video at `SCAN_FPS` and `scan_size`, then let it `choose`.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from framewire.changes import regions
from framewire.changes.regions import GAP, MAX_BOXES, POINTER_SIDE, Box, Grey, changed_boxes, edges, enclose
from framewire.media import Pixels

# Two looks at a state that lasts a fifth of a second, at a size that still shows one digit of a 1080p screen.
SCAN_FPS = 10
SCAN_PIXELS = 960 * 540
SETTLE_SECONDS = 0.15
TYPING_PAUSE_SECONDS = 1.0
MAX_CANDIDATES = 4096
MAX_STRETCHES = 1024
# The mean difference in grey level at which a slow fade has become another picture.
DRIFT = 6
THIN_LETTER_EDGES = 400
# Less than a caret takes to go out and come back.
THIN_LETTER_SECONDS = 0.5


def scan_size(width: int, height: int) -> tuple[int, int]:
    """The (width, height) at which to feed frames that are displayed at this size."""
    scale = min(1.0, math.sqrt(SCAN_PIXELS / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


@dataclass(frozen=True, kw_only=True)
class Moment:
    """A frame that may be worth showing, the frame before the change that led to it, and where they differ.

    A "settled" frame ends a change, a "moving" one is in the middle of motion, and a "still" one shows
    nothing new. `boxes` are in pixels of the frames that were fed. `restores` says that the change only
    brought back what was there shortly before, as closing a menu does.
    """

    kind: Literal["settled", "moving", "still"]
    index: int
    seconds: float
    before_index: int
    boxes: tuple[Box, ...] = ()
    restores: bool = False


@dataclass(kw_only=True)
class _Unsettled:
    """A change that is still going on, or has only just stopped."""

    moment: Moment
    before: Grey
    began: float
    changed_at: float


class ChangeFinder:
    """Watches frames go by, keeping a few of them and a bounded list of candidates."""

    def __init__(self) -> None:
        self._candidates: list[Moment] = []
        self._stills: list[Moment] = []
        self._fed = 0
        self._still_stride = 1
        self._pointer = regions.Pointer()
        self._unsettled: _Unsettled | None = None
        self._last_strokes: Sequence[Box] = ()
        self._recent_pictures: deque[Grey] = deque(maxlen=3)

    def feed(self, index: int, seconds: float, frame: Pixels) -> None:
        """Take the next frame: uint8 (H, W, 3) or (H, W), of the same size each time."""
        now = Moment(kind="still", index=int(index), seconds=float(seconds), before_index=int(index))
        if not self._fed:
            self._start(frame)
        else:
            if self._unsettled and seconds - self._unsettled.changed_at >= SETTLE_SECONDS:
                self._settle()
            self._compare(replace(now, before_index=self._latest.index), frame)
        self._latest: Moment = now
        if self._fed % self._still_stride == 0:
            self._stills.append(now)
            if len(self._stills) > MAX_CANDIDATES:
                self._stills, self._still_stride = self._stills[::2], 2 * self._still_stride
        self._fed += 1

    def choose(self, budget: int) -> list[int]:
        """The indices of at most `budget` frames, ascending. A video with few changes gives fewer."""
        return [moment.index for moment in self.moments(budget)]

    def moments(self, budget: int) -> list[Moment]:
        """What `choose` chooses, with the change that led to each frame."""
        if not self._fed:
            return []
        if self._unsettled:
            self._settle()
        return _rank([self._stills[0], *self._candidates], [*self._stills, self._latest], budget)

    def count_changes(self) -> int:
        """How many changes have settled so far, of those that are still candidates."""
        return sum(moment.kind == "settled" for moment in self._candidates)

    def _start(self, frame: Pixels) -> None:
        self._frame = frame.copy()
        self._grey = regions.to_grey(frame)
        self._sketch = self._grey[::8, ::8].copy()
        # A playing video changes without a rest; clocks, spinners and block cursors come round every second.
        self._motion = regions.Streaks(frame.shape, max_rest=0.35, min_length=1.0)
        self._ticking = regions.Streaks(frame.shape, max_rest=1.15, min_length=3.0)

    def _compare(self, now: Moment, frame: Pixels) -> None:
        before, boxes = self._grey, []
        # Codecs copy what has not changed, so on a screen nearly all rows are the same to the bit.
        rows = np.flatnonzero((frame != self._frame).reshape(len(frame), -1).any(axis=1))
        if len(rows):
            band = slice(rows[0], rows[-1] + 1)
            self._frame[band] = frame[band]
            self._grey = before.copy()
            self._grey[band] = regions.to_grey(frame[band])
            boxes = changed_boxes(before[band], self._grey[band], top=int(rows[0]))
        boxes = self._pointer.remove_from(boxes, before, self._grey) if boxes else []
        restless = [box for box in boxes if self._is_restless(box, now.seconds)]
        if sum(box.area for box in restless) > before.size / 4:
            restless = boxes
        if fresh := [box for box in boxes if box not in restless]:
            self._extend(now, fresh, before)
        elif self._unsettled:
            # The first frame of a new picture is often blurred by the codec, so prefer the next.
            self._unsettled.moment = replace(self._unsettled.moment, index=now.index, seconds=now.seconds)
        elif len(rows):
            self._add_thin_letter(now, before)
        if not all(map(regions.is_small, boxes)):
            self._keep(replace(now, kind="moving", boxes=(enclose(boxes),)))
        elif len(rows) and np.abs(self._grey[::8, ::8] - self._sketch).mean() > DRIFT:
            self._keep(replace(now, kind="moving", boxes=(Box(0, 0, frame.shape[1], frame.shape[0]),)))

    def _add_thin_letter(self, now: Moment, before: Grey) -> None:
        """An "l" looks just like a caret. Where either follows fresh text, take the later frame."""
        last = self._candidates[-1] if self._candidates else None
        if not last or last.kind != "settled" or now.seconds - last.seconds > THIN_LETTER_SECONDS:
            return
        tails = [Box(box.right, box.top, box.right + GAP, box.bottom) for box in self._last_strokes]
        if any(edges(self._grey, tail) - edges(before, tail) > THIN_LETTER_EDGES for tail in tails):
            self._candidates[-1] = replace(last, index=now.index, seconds=now.seconds)

    def _is_restless(self, box: Box, seconds: float) -> bool:
        ticks = _is_minor(box) and self._ticking.continues(box, seconds)
        return self._motion.continues(box, seconds) or ticks

    def _extend(self, now: Moment, boxes: list[Box], before: Grey) -> None:
        change = self._unsettled or _Unsettled(moment=now, before=before, began=now.seconds, changed_at=0)
        so_far = sum(box.area for box in change.moment.boxes)
        if any(box.area > 4 * so_far and not _is_minor(box) for box in boxes):
            # The small changes were most likely the pointer on its way to the click that caused this.
            change.moment = replace(change.moment, before_index=now.before_index)
        joined = _join([*change.moment.boxes, *boxes])
        change.moment = replace(now, kind="settled", before_index=change.moment.before_index, boxes=joined)
        change.changed_at = now.seconds
        self._unsettled = change

    def _settle(self) -> None:
        assert self._unsettled is not None
        change, self._unsettled = self._unsettled, None
        # Only what is still different counts: a slow pointer, or a flicker, leaves nothing along its way.
        lasting = changed_boxes(change.before, self._grey)
        boxes = [box for box in lasting if any(box.touches(other) for other in change.moment.boxes)]
        if boxes and len(lasting) == 2 and (jump := regions.find_jump(lasting, change.before, self._grey)):
            self._pointer.found_at(jump[1], change.before)
            return
        if not boxes:
            return
        area = enclose(boxes).slices
        restores = any(not changed_boxes(old[area], self._grey[area]) for old in self._recent_pictures)
        self._recent_pictures.append(change.before)
        moment = replace(change.moment, boxes=tuple(boxes), restores=restores)
        while self._candidates and self._candidates[-1].seconds >= change.changed_at:
            self._candidates.pop()
        previous = next((other for other in self._candidates[::-1][:16] if other.kind == "settled"), None)
        if (
            previous
            and change.began - previous.seconds < TYPING_PAUSE_SECONDS
            and _goes_on_typing(self._last_strokes, boxes)
        ):
            del self._candidates[self._candidates.index(previous) :]
            moment = replace(
                moment, before_index=previous.before_index, boxes=_join([*previous.boxes, *boxes])
            )
        self._last_strokes = boxes
        self._keep(moment)

    def _keep(self, moment: Moment) -> None:
        self._candidates.append(moment)
        self._sketch = self._grey[::8, ::8].copy()
        if len(self._candidates) > MAX_CANDIDATES:
            self._candidates = _rank(self._candidates, [], MAX_CANDIDATES // 2)


def _is_minor(box: Box) -> bool:
    return max(box.width, box.height) <= 2 * POINTER_SIDE


def _join(boxes: list[Box]) -> tuple[Box, ...]:
    merged = regions.merge(boxes, GAP)
    return tuple(merged) if len(merged) <= MAX_BOXES else (enclose(merged),)


def _goes_on_typing(earlier: Sequence[Box], later: Sequence[Box]) -> bool:
    """Whether every later box is a few letters, just beyond an earlier one on the same line."""

    def follows(old: Box, new: Box) -> bool:
        onward = new.left > old.left and new.right > old.right + 1
        back = new.left < old.left and new.right < old.right - 1
        letters = max(old.height, new.height) <= POINTER_SIDE and new.width <= 2 * POINTER_SIDE
        on_line = new.top < old.bottom and old.top < new.bottom
        return letters and on_line and new.touches(old, GAP) and (onward or back)

    return all(any(follows(old, new) for old in earlier) for new in later)


def _rank(candidates: list[Moment], stills: list[Moment], budget: int) -> list[Moment]:
    """Both ends, the best of each stretch of the span, and then the best of the rest."""
    times = np.array([moment.seconds for moment in candidates])
    indices = np.array([moment.index for moment in candidates])
    end = stills[-1].seconds if stills else times[-1]
    span = max(end - times[0], 1e-6)
    moving = np.array([moment.kind == "moving" for moment in candidates])
    # A change is worth more if it is large, new and lasting. Any settled state beats motion.
    size = np.log1p([sum(box.area for box in moment.boxes) for moment in candidates]) / math.log(SCAN_PIXELS)
    size *= [0.3 if moment.restores else 1 for moment in candidates]
    stay = np.zeros(len(times))
    stay[~moving] = (np.diff(times[~moving], append=end) / 3).clip(0, 1)
    worth = np.where(moving, 0.2 + 0.5 * size**4, 1 + size + stay)
    chosen: dict[int, Moment] = {}
    distance = np.full(len(times), np.inf)

    def take(moment: Moment) -> None:
        if len(chosen) < budget:
            chosen.setdefault(moment.index, moment)
            np.minimum(distance, np.abs(times - moment.seconds) * budget / span, out=distance)
            distance[indices == moment.index] = -1

    def scores() -> np.ndarray:
        # Distance is in even gaps. Motion close to a chosen frame repeats it; a new state never does.
        spread = np.where(
            moving, np.where(distance < 0.2, 0, distance.clip(0, 2)), distance.clip(0.05, 1) ** 0.1
        )
        return np.where(distance < 0, 0, worth * spread)

    take(candidates[-1])
    take(candidates[0])
    stretches = list(pairwise(np.linspace(times[0], end, min(max(budget // 4, 1), MAX_STRETCHES) + 1)))
    for low, high in stretches:
        inside = np.flatnonzero((times >= low) & (times <= high))
        if len(inside) and (distance[inside] >= 0).all():
            take(candidates[inside[np.argmax(scores()[inside])]])
    while len(chosen) < budget and (score := scores()).max() > 0:
        take(candidates[int(np.argmax(score))])
    # What is left of the budget shows that the quiet stretches really are quiet.
    still_times = np.array([moment.seconds for moment in stills])
    for low, high in stretches if stills else []:
        if not any(low <= moment.seconds <= high for moment in chosen.values()):
            take(stills[int(np.argmin(np.abs(still_times - (low + high) / 2)))])
    return sorted(chosen.values(), key=lambda moment: moment.index)
