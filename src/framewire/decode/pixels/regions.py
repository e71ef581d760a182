"""Which stored pixels a region of the displayed picture needs. Nothing here touches a pixel.

A region can seldom be cut out as it is: its edge may pass through a chroma sample, or through a stored pixel
where those are not the displayed ones. Then a window around it is converted just as the whole frame would be,
and the region is cut from that. That doubles the cost, so a region that shrinks is cut at once where it can
be placed to within half a pixel.
"""

from typing import NamedTuple

import av

from framewire._core import pyav
from framewire.decode.pixels.scalers import has_alpha
from framewire.sampling.size import Placement, Rect, Size, place

# Chroma is interpolated from this far away, and swscale's vectors and dither repeat at this step.
_MARGIN = _GRID = 16


class ScaledPart(NamedTuple):
    """Convert to `size`, and take `part` of that."""

    size: Size
    part: Rect


class Route(NamedTuple):
    """The stored pixels to take. `first` is for a window that is larger than the region.

    `shift` is how far the chroma of the window lies from where its frame's tags say.
    """

    window: Rect
    first: ScaledPart | None = None
    shift: pyav.Shift | None = None


def visible_part(shown: Placement, region: Rect, canvas: Size, fit: str) -> tuple[Rect, Placement]:
    """The part of a picture that lies in the region, and its place on the canvas.

    `shown` is the picture's place in the video's window, which it fills unless the stream has changed shape.
    """
    outer = place(region.size, canvas, fit)
    left, right = max(region.x, shown.x), min(region.x + region.width, shown.x + shown.size.width)
    top, bottom = max(region.y, shown.y), min(region.y + region.height, shown.y + shown.size.height)
    if right <= left or bottom <= top:
        # The region lies in a bar, so one pixel is put beside the canvas.
        return Rect(0, 0, 1, 1), Placement(Size(1, 1), *canvas)
    x, width = _scaled(left - region.x, right - left, region.width, outer.size.width)
    y, height = _scaled(top - region.y, bottom - top, region.height, outer.size.height)
    part = Rect(left - shown.x, top - shown.y, right - left, bottom - top)
    return part, Placement(Size(width, height), outer.x + x, outer.y + y)


def route_to(frame: av.VideoFrame, whole: Size, part: Rect, size: Size) -> Route:
    """For `part` of a frame that is shown as large as `whole`, to be resized to `size`."""
    stored, step = Size(frame.width, frame.height), _chroma_step(frame)
    if step.width > 1 and not frame.format.is_planar:
        # FFmpeg cannot crop packed chroma without converting all of it, and rounds differently afterwards.
        return Route(Rect(0, 0, *stored), ScaledPart(whole, part))
    if size != part.size:
        x, width = _scaled(part.x, part.width, whole.width, stored.width)
        y, height = _scaled(part.y, part.height, whole.height, stored.height)
        shrinks = size.width <= width and size.height <= height and size != (width, height)
        if whole == stored or shrinks:
            whole, part = stored, Rect(x, y, width, height)
            if not (x % step.width or width % step.width or y % step.height or height % step.height):
                return Route(part)
            is_plain = step == (2, 2) and not has_alpha(frame) and pyav.can_crop_at(frame, x)
            if shrinks and is_plain and pyav.can_shift_chroma():
                return Route(part, shift=(_shift(x, width), _shift(y, height)))
    left, width, across = _around(part.x, part.width, whole.width, stored.width, step.width)
    top, height, down = _around(part.y, part.height, whole.height, stored.height, step.height)
    inner = Rect(part.x - left, part.y - top, *part.size)
    return Route(Rect(left, top, width, height), ScaledPart(Size(across, down), inner))


def with_surroundings(frame: av.VideoFrame, route: Route) -> tuple[Rect, Route]:
    """What a filter needs to treat the window as it would in the whole, and the route from there."""
    window = route.window
    x, width, _ = _around(window.x, window.width, frame.width, frame.width, 1)
    y, height, _ = _around(window.y, window.height, frame.height, frame.height, 1)
    return Rect(x, y, width, height), route._replace(window=Rect(window.x - x, window.y - y, *window.size))


def _shift(start: int, length: int) -> int:
    """After an odd start, chroma begins a pixel early.

    An odd length has chroma for one pixel more, which swscale squeezes in. Both ends share that error.
    """
    return 128 * (length % 2) - 256 * (start % 2)


def _around(start: int, length: int, shown: int, stored: int, step: int) -> tuple[int, int, int]:
    """On one axis: the window's start, and its length as stored and as shown."""
    if shown != stored or stored % step:
        # Here the weights of the interpolation depend on the length of the whole.
        return 0, stored, shown
    first = max(0, (start - _MARGIN) // _GRID * _GRID)
    stop = min(stored, -(-(start + length + _MARGIN) // _GRID) * _GRID)
    return first, stop - first, stop - first


def _scaled(start: int, length: int, before: int, after: int) -> tuple[int, int]:
    """A stretch of an axis whose length changes, in whole pixels, of which it keeps at least one."""
    first = min(round(start * after / before), after - 1)
    return first, max(1, round((start + length) * after / before) - first)


def _chroma_step(frame: av.VideoFrame) -> Size:
    """How many pixels across and down share their colour."""
    if frame.format.is_bayer:
        return Size(2, 2)
    return Size(_GRID // frame.format.chroma_width(_GRID), _GRID // frame.format.chroma_height(_GRID))
