"""FFmpeg's scalers and filters, which are costly to set up, kept between frames and between reads."""

from functools import cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation
from numpy.typing import NDArray

from framewire._core import pyav
from framewire._core.frame_fields import FrameFields
from framewire.sampling.size import Size

_UNSCALED = int(Interpolation.BICUBIC)
# Without the second flag, SWS_FULL_CHR_H_INT, swscale gives each two output pixels one colour.
_SCALING = _UNSCALED | 0x2000
# Without SWS_FULL_CHR_H_INP, FFmpeg 7 shrinks RGB in pairs of pixels, and so reads past a row of odd length.
_SINGLE_PIXELS = 0x4000
_ACCURATE_ROUNDING = 0x40000
# swscale refuses ratios much larger than this.
_MAX_RATIO = 32


class Scalers:
    """One for each step of a conversion, so that none is set up anew for each frame. For one thread."""

    def __init__(self) -> None:
        self.unpacker, self.first, self.scaler, self.packer = (pyav.Scaler() for _ in range(4))
        self.aperture, self.window, self.part = (pyav.Cropper() for _ in range(3))
        self.fields = FrameFields()

    def close(self) -> None:
        """After an error, whose traceback holds this object. Under an older PyAV each filter has threads."""
        vars(self).clear()


class ScalerPool:
    """Holds as many `Scalers` as were ever in use at once, whichever threads used them."""

    def __init__(self) -> None:
        self._idle: list[Scalers] = []

    def take(self) -> Scalers:
        try:
            return self._idle.pop()
        except IndexError:
            return Scalers()

    def give_back(self, scalers: Scalers) -> None:
        self._idle.append(scalers)

    def clear(self) -> None:
        self._idle.clear()


def scale(
    scaler: pyav.Scaler, frame: av.VideoFrame, size: Size, format: str, shift: pyav.Shift | None = None
) -> av.VideoFrame:
    stored = (frame.width, frame.height)
    if size == stored:
        return scaler.convert(frame, size, format, _UNSCALED)
    sides = zip(stored, size, strict=True)
    step = Size(*(min(max(to, -(-at // _MAX_RATIO)), at * _MAX_RATIO) for at, to in sides))
    flags = _SCALING | _SINGLE_PIXELS if frame.width % 2 else _SCALING
    converted = scaler.convert(frame, step, format, flags, shift)
    return converted if step == size else scale(scaler, converted, size, format)


def to_be_scaled(scaler: pyav.Scaler, frame: av.VideoFrame, size: Size, format: str) -> av.VideoFrame:
    """As `scale`, but chroma is interpolated at the frame's own size too, where it would be repeated."""
    if size != (frame.width, frame.height):
        return scale(scaler, frame, size, format)
    return scaler.convert(frame, size, format, _SCALING | _ACCURATE_ROUNDING)


def from_pixels(pixels: NDArray[Any]) -> av.VideoFrame:
    """From RGB of 8 or 16 bits."""
    format = "rgb24" if pixels.dtype == np.uint8 else "rgb48le"
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=format)


def rows_of(plane: Any, dtype: str, length: int) -> NDArray[Any]:
    """The first `length` values of each row. The buffer of a cropped plane need not hold whole rows."""
    strides = plane.line_size, np.dtype(dtype).itemsize
    return np.ndarray((plane.height, length), dtype, plane, strides=strides)


def planes_of(frame: av.VideoFrame, dtype: str) -> list[NDArray[Any]]:
    """Those of a planar frame of grey or RGB, in the order RGBA."""
    arrays = [rows_of(plane, dtype, frame.width) for plane in frame.planes]
    return arrays if len(arrays) < 3 else [arrays[2], *arrays[:2], *arrays[3:]]


def is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")


def has_alpha(frame: av.VideoFrame) -> bool:
    return _has_alpha(frame.format.name)


@cache
def _has_alpha(name: str) -> bool:
    format = av.VideoFormat(name)
    return format.has_palette or any(part.is_alpha for part in format.components)
