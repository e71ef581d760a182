"""From a decoded frame to the RGB picture that a player shows, at the size that was asked for."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from framewire._core import pyav
from framewire._core.frame_fields import FrameFields
from framewire.changes.regions import to_grey
from framewire.decode.container.cropping import Crop
from framewire.decode.options import ColorMatrix
from framewire.decode.pixels import rgb8, rgb16
from framewire.decode.pixels.luma import luma_of
from framewire.decode.pixels.plain import PlainConverter
from framewire.decode.pixels.regions import route_to, visible_part, with_surroundings
from framewire.decode.pixels.scalers import ScalerPool, Scalers, has_alpha, scale
from framewire.decode.pixels.tonemap import HDR_TRANSFERS, TO_BT709
from framewire.errors import InvalidMedia
from framewire.limits import Limits
from framewire.media import Pixels
from framewire.sampling.size import Placement, Rect, Size, place_frame

# Matrices by their H.273 numbers. The first are those that swscale knows.
_KNOWN_MATRICES = (1, 4, 5, 6, 7, 9)
_BT709, _BT601, _BT2020, _BT2020_CONSTANT_LUMINANCE = 1, 6, 9, 10
_NAMED_MATRICES = {"bt601": _BT601, "bt709": _BT709, "bt2020": _BT2020}
_BT2020_PRIMARIES, _UNSPECIFIED = 9, 2


class Orientation(NamedTuple):
    """How stored pixels become displayed ones: first the transposition, then the flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def from_matrix(matrix: Sequence[int]) -> "Orientation":
        """A display matrix sends (x, y) to (ax + cy, bx + dy). Odd angles are rounded to quarter turns."""
        a, b, _, c, d = matrix[:5]
        if abs(a) + abs(d) >= abs(b) + abs(c):
            return Orientation(False, a < 0, d < 0)
        return Orientation(True, c < 0, b < 0)

    def turn(self, size: Size) -> Size:
        return Size(size.height, size.width) if self.transpose else size

    def stored(self, part: Rect, whole: Size) -> Rect:
        """Where this part of a displayed picture lies before the picture is turned."""
        x = whole.width - part.x - part.width if self.flip_x else part.x
        y = whole.height - part.y - part.height if self.flip_y else part.y
        return Rect(y, x, part.height, part.width) if self.transpose else Rect(x, y, *part.size)

    def apply(self, pixels: Pixels) -> Pixels:
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


class View(NamedTuple):
    """How a video is shown. `size` is the displayed size of its first frame.

    With `aspect_may_change`, each frame states the shape of its own pixels.
    """

    size: Size
    pixel_aspect: Fraction = Fraction(1)
    orientation: Orientation = Orientation()
    crop: Crop | None = None
    aspect_may_change: bool = False

    def crop_of(self, frame: av.VideoFrame) -> Crop | None:
        """A frame of another size has been cropped by its codec, or belongs to another piece."""
        return self.crop if self.crop and self.crop.whole == (frame.width, frame.height) else None

    def size_of(self, frame: av.VideoFrame, pixel_aspect: Fraction) -> Size:
        shown = self.crop_of(frame) or frame
        return self.orientation.turn(Size(max(1, round(shown.width * pixel_aspect)), shown.height))


def plausible_aspect(pixel_aspect: Fraction | None) -> Fraction:
    return pixel_aspect if pixel_aspect and 0.05 < pixel_aspect < 20 else Fraction(1)


class _Placed(NamedTuple):
    """The size at which a frame is shown and the wanted part of that, both unturned, and its place."""

    whole: Size
    part: Rect | None
    placement: Placement


class FrameConverter:
    """Converts frames into RGB arrays of uint8 or uint16, on any number of threads.

    `region` is the wanted part of the displayed picture, and `matrix` is for frames that state none.
    """

    def __init__(
        self,
        view: View,
        fit: str,
        limits: Limits,
        *,
        tone_map: bool,
        region: Rect | None = None,
        matrix: ColorMatrix | None = None,
        pool: ScalerPool | None = None,
    ) -> None:
        self._view, self._fit, self._limits, self._tone_map = view, fit, limits, tone_map
        self._region = None if region == (0, 0, *view.size) else region
        self._matrix, self._pool = matrix, pool or ScalerPool()
        self._latest: tuple[object, _Placed | None] = None, None

    def convert(self, frame: av.VideoFrame, canvas: Pixels) -> None:
        height, width, _ = canvas.shape
        picture, x, y = self._picture(frame, Size(width, height), deep=canvas.itemsize > 1)
        _paste(picture, canvas, x, y)

    def convert_to_grey(self, frame: av.VideoFrame, canvas: Pixels) -> None:
        """For a canvas of (H, W, 1) and `fit="stretch"`. The greys are not exact."""
        view, (height, width, _) = self._view, canvas.shape
        is_as_shown = view.orientation.turn(Size(frame.width, frame.height)) == view.size
        if not is_as_shown or view.crop_of(frame) or (luma := luma_of(frame)) is None:
            self.convert(frame, rgb := np.empty((height, width, 3), np.uint8))
            canvas[..., 0] = to_grey(rgb)
            return
        luma = view.orientation.apply(luma)
        luma = luma[self._region.slices] if self._region else luma
        if luma.shape != (height, width):
            scalers, whole = self._pool.take(), av.VideoFrame.from_ndarray(np.ascontiguousarray(luma), "gray")
            luma = np.asarray(
                scale(scalers.scaler, whole, Size(width, height), "gray").to_ndarray(), np.uint8
            )
            self._pool.give_back(scalers)
        canvas[..., 0] = luma

    def plain_for(self, frame: av.VideoFrame, canvas: Size) -> PlainConverter | None:
        """For uint8, where nothing but the frame's pixel format has to change."""
        view, (primaries, transfer) = self._view, implied_color_tags(frame)
        # RGB would pass through as it is, and the frame may be kept and converted again.
        if frame.format.name == "rgb24" or frame.interlaced_frame or has_alpha(frame):
            return None
        if self._region or any(view.orientation) or view.crop_of(frame) or self._is_wide(primaries, transfer):
            return None
        aspect = FrameFields().pixel_aspect(frame) if view.aspect_may_change else None
        filled = Placement(canvas, 0, 0)
        if (frame.width, frame.height) != canvas or self._place(frame, aspect, canvas).placement != filled:
            return None
        return PlainConverter(frame, _matrix_of(frame, primaries, self._matrix))

    def _is_wide(self, primaries: int, transfer: int) -> bool:
        return self._tone_map and (transfer in HDR_TRANSFERS or primaries in TO_BT709)

    def _picture(self, frame: av.VideoFrame, canvas: Size, *, deep: bool) -> tuple[Pixels, int, int]:
        """The picture, and its corner on the canvas."""
        view = self._view
        self._limits.check_frame_size(frame.width, frame.height)
        scalers, own_matrix = self._pool.take(), frame.colorspace
        try:
            aspect = scalers.fields.pixel_aspect(frame) if view.aspect_may_change else None
            key, (known, placed) = (frame.width, frame.height, aspect, canvas), self._latest
            if placed is None or key != known:
                placed = self._place(frame, aspect, canvas)
                self._latest = key, placed
            whole, part, (size, x, y) = placed
            picture = self._to_rgb(scalers, frame, whole, part, view.orientation.turn(size), deep)
        except BaseException as exc:
            scalers.close()
            if not isinstance(exc, av.FFmpegError):
                raise
            raise InvalidMedia(
                f"A {frame.width}x{frame.height} frame of {frame.format.name} cannot be made into "
                f"{canvas.width}x{canvas.height} RGB: {exc.strerror}."
            ) from exc
        finally:
            # The frame may be converted again, with another matrix.
            frame.colorspace = own_matrix
        self._pool.give_back(scalers)
        return view.orientation.apply(picture), x, y

    def _place(self, frame: av.VideoFrame, aspect: Fraction | None, canvas: Size) -> _Placed:
        view, turn = self._view, self._view.orientation
        picture = view.size_of(
            frame, plausible_aspect(aspect) if view.aspect_may_change else view.pixel_aspect
        )
        if self._region is None:
            placed = _Placed(picture, None, place_frame(picture, view.size, canvas, self._fit))
        else:
            shown = place_frame(picture, view.size, view.size, "stretch")
            part, placement = visible_part(shown, self._region, canvas, self._fit)
            placed = _Placed(turn.turn(shown.size), turn.stored(part, shown.size), placement)
            self._limits.check_frame_size(*shown.size)
        self._limits.check_frame_size(*placed.placement.size)
        return placed

    def _to_rgb(
        self, scalers: Scalers, frame: av.VideoFrame, whole: Size, part: Rect | None, size: Size, deep: bool
    ) -> Pixels:
        primaries, transfer = implied_color_tags(frame, scalers.fields)
        frame.colorspace = _matrix_of(frame, primaries, self._matrix)
        crop, route = self._view.crop_of(frame), None
        if frame.interlaced_frame and frame.height >= 8 and frame.width >= 8:
            if part and not crop:
                around, route = with_surroundings(frame, route_to(frame, whole, part, size))
                frame = scalers.aperture.crop(frame, around)
            frame = _deinterlace(frame)
        if crop:
            frame = scalers.aperture.crop(frame, Rect(crop.x, crop.y, crop.width, crop.height))
        if part:
            route = route or route_to(frame, whole, part, size)
            frame = scalers.window.crop(frame, route.window)
        is_wide = self._is_wide(primaries, transfer)
        convert = rgb16.convert if deep else rgb8.convert
        return convert(scalers, frame, route, size, (transfer, primaries) if is_wide else None)


def _paste(picture: Pixels, canvas: Pixels, x: int, y: int) -> None:
    height, width, _ = canvas.shape
    picture = picture[max(0, -y) : max(0, height - y), max(0, -x) : max(0, width - x)]
    if picture.shape != canvas.shape:
        canvas[:] = 0
    x, y = max(0, x), max(0, y)
    canvas = canvas[y : y + picture.shape[0], x : x + picture.shape[1]]
    if picture.strides[1] == 3 * picture.itemsize:
        canvas[:] = picture
        return
    # numpy moves a turned picture three bytes at a time, and is several times faster plane by plane.
    for channel in range(3):
        canvas[..., channel] = picture[..., channel]


def implied_color_tags(frame: av.VideoFrame, fields: FrameFields | None = None) -> tuple[int, int]:
    primaries, transfer = pyav.color_tags(frame, fields)
    is_implied = transfer in HDR_TRANSFERS and primaries == _UNSPECIFIED
    return _BT2020_PRIMARIES if is_implied else primaries, transfer


def _matrix_of(frame: av.VideoFrame, primaries: int, given: ColorMatrix | None) -> int:
    """The frame's own matrix. Where it has none, the caller's, or the one that players assume."""
    if frame.colorspace in _KNOWN_MATRICES or frame.format.is_rgb or frame.format.has_palette:
        return frame.colorspace
    if frame.colorspace == _BT2020_CONSTANT_LUMINANCE:
        return _BT2020
    if given:
        return _NAMED_MATRICES[given]
    return assumed_matrix(frame, primaries)


def assumed_matrix(frame: av.VideoFrame, primaries: int) -> int:
    """What players take a frame with no matrix to have. `primaries` are from `implied_color_tags`."""
    if primaries == _BT2020_PRIMARIES:
        return _BT2020
    return _BT709 if frame.width >= 1280 or frame.height > 576 else _BT601


def _deinterlace(frame: av.VideoFrame) -> av.VideoFrame:
    """Without its neighbours, so that a frame is the same whichever others are read."""
    graph = pyav.new_graph()
    entry = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1, 25)
    )
    graph.link_nodes(entry, graph.add("yadif", "mode=send_frame"), graph.add("buffersink")).configure()
    tags = frame.colorspace, frame.color_range
    graph.vpush(frame)
    graph.vpush(None)
    filtered = graph.vpull()
    filtered.colorspace, filtered.color_range = tags
    return filtered
