"""The grey pictures in which changes are looked for. Most codecs store them as they are."""

import re

import av
import numpy as np

from framewire.decode.pixels.scalers import rows_of
from framewire.media import Pixels

_STARTS_WITH_LUMA = re.compile(r"yuvj?4\d\dp(?:(1[0246])le)?|nv12|gray")


def luma_of(frame: av.VideoFrame) -> Pixels | None:
    """(H, W) uint8 in the frame's own range, or None where it has no such plane."""
    if not (match := _STARTS_WITH_LUMA.fullmatch(frame.format.name)) or frame.planes[0].line_size < 0:
        return None
    if match[1]:
        return np.asarray(rows_of(frame.planes[0], "<u2", frame.width) >> int(match[1]) - 8, np.uint8)
    return rows_of(frame.planes[0], "u1", frame.width)
