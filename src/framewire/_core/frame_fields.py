"""The fields of FFmpeg's frames that PyAV does not show."""

import struct
from fractions import Fraction
from functools import cache
from typing import Any

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

_av: Any = av
_ONE = Fraction(1)
# By their H.273 numbers.
_UNSPECIFIED, _RARE_MATRIX = 2, 14


class FrameFields:
    """Reads FFmpeg's own struct for a frame: it is what the encoder `wrapped_avframe` puts out."""

    def __init__(self) -> None:
        self._encoder: Any = None
        self._setting: object = None

    def pixel_aspect(self, frame: av.VideoFrame) -> Fraction | None:
        width, height = self.all_tags(frame)[:2]
        return Fraction(width, height) if width > 0 and height > 0 else None

    def color_tags(self, frame: av.VideoFrame) -> tuple[int, int, int]:
        """The primaries, transfer and chroma location."""
        primaries, transfer, _, chroma_location = self.all_tags(frame)[3:]
        return primaries, transfer, chroma_location

    def all_tags(self, frame: av.VideoFrame) -> tuple[int, ...]:
        """The two terms of the pixels' shape, then range, primaries, transfer, matrix and chroma location."""
        return _layout().unpack_from(self.struct_of(frame))

    def struct_of(self, frame: av.VideoFrame) -> Any:
        # Any other time base would change the frame's pts.
        setting = frame.width, frame.height, frame.format.name, frame.time_base or _ONE
        if setting != self._setting:
            self._encoder = encoder = _av.CodecContext.create("wrapped_avframe", "w")
            encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = self._setting = setting
        return self._encoder.encode(frame)[0]


@cache
def _layout() -> struct.Struct:
    """In every FFmpeg, the pixels' shape follows the picture's type, and the colour tags are neighbours."""
    frame = av.VideoFrame(2, 2, "yuv420p")
    frame.pict_type, frame.color_range, frame.colorspace = PictureType.BI, ColorRange.JPEG, _RARE_MATRIX
    data = bytes(FrameFields().struct_of(frame))
    aspect = 4 + data.index(struct.pack("3i", PictureType.BI, 0, 1))
    colors = data.index(struct.pack("4i", ColorRange.JPEG, _UNSPECIFIED, _UNSPECIFIED, _RARE_MATRIX))
    return struct.Struct(f"{aspect}x2i{colors - aspect - 8}x5i")
