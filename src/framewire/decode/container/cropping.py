"""The part of a picture that a container says to show: MP4's clean aperture, and Matroska's `PixelCrop`."""

import struct
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from av.video.stream import VideoStream

from framewire.decode.container.boxes import boxes
from framewire.decode.container.matroska import element
from framewire.sources.base import ByteSource

# A header has no more boxes or elements than this on one level.
_MAX_CHILDREN = 256
# From the start of a video sample description's content.
_SIZE_AT, _BOXES_AT = 24, 78

_SEGMENT, _CLUSTER, _TRACKS, _TRACK, _VIDEO = 0x18538067, 0x1F43B675, 0x1654AE6B, 0xAE, 0xE0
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


def stated_crop(source: ByteSource, format: str, stream: VideoStream) -> Crop | None:
    """None where the whole picture is shown. Players ignore a region that does not lie within it."""
    try:
        crop = _READERS[format](source, stream) if format in _READERS else None
    except (StopIteration, KeyError, ZeroDivisionError, struct.error):
        return None
    if crop is None or (crop.width, crop.height) == crop.whole:
        return None
    fits = (
        0 <= crop.x < crop.x + crop.width <= crop.whole[0]
        and 0 <= crop.y < crop.y + crop.height <= crop.whole[1]
    )
    return crop if fits else None


def _clean_aperture(source: ByteSource, stream: VideoStream) -> Crop | None:
    def children(start: int, stop: int) -> Iterator[tuple[bytes, int, int]]:
        return islice(boxes(source.read_at, start, min(stop, source.size)), _MAX_CHILDREN)

    def find(place: tuple[int, int], *path: bytes) -> tuple[int, int]:
        for kind in path:
            place = next(box[1:] for box in children(*place) if box[0] == kind)
        return place

    tracks = (box[1:] for box in children(*find((0, source.size), b"moov")) if box[0] == b"trak")
    start, stop = find(next(islice(tracks, stream.index, None)), b"mdia", b"minf", b"stbl", b"stsd")
    _, start, stop = next(children(start + 8, stop))
    whole = struct.unpack(">2H", source.read_at(start + _SIZE_AT, 4))
    terms = struct.unpack(">4IiIiI", source.read_at(find((start + _BOXES_AT, stop), b"clap")[0], 32))
    width, height, across, down = map(Fraction, terms[::2], terms[1::2])
    # The offsets lead from the picture's centre to the region's.
    left, top = (whole[0] - width) / 2 + across, (whole[1] - height) / 2 + down
    return Crop(whole, int(left), int(top), round(width), round(height))


def _pixel_crop(source: ByteSource, stream: VideoStream) -> Crop | None:
    def children(at: int, stop: int) -> Iterator[tuple[int, int, int]]:
        for _ in range(_MAX_CHILDREN):
            kind, start, size = element(source, at)
            if at >= min(stop, source.size) or kind == _CLUSTER:
                return
            yield kind, start, start + size
            at = start + size

    def find(start: int, stop: int, wanted: int) -> Iterator[tuple[int, int]]:
        return (child[1:] for child in children(start, stop) if child[0] == wanted)

    # A live recording states no size for its segment.
    segment, _ = next(find(0, source.size, _SEGMENT))
    tracks = find(*next(find(segment, source.size, _TRACKS)), _TRACK)
    videos = (video for track in tracks for video in find(*track, _VIDEO))
    number = [other.index for other in stream.container.streams.video].index(stream.index)
    values = {
        kind: int.from_bytes(source.read_at(start, min(stop - start, 8)))
        for kind, start, stop in children(*next(islice(videos, number, None)))
    }
    left, top, right, bottom = (values.get(side, 0) for side in (_LEFT, _TOP, _RIGHT, _BOTTOM))
    whole = values[_WIDTH], values[_HEIGHT]
    width, height = whole[0] - left - right, whole[1] - top - bottom
    shown = values.get(_DISPLAY_WIDTH, width), values.get(_DISPLAY_HEIGHT, height)
    # Editors that add a crop often leave the display size of the whole picture, and mean square pixels.
    aspect = Fraction(1) if shown == whole else Fraction(shown[0] * height, shown[1] * width)
    return Crop(whole, left, top, width, height, aspect)


_READERS = {"mov": _clean_aperture, "matroska": _pixel_crop}
