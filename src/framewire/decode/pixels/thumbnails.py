"""The tiny YUV pictures in which cuts are looked for.

A scaler would read every pixel, and cost nearly as much as decoding. So where a frame has planes of Y, U and
V, a grid of its own samples is taken.
"""

import re
from typing import Any, NamedTuple

import av
import numpy as np

from framewire.changes.likeness import HEIGHT, PIXELS, WHITE, WIDTH, Levels
from framewire.decode.pixels.converter import FrameConverter, View
from framewire.limits import Limits
from framewire.media import Indices
from framewire.sampling.size import Rect

_PLANAR = re.compile(r"yuvj?4\d\dp(?:(9|1[0246])le)?")
_FULL_RANGE = 2
# BT.601, from RGB to Y, U and V of limited range, less their offsets.
_TO_YUV = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]], np.float32)


class _Grid(NamedTuple):
    """The places of the samples in a plane of Y, four to a pixel, and of U or V. Then how to make levels."""

    luma: Indices
    chroma: Indices
    dtype: np.dtype[np.unsignedinteger]
    gains: Levels
    offsets: Levels


class Thumbnailer:
    """Of a `region` of the displayed picture, to which `converter` crops too. They are not turned.

    They can be made on any number of threads.
    """

    def __init__(self, view: View, region: Rect, converter: FrameConverter, limits: Limits) -> None:
        self._view, self._converter, self._limits = view, converter, limits
        self._part = view.orientation.stored(region, view.size)
        self._latest: tuple[object, _Grid | None] = None, None

    def make(self, frame: av.VideoFrame) -> Levels:
        planes: Any = frame.planes
        layout = (
            frame.format.name,
            frame.width,
            frame.height,
            frame.color_range,
            [p.line_size for p in planes],
        )
        known, grid = self._latest
        if layout != known:
            self._limits.check_frame_size(frame.width, frame.height)
            self._latest = layout, (grid := self._grid_for(frame))
        if grid is None:
            return self._from_rgb(frame)
        luma, chroma, dtype, gains, offsets = grid
        y, u, v = (np.frombuffer(plane, dtype) for plane in planes)
        sums = np.add.reduce(y.take(luma), 0, np.uint16 if dtype.itemsize == 1 else np.uint32)
        thumbnail: Levels = np.concatenate((sums, u.take(chroma), v.take(chroma)), dtype=np.float32)
        thumbnail *= gains
        thumbnail -= offsets
        return thumbnail

    def _grid_for(self, frame: av.VideoFrame) -> _Grid | None:
        planar, planes = _PLANAR.fullmatch(frame.format.name), frame.planes
        if not planar or planes[0].line_size < 0 or planes[1].line_size != planes[2].line_size:
            return None
        bits = int(planar[1] or 8)
        dtype = np.dtype("u1" if bits == 8 else "<u2")
        whole, part = self._view.orientation.turn(self._view.size), self._part
        shown = self._view.crop_of(frame) or Rect(0, 0, frame.width, frame.height)

        def places(plane: av.video.plane.VideoPlane, rows: int, columns: int) -> Indices:
            y = (part.y + part.height * (np.arange(rows) + 0.5) / rows) / whole.height
            x = (part.x + part.width * (np.arange(columns) + 0.5) / columns) / whole.width
            row = ((shown.y + y * shown.height) * plane.height / frame.height).astype(np.int64)
            column = ((shown.x + x * shown.width) * plane.width / frame.width).astype(np.int64)
            return np.add.outer(row * (plane.line_size // dtype.itemsize), column)

        luma = places(planes[0], 2 * HEIGHT, 2 * WIDTH).reshape(HEIGHT, 2, WIDTH, 2).transpose(1, 3, 0, 2)
        chroma = places(planes[1], HEIGHT // 2, WIDTH // 2).ravel()
        gain, black = (WHITE / 255, 0) if frame.color_range == _FULL_RANGE else (1, 16)
        gains = np.repeat([gain / 4, 4 * gain], [PIXELS, PIXELS // 2]) / (1 << bits - 8)
        offsets = np.repeat([black, 4 * 128 * gain], [PIXELS, PIXELS // 2])
        return _Grid(luma.reshape(4, -1), chroma, dtype, gains.astype(np.float32), offsets.astype(np.float32))

    def _from_rgb(self, frame: av.VideoFrame) -> Levels:
        turn = self._view.orientation
        rgb = np.empty((WIDTH, HEIGHT, 3) if turn.transpose else (HEIGHT, WIDTH, 3), np.uint8)
        self._converter.convert(frame, rgb)
        rgb = rgb[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1]
        stored = rgb.swapaxes(0, 1) if turn.transpose else rgb
        yuv = np.einsum("ck,hwk->chw", _TO_YUV, stored.astype(np.float32))
        return np.concatenate((yuv[0].ravel(), 4 * yuv[1:, ::2, ::2].ravel()))
