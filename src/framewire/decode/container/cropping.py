"""The part of a picture that a container says to show: MP4's clean aperture, and Matroska's `PixelCrop`."""

import struct
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from av.video.stream import VideoStream

from framewire.decode.container.boxes import children as boxes_in
from framewire.decode.container.matroska import find_elements, header_elements, track_entries
from framewire.decode.container.mp4 import Boxes
from framewire.sources.base import ByteSource

# A header has no more boxes than this on one level.
_MAX_CHILDREN = 256
# From the start of a video sample description's content.
_SIZE_AT, _BOXES_AT = 24, 78

_VIDEO = 0xE0
_WIDTH, _HEIGHT, _BOTTOM, _TOP, _LEFT, _RIGHT = 0xB0, 0xBA, 0x54AA, 0x54BB, 0x54CC, 0x54DD
_DISPLAY_WIDTH, _DISPLAY_HEIGHT = 0x54B0, 0x54BA


class Crop(NamedTuple):
    """A region of the stored pictures that are as large as `whole`. `pixel_aspect` overrules FFmpeg's."""

    whole: tuple[int, int]
    x: int
    y: int
    width: int
    height: int
    pixel_aspect: Fraction | None = None


def stated_crop(source: ByteSource, format: str, stream: VideoStream, boxes: Boxes) -> Crop | None:
    """None where the whole picture is shown. Players ignore a region that does not lie within it."""
    try:
        crop = _pixel_crop(source, stream) if format == "matroska" else _clean_aperture(boxes[b"stsd"])
    except (StopIteration, KeyError, ZeroDivisionError, struct.error):
        return None
    if crop is None or (crop.width, crop.height) == crop.whole:
        return None
    fits = (
        0 <= crop.x < crop.x + crop.width <= crop.whole[0]
        and 0 <= crop.y < crop.y + crop.height <= crop.whole[1]
    )
    return crop if fits else None


def _clean_aperture(descriptions: memoryview) -> Crop | None:
    _, first = next(boxes_in(descriptions[8:]))
    whole = struct.unpack_from(">2H", first, _SIZE_AT)
    inner = islice(boxes_in(first[_BOXES_AT:]), _MAX_CHILDREN)
    terms = struct.unpack_from(">4IiIiI", next(box for kind, box in inner if kind == b"clap"))
    width, height, across, down = map(Fraction, terms[::2], terms[1::2])
    # The offsets lead from the picture's centre to the region's.
    left, top = (whole[0] - width) / 2 + across, (whole[1] - height) / 2 + down
    return Crop(whole, int(left), int(top), round(width), round(height))


def _pixel_crop(source: ByteSource, stream: VideoStream) -> Crop | None:
    videos = (video for track in track_entries(source) for video in find_elements(source, *track, _VIDEO))
    number = [other.index for other in stream.container.streams.video].index(stream.index)
    values = {
        kind: int.from_bytes(source.read_at(start, min(stop - start, 8)))
        for kind, start, stop in header_elements(source, *next(islice(videos, number, None)))
    }
    left, top, right, bottom = (values.get(side, 0) for side in (_LEFT, _TOP, _RIGHT, _BOTTOM))
    whole = values[_WIDTH], values[_HEIGHT]
    width, height = whole[0] - left - right, whole[1] - top - bottom
    shown = values.get(_DISPLAY_WIDTH, width), values.get(_DISPLAY_HEIGHT, height)
    # Editors that add a crop often leave the display size of the whole picture, and mean square pixels.
    aspect = Fraction(1) if shown == whole else Fraction(shown[0] * height, shown[1] * width)
    return Crop(whole, left, top, width, height, aspect)
