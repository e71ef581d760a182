"""From a frame's samples to RGB of 8 bits."""

import av
import numpy as np
from PIL import Image

from framewire._core import pyav
from framewire.decode.pixels.images import over_white
from framewire.decode.pixels.regions import Route
from framewire.decode.pixels.scalers import Scalers, from_pixels, has_alpha, planes_of, scale, to_be_scaled
from framewire.decode.pixels.tonemap import to_sdr
from framewire.media import Pixels
from framewire.sampling.size import Size


def convert(
    scalers: Scalers, frame: av.VideoFrame, route: Route | None, size: Size, wide: tuple[int, int] | None
) -> Pixels:
    """`wide` is the transfer and primaries of a frame that is to be mapped to SDR BT.709."""
    first, shift = route[1:] if route else (None, None)
    if has_alpha(frame):
        # Before scaling, so that the colours of unseen pixels do not bleed into their neighbours.
        rgba = scale(scalers.unpacker, frame, Size(frame.width, frame.height), "rgba")
        frame = from_pixels(np.asarray(over_white(Image.fromarray(rgba.to_ndarray()))))
    if first and first.part.size == size:
        return _resized(scalers, frame, first.size, wide)[first.part.slices]
    if first:
        frame = to_be_scaled(scalers.first, frame, first.size, "gbrp16le" if wide else "gbrp")
        frame = scalers.part.crop(frame, first.part)
    return _resized(scalers, frame, size, wide, shift)


def _resized(
    scalers: Scalers,
    frame: av.VideoFrame,
    size: Size,
    wide: tuple[int, int] | None,
    shift: pyav.Shift | None = None,
) -> Pixels:
    if wide:
        return to_sdr(planes_of(scale(scalers.scaler, frame, size, "gbrp16le", shift), "<u2"), *wide)
    if size != (frame.width, frame.height):
        # The same pixels as in one step, in under half the time: only planar output is vectorised.
        frame = scale(scalers.scaler, frame, size, "gbrp", shift)
    return np.asarray(scale(scalers.packer, frame, size, "rgb24").to_ndarray(), np.uint8)
