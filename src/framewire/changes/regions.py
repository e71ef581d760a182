"""Where two grey frames differ by more than a codec's noise."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Mask = NDArray[np.bool_]

# Lengths are in pixels of a screen of up to 1080p. Frames are compared in cells the size of a codec's block.
CELL = 8
# A line of text with its caret, on a screen that is enlarged by half.
LINE_HEIGHT = 36
CARET_WIDTH = 3
# More places than this are one large change.
MAX_BOXES = 48
# New ink differs by most of the contrast around it. A codec's noise grows with that too, but stays lower.
INK_SHARE = 0.45
MIN_INK_DIFFERENCE = 32
# A full stop has as many.
MIN_INK_PIXELS = 3
# A codec keeps a cell's mean. This shift of it admits a pale selection, and leaves out the usual hover tint.
TINT_DIFFERENCE = 10
# A block or a highlight changes this share of its box. Letters and pointers leave more of it alone.
FILLED_SHARE = 0.85
# Enough for a mean over any area.
SAMPLED_PIXELS = 4096
# Rows of cells that are compared at a time, to stay in the processor's cache.
_BAND = 16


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
    def side(self) -> int:
        return max(self.width, self.height)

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

    def touches_any(self, others: Iterable["Box"], gap: int = CELL // 2) -> bool:
        return any(self.touches(other, gap) for other in others)

    def holds(self, other: "Box") -> bool:
        return enclose([self, other]) == self


def to_grey(frame: NDArray[np.uint8]) -> Grey:
    if frame.ndim == 2:
        return frame
    grey = frame[..., 1].astype(np.uint16)
    grey *= 2
    grey += frame[..., 0]
    grey += frame[..., 2]
    grey >>= 2
    return grey.astype(np.uint8)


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


def changed_boxes(before: Grey, after: Grey) -> list[Box]:
    """The places that differ, without carets and noise."""
    return boxes_and_carets(before, after)[0]


class ChangeFilter:
    """Passes a frame that differs from the last one passed, so that a slow change adds up."""

    def __init__(self) -> None:
        self._passed: Grey | None = None

    def passes(self, grey: Grey) -> bool:
        if self._passed is not None and not changed_boxes(self._passed, grey):
            return False
        self._passed = grey
        return True


def boxes_and_carets(before: Grey, after: Grey) -> tuple[list[Box], list[Box]]:
    """The places that differ: those that are wider than a caret, and those that are not."""
    boxes: list[Box] = []
    carets: list[Box] = []
    for cells in _find_boxes(_changed_cells(before, after)):
        rough = Box(*(CELL * side for side in cells))
        gaps = difference(before[rough.slices], after[rough.slices])
        if rough.width <= 2 * CELL:
            strong = gaps > gaps.max() // 2
            if np.count_nonzero(strong) < MIN_INK_PIXELS:
                continue
            core = _bounds(strong, rough)
            is_thin = core.width <= CARET_WIDTH < core.height <= LINE_HEIGHT
            if is_thin and any(_has_bar(it, core, rough, gaps.max() // 2) for it in (before, after)):
                carets.append(core)
                continue
        boxes.append(_bounds(gaps > TINT_DIFFERENCE, rough))
    return boxes, carets


def is_filled(box: Box, before: Grey, after: Grey) -> bool:
    gaps = difference(before[box.slices], after[box.slices])
    return bool(np.mean(gaps > max(gaps.max() // 8, TINT_DIFFERENCE)) > FILLED_SHARE)


def edges(grey: Grey, box: Box, step: int) -> Mask:
    """(4, H, W): where it gets lighter by `step` to the right, where darker, and the same downwards."""
    patch = grey[box.slices].astype(np.int16)
    across, down = patch[:-1, 1:] - patch[:-1, :-1], patch[1:, :-1] - patch[:-1, :-1]
    return np.array([across > step, across < -step, down > step, down < -step])


def difference(first: Grey, second: Grey) -> Grey:
    return np.maximum(first, second) - np.minimum(first, second)


def mean_difference(first: Grey, second: Grey) -> float:
    """Estimated from a grid of pixels."""
    grid = (slice(None, None, max(1, math.isqrt(first.size // SAMPLED_PIXELS))),) * 2
    return float(difference(first[grid], second[grid]).mean())


def _has_bar(grey: Grey, box: Box, around: Box, contrast: int) -> bool:
    """Whether a stroke runs down the whole box. What makes an 8 of a 3 is as thin as a caret, but broken."""
    ink = np.abs(grey[box.slices] - np.median(grey[around.grown(CELL).slices])) > contrast
    return bool(ink.all(axis=0).any())


def _bounds(mask: Mask, place: Box) -> Box:
    rows, columns = (np.nonzero(mask.any(axis=axis))[0].tolist() for axis in (1, 0))
    left, top = place[:2]
    return Box(left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1)


def _changed_cells(before: Grey, after: Grey) -> Mask:
    before, after = _in_cell_rows(before), _in_cell_rows(after)
    gaps = np.zeros((len(before), before.shape[2] // CELL), np.uint8)
    for top in range(0, len(before), _BAND):
        old, new = before[top : top + _BAND], after[top : top + _BAND]
        # Codecs copy what has not changed, so on a screen most of it is the same to the bit.
        if (old.view(np.uint64) != new.view(np.uint64)).any():
            gaps[top : top + _BAND] = _per_cell(np.maximum, difference(old, new).max(axis=1))
    changed, suspects = (
        np.zeros(gaps.shape, np.bool_),
        (gaps > MIN_INK_DIFFERENCE) | _paired(gaps > TINT_DIFFERENCE),
    )
    for top, bottom in _runs(suspects.any(axis=1)):
        columns = np.nonzero(suspects[top:bottom].any(axis=0))[0]
        # With a cell to spare on each side, for its contrast.
        rows, cells = Box(columns.item(0), top, columns.item(-1) + 1, bottom).grown(1).slices
        part = rows, slice(None), slice(CELL * cells.start, CELL * cells.stop)
        changed[rows, cells] |= _differ(before[part], after[part], gaps[rows, cells])
    return changed


def _in_cell_rows(grey: Grey) -> Grey:
    if any(side % CELL for side in grey.shape):
        grey = np.pad(grey, [(0, -side % CELL) for side in grey.shape], "edge")
    return np.ascontiguousarray(grey).reshape(-1, CELL, grey.shape[1])


def _differ(before: Grey, after: Grey, gaps: Grey) -> Mask:
    highest = _per_cell(np.maximum, np.maximum(before.max(axis=1), after.max(axis=1)))
    lowest = _per_cell(np.minimum, np.minimum(before.min(axis=1), after.min(axis=1)))
    noise = np.maximum(np.float32(INK_SHARE) * _spread(highest - lowest), MIN_INK_DIFFERENCE)
    shift = _per_cell(np.add, after.sum(axis=1, dtype=np.int16) - before.sum(axis=1, dtype=np.int16))
    changed: Mask = (gaps > noise) | _paired(np.abs(shift) > TINT_DIFFERENCE * CELL**2)
    return changed


def _paired(tinted: Mask) -> Mask:
    """Those with another beside them. One alone is a block that the codec has redrawn."""
    beside = np.zeros_like(tinted)
    beside[:, 1:] = tinted[:, :-1]
    beside[:, :-1] |= tinted[:, 1:]
    return tinted & beside


def _per_cell(combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
    # numpy is slow to reduce a short last axis.
    for _ in range(CELL.bit_length() - 1):
        values = combine(values[:, ::2], values[:, 1::2])
    return values


def _spread(cells: Grey) -> Grey:
    """The largest value of each cell and its neighbours."""
    for _ in range(2):
        own, cells = cells, cells.copy()
        np.maximum(cells[1:], own[:-1], out=cells[1:])
        np.maximum(cells[:-1], own[1:], out=cells[:-1])
        cells = cells.T
    return cells


def _runs(flags: Any) -> list[tuple[int, int]]:
    """The stretches of true values, bridging single false ones."""
    runs: list[tuple[int, int]] = []
    for at in flags.nonzero()[0].tolist():
        runs.append((runs.pop()[0] if runs and at <= runs[-1][1] + 1 else at, at + 1))
    return runs


def _find_boxes(mask: Mask) -> list[Box]:
    """Cut the mask along empty rows and columns until no piece can be cut further."""
    found: list[Box] = []
    pieces = [Box(0, 0, mask.shape[1], mask.shape[0])]
    while pieces and len(found) + len(pieces) <= MAX_BOXES:
        piece = pieces.pop()
        parts = [
            Box(piece.left + left, piece.top + upper, piece.left + right, piece.top + lower)
            for upper, lower in _runs(mask[piece.slices].any(axis=1))
            for left, right in _runs(mask[piece.slices][upper:lower].any(axis=0))
        ]
        (found if len(parts) == 1 else pieces).extend(parts)
    return [enclose(found + pieces)] if pieces else found
