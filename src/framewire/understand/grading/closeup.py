"""Pictures of a change: the whole frame made small, and the places that changed at full resolution."""

import math
from collections.abc import Sequence

from PIL import Image

from framewire.changes.regions import Box, merge
from framewire.media import Pixels

OVERVIEW_PIXELS = 896 * 504
MAX_PLACES = 3
# Enough of the surroundings to take in a label, which is usually beside its control.
SIDE_MARGIN, TOP_MARGIN = 160, 40
_GUTTER = 8


def overview(pixels: Pixels) -> Image.Image:
    image = Image.fromarray(pixels)
    scale = math.sqrt(OVERVIEW_PIXELS / (image.width * image.height))
    if scale >= 1:
        return image
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)


def close_up(before: Pixels, after: Pixels, boxes: Sequence[Box]) -> Image.Image | None:
    """A row for each place that changed, with before on the left and after on the right, not resized.

    None where so much changed that no place stands out.
    """
    height, width, _ = after.shape
    padded = [
        Box(
            max(box.left - SIDE_MARGIN, 0),
            max(box.top - TOP_MARGIN, 0),
            min(box.right + SIDE_MARGIN, width),
            min(box.bottom + TOP_MARGIN, height),
        )
        for box in boxes
    ]
    places = sorted(merge(padded), key=lambda box: -box.area)[:MAX_PLACES]
    if not places or sum(place.area for place in places) > width * height / 3:
        return None
    side = max(place.width for place in places)
    size = (2 * side + _GUTTER, sum(place.height + _GUTTER for place in places) - _GUTTER)
    sheet, top = Image.new("RGB", size, "grey"), 0
    for place in sorted(places, key=lambda box: box.top):
        sheet.paste(Image.fromarray(before[place.slices]), (0, top))
        sheet.paste(Image.fromarray(after[place.slices]), (side + _GUTTER, top))
        top += place.height + _GUTTER
    return sheet
