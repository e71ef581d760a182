"""From a `Sizing` and a displayed size to the size of the result, and the picture's place in it."""

import math
from dataclasses import replace
from typing import NamedTuple

from framewire.errors import InvalidRequest
from framewire.sampling.options import Sizing


class Size(NamedTuple):
    width: int
    height: int


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and the columns."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


class Placement(NamedTuple):
    """A picture's scaled size and its corner on the canvas. A negative corner means that it is cropped."""

    size: Size
    x: int
    y: int


def region_of(displayed: Size, sizing: Sizing) -> Rect:
    """The part of the displayed picture that is wanted."""
    if sizing.crop is None:
        return Rect(0, 0, *displayed)
    region = Rect(*map(int, sizing.crop))
    if region.x + region.width > displayed.width or region.y + region.height > displayed.height:
        raise InvalidRequest(
            f"crop={tuple(region)} reaches to {region.x + region.width}x{region.y + region.height}, outside "
            f"the {displayed.width}x{displayed.height} picture. Give (x, y, width, height) within it."
        )
    return region


def by_width_or_height(region: Size, sizing: Sizing) -> Sizing:
    """The same request for a picture that is the region, with no `crop` or `short_side`."""
    if not sizing.short_side:
        return replace(sizing, crop=None)
    if region.width <= region.height:
        return replace(sizing, crop=None, short_side=None, width=sizing.short_side)
    return replace(sizing, crop=None, short_side=None, height=sizing.short_side)


def output_size(displayed: Size, sizing: Sizing) -> Size:
    """With a `crop`, `displayed` is the size of that region."""
    if sizing.width and sizing.height:
        return Size(int(sizing.width), int(sizing.height))
    scale = (sizing.width or 0) / displayed.width or (sizing.height or 0) / displayed.height
    scale = scale or (sizing.short_side or 0) / min(displayed) or 1.0
    budget = sizing.max_pixels or math.inf
    scale = min(scale, math.sqrt(budget / (displayed.width * displayed.height)))
    step = int(sizing.multiple_of or 1)
    width, height = (max(1, round(side * scale / step)) * step for side in displayed)
    if width * height > budget:
        width, height = (max(1, math.floor(side * scale / step)) * step for side in displayed)
    if width * height > budget:
        # The short side was held at one step, so the long side has to give.
        longest = int(budget // step // step) * step
        width, height = min(width, longest), min(height, longest)
    return Size(width, height)


def place(picture: Size, canvas: Size, fit: str) -> Placement:
    if fit == "stretch":
        return Placement(canvas, 0, 0)
    scale = (max if fit == "crop" else min)(canvas.width / picture.width, canvas.height / picture.height)
    size = Size(*(max(1, round(side * scale)) for side in picture))
    return Placement(size, int((canvas.width - size.width) / 2), int((canvas.height - size.height) / 2))


def place_frame(picture: Size, window: Size, canvas: Size, fit: str) -> Placement:
    """Place a frame of a video whose first frame has the size `window`.

    A player keeps its window when the stream changes shape and puts bars around the new picture. Sizes
    such as 854x480 and 640x360 differ in shape only by rounding, and get none.
    """
    outer = place(window, canvas, fit)
    widening = (picture.width / picture.height) / (window.width / window.height)
    if abs(widening - 1) < 0.02:
        return outer
    width = max(1, round(outer.size.width * min(widening, 1)))
    height = max(1, round(outer.size.height / max(widening, 1)))
    x, y = outer.x + (outer.size.width - width) // 2, outer.y + (outer.size.height - height) // 2
    return Placement(Size(width, height), x, y)
