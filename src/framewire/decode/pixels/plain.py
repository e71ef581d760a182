"""The short way for a loop over single frames that need nothing but a change to RGB.

Between two frames the decoder empties the processor's caches, which makes each Python call several times as
costly. So all that was worked out for one frame is kept, as long as the next is of the same kind.
"""

import weakref
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation

from framewire._core import pyav
from framewire._core.frame_fields import FrameFields
from framewire.media import Pixels

_MAX_LENT = 8


class PlainConverter:
    """For frames like `first`, whose matrix is taken to be `matrix`. For one thread at a time."""

    def __init__(self, first: av.VideoFrame, matrix: int) -> None:
        self._fields, self._matrix = FrameFields(), matrix
        self._kind = self._kind_of(first)
        self._graph: Any = None
        self._lent: list[weakref.ref[Pixels]] = []

    def convert(self, frame: av.VideoFrame) -> Pixels | None:
        """A new array, or None for a frame of another kind."""
        if self._kind_of(frame) != self._kind:
            return None
        width, height = frame.width, frame.height
        own_matrix, frame.colorspace = frame.colorspace, self._matrix
        # After an error it is not used again, and no traceback keeps its threads.
        graph, self._graph = self._graph, None
        try:
            # A filter reuses its buffers. PyAV's scaler takes new memory each time, and faults its pages in.
            graph = graph or pyav.scaling_graph(frame, (width, height), "rgb24", Interpolation.BICUBIC)
            graph.vpush(frame)
            plane: Any = graph.vpull().planes[0]
            self._graph = graph
        finally:
            frame.colorspace, graph = own_matrix, None
        picture: Pixels = np.ndarray((height, width, 3), np.uint8, plane, 0, (plane.line_size, 3, 1))
        # The filter frees no buffer while it lives, so a caller who keeps many frames gets copies.
        self._lent = [lent for lent in self._lent if lent() is not None]
        if plane.line_size != 3 * width or len(self._lent) >= _MAX_LENT:
            return picture.copy()
        self._lent.append(weakref.ref(picture))
        return picture

    def _kind_of(self, frame: av.VideoFrame) -> object:
        return (
            frame.format.name,
            frame.width,
            frame.height,
            frame.interlaced_frame,
            self._fields.all_tags(frame),
        )
