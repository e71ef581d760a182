"""From a decoded frame to the RGB picture that a player shows, at the size that was asked for."""

import threading
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation
from PIL import Image

from framewire._core import pyav
from framewire._core.frame_fields import FrameFields
from framewire.decode.container.cropping import Crop
from framewire.decode.pixels.images import over_white
from framewire.decode.pixels.tonemap import HDR_TRANSFERS, TO_BT709, to_sdr
from framewire.errors import InvalidMedia
from framewire.limits import Limits
from framewire.media import Pixels
from framewire.sampling.size import Size, place_frame

# Matrices by their H.273 numbers. The first are those that swscale knows.
_KNOWN_MATRICES = (1, 4, 5, 6, 7, 9)
_BT709, _BT601, _BT2020, _BT2020_CONSTANT_LUMINANCE = 1, 6, 9, 10
_BT2020_PRIMARIES, _UNSPECIFIED = 9, 2
# Without the second flag, SWS_FULL_CHR_H_INT, swscale gives each two output pixels one colour.
_SCALING = int(Interpolation.BICUBIC) | 0x2000
# swscale refuses ratios much larger than this.
_MAX_RATIO = 32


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


class FrameConverter(threading.local):
    """Converts frames into RGB arrays. Each thread has its own scalers, which keep their tables."""

    def __init__(self, view: View, fit: str, limits: Limits, *, tone_map: bool) -> None:
        self._view, self._fit, self._limits, self._tone_map = view, fit, limits, tone_map
        self._unpacker, self._scaler, self._packer = (pyav.Scaler() for _ in range(3))
        self._fields = FrameFields()

    def close(self) -> None:
        """Drop this thread's tables, which under an older PyAV have threads. It can still be used."""
        self._unpacker, self._scaler, self._packer = (pyav.Scaler() for _ in range(3))

    def convert(self, frame: av.VideoFrame, canvas: Pixels) -> None:
        view, (height, width, _) = self._view, canvas.shape
        self._limits.check_frame_size(frame.width, frame.height)
        if frame.format.name == "cuda" and frame.sw_format is not None:
            frame = frame.reformat(format=frame.sw_format.name, threads=1)
        aspect = (
            plausible_aspect(self._fields.pixel_aspect(frame))
            if view.aspect_may_change
            else view.pixel_aspect
        )
        size, x, y = place_frame(view.size_of(frame, aspect), view.size, Size(width, height), self._fit)
        self._limits.check_frame_size(*size)
        try:
            picture = view.orientation.apply(self._to_rgb(frame, view.orientation.turn(size)))
        except av.FFmpegError as exc:
            raise InvalidMedia(
                f"A {frame.width}x{frame.height} frame of {frame.format.name} cannot be made into "
                f"{size.width}x{size.height} RGB: {exc.strerror}."
            ) from exc
        picture = picture[max(0, -y) : height - y, max(0, -x) : width - x]
        if picture.shape != canvas.shape:
            canvas[:] = 0
        x, y = max(0, x), max(0, y)
        _copy(picture, canvas[y : y + picture.shape[0], x : x + picture.shape[1]])

    def _to_rgb(self, frame: av.VideoFrame, size: Size) -> Pixels:
        primaries, transfer = pyav.color_tags(frame)
        if transfer in HDR_TRANSFERS and primaries == _UNSPECIFIED:
            primaries = _BT2020_PRIMARIES
        if frame.interlaced_frame and frame.height >= 8 and frame.width >= 8:
            # Without its neighbours, so that a frame is the same whichever others are read.
            frame = _filter(frame, "yadif", "mode=send_frame")
        if not (frame.format.is_rgb or frame.format.has_palette):
            frame.colorspace = _matrix_of(frame, primaries)
        if crop := self._view.crop_of(frame):
            frame = _filter(frame, "crop", f"w={crop.width}:h={crop.height}:x={crop.x}:y={crop.y}:exact=1")
        has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        if has_alpha:
            # Before scaling, so that the colours of unseen pixels do not bleed into their neighbours.
            rgba = self._scale(self._unpacker, frame, Size(frame.width, frame.height), "rgba")
            frame = from_pixels(np.asarray(over_white(Image.fromarray(rgba.to_ndarray()))))
        is_wide = self._tone_map and (transfer in HDR_TRANSFERS or primaries in TO_BT709)
        if is_wide:
            planes: Any = self._scale(self._scaler, frame, size, "gbrp16le").planes
            green, blue, red = (
                np.frombuffer(plane, "<u2").reshape(size.height, -1)[:, : size.width] for plane in planes
            )
            return to_sdr((red, green, blue), transfer, primaries)
        if size != (frame.width, frame.height):
            # The same pixels as in one step, in under half the time: only planar output is vectorised.
            frame = self._scale(self._scaler, frame, size, "gbrp")
        return np.asarray(self._scale(self._packer, frame, size, "rgb24").to_ndarray(), np.uint8)

    def _scale(self, scaler: pyav.Scaler, frame: av.VideoFrame, size: Size, format: str) -> av.VideoFrame:
        stored = (frame.width, frame.height)
        sides = zip(stored, size, strict=True)
        step = Size(*(min(max(to, -(-at // _MAX_RATIO)), at * _MAX_RATIO) for at, to in sides))
        converted = scaler.convert(frame, step, format, Interpolation.BICUBIC if step == stored else _SCALING)
        return converted if step == size else self._scale(scaler, converted, size, format)


def _copy(picture: Pixels, canvas: Pixels) -> None:
    if picture.strides[1] == 3:
        canvas[:] = picture
        return
    # numpy moves a turned picture three bytes at a time, and is several times faster plane by plane.
    for channel in range(3):
        canvas[..., channel] = picture[..., channel]


def _matrix_of(frame: av.VideoFrame, primaries: int) -> int:
    """The frame's own matrix, or the one that players assume where it has none."""
    if frame.colorspace in _KNOWN_MATRICES:
        return frame.colorspace
    if frame.colorspace == _BT2020_CONSTANT_LUMINANCE or primaries == _BT2020_PRIMARIES:
        return _BT2020
    return _BT709 if frame.width >= 1280 or frame.height > 576 else _BT601


def from_pixels(pixels: Pixels) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")


def _filter(frame: av.VideoFrame, name: str, arguments: str) -> av.VideoFrame:
    graph = pyav.new_graph()
    entry = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1, 25)
    )
    graph.link_nodes(entry, graph.add(name, arguments), graph.add("buffersink")).configure()
    tags = frame.colorspace, frame.color_range
    graph.vpush(frame)
    graph.vpush(None)
    filtered = graph.vpull()
    filtered.colorspace, filtered.color_range = tags
    return filtered
