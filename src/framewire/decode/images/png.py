"""PNG and APNG: the chunks that Pillow passes over, and those that it stumbles on."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framewire.decode.context import ReadContext
from framewire.decode.images import colors, samples
from framewire.decode.images.animation import Animation, Disposal, Layer
from framewire.decode.images.picture import FLAWED, Picture, note_repair
from framewire.decode.images.pillow import decoded, open_image, unless_refused
from framewire.decode.pixels.tonemap import HDR_TRANSFERS, SRGB, TO_BT709
from framewire.sources.base import ByteSource

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
# The chunks before the pixels that change how they look, with their lengths where those are fixed.
_LENGTHS = {
    b"IHDR": 13, b"acTL": 8, b"cICP": 4, b"sRGB": 1, b"gAMA": 4, b"cHRM": 32,
    b"PLTE": None, b"tRNS": None, b"iCCP": None, b"eXIf": None,
}  # fmt: skip
_MAX_HEADER_BYTES = 16 << 20
_TRANSFERS = (*colors.BT709_TRANSFERS, *colors.CURVES, SRGB, *HDR_TRANSFERS)
_DISPOSALS = {0: Disposal.KEEP, 1: Disposal.CLEAR, 2: Disposal.RESTORE}
# How long browsers show a frame that asks for no time.
_DEFAULT_SECONDS = 0.1


class _Chunk(NamedTuple):
    kind: bytes
    start: int
    stop: int


class Png:
    def __init__(self, context: ReadContext, source: ByteSource) -> None:
        self._context, self._source = context, source
        self._header: dict[bytes, bytes] = {}
        self._controls: list[bytes] = []
        for chunk in self._chunks():
            if chunk.kind == b"IDAT":
                break
            self._controls += [chunk.kind] if chunk.kind in (b"acTL", b"fcTL") else []
            size = chunk.stop - chunk.start
            if chunk.kind in _LENGTHS and chunk.kind not in self._header and size <= _MAX_HEADER_BYTES:
                if _LENGTHS[chunk.kind] in (None, size) and (content := self._checked(chunk)) is not None:
                    self._header[chunk.kind] = content
                else:
                    note_repair(context, f"the {chunk.kind.decode()} chunk is broken, and was ignored")
        width, height, self._bits, self._color_type = struct.unpack_from(">IIBB", self._header[b"IHDR"])
        self._size = width, height
        context.limits.check_frame_size(width, height)
        self._tags, self._has_no_delay = self._color_tags(), False

    def still(self) -> Picture:
        """The picture that a program shows if it knows nothing of animation."""
        if b"acTL" not in self._header:
            with unless_refused():
                return self._picture(self._source)
        parts = [chunk for chunk in self._chunks() if chunk.kind == b"IDAT"]
        checked = [self._checked(part) for part in parts]
        data = b"".join(self._content(part) for part in parts)
        if b"acTL" not in self._header:
            note_repair(self._context, FLAWED)
        with unless_refused():
            return self._picture(self._file(self._size, data))
        if None in checked:
            raise ValueError("the pixels are damaged")
        # The bytes are as they were written, so it is zlib's checksum of them that is wrong.
        return self._picture(self._file(self._size, data[:-4]))

    def animation(self, most: int | None = None) -> Animation | None:
        """The `most` first frames, or None where there is no animation that a browser plays."""
        stated = int.from_bytes(self._header.get(b"acTL", b"")[:4])
        if not 0 < stated < 1 << 31:
            return None
        layers: list[Layer] = []
        has_end = False
        with suppress(ValueError):
            for layer in self._layers():
                layers.append(layer)
                if len(layers) in (stated, most):
                    break
            has_end = True
        is_cut = not has_end and len(layers) not in (stated, most)
        animation = Animation(self._context, self._size, layers, is_cut=is_cut)
        return None if all(animation.lost) else animation

    def is_plain_still(self) -> bool:
        """Whether Pillow keeps all that bears on how it looks."""
        is_keyed = b"tRNS" in self._header and self._bits < 8 and self._color_type == _GREY
        # Pillow heeds these after the pixels too, and browsers do not.
        late = {chunk.kind for chunk in self._chunks()} & _LENGTHS.keys() - self._header.keys() - {b"eXIf"}
        return self._bits < 16 and not (is_keyed or late or self._header.keys() & {b"cICP", b"acTL"})

    def is_plain_video(self, animation: Animation) -> bool:
        """Whether FFmpeg, which decodes on several threads, plays these frames as a browser does."""
        layers = animation.layers
        is_opaque = layers[0].covers((0, 0, *self._size)) and layers[0].disposal is Disposal.KEEP
        is_opaque = is_opaque and all(layer.disposal is not Disposal.CLEAR for layer in layers)
        return (
            self._bits == 8
            and (self._color_type == _RGBA or (self._color_type == _RGB and is_opaque))
            and not self._header.keys() & {b"tRNS", b"eXIf", b"iCCP", b"cICP", b"gAMA"}
            and self._controls == [b"acTL", b"fcTL"]
            and not (self._has_no_delay or animation.damage() or self._context.report.repairs)
            and self._source.read_at(self._source.size - 8, 4) == b"IEND"
        )

    def _layers(self) -> Iterator[Layer]:
        """Raises ValueError where the frames stop before the file's end chunk."""
        control, expected = None, 0
        parts: list[_Chunk] = []
        for chunk in self._chunks():
            if chunk.kind in (b"fcTL", b"IEND") and control is not None and parts:
                yield self._layer(control, parts)
                control = None
            if chunk.kind == b"IEND":
                return
            if chunk.kind in (b"fcTL", b"fdAT"):
                if int.from_bytes(self._source.read_at(chunk.start, 4)) != expected:
                    break
                expected += 1
            if chunk.kind == b"fcTL":
                control, parts = self._checked(chunk), []
                if control is None:
                    break
            elif chunk.kind in (b"IDAT", b"fdAT") and control is not None:
                parts.append(chunk)
        if control is not None and parts and self._inflates(parts):
            yield self._layer(control, parts)
        raise ValueError("the frames stop short")

    def _layer(self, control: bytes, parts: list[_Chunk]) -> Layer:
        if len(control) != 26:
            raise ValueError("a frame's header is broken")
        width, height, x, y, ticks, rate, disposal, blends = struct.unpack(">4x4I2H2B", control)
        if not (
            0 < width <= self._size[0] - x and 0 < height <= self._size[1] - y and disposal in _DISPOSALS
        ):
            raise ValueError("a frame's header is broken")
        self._has_no_delay |= not ticks
        return Layer(
            (x, y, x + width, y + height),
            ticks / (rate or 100) or _DEFAULT_SECONDS,
            _DISPOSALS[disposal],
            bool(blends) and (self._color_type & 4 > 0 or b"tRNS" in self._header),
            lambda: self._picture(self._file((width, height), b"".join(map(self._content, parts)))),
            all(self._checked(part) is not None for part in parts),
        )

    def _inflates(self, parts: list[_Chunk]) -> bool:
        """Whether the compressed pixels come to their end."""
        inflater, data = zlib.decompressobj(), b"".join(map(self._content, parts))
        with suppress(zlib.error):
            while data and not inflater.eof:
                self._context.deadline.check()
                inflater.decompress(data, 1 << 24)
                data = inflater.unconsumed_tail
        return inflater.eof

    def _chunks(self) -> Iterator[_Chunk]:
        at = len(_SIGNATURE)
        while (head := self._source.read_at(at, 8))[4:].isalpha() and len(head) == 8:
            self._context.deadline.check()
            stop = min(at + 8 + int.from_bytes(head[:4]), self._source.size)
            yield _Chunk(head[4:], at + 8, stop)
            at = min(stop + 4, self._source.size)
            if head[4:] == b"IEND":
                return

    def _content(self, chunk: _Chunk) -> bytes:
        return self._source.read_at(chunk.start, chunk.stop - chunk.start)[4 * (chunk.kind == b"fdAT") :]

    def _checked(self, chunk: _Chunk) -> bytes | None:
        """The content, unless it disagrees with as much of its checksum as the file has."""
        size = chunk.stop - chunk.start
        data = self._source.read_at(chunk.start, size + 4)
        content = data[:size]
        return (
            content
            if zlib.crc32(content, zlib.crc32(chunk.kind)).to_bytes(4).startswith(data[size:])
            else None
        )

    def _file(self, size: tuple[int, int], data: bytes) -> bytes:
        """A PNG with nothing but these compressed pixels, and what is needed to read and turn them."""
        kept: dict[bytes, bytes] = {
            kind: self._header[kind] for kind in (b"PLTE", b"eXIf") if kind in self._header
        }
        chunks: dict[bytes, bytes] = {
            b"IHDR": struct.pack(">II", *size) + self._header[b"IHDR"][8:],
            **kept,
            b"IDAT": data,
            b"IEND": b"",
        }
        return _SIGNATURE + b"".join(
            len(content).to_bytes(4) + kind + content + zlib.crc32(content, zlib.crc32(kind)).to_bytes(4)
            for kind, content in chunks.items()
        )

    def _picture(self, file: ByteSource | bytes) -> Picture:
        image = decoded(self._context, file, "png")
        image.info.pop("transparency", None)
        is_deep = self._bits == 16 and self._color_type in (_RGB, _RGBA)
        deep = partial(_sixteen_bits, self._context, file, image)
        clear = self._header.get(b"tRNS", b"")
        if self._color_type == _PALETTE and clear:
            image.info["transparency"] = clear[:256]
        elif (self._color_type, len(clear)) in ((_GREY, 2), (_RGB, 6)):
            top = (1 << self._bits) - 1
            key = (np.frombuffer(clear, ">u2") & top).tolist()
            if is_deep:
                image = image.copy()
                image.putalpha(Image.fromarray((deep() != key).any(axis=2)))
            else:
                # Pillow has scaled grey of fewer bits up to 8.
                image.info["transparency"] = tuple(key) if len(key) > 1 else key[0] * max(1, 255 // top)
        words = deep if is_deep else None
        if (self._bits, self._color_type) == (16, _GREY_ALPHA):
            words = partial(_grey_words, self._context, file)
        return Picture(
            self._context,
            image,
            self._tags,
            lambda: samples.to_planes(deep()) if is_deep else None,
            words=words,
        )

    def _color_tags(self) -> dict[str, Any]:
        header = self._header
        primaries, transfer, matrix, is_full = header.get(b"cICP", bytes(4))
        if primaries in colors.PRIMARIES and transfer in _TRANSFERS and (matrix, is_full) == (0, 1):
            # Browsers take BT.709's transfer for sRGB in an AVIF, but for a display's gamma here.
            if transfer in colors.BT709_TRANSFERS and primaries not in TO_BT709:
                return {"gamma": 1 / 2.4, "chromaticity": colors.PRIMARIES[primaries]}
            return colors.nclx(primaries, transfer)
        tags: dict[str, Any] = {}
        if b"iCCP" in header:
            tags["icc_profile"] = packed = header[b"iCCP"].partition(b"\0")[2]
            with suppress(zlib.error):
                tags["icc_profile"] = zlib.decompressobj().decompress(packed[1:], _MAX_HEADER_BYTES)
        if b"sRGB" in header:
            tags["srgb"] = header[b"sRGB"][0]
        if b"gAMA" in header:
            tags["gamma"] = int.from_bytes(header[b"gAMA"]) / 100_000
        if b"cHRM" in header:
            tags["chromaticity"] = tuple(value / 100_000 for value in struct.unpack(">8I", header[b"cHRM"]))
        return tags


def _grey_words(context: ReadContext, file: ByteSource | bytes) -> NDArray[np.uint16]:
    """Of grey with alpha. Told that the four bytes of a pixel are RGBA, Pillow keeps them all."""
    image: Any = open_image(context, file, "png")
    image.tile = [tile._replace(args="RGBA") for tile in image.tile]
    return np.asarray(image).view(">u2")[..., :1].astype(np.uint16)


def _sixteen_bits(context: ReadContext, file: ByteSource | bytes, high: Image.Image) -> NDArray[np.uint16]:
    """Pillow keeps the high byte of each sample. Told the other byte order, it keeps the low one."""
    low: Any = open_image(context, file, "png")
    low.tile = [tile._replace(args=f"{low.mode};16L") for tile in low.tile]
    whole: NDArray[np.uint16] = np.asarray(high)[..., :3].astype(np.uint16) << 8 | np.asarray(low)[..., :3]
    return whole
