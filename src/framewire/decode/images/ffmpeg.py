"""Stills that only FFmpeg decodes. Each of its decoders takes a whole file as one packet."""

import errno
import re
import struct
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray
from PIL import Image

from framewire._core import pyav
from framewire.decode.context import ReadContext
from framewire.decode.images import samples
from framewire.decode.images.picture import Picture, from_numbers
from framewire.decode.pixels.scalers import planes_of
from framewire.decode.pixels.tonemap import light_to_srgb
from framewire.errors import LimitExceeded

# OpenEXR and Radiance hold linear light, in which 1 is white.
_LINEAR = ("exr", "hdr")
# These decoders make up the end of a row that is cut, and only then do further bytes matter.
_RUN_LENGTH, _FILLER = ("hdr", "sgi"), b"\xff" * 4096
_EXR_ATTRIBUTE = re.compile(rb"[^\0]{1,255}\0[^\0]{1,255}\0(.{4})", re.DOTALL)


def read(context: ReadContext, data: bytes, kind: str) -> Picture:
    if kind == "pfm":
        return _read_pfm(context, data)
    if kind == "exr":
        _check_exr_chunks(context, data)
    values = decoded(context, data, kind)
    if kind in _RUN_LENGTH and not np.array_equal(values, decoded(context, data + _FILLER, kind)):
        raise EOFError("the last row stops short")
    if values.dtype == np.uint8:
        return Picture(context, Image.fromarray(values), {})
    if kind not in _LINEAR:
        return Picture(context, from_numbers(context, values), {})
    values = np.nan_to_num(values.astype(np.float32)).clip(0, 1)
    if values.shape[2] in (2, 4):
        # OpenEXR's colours are premultiplied.
        color, alpha = values[..., :-1], values[..., -1:]
        values = np.dstack((light_to_srgb((color / alpha.clip(min=1e-6)).clip(max=1)), alpha))
    else:
        values = light_to_srgb(values)
    return Picture(context, samples.to_image(samples.to_bytes(values, 1)), {})


def decoded(context: ReadContext, data: bytes, codec: str) -> NDArray[Any]:
    """(H, W, channels): floats as they are stored, and anything else as bytes of RGB or RGBA."""
    decoder = av.CodecContext.create(codec, "r")
    decoder.options["err_detect"] = "explode"
    frame = decode_one(context, decoder, av.Packet(data))
    if (floats := _floats(frame)) is not None:
        return floats
    has_alpha = any(part.is_alpha for part in frame.format.components)
    return convert(frame, "rgba" if has_alpha else "rgb24").to_ndarray()


def _check_exr_chunks(context: ReadContext, data: bytes) -> None:
    """FFmpeg leaves the rows of a missing chunk black. A table of their offsets follows the headers."""
    has_parts, is_tiled, at = data[5] & 0x10, data[5] & 0x02, 8
    while data[at]:
        while attribute := _EXR_ATTRIBUTE.match(data, at):
            context.deadline.check()
            at = attribute.end() + int.from_bytes(attribute[1], "little")
        at += 1
        if not has_parts:
            break
    else:
        at += 1
    # A chunk's size comes after its part's number, and its row or its tile's four numbers.
    skips, first = (8, 20) if has_parts else (16,) if is_tiled else (4,), len(data)
    while at < first:
        context.deadline.check()
        (offset,) = struct.unpack_from("<Q", data, at)
        at, first = at + 8, min(first, offset)
        starts = [offset + skip + 4 for skip in skips]
        if offset < at or not any(
            0 < int.from_bytes(data[start - 4 : start], "little") <= len(data) - start for start in starts
        ):
            raise EOFError("a chunk is missing")


def _read_pfm(context: ReadContext, data: bytes) -> Picture:
    """FFmpeg gives these rows with a negative stride, which PyAV's buffers do not follow."""
    header = re.match(rb"PF\s+([1-9]\d*)\s+([1-9]\d*)\s+(\S+)\s", data)
    if header is None:
        raise ValueError("the header is broken")
    width, height = int(header[1]), int(header[2])
    context.limits.check_frame_size(width, height)
    # The sign of the scale tells the byte order, and the bottom row comes first.
    floats = np.frombuffer(data, "<f4" if float(header[3]) < 0 else ">f4", width * height * 3, header.end())
    image = from_numbers(context, floats.reshape(height, width, 3)[::-1])
    return Picture(context, image, {})


def decode_one(context: ReadContext, decoder: Any, packet: Any) -> av.VideoFrame:
    decoder.thread_count = 1
    if most := context.limits.max_frame_pixels:
        # FFmpeg counts the padding too, so the exact check is made on the frame.
        decoder.options["max_pixels"] = str(min(2 * int(most) + 65536, 2**31 - 1))
    try:
        frame: av.VideoFrame = (decoder.decode(packet) or decoder.decode(None))[0]
    except av.FFmpegError as exc:
        if most and exc.errno == errno.EINVAL:
            raise LimitExceeded(
                f"The picture's size is not valid, or more than max_frame_pixels allows ({most:,}). Use a "
                "smaller one, or raise the limit."
            ) from exc
        raise ValueError("the picture does not decode") from exc
    context.limits.check_frame_size(frame.width, frame.height)
    return frame


def convert(frame: av.VideoFrame, format: str) -> av.VideoFrame:
    return pyav.Scaler().convert(frame, (frame.width, frame.height), format, Interpolation.BICUBIC)


def _floats(frame: av.VideoFrame) -> NDArray[Any] | None:
    """(H, W, channels). swscale would clip them."""
    layout = re.fullmatch(r"(?:gbra?p|gray)f(16|32)le", frame.format.name)
    return None if layout is None else np.dstack(planes_of(frame, f"<f{int(layout[1]) // 8}"))
