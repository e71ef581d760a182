"""Pictures of a state: the frame at a size that models keep, and the place that changed at full size."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from framewire.changes.regions import Box, enclose, to_grey
from framewire.media import Indices, Pixels

# Hosted models shrink whatever is larger.
OVERVIEW_PIXELS = 1366 * 768
# Wide enough to take in a label or a row's heading, and small enough to be left as it is.
CLOSE_UP_SIZE = (1024, 576)
SIDE_MARGIN, TOP_MARGIN = 160, 40
# Letters that end up lower than this many pixels run together. That is a font of about 8.
MIN_LETTER_HEIGHT = 5
# A 1080p screen is shrunk no more than this, which its usual fonts survive.
LEGIBLE_SCALE = 0.7
# The step in grey level at the side of a letter's stroke.
_STROKE_CONTRAST = 40
_GUTTER = 8


def overview(pixels: Pixels) -> Image.Image:
    image = Image.fromarray(pixels)
    return _resized(image, scale) if (scale := _scale(pixels)) < 1 else image


def lost_detail(pixels: Pixels, boxes: Sequence[Box]) -> Image.Image | None:
    """The place that changed with its surroundings, if its text would not survive in the overview."""
    if (scale := _scale(pixels)) >= LEGIBLE_SCALE or not boxes:
        return None
    place, inside = _busiest(pixels, boxes)
    heights = _letter_heights(pixels[_with_margins(pixels, enclose(inside)).slices])
    is_lost = len(heights) and np.median(heights) * scale < MIN_LETTER_HEIGHT
    return Image.fromarray(pixels[place.slices]) if is_lost else None


def before_and_after(before: Pixels, after: Pixels, boxes: Sequence[Box]) -> Image.Image | None:
    """The place that changed most, side by side and not resized. None where no place stands out."""
    if not boxes:
        return None
    place = _with_margins(after, enclose(_busiest(after, boxes)[1]))
    if place.area > after.shape[0] * after.shape[1] / 2:
        return None
    gutter = np.full((place.height, _GUTTER, 3), 128, np.uint8)
    return Image.fromarray(np.hstack([before[place.slices], gutter, after[place.slices]]))


def _letter_heights(patch: Pixels) -> Indices:
    """For each line of text, how many rows cross many strokes: about the height of its letters."""
    strokes = (np.abs(np.diff(to_grey(patch).astype(np.int16), axis=1)) > _STROKE_CONTRAST).sum(axis=1)
    # Every row crosses the same borders and grid lines.
    strokes -= strokes.min()
    heights = np.diff(np.flatnonzero(np.diff(strokes > strokes.max() / 3, prepend=False, append=False)))[::2]
    return heights[heights >= 3]


def _busiest(pixels: Pixels, boxes: Sequence[Box]) -> tuple[Box, list[Box]]:
    """The stretch of `CLOSE_UP_SIZE` that holds most of the change, and the parts of `boxes` in it."""
    height, width, _ = pixels.shape
    across, down = min(CLOSE_UP_SIZE[0], width), min(CLOSE_UP_SIZE[1], height)
    choices = []
    for box in boxes:
        left = min(max((box.left + box.right - across) // 2, 0), width - across)
        top = min(max((box.top + box.bottom - down) // 2, 0), height - down)
        place = Box(left, top, left + across, top + down)
        choices.append((place, [_clipped(other, place) for other in boxes if other.touches(place)]))
    return max(choices, key=lambda choice: sum(box.area for box in choice[1]))


def _with_margins(pixels: Pixels, box: Box) -> Box:
    wider = Box(
        box.left - SIDE_MARGIN, box.top - TOP_MARGIN, box.right + SIDE_MARGIN, box.bottom + TOP_MARGIN
    )
    return _clipped(wider, Box(0, 0, pixels.shape[1], pixels.shape[0]))


def _clipped(box: Box, to: Box) -> Box:
    return Box(
        max(box.left, to.left), max(box.top, to.top), min(box.right, to.right), min(box.bottom, to.bottom)
    )


def _scale(pixels: Pixels) -> float:
    return math.sqrt(OVERVIEW_PIXELS / (pixels.shape[0] * pixels.shape[1]))


def _resized(image: Image.Image, scale: float) -> Image.Image:
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.LANCZOS)
