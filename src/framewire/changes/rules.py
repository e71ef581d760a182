"""What a change is, told from its places: a hover, a tooltip, more typing or more scrolling."""

from collections.abc import Sequence

import numpy as np

from framewire.changes.pointer import POINTER_SIDE, SEEN_STEP, is_small
from framewire.changes.regions import (
    CARET_WIDTH,
    CELL,
    FILLED_SHARE,
    LINE_HEIGHT,
    TINT_DIFFERENCE,
    Box,
    Grey,
    difference,
    edges,
    enclose,
    is_filled,
)

# A large button, or two rows of which one lost the hover and one gained it. Menus and dialogs are taller.
HOVER_HEIGHT = 96
# The share of a screen's height that its status bar may take, and the least width over height of a hint.
STATUS_SHARE = 0.1
HINT_SHAPE = 4
# One line or two, framed.
TOOLTIP_HEIGHTS = range(16, 57)
# The share of the edges in a tooltip that are new. A highlight keeps those of its text.
TOOLTIP_NEW_SHARE = 0.6
# A space between two letters, and the most that a line grows from one look to the next.
SPACE_WIDTH = 16
STROKE_WIDTH = 64
# The line, a formula bar, the title and three counts in a status bar.
KEY_PLACES = 6
# A block cursor, with the letter that it has left.
CURSOR_WIDTH = 24
# The share of their joint area that two steps of one scroll have each.
SCROLL_SHARE = 0.5


def is_hover(boxes: Sequence[Box], left: Sequence[Box], reached: Box, screen_height: int) -> bool:
    """Whether these are all that a pointer does by going from one of `left` to `reached`."""

    def is_status(box: Box) -> bool:
        is_hint = box.top > reached.bottom and box.width >= HINT_SHAPE * box.height
        return box.height <= LINE_HEIGHT and (is_hint or box.top > (1 - STATUS_SHARE) * screen_height)

    others = [
        box for box in boxes if box.height > HOVER_HEIGHT or not box.touches_any([*left, reached], CELL)
    ]
    return not others or is_status(enclose(others))


def is_drag(boxes: Sequence[Box], start: Box, end: Box) -> bool:
    """Whether one reaches from where the pointer set out to where it is, and no further."""
    way = enclose([start, end])
    is_far = max(way.width - end.width, way.height - end.height) > POINTER_SIDE
    return is_far and any(it.touches(start) and it.touches(end) and way.grown(CELL).holds(it) for it in boxes)


def is_like_tooltip(boxes: Sequence[Box], pointer: Box, before: Grey, after: Grey) -> bool:
    """Whether it is a framed line of new text, just above or below the pointer."""
    box = enclose(boxes)
    is_beside = box.top < pointer.top + CELL // 2 < box.bottom
    if box.height not in TOOLTIP_HEIGHTS or box.width < box.height or is_beside:
        return False
    if not box.touches(pointer, POINTER_SIDE) or len(boxes) > 1:
        return False
    lines = (difference(before[box.slices], after[box.slices]) > TINT_DIFFERENCE).mean(axis=1) > FILLED_SHARE
    if not (lines[:CELL].any() and lines[-CELL:].any()):
        return False
    inside = box.grown(-CARET_WIDTH)
    old, new = (edges(grey, inside, SEEN_STEP).any(axis=0) for grey in (before, after))
    return bool(np.count_nonzero(new & ~old) > TOOLTIP_NEW_SHARE * np.count_nonzero(new))


def strokes_among(boxes: Sequence[Box], before: Grey, after: Grey) -> list[Box]:
    """Those that may be letters, or a block cursor. A button that lights up is neither."""
    lines = (box for box in boxes if box.height <= LINE_HEIGHT)
    return [box for box in lines if box.width < CURSOR_WIDTH or not is_filled(box, before, after)]


def adds_ink(box: Box, before: Grey, after: Grey) -> bool:
    old, new = (np.count_nonzero(edges(grey, box.grown(1), SEEN_STEP)) for grey in (before, after))
    return bool(new > old)


def goes_on_typing(earlier: Sequence[Box], later: Sequence[Box]) -> bool:
    """Whether a line has grown, or shrunk, from where it last did. A status bar may change beside it."""

    def follows(old: Box, new: Box) -> bool:
        growth = new.right - old.right
        onward = new.left > old.left and 1 < growth <= STROKE_WIDTH
        back = (
            new.left < old.left and growth < -1 and new.width <= CURSOR_WIDTH and len(later) <= len(earlier)
        )
        return (onward or back) and is_level(old, new) and new.touches(old, SPACE_WIDTH)

    return any(follows(old, new) for old in earlier for new in later)


def erases_line(typed: Sequence[Box], later: Sequence[Box]) -> bool:
    """Whether one change covers all that was typed in a line."""
    line = max(typed, key=lambda box: box.width)
    return line.width > CURSOR_WIDTH and any(box.grown(CELL).holds(line) for box in later)


def goes_on_scrolling(earlier: Sequence[Box], later: Sequence[Box]) -> bool:
    """Whether both are large, and in about the same place."""
    tall = [[box for box in boxes if box.height > HOVER_HEIGHT] for boxes in (earlier, later)]
    if not all(tall):
        return False
    old, new = map(enclose, tall)
    return min(old.area, new.area) >= SCROLL_SHARE * enclose([old, new]).area


def is_slight(boxes: Sequence[Box]) -> bool:
    """Whether it is no more than a key does to a line, to a copy of it and to a status bar."""
    return len(boxes) <= KEY_PLACES and all(box.height <= LINE_HEIGHT for box in boxes)


def adds_little(earlier: Sequence[Box], later: Sequence[Box]) -> bool:
    """Whether it is only noise, or lines in other places."""
    return all(it.height <= LINE_HEIGHT and (is_small(it) or not it.touches_any(earlier)) for it in later)


def is_minor(boxes: Sequence[Box]) -> bool:
    """Whether none is as tall as a menu or a dialog."""
    return all(box.height <= HOVER_HEIGHT for box in boxes)


def is_level(first: Box, second: Box) -> bool:
    return first.top < second.bottom and second.top < first.bottom
