"""The fields of FFmpeg's frames that PyAV does not show."""

from fractions import Fraction
from functools import cache
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType

_av: Any = av
_ONE = Fraction(1)


class FrameFields:
    """Reads FFmpeg's own struct for a frame: it is what the encoder `wrapped_avframe` puts out."""

    def __init__(self) -> None:
        self._encoder: Any = None
        self._setting: object = None

    def as_ints(self, frame: av.VideoFrame, start: int = 0, count: int = -1) -> list[int]:
        # Any other time base would change the frame's pts.
        setting = frame.width, frame.height, frame.format.name, frame.time_base or _ONE
        if setting != self._setting:
            self._encoder = encoder = _av.CodecContext.create("wrapped_avframe", "w")
            encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = self._setting = setting
        fields: list[int] = np.frombuffer(self._encoder.encode(frame)[0], np.int32, count, 4 * start).tolist()
        return fields

    def pixel_aspect(self, frame: av.VideoFrame) -> Fraction | None:
        return as_aspect(self.aspect_terms(frame))

    def aspect_terms(self, frame: av.VideoFrame) -> tuple[int, int]:
        width, height = self.as_ints(frame, _pixel_aspect_field(), 2)
        return width, height


def as_aspect(terms: tuple[int, int]) -> Fraction | None:
    return Fraction(*terms) if min(terms) > 0 else None


@cache
def _pixel_aspect_field() -> int:
    """It follows the picture's type, in every FFmpeg's layout, and is 0/1 until it is set."""
    frame = av.VideoFrame(2, 2, "yuv420p")
    frame.pict_type = PictureType.BI
    fields = FrameFields().as_ints(frame)
    return 1 + [fields[at : at + 3] for at in range(len(fields))].index([PictureType.BI, 0, 1])
