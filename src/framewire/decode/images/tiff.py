"""TIFFs of floats, wide integers or 16-bit grey with alpha, which Pillow refuses or does not scale."""

import io
import struct
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from framewire.decode.context import ReadContext
from framewire.decode.images import samples
from framewire.decode.images.picture import Picture, from_numbers
from framewire.decode.images.pillow import as_file, decoded, read_whole
from framewire.decode.pixels.rgb16 import widened
from framewire.sources.base import ByteSource

_KINDS = {1: "u", 2: "i", 3: "f"}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_DIFFERENCES, _FLOAT_DIFFERENCES = 2, 3
_PLANAR, _PREMULTIPLIED, _STRAIGHT = 2, 1, 2
_LONG = 4


def read(context: ReadContext, source: ByteSource) -> Picture:
    tags = _tags(source)
    bits, kind = _first(tags, Base.BitsPerSample, 1), _KINDS.get(_first(tags, Base.SampleFormat, 1), "u")
    if bits > 16 or (bits == 16 and (kind != "u" or tags.get(Base.SamplesPerPixel) == 2)):
        return _of_numbers(context, read_whole(source), tags, np.dtype(f"{kind}{bits // 8}"))
    image = decoded(context, source, "tiff")
    info = image.info
    is_inverted = tags.get(Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    if image.mode.startswith("I;16") and (bits < 16 or is_inverted):
        values = np.asarray(image)
        grey = samples.to_bytes(values, (1 << bits) - 1)
        image = Image.fromarray(~grey if is_inverted else grey)
        words = widened(values[..., None], bits)
        return Picture(context, image, info, words=lambda: ~words if is_inverted else words)
    is_straight = _first(tags, Base.ExtraSamples, 0) != _PREMULTIPLIED
    if bits == 16 and image.mode in ("RGB", "RGBA") and is_straight and tags.get(Base.Orientation, 1) == 1:
        return Picture(context, image, info, words=partial(_rgb_words, context, source, tags))
    return Picture(context, image, info)


def _rgb_words(context: ReadContext, source: ByteSource, tags: Any) -> NDArray[np.uint16]:
    return _values(context, read_whole(source), tags, np.dtype(np.uint16), 3).astype(np.uint16)


def _tags(source: ByteSource) -> Any:
    file = as_file(source)
    header = file.read(8)
    tags = TiffImagePlugin.ImageFileDirectory_v2(header + file.read(8 * (b"+" in header[2:4])))
    file.seek(tags.next)
    tags.load(file)
    return tags


def _first(tags: Mapping[int, Any], name: int, default: int) -> int:
    return int(np.ravel(tags.get(name, default))[0])


def _of_numbers(context: ReadContext, data: bytes, tags: Any, dtype: np.dtype[Any]) -> Picture:
    width, height, count = tags[Base.ImageWidth], tags[Base.ImageLength], tags.get(Base.SamplesPerPixel, 1)
    context.limits.check_frame_size(width, height)
    photometric = tags.get(Base.PhotometricInterpretation, _BLACK_IS_ZERO)
    if photometric > _RGB:
        raise ValueError("the samples are neither grey nor RGB")
    colors, extra = 3 if photometric == _RGB else 1, _first(tags, Base.ExtraSamples, 0)
    is_scaled = dtype == np.uint16
    may_be_alpha = count == colors + 1 and (colors == 3 or is_scaled) and Base.ExtraSamples not in tags
    used = colors + (extra in (_PREMULTIPLIED, _STRAIGHT) or may_be_alpha)
    values = _values(context, data, tags, dtype, used)
    image = samples.to_image(samples.to_bytes(values, 65535)) if is_scaled else from_numbers(context, values)
    if extra == _PREMULTIPLIED:
        image = Image.frombytes(image.mode[:-1] + "a", image.size, image.tobytes())
    if photometric == _WHITE_IS_ZERO and image.mode == "L":
        image = Image.fromarray(~np.asarray(image))
    image.getexif()[Base.Orientation] = tags.get(Base.Orientation, 1)
    picture = Picture(context, image, {"icc_profile": tags.get(Base.InterColorProfile)})
    if is_scaled and extra != _PREMULTIPLIED:
        words = values[..., :colors].astype(np.uint16)
        picture.words = lambda: ~words if photometric == _WHITE_IS_ZERO else words
    return picture


def _values(context: ReadContext, data: bytes, tags: Any, dtype: np.dtype[Any], used: int) -> NDArray[Any]:
    """(H, W, used): the first channels."""
    planes = tags.get(Base.SamplesPerPixel, 1) if tags.get(Base.PlanarConfiguration) == _PLANAR else 1
    values = np.dstack(
        [_plane(context, data, tags, dtype, number, planes) for number in range(min(planes, used))]
    )
    return values[: tags[Base.ImageLength], : tags[Base.ImageWidth], :used]


def _plane(
    context: ReadContext, data: bytes, tags: Any, dtype: np.dtype[Any], number: int, planes: int
) -> NDArray[Any]:
    """(H, W, channels), with the padding of its tiles."""
    width, height = tags[Base.ImageWidth], tags[Base.ImageLength]
    channels, across = tags.get(Base.SamplesPerPixel, 1) // planes, 1
    if Base.TileWidth in tags:
        rows, places = tags[Base.TileLength], (tags[Base.TileOffsets], tags[Base.TileByteCounts])
        if not (rows and tags[Base.TileWidth]):
            raise ValueError("the tiles are empty")
        across, width = -(-width // tags[Base.TileWidth]), tags[Base.TileWidth]
        height = -(-height // rows) * rows * across
    else:
        rows = min(tags.get(Base.RowsPerStrip, height), height)
        places = tags[Base.StripOffsets], tags[Base.StripByteCounts]
    context.limits.check_frame_size(width * -(-channels // 4), height)
    share = len(places[0]) // planes
    offsets, sizes = (place[number * share :][:share] for place in places)
    if share * rows < height:
        raise EOFError("strips are missing")
    layout = {
        Base.ImageWidth: [width * channels * dtype.itemsize],
        Base.ImageLength: [height],
        Base.BitsPerSample: [8],
        Base.Compression: [tags.get(Base.Compression, 1)],
        Base.PhotometricInterpretation: [_BLACK_IS_ZERO],
        Base.StripOffsets: offsets,
        Base.RowsPerStrip: [rows],
        Base.StripByteCounts: sizes,
    }
    # Told that the strips or tiles hold grey bytes, Pillow undoes any compression.
    raw = np.asarray(Image.open(io.BytesIO(_relabelled(data, layout)), formats=["TIFF"]))
    values = _undo_predictor(raw, dtype.newbyteorder("<" if data[:1] == b"I" else ">"), channels, tags)
    if across > 1:
        values = values.reshape(-1, across, rows, width, channels).swapaxes(1, 2)
    return values.reshape(-1, across * width, channels)


def _relabelled(data: bytes, tags: Mapping[Any, Sequence[int]]) -> bytes:
    """The file, with one directory that holds just these tags."""
    entries, lists = b"", b""
    for name, values in tags.items():
        packed = struct.pack(f"<{len(values)}I", *values)
        place = packed if len(values) == 1 else struct.pack("<I", len(data) + len(lists))
        entries += struct.pack("<HHI", name, _LONG, len(values)) + place
        lists += packed
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"".join((b"II*\0", struct.pack("<I", len(data) + len(lists)), data[8:], lists, directory))


def _undo_predictor(raw: NDArray[np.uint8], dtype: np.dtype[Any], channels: int, tags: Any) -> NDArray[Any]:
    rows, predictor = len(raw), tags.get(Base.Predictor)
    if predictor == _FLOAT_DIFFERENCES:
        # A row holds the highest bytes of all its samples, then the next, each less the one a pixel before.
        by_rank = raw.reshape(rows, -1, channels).cumsum(1, np.uint8).reshape(rows, dtype.itemsize, -1)
        return by_rank.swapaxes(1, 2).copy().view(dtype.newbyteorder(">")).reshape(rows, -1, channels)
    if predictor == _DIFFERENCES:
        steps = raw.view(f"{dtype.str[0]}u{dtype.itemsize}").reshape(rows, -1, channels)
        return steps.cumsum(1, f"u{dtype.itemsize}").view(dtype.newbyteorder("="))
    return raw.view(dtype).reshape(rows, -1, channels)
