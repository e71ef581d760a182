"""Samples of more than 8 bits. Floats and 32-bit integers do not say what white is, so their values tell."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framewire.decode.context import ReadContext
from framewire.decode.pixels.tonemap import WHITE, Planes
from framewire.media import Pixels

# Resampling and sharpening leave floats somewhat past black and white.
_UNDERSHOOT, _OVERSHOOT = 0.1, 1.5
# Fractions that all stay below this would be a black picture on a scale to 255.
_DIM = 32


def to_bytes(values: NDArray[Any], white: float, black: float = 0) -> Pixels:
    with np.errstate(over="ignore", invalid="ignore"):
        exact: Any = np.float64 if values.dtype.itemsize > 2 else np.float32
        levels = (values.astype(exact) - black) / ((white - black) / 255)
    pixels: Pixels = np.nan_to_num(levels, copy=False).clip(0, 255).round().astype(np.uint8)
    return pixels


def to_planes(rgb: NDArray[Any], white: int = 65535) -> Planes:
    """From (H, W, 3 or more), or from grey."""
    channels = [rgb] * 3 if rgb.ndim == 2 else [rgb[..., channel] for channel in range(3)]
    return [(channel.astype(np.uint32) * WHITE // white).astype(np.uint16) for channel in channels]


def from_numbers(
    values: NDArray[Any], context: ReadContext, note: Callable[[str], None], *, is_given: bool = False
) -> Image.Image:
    """An 8-bit image from (H, W, channels) of any type. The second of two or fourth of four is alpha.

    `is_given` is for a caller's PIL image, whose floats run to 255 by Pillow's custom and are rounded down.
    """
    ranges, kind = context.sample_ranges, "float" if values.dtype.kind == "f" else "integer"
    has_alpha = values.shape[2] in (2, 4)
    color = values[..., :-1] if has_alpha else values
    known = _known(color)
    black, white = ranges[kind] = ranges.get(kind) or _range_of(known, is_given)
    if (black, white) != (0, 1):
        note(f"the samples state no range, so {black:.6g} was taken for black and {white:.6g} for white")
    level = (white - black) / 255
    if float(known.min(initial=0)) < black - level or float(known.max(initial=0)) > white + level:
        note(f"the samples state no range, and those outside {black:.6g} to {white:.6g} were clipped")
    pixels = to_bytes(np.floor(color) if is_given and (black, white) == (0, 255) else color, white, black)
    if has_alpha:
        _, opaque = ranges.setdefault(f"{kind} alpha", _range_of(_known(values[..., -1])))
        pixels = np.dstack((pixels, to_bytes(values[..., -1], opaque)))
    return to_image(pixels)


def to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _known(values: NDArray[Any]) -> NDArray[Any]:
    """Maps mark pixels without data by NaN, or by about the largest number."""
    return values[np.abs(values) < np.finfo(values.dtype).max / 4] if values.dtype.kind == "f" else values


def _range_of(values: NDArray[Any], is_given: bool = False) -> tuple[float, float]:
    """The first usual range that holds the values, or else their own."""
    is_float = values.dtype.kind == "f"
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if low < -_UNDERSHOOT * high:
        return low, high
    if is_float and high <= _OVERSHOOT:
        return 0, 1
    if is_float and not is_given and high < _DIM and (values % 1).any():
        return 0, high
    if high <= (255 * (1 + _UNDERSHOOT) if is_float else 255):
        return 0, 255
    if is_float or 1 << 16 <= high < 1 << 24:
        return 0, high
    largest = np.iinfo(values.dtype).max
    return 0, min(largest, 65535) if high < 1 << 16 else largest
