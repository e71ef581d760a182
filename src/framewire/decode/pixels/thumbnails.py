"""The tiny YUV pictures in which cuts are looked for.

A scaler would read every pixel, which costs a third as much as decoding. So they are averaged from a grid of
the frame's own samples, where it has planes of Y, U and V.
"""

import re
from functools import lru_cache

import av
import numpy as np

from framewire.changes.likeness import HEIGHT, WIDTH, Thumbnail
from framewire.decode.pixels.converter import FrameConverter, View
from framewire.decode.pixels.scalers import rows_of
from framewire.media import Indices, Pixels
from framewire.sampling.size import Rect

_PLANAR = re.compile(r"yuvj?4\d\dp(?:(9|1[0246])le)?")
# Samples along each side of one pixel of a thumbnail.
_SAMPLES = 3
_FULL_RANGE = 2
# BT.601, from RGB to Y, U and V of limited range, less their offsets.
_TO_YUV = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]], np.float32)


class Thumbnails:
    """Of the `region` of the displayed picture, to which `converter` crops too."""

    def __init__(self, view: View, region: Rect, converter: FrameConverter) -> None:
        self._view, self._converter = view, converter
        self._whole = view.orientation.turn(view.size)
        self._part = view.orientation.stored(region, view.size)

    def make(self, frame: av.VideoFrame) -> Thumbnail:
        planar = _PLANAR.fullmatch(frame.format.name)
        if not planar or (planes := frame.planes)[0].line_size < 0:
            return self._from_rgb(frame)
        (x, y, width, height), whole = self._part, self._whole
        left, top, wide, high = x / whole.width, y / whole.height, width / whole.width, height / whole.height
        if crop := self._view.crop_of(frame):
            left, wide = (crop.x + left * crop.width) / frame.width, wide * crop.width / frame.width
            top, high = (crop.y + top * crop.height) / frame.height, high * crop.height / frame.height
        extra_bits = int(planar[1] or 8) - 8
        samples = []
        for plane, count in zip(planes, (_SAMPLES, 1, 1), strict=True):
            rows = rows_of(plane, "<u2" if extra_bits else "u1", plane.width)
            rows = rows[_places(plane.height, top, high, HEIGHT * count)]
            samples.append(rows.take(_places(plane.width, left, wide, WIDTH * count), 1, mode="clip"))
        picture = np.empty((3, HEIGHT, WIDTH), np.float32)
        np.multiply(_sums(samples[0]), np.float32(1 / _SAMPLES**2), out=picture[0])
        picture[1], picture[2] = samples[1:]
        if extra_bits:
            picture /= 1 << extra_bits
        picture[1:] -= 128
        if frame.color_range == _FULL_RANGE:
            picture *= 219 / 255
        else:
            picture[0] -= 16
        return picture

    def _from_rgb(self, frame: av.VideoFrame) -> Thumbnail:
        turn = self._view.orientation
        rgb = np.empty((WIDTH, HEIGHT, 3) if turn.transpose else (HEIGHT, WIDTH, 3), np.uint8)
        self._converter.convert(frame, rgb)
        # As it is stored, like the others.
        rgb = rgb[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1]
        stored = rgb.swapaxes(0, 1) if turn.transpose else rgb
        picture: Thumbnail = np.einsum("ck,hwk->chw", _TO_YUV, stored.astype(np.float32), order="C")
        return picture


@lru_cache(maxsize=64)
def _places(length: int, start: float, share: float, count: int) -> Indices:
    return (length * (start + share * (np.arange(count) + 0.5) / count)).astype(np.int64)


def _sums(samples: Pixels) -> Thumbnail:
    """Written out, since numpy is slow to sum along a short axis."""
    wide = samples.astype(np.float32)
    rows = wide[0::3] + wide[1::3] + wide[2::3]
    return rows[:, 0::3] + rows[:, 1::3] + rows[:, 2::3]
