"""From a `Sizing` and a displayed size to the size of the result, and the picture's place in it."""

import math
from typing import NamedTuple

from framewire.sampling.options import Sizing


class Size(NamedTuple):
    width: int
    height: int


class Placement(NamedTuple):
    """A picture's scaled size and its corner on the canvas. A negative corner means that it is cropped."""

    size: Size
    x: int
    y: int


def output_size(displayed: Size, sizing: Sizing) -> Size:
    if sizing.width and sizing.height:
        return Size(int(sizing.width), int(sizing.height))
    scale = (sizing.width or 0) / displayed.width or (sizing.height or 0) / displayed.height or 1.0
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
