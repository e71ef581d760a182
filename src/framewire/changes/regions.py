"""Where two small grey frames differ, and which of those places are only a caret or the pointer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.int16]
Mask = NDArray[np.bool_]

# Differences in grey level. Codec noise round text stays under the first. A flat area is far less noisy, so
# there the second is enough: it admits a pale selection and leaves out the usual hover tint.
SHARP_DIFFERENCE = 24
FLAT_DIFFERENCE = 14
# Lengths in pixels of the scanned frame, which is half of 1080p.
GAP = 5
POINTER_SIDE = 24
MAX_BOXES = 48


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int) -> "Box":
        return Box(
            max(self.left - margin, 0), max(self.top - margin, 0), self.right + margin, self.bottom + margin
        )

    def touches(self, other: "Box", gap: int = 0) -> bool:
        return (
            self.left < other.right + gap
            and other.left < self.right + gap
            and self.top < other.bottom + gap
            and other.top < self.bottom + gap
        )


def to_grey(frame: NDArray[np.uint8]) -> Grey:
    if frame.ndim == 2:
        return frame.astype(np.int16)
    grey = frame[..., 1].astype(np.int16)
    grey *= 2
    grey += frame[..., 0]
    grey += frame[..., 2]
    grey >>= 2
    return grey


def enclose(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def merge(boxes: Iterable[Box], gap: int = 0) -> list[Box]:
    """Join boxes that come within `gap` of each other."""
    merged: list[Box] = []
    for box in boxes:
        while near := [other for other in merged if box.touches(other, gap)]:
            merged = [other for other in merged if other not in near]
            box = enclose([box, *near])
        merged.append(box)
    return merged


def runs(flags: Mask, gap: int) -> list[tuple[int, int]]:
    """The stretches of true values, bridging up to `gap` false ones."""
    at = np.flatnonzero(flags)
    if not len(at):
        return []
    breaks = np.flatnonzero(np.diff(at) > gap + 1)
    return list(zip(at[np.r_[0, breaks + 1]].tolist(), (at[np.r_[breaks, -1]] + 1).tolist(), strict=True))


def find_boxes(mask: Mask, *, gap: int = GAP, row_gap: int = GAP, most: int = MAX_BOXES) -> list[Box]:
    """Cut the mask along empty rows and columns until no piece can be cut further."""
    found: list[Box] = []
    pieces = [Box(0, 0, mask.shape[1], mask.shape[0])]
    while pieces and len(found) + len(pieces) <= most:
        piece = pieces.pop()
        parts = [
            Box(piece.left + left, piece.top + upper, piece.left + right, piece.top + lower)
            for upper, lower in runs(np.asarray(mask[piece.slices].any(axis=1)), row_gap)
            for left, right in runs(np.asarray(mask[piece.slices][upper:lower].any(axis=0)), gap)
        ]
        (found if parts == [piece] else pieces).extend(parts)
    return [enclose(found + pieces)] if pieces else found


def changed_boxes(before: Grey, after: Grey, top: int = 0) -> list[Box]:
    """The places that differ, without carets and specks. `top` is the row at which both arrays start."""
    difference = np.abs(after - before)
    faint = difference > FLAT_DIFFERENCE
    if not faint.any():
        return []
    mask = difference > SHARP_DIFFERENCE
    mask[1:-1, 1:-1] |= faint[1:-1, 1:-1] & faint[:-2, :-2] & faint[2:, 2:] & faint[:-2, 2:] & faint[2:, :-2]
    boxes = []
    for box in find_boxes(mask):
        is_caret = box.width <= 2 and box.height <= POINTER_SIDE
        # A key frame redraws every edge a little differently, which leaves weak, scattered specks.
        patch = difference[box.slices]
        is_speck = np.count_nonzero(mask[box.slices]) < (4 if patch.max() > 2 * SHARP_DIFFERENCE else 24)
        if not is_caret and not is_speck:
            boxes.append(Box(box.left, box.top + top, box.right, box.bottom + top))
    return boxes


def is_small(box: Box) -> bool:
    return box.width <= POINTER_SIDE and box.height <= POINTER_SIDE


def find_jump(boxes: Sequence[Box], before: Grey, after: Grey) -> tuple[Box, Box] | None:
    """Two upright boxes of one size, of which the first lost a drawing and the second gained one."""
    upright = [box for box in boxes if is_small(box) and box.height >= 1.2 * box.width]
    gains = {box: edges(after, box) - edges(before, box) for box in upright}
    for left in upright:
        for reached in upright:
            if gains[left] < 0 < gains[reached] and _mismatch(left, reached) <= 4:
                return left, reached
    return None


def edges(grey: Grey, box: Box) -> int:
    patch = grey[box.grown(1).slices]
    return int(np.abs(np.diff(patch, axis=0)).sum() + np.abs(np.diff(patch, axis=1)).sum())


def _mismatch(first: Box, second: Box) -> int:
    return abs(first.width - second.width) + abs(first.height - second.height)


class Pointer:
    """Follows the pointer by what it does: it is small, and it leaves nothing behind.

    It remembers what the pointer covers, so a box that is ticked under it shows when it moves on.
    """

    def __init__(self) -> None:
        self._at: Box | None = None
        self._backdrop: Grey | None = None

    def found_at(self, box: Box, backdrop: Grey) -> None:
        self._at, self._backdrop = box, backdrop.copy()

    def remove_from(self, boxes: list[Box], before: Grey, after: Grey) -> list[Box]:
        """Those of the changed `boxes` that the pointer's movement does not explain."""
        # With many small changes, some pair always looks like the pointer.
        small = [box for box in boxes if is_small(box)] if len(boxes) <= 12 else []
        left = next((box for box in small if self._at and box.touches(self._at)), None)
        explained = self._follow(left, small, before, after) if left else []
        if not explained and (jump := find_jump(small, before, after)):
            explained = list(jump)
            self.found_at(jump[1], before)
        rest = [box for box in boxes if box not in explained]
        if self._at and any(box.touches(self._at) for box in rest):
            self._backdrop = None
        return rest

    def _follow(self, left: Box, small: list[Box], before: Grey, after: Grey) -> list[Box]:
        assert self._at is not None
        backdrop, restored = None, False
        if self._backdrop is not None:
            backdrop = before.copy()
            backdrop[self._at.slices] = self._backdrop[self._at.slices]
            residue = np.abs(after[left.slices] - backdrop[left.slices]) > 2 * SHARP_DIFFERENCE
            restored = bool(np.count_nonzero(residue) < 4)
        others = [box for box in small if box != left and (restored or _mismatch(box, left) <= 12)]
        if not restored and edges(after, left) > edges(before, left):
            # Something was drawn beside the pointer, such as a letter. The pointer itself has not gone.
            others = []
        if others:
            reached = min(others, key=lambda box: _mismatch(box, left))
            self.found_at(reached, before)
            return [left, reached] if restored or backdrop is None else [reached]
        if restored:
            self._at = self._backdrop = None
            return [left]
        # A nudge moves ink about; a tick or a switch adds some or takes some away.
        difference = after[left.slices] - before[left.slices]
        if abs(int(difference.sum())) < 0.3 * int(np.abs(difference).sum()):
            whole = enclose([left, self._at])
            self._at, self._backdrop = whole if is_small(whole) else left, backdrop
            return [left]
        return []


class Streaks:
    """Finds places that have changed again and again, never resting `max_rest` seconds, for `min_length`."""

    CELL = 8

    def __init__(self, shape: tuple[int, ...], *, max_rest: float, min_length: float) -> None:
        cells = (shape[0] // self.CELL + 1, shape[1] // self.CELL + 1)
        self._began = np.zeros(cells)
        self._last = np.full(cells, -np.inf)
        self._max_rest, self._min_length = max_rest, min_length

    def continues(self, box: Box, seconds: float) -> bool:
        """Note a change, and say whether most of it lies in such a place."""
        cells = tuple(slice(side.start // self.CELL, (side.stop - 1) // self.CELL + 1) for side in box.slices)
        began = self._began[cells]
        began[seconds - self._last[cells] > self._max_rest] = seconds
        self._last[cells] = seconds
        return bool(np.mean(seconds - began >= self._min_length) >= 0.5)
