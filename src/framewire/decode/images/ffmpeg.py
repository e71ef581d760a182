"""Stills that only FFmpeg decodes. Each of its decoders takes a whole file as one packet."""

import errno
import re
from functools import partial
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray
from PIL import Image

from framewire._core import pyav
from framewire.decode.context import ReadContext
from framewire.decode.images import samples
from framewire.decode.images.picture import Picture, note_repair
from framewire.decode.pixels.tonemap import light_to_srgb
from framewire.errors import LimitExceeded

# OpenEXR and Radiance hold linear light, in which 1 is white.
_LINEAR = ("exr", "hdr")


def read(context: ReadContext, data: bytes, kind: str) -> Picture:
    if kind == "pfm":
        return _read_pfm(context, data)
    frame = decode_one(context, av.CodecContext.create(kind, "r"), av.Packet(data))
    floats = _floats(frame)
    if floats is None:
        has_alpha = any(part.is_alpha for part in frame.format.components)
        packed = convert(frame, "rgba" if has_alpha else "rgb24")
        return Picture(context, Image.fromarray(packed.to_ndarray()), {})
    if kind in _LINEAR:
        floats = np.nan_to_num(floats.astype(np.float32)).clip(0, 1)
        if floats.shape[2] in (2, 4):
            # OpenEXR's colours are premultiplied.
            color, alpha = floats[..., :-1], floats[..., -1:]
            floats = np.dstack((light_to_srgb((color / alpha.clip(min=1e-6)).clip(max=1)), alpha))
        else:
            floats = light_to_srgb(floats)
    return Picture(context, samples.from_numbers(floats, partial(note_repair, context)), {})


def _read_pfm(context: ReadContext, data: bytes) -> Picture:
    """FFmpeg gives these rows with a negative stride, which PyAV's buffers do not follow."""
    header = re.match(rb"PF\s+([1-9]\d*)\s+([1-9]\d*)\s+(\S+)\s", data)
    if header is None:
        raise ValueError("the header is broken")
    width, height = int(header[1]), int(header[2])
    context.limits.check_frame_size(width, height)
    # The sign of the scale tells the byte order, and the bottom row comes first.
    floats = np.frombuffer(data, "<f4" if float(header[3]) < 0 else ">f4", width * height * 3, header.end())
    image = samples.from_numbers(floats.reshape(height, width, 3)[::-1], partial(note_repair, context))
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


def planes_of(frame: av.VideoFrame, dtype: str) -> list[NDArray[Any]]:
    """Those of a planar frame, in the order RGBA."""
    planes: Any = frame.planes
    arrays = [np.frombuffer(plane, dtype).reshape(frame.height, -1)[:, : frame.width] for plane in planes]
    return arrays if len(arrays) < 3 else [arrays[2], *arrays[:2], *arrays[3:]]


def _floats(frame: av.VideoFrame) -> NDArray[Any] | None:
    """(H, W, channels). swscale would clip them."""
    layout = re.fullmatch(r"(?:gbra?p|gray)f(16|32)le", frame.format.name)
    return None if layout is None else np.dstack(planes_of(frame, f"<f{int(layout[1]) // 8}"))
