"""BMP: the colour profile, and channels of any width, which Pillow knows only a few layouts of."""

import struct

import numpy as np
from PIL import Image

from framewire.decode.context import ReadContext
from framewire.decode.images import samples
from framewire.decode.images.picture import Picture
from framewire.decode.images.pillow import decoded, unless_refused
from framewire.sources.base import ByteSource

_FILE_HEADER, _WITH_ALPHA, _VERSION_5 = 14, 56, 124
_MASKS, _ALPHA_MASKS = 3, 6
_MAX_PROFILE_BYTES = 16 << 20


def read(context: ReadContext, source: ByteSource) -> Picture:
    tags = {"icc_profile": profile_of(source)}
    with unless_refused():
        return Picture(context, decoded(context, source, "bmp"), tags)
    return Picture(context, _by_masks(context, source), tags)


def profile_of(source: ByteSource) -> bytes | None:
    header = source.read_at(_FILE_HEADER, _VERSION_5)
    if header[0] != _VERSION_5 or header[56:60] != b"DEBM":
        return None
    offset, size = struct.unpack_from("<II", header, 112)
    return source.read_at(min(_FILE_HEADER + offset, source.size), min(size, _MAX_PROFILE_BYTES))


def _by_masks(context: ReadContext, source: ByteSource) -> Image.Image:
    header = source.read_at(_FILE_HEADER, _VERSION_5)
    size, width, height, bits, compression = struct.unpack_from("<Iii2xHI", header)
    if compression not in (_MASKS, _ALPHA_MASKS) or bits not in (16, 32) or width <= 0 or not height:
        raise ValueError("the pixels are not told by masks")
    context.limits.check_frame_size(width, abs(height))
    masks = struct.unpack_from(
        "<4I" if size >= _WITH_ALPHA or compression == _ALPHA_MASKS else "<3I", header, 40
    )
    start, stride = int.from_bytes(source.read_at(10, 4), "little"), -(-width * bits // 32) * 4
    data = source.read_at(min(start, source.size), stride * abs(height))
    # Rows are stored from the bottom up, unless the height is negative.
    pixels = np.frombuffer(data, f"<u{bits // 8}").reshape(abs(height), stride * 8 // bits)
    pixels = pixels[:: -1 if height > 0 else 1, :width].astype(np.uint32)
    masks = masks if masks[-1] else masks[:3]
    return Image.fromarray(np.dstack([samples.to_bytes(pixels & mask, mask or 1) for mask in masks]))
