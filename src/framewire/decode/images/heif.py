"""AVIF and HEIC: what their boxes state and Pillow passes over, and their samples beyond 8 bits."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import av
import numpy as np
from PIL import Image

from framewire._core import pyav
from framewire.decode.container.boxes import boxes, children
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.images import colors, ffmpeg, samples
from framewire.decode.images.picture import FAILURES, FLAWED, Box, Picture, note_repair
from framewire.decode.images.pillow import as_file, open_image, read_whole, unless_refused
from framewire.decode.pixels.scalers import planes_of
from framewire.decode.pixels.tonemap import Planes
from framewire.errors import InvalidMedia
from framewire.sources.base import ByteSource

_MAX_HEADER_BYTES = 64 << 20
_UNSPECIFIED, _BT601 = 2, 6
_HIGH_DEPTH = 0x40
# In a sequence: alpha, a profile, a turn, a mirror or a crop.
_BEYOND_VIDEO = re.compile(rb"auxC|auxl|colrprof|colrrICC|irot|imir|clap")
# The entries of EXIF and XMP in the list of items.
_METADATA_ITEM = re.compile(rb"(?<=infe\x02.{7})(Exif|mime)", re.DOTALL)


def read_heic(context: ReadContext, source: ByteSource) -> Picture:
    import pillow_heif

    # Registering its opener would change Pillow for the whole program. libheif crops and turns by itself.
    heif = pillow_heif.open_heif(as_file(source))
    context.limits.check_frame_size(*heif.size)
    data = heif.data
    image = Image.frombytes(heif.mode, heif.size, data, "raw", heif.mode, heif.stride)

    def deep() -> Planes | None:
        bits = heif.info["bit_depth"]
        if bits <= 8 or heif.mode == "RGBa":
            return None
        # It has to outlive the array: in older versions the buffer does not keep its owner.
        owner = pillow_heif.open_heif(as_file(source), convert_hdr_to_8bit=False)
        values = np.asarray(owner)
        return samples.to_planes(values[:, : image.width], (1 << 16) - (1 << 16 - bits))

    return Picture(context, image, heif.info, deep)


class Avif:
    def __init__(self, context: ReadContext, source: ByteSource) -> None:
        self._context, self._source = context, source
        self._headers = {
            kind: source.read_at(start, min(stop, start + _MAX_HEADER_BYTES) - start)
            for kind, start, stop in _header_boxes(source)
        }
        self._meta = dict(children(memoryview(self._headers.get(b"meta", b""))[4:]))
        self._primary, self._tiles = 0, [0]
        self._properties: dict[bytes, bytes] = {}
        with suppress(*FAILURES):
            self._primary = int.from_bytes(self._meta[b"pitm"][4:])
            self._tiles = self._tiles_of(self._primary)
            # A grid leaves some properties to its tiles.
            self._properties = self._properties_of(self._tiles[0]) | self._properties_of(self._primary)
        if stated := re.search(rb"colr(nclx.{7})", self._headers.get(b"moov", b""), re.DOTALL):
            self._properties.setdefault(b"nclx", stated[1][4:])

    def is_plain_video(self) -> bool:
        """Whether a sequence states nothing that only Pillow's way would heed."""
        space = colors.of_numbers(*self._stated()[:2])
        return not (
            isinstance(space, colors.Calibrated) or any(map(_BEYOND_VIDEO.search, self._headers.values()))
        )

    def open(self) -> Image.Image:
        with unless_refused():
            return open_image(self._context, self._source, "avif")
        image = open_image(self._context, _METADATA_ITEM.sub(b"free", read_whole(self._source)), "avif")
        note_repair(self._context, FLAWED)
        return image

    def picture(self, image: Image.Image) -> Picture:
        """`image` is what `open` gave, at any frame."""
        is_deep = bool(self._properties.get(b"av1C", bytes(3))[2] & _HIGH_DEPTH)
        numbers = self._stated()[:2]
        is_still = b"moov" not in self._headers
        if is_still and is_deep and b"nclx" not in self._properties:
            with suppress(InvalidMedia, *FAILURES):
                numbers = pyav.color_tags(next(self._frames()))
        tags = image.info | colors.nclx(*numbers)
        # Mapping HDR magnifies even the rounding of 8-bit YUV to 8-bit RGB.
        wants_deep = is_still and (is_deep or colors.is_hdr(colors.of_numbers(*numbers)))
        deep = partial(self._deep, image.size) if wants_deep else lambda: None
        return Picture(self._context, image, tags, deep, self._crop(*image.size))

    def durations(self) -> list[float]:
        with Demuxer(self._source, self._context.deadline) as demuxer:
            track = max(demuxer.container.streams.video, key=lambda stream: stream.frames)
            tick = pyav.fraction(track.time_base) or 0
            return [float((packet.duration or 1) * tick) for packet in demuxer.packets(track)]

    def _stated(self) -> tuple[int, ...]:
        """Primaries, transfer, matrix, and a flag for the full range in the top bit."""
        stated = self._properties.get(b"nclx", b"")
        return struct.unpack_from(">HHHB", stated) if len(stated) >= 7 else (_UNSPECIFIED,) * 3

    def _crop(self, width: int, height: int) -> Box | None:
        """The clean aperture: a size, and its centre's offset from the picture's, as fractions."""
        with suppress(*FAILURES):
            parts = struct.unpack(">4IiIiI", self._properties[b"clap"])
            across, down, x, y = (top / bottom for top, bottom in zip(parts[::2], parts[1::2], strict=True))
            left, top = int(x + (width - across) / 2), int(y + (height - down) / 2)
            right, bottom = left + round(across), top + round(down)
            if 0 <= left < right <= width and 0 <= top < bottom <= height:
                return left, top, right, bottom
        return None

    def _deep(self, size: tuple[int, int]) -> Planes | None:
        """The picture by FFmpeg, converted to RGB as a video's frame is."""
        width, height = size
        planes = np.empty((3, height, width), np.uint16)
        x = y = 0
        with unless_refused(), suppress(InvalidMedia, av.FFmpegError):
            for frame in self._frames():
                if len(stated := self._stated()) > 3:
                    frame.colorspace, frame.color_range = stated[2], 1 + (stated[3] >> 7)
                if frame.colorspace == _UNSPECIFIED:
                    frame.colorspace = _BT601
                tile = np.stack(planes_of(ffmpeg.convert(frame, "gbrp16le"), "<u2"))
                planes[:, y : y + frame.height, x : x + frame.width] = tile[:, : height - y, : width - x]
                x, y = (x + frame.width, y) if x + frame.width < width else (0, y + frame.height)
                if y >= height:
                    return list(planes)
        self._context.note_fallback("mapped from 8 bits, because FFmpeg could not decode the picture")
        return None

    def _frames(self) -> Iterator[av.VideoFrame]:
        """FFmpeg gives each item as a stream of one packet."""
        with Demuxer(self._source, self._context.deadline) as demuxer:
            items: dict[int, Any] = {packet.stream.id: packet for packet in demuxer.packets()}
            for tile in self._tiles:
                self._context.deadline.check()
                decoder = av.CodecContext.create(items[tile].stream.codec_context.name, "r")
                yield ffmpeg.decode_one(self._context, decoder, items[tile])

    def _tiles_of(self, item: int) -> list[int]:
        """The items that a grid is made of, row by row, or else the item itself."""
        references = self._meta.get(b"iref", memoryview(bytes(4)))
        number = ">u4" if references[0] else ">u2"
        size = np.dtype(number).itemsize
        for kind, box in children(references[4:]):
            if kind == b"dimg" and int.from_bytes(box[:size]) == item:
                return [int(tile) for tile in np.frombuffer(box[size + 2 :], number)]
        return [item]

    def _properties_of(self, item: int) -> dict[bytes, bytes]:
        """By type, but a `colr` box by the kind of colours that it holds."""
        within = dict(children(self._meta[b"iprp"]))
        listed, links = list(children(within[b"ipco"])), within[b"ipma"]
        id_bytes, link_bytes, at = 4 if links[0] else 2, 1 + (links[3] & 1), 8
        while int.from_bytes(links[at : at + id_bytes]) != item:
            at += id_bytes + 1 + links[at + id_bytes] * link_bytes
        # The top bit says whether a reader must know the property. 0 is none.
        numbers = np.frombuffer(links, f">u{link_bytes}", links[at + id_bytes], at + id_bytes + 1)
        found = [listed[number - 1] for number in (numbers << 1 >> 1).tolist() if number]
        return dict(
            (bytes(box[:4]), bytes(box[4:])) if kind == b"colr" else (kind, bytes(box)) for kind, box in found
        )


def _header_boxes(source: ByteSource) -> Iterator[tuple[bytes, int, int]]:
    return (box for box in boxes(source.read_at, 0, source.size) if box[0] in (b"meta", b"moov"))
