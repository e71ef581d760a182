"""From a frame's samples to RGB of 16 bits, in which 65535 is white.

Grey and RGB samples are widened here and not by swscale, which would round them, and whose white depends on
the source. The top bits of a value are then the stored sample, which is what depth video needs.
"""

import re
from collections.abc import Sequence
from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.pixels.regions import Route
from framewire.decode.pixels.scalers import Scalers, has_alpha, is_full_range, planes_of, rows_of, scale
from framewire.decode.pixels.tonemap import WHITE, Planes, to_sdr
from framewire.sampling.size import Size

Words = NDArray[np.uint16]
FULL = 65535
_PLANAR = re.compile(r"(?:gray|gbra?p)(?:(\d+)[lb]e)?")
_PACKED = re.compile(r"(ya|rgba?|bgra?)(?:16|48|64)[lb]e")


def convert(
    scalers: Scalers, frame: av.VideoFrame, route: Route | None, size: Size, wide: tuple[int, int] | None
) -> NDArray[Any]:
    """`wide` is the transfer and primaries of a frame that is to be mapped to SDR BT.709."""
    first, shift = route[1:] if route else (None, None)
    planes = _planes(scalers, frame, first.size if first else size, shift)
    if first:
        planes = [_resized(scalers.scaler, plane[first.part.slices], size) for plane in planes]
    if wide:
        return to_sdr(for_mapping(planes), *wide, "uint16")
    return packed(planes)


def packed(planes: Sequence[Words]) -> Words:
    """(H, W, 3), from grey alone or from red, green and blue."""
    return np.stack([*planes] * (3 // len(planes)), axis=-1)


def for_mapping(planes: Sequence[Words]) -> Planes:
    return [plane - (plane >> 8) for plane in planes] * (3 // len(planes))


def stretched(plane: Words, white: int = WHITE) -> Words:
    """From samples in which `white` is white."""
    return (np.minimum(plane, white) * np.float32(FULL / white) + np.float32(0.5)).astype(np.uint16)


def widened(samples: NDArray[Any], bits: int) -> Words:
    """The bits are repeated downwards, so that the largest sample becomes white."""
    words: Any = samples.astype(np.uint16)
    return cast(Words, words if bits == 16 else words << (16 - bits) | words >> (2 * bits - 16))


def over_white(color: Words, alpha: Words) -> Words:
    darkness = (FULL - color).astype(np.uint32) * alpha
    return np.asarray(FULL - (darkness + FULL // 2) // FULL, np.uint16)


def _planes(scalers: Scalers, frame: av.VideoFrame, size: Size, shift: pyav.Shift | None) -> list[Words]:
    """Grey alone, or red, green and blue."""
    is_yuv = not frame.format.is_rgb and len(frame.format.components) >= 3
    if not has_alpha(frame):
        if is_yuv:
            return _from_yuv(scalers.first, frame, size, "gbrp16le", shift)
        return [_resized(scalers.first, plane, size) for plane in _stored(scalers.unpacker, frame)]
    own = Size(frame.width, frame.height)
    *colors, alpha = (
        _from_yuv(scalers.unpacker, frame, own, "gbrap16le") if is_yuv else _stored(scalers.unpacker, frame)
    )
    return [_resized(scalers.first, over_white(color, alpha), size) for color in colors]


def _from_yuv(
    scaler: pyav.Scaler, frame: av.VideoFrame, size: Size, format: str, shift: pyav.Shift | None = None
) -> list[Words]:
    planes = planes_of(scale(scaler, frame, size, format, shift), "<u2")
    bits = frame.format.components[0].bits
    # swscale shifts samples up, and leaves the low bits empty.
    white = ((1 << bits) - 1) << (16 - bits) if is_full_range(frame) else WHITE
    colors = [stretched(plane, white) for plane in planes[:3]]
    return colors + [widened(alpha >> (16 - bits), bits) for alpha in planes[3:]]


def _stored(scaler: pyav.Scaler, frame: av.VideoFrame) -> list[Words]:
    """The planes of a grey or RGB frame, with any alpha last."""
    if frame.planes[0].line_size < 0:
        # PyAV's buffers do not follow rows that are stored from the bottom up.
        frame = pyav.copy_of(frame)
    name, own = frame.format.name, Size(frame.width, frame.height)
    dtype = ">u2" if frame.format.is_big_endian else "<u2"
    if planar := _PLANAR.fullmatch(name):
        bits = int(planar[1] or 8)
        return [widened(plane, bits) for plane in planes_of(frame, dtype if bits > 8 else "u1")]
    if layout := _PACKED.fullmatch(name):
        order = layout[1]
        rows = rows_of(frame.planes[0], dtype, frame.width * len(order))
        channels = [rows[:, order.index(letter) :: len(order)] for letter in "yrgba" if letter in order]
        return [widened(channel, 16) for channel in channels]
    if max(part.bits for part in frame.format.components) > 8:
        return _stored(scaler, scale(scaler, frame, own, "gbrap16le" if has_alpha(frame) else "gbrp16le"))
    pixels = scale(scaler, frame, own, "rgba" if has_alpha(frame) else "rgb24").to_ndarray()
    return [widened(pixels[..., channel], 8) for channel in range(pixels.shape[2])]


def _resized(scaler: pyav.Scaler, plane: Words, size: Size) -> Words:
    if plane.shape == (size.height, size.width):
        return plane
    grey = av.VideoFrame.from_ndarray(np.ascontiguousarray(plane), format="gray16le")
    return planes_of(scale(scaler, grey, size, "gray16le"), "<u2")[0]
