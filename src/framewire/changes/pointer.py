"""Following the pointer. Its shapes are learnt: a small drawing that leaves one place for another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framewire.changes.regions import CARET_WIDTH, CELL, Box, Grey, Mask, edges, enclose, is_filled

# In pixels, on a screen that is enlarged by half.
POINTER_SIDE = 48
# How far one shape reaches beyond another that points at the same spot.
SHAPE_MARGIN = 14
# Steps in grey level. A pointer is black and white, and a codec may blur it to half of that when it moves.
LEARNT_STEP = 72
SEEN_STEP = 36
# Edges in each of the four directions. They count alike, or any upright stroke would pass for an I-beam.
MIN_EDGES, MAX_EDGES = 3, 10
# The share of a shape's edges that shows it is there. Some depend on what lies behind it.
FOUND_SHARE = 0.8
GONE_SHARE = 0.4
# An arrow, an I-beam and a hand, on light and on dark.
MAX_SHAPES = 6
# With more changed places or pixels than this, the pointer is the least of it.
MAX_PLACES = 8
MAX_SEARCHED_PIXELS = 300_000
# Height over width. Ticks and radio buttons also go from place to place, but are square.
UPRIGHT = 1.2
# Nor do they go this far, in pixels.
FAR_JUMP = 200


def is_small(box: Box) -> bool:
    return box.side <= POINTER_SIDE


class _Sighting(NamedTuple):
    """`shape` has the direction, row and column of each edge, from the corner of `at`."""

    shape: tuple[tuple[int, int, int], ...]
    at: Box

    def share_in(self, grey: Grey) -> float:
        return float(edges(grey, self.at, SEEN_STEP)[tuple(zip(*self.shape, strict=True))].mean())


class Pointer:
    """`at` is where it was last seen. It stays there while the pointer is hidden or of an unknown shape."""

    def __init__(self) -> None:
        self.at: Box | None = None
        self._seen: _Sighting | None = None
        self._known: list[_Sighting] = []
        self._suspect: Box | None = None

    @property
    def is_seen(self) -> bool:
        return self._seen is not None

    def follow(self, boxes: list[Box], before: Grey, after: Grey, *, was_moving: bool) -> bool:
        """Whether it has moved, given the places that changed."""
        seen, suspect, self._suspect = self._seen, self._suspect, None
        kept = 0.0
        if seen:
            is_touched = any(box.touches(seen.at) for box in boxes)
            kept = seen.share_in(after) / max(seen.share_in(before), GONE_SHARE) if is_touched else 1
        if kept < GONE_SHARE:
            self._seen = None
        if len(boxes) > MAX_PLACES or sum(box.area for box in boxes) > MAX_SEARCHED_PIXELS:
            return False
        if kept < FOUND_SHARE and (found := _find([*filter(None, [seen]), *self._known], after, boxes)):
            if kept >= GONE_SHARE and found.share_in(before) >= FOUND_SHARE:
                return False
            others = [it for it in self._known if it.shape != found.shape]
            self._known = [found, *others][:MAX_SHAPES]
            return self._move_to(found)
        if jump := _find_jump(self._known, boxes, before, after):
            left, reached = jump
            is_upright = reached.at.height >= UPRIGHT * reached.at.width and not left.touches(reached.at)
            is_likely = not self._seen and (is_upright or enclose([left, reached.at]).side > FAR_JUMP)
            if is_likely or any(it and it.touches(left) for it in (suspect, self.at)):
                return self._move_to(reached)
            self._suspect = reached.at
        if was_moving and kept < FOUND_SHARE and self.at and any(map(self.at.grown(CELL).touches, boxes)):
            self._take_new_shape(self.at, boxes, before, after)
            return True
        return False

    def _move_to(self, sighting: _Sighting) -> bool:
        self._seen, self.at = sighting, sighting.at
        return True

    def _take_new_shape(self, left: Box, boxes: list[Box], before: Grey, after: Grey) -> None:
        """It has changed shape on its way, so it is in whatever else has changed nearest."""
        arrivals = [box for box in boxes if not left.grown(CELL // 2).holds(box)] or boxes
        self._seen, self.at = None, min(arrivals, key=lambda box: enclose([box, left]).side)
        if self.at.side <= 2 * POINTER_SIDE and (new := _learn(self.at, before, after)):
            self._move_to(new)


def _learn(box: Box, before: Grey, after: Grey) -> _Sighting | None:
    """The drawing that has appeared in `box`, if it could be a pointer. A block cursor could not."""
    place = box.grown(1)
    points = np.argwhere(edges(after, place, LEARNT_STEP) & ~edges(before, place, SEEN_STEP))
    by_direction = [points[points[:, 0] == direction] for direction in range(4)]
    if min(map(len, by_direction)) < MIN_EDGES or is_filled(box, before, after):
        return None
    (_, top, left), (_, bottom, right) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    at = Box(place.left + left, place.top + top, place.left + right + 2, place.top + bottom + 2)
    if not is_small(at) or min(right - left, bottom - top) <= CARET_WIDTH:
        return None
    picked = np.concatenate([it[np.arange(MAX_EDGES) * len(it) // MAX_EDGES] for it in by_direction])
    return _Sighting(tuple(map(tuple, (picked - (0, top, left)).tolist())), at)


def _find_jump(
    known: Sequence[_Sighting], boxes: list[Box], before: Grey, after: Grey
) -> tuple[Box, _Sighting] | None:
    """The place that a drawing has left, and where it is now."""
    for box in filter(is_small, boxes):
        reached = _find(known, after, [box]) or _learn(box, before, after)
        left = reached and _find([reached], before, boxes)
        if reached and left and left.share_in(after) < GONE_SHARE:
            return left.at, reached
    return None


def _find(shapes: Sequence[_Sighting], grey: Grey, boxes: list[Box]) -> _Sighting | None:
    """The best match of the first of `shapes` that has one."""
    places = [box.grown(CELL) for box in boxes] if shapes else []
    maps = [edges(grey, place, SEEN_STEP) for place in places]
    for it in shapes:
        share, found = max((_match(it, *each) for each in zip(places, maps, strict=True)), default=(0, it))
        if share >= FOUND_SHARE:
            return found
    return None


def _match(sought: _Sighting, place: Box, steps: Mask) -> tuple[float, _Sighting]:
    shape, at = sought
    rows, columns = steps.shape[1] - at.height + 2, steps.shape[2] - at.width + 2
    if min(rows, columns) < 1:
        return 0, sought
    votes, ones = np.zeros((rows, columns), np.uint8), steps.view(np.uint8)
    for direction, y, x in shape:
        votes += ones[direction, y : y + rows, x : x + columns]
    y, x = divmod(int(votes.argmax()), columns)
    left, top = place.left + x, place.top + y
    return votes.item(y, x) / len(shape), _Sighting(shape, Box(left, top, left + at.width, top + at.height))
