"""Frames that may be worth showing, and which of them a budget is spent on."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from framewire.changes.motion import MOTION_REST
from framewire.changes.regions import Box

MAX_CANDIDATES = 4096
# Shorter motion, such as a scroll, is only the way to the state in which it ends.
LONG_MOTION_SECONDS = 3.0
# A state is worth 1, and up to 1 more each for its size and for how long it stays. So any state beats motion.
STATE_WORTH = 1.0
FULL_STAY_SECONDS = 3.0
# What is left of a change's size if it only brings back an earlier picture.
RESTORED_WEIGHT = 0.3
# Motion is worth the first, and up to the second more. The power keeps that for the very largest.
MOTION_WORTH, LARGE_MOTION_WORTH, LARGE_MOTION_POWER = 0.2, 0.5, 4
# Distances from the nearest chosen frame, in even gaps. Nearer motion repeats it, and further gains no more.
MOTION_DISTANCES = 0.2, 2.0
# A state never repeats another, so distance does little more than break ties.
STATE_DISTANCES, STATE_DISTANCE_POWER = (0.05, 1.0), 0.1
# One frame in so many goes to covering the span, whatever is worth more elsewhere.
FRAMES_A_STRETCH = 4
MAX_STRETCHES = 1024
# A shorter stretch with no change needs no frame to show it.
QUIET_SECONDS = 30.0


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
    since: int | None = None

    @property
    def first_index(self) -> int:
        """Where the state was first seen at rest. `index` may be later, to let it fade in."""
        return self.since or self.index


class Shortlist:
    """A bounded list of `candidates`, in order, and evenly spread frames for stretches that have none."""

    def __init__(self, first: Moment, frame_pixels: int) -> None:
        self.candidates, self.latest = [first], first
        self._frame_pixels = frame_pixels
        self._stills, self._still_stride, self._looks = [first], 1, 1
        self._motion: tuple[float, float] | None = None

    def note_look(self, now: Moment) -> None:
        self.latest = now
        if self._looks % self._still_stride == 0:
            self._stills.append(now)
            if len(self._stills) > MAX_CANDIDATES:
                self._stills, self._still_stride = self._stills[::2], 2 * self._still_stride
        self._looks += 1
        if self._motion and now.seconds - self._motion[1] > MOTION_REST:
            (began, ended), self._motion = self._motion, None
            if ended - began < LONG_MOTION_SECONDS:
                self.candidates = [
                    it for it in self.candidates if it.kind != "moving" or not began <= it.seconds <= ended
                ]

    def add(self, moment: Moment) -> None:
        if self.candidates[-1].index == moment.index and self.candidates[-1].kind == "moving":
            self.candidates.pop()
        self.candidates.append(moment)
        if len(self.candidates) > MAX_CANDIDATES:
            self.candidates = _best_of(self.candidates, [], MAX_CANDIDATES // 2, self._frame_pixels)

    def add_motion(self, moment: Moment) -> None:
        """It is taken back if the motion soon ends."""
        self._motion = self._motion[0] if self._motion else moment.seconds, moment.seconds
        self.add(moment)

    def withdraw(self, state: Moment) -> bool:
        """Take back a state, if it is still the latest."""
        for at in reversed(range(len(self.candidates))):
            if self.candidates[at] is state:
                del self.candidates[at]
                return True
            if self.candidates[at].kind == "settled":
                break
        return False

    def best(self, budget: int) -> list[Moment]:
        return _best_of(self.candidates, [*self._stills, self.latest], budget, self._frame_pixels)


def _best_of(candidates: list[Moment], stills: list[Moment], budget: int, frame_pixels: int) -> list[Moment]:
    """Both ends, the best of each stretch of the span, and then the best of the rest."""
    times = np.array([moment.seconds for moment in candidates])
    indices = np.array([moment.index for moment in candidates])
    end = stills[-1].seconds if stills else times[-1]
    span = max(end - times[0], 1e-6)
    moving = np.array([moment.kind == "moving" for moment in candidates])
    size = np.log1p([sum(box.area for box in it.boxes) for it in candidates]) / math.log1p(frame_pixels)
    size *= [RESTORED_WEIGHT if moment.restores else 1 for moment in candidates]
    stay = np.zeros(len(times))
    stay[~moving] = (np.diff(times[~moving], append=end) / FULL_STAY_SECONDS).clip(0, 1)
    motion_worth = MOTION_WORTH + LARGE_MOTION_WORTH * size**LARGE_MOTION_POWER
    worth = np.where(moving, motion_worth, STATE_WORTH + size + stay)
    chosen: dict[int, Moment] = {}
    distance = np.full(len(times), np.inf)

    def take(moment: Moment) -> None:
        if len(chosen) < budget:
            chosen.setdefault(moment.index, moment)
            np.minimum(distance, np.abs(times - moment.seconds) * budget / span, out=distance)
            distance[indices == moment.index] = -1

    def scores() -> np.ndarray:
        of_motion = np.where(distance < MOTION_DISTANCES[0], 0, distance.clip(*MOTION_DISTANCES))
        of_state = distance.clip(*STATE_DISTANCES) ** STATE_DISTANCE_POWER
        return np.where(distance < 0, 0, worth * np.where(moving, of_motion, of_state))

    take(candidates[-1])
    take(candidates[0])
    count = min(max(budget // FRAMES_A_STRETCH, 1), MAX_STRETCHES)
    for low, high in pairwise(np.linspace(times[0], end, count + 1)):
        inside = np.flatnonzero((times >= low) & (times <= high))
        if len(inside) and (distance[inside] >= 0).all():
            take(candidates[inside[np.argmax(scores()[inside])]])
    while len(chosen) < budget and (score := scores()).max() > 0:
        take(candidates[int(np.argmax(score))])
    # What is left of the budget shows that the long quiet stretches really are quiet.
    still_times = np.array([moment.seconds for moment in stills])
    count = min(count, int(span / QUIET_SECONDS)) if stills else 0
    for low, high in pairwise(np.linspace(times[0], end, count + 1)):
        if not any(low <= moment.seconds <= high for moment in chosen.values()):
            take(stills[int(np.argmin(np.abs(still_times - (low + high) / 2)))])
    return sorted(chosen.values(), key=lambda moment: moment.index)
