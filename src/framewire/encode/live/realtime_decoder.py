"""The receiving end of realtime frames. Headers and payloads are untrusted input, so all is checked."""

import io
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from framewire.encode.live.realtime import BY_CONTENT_TYPE, PREVIOUS_FRAME
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Limits
from framewire.media import Pixels

# Sixteen frames of 4K RGBA fit.
_BATCH_LIMITS = Limits(max_output_frames=1024, max_output_bytes=1 << 29)


class FrameDecoder:
    """Turns the batches of one session, in order, back into frames. `limits` apply to each batch."""

    def __init__(self, *, limits: Limits | None = None) -> None:
        if not isinstance(limits, Limits | None):
            raise InvalidRequest(f"limits must be a framewire.Limits, not {type(limits).__name__}.")
        self._limits = limits or _BATCH_LIMITS
        self._reference: Pixels | None = None
        self._expected: tuple[int, int] | None = None

    def decode(self, header: Mapping[str, Any], payload: bytes) -> Pixels:
        """uint8 (T, H, W, C) frames. A batch that is refused leaves the decoder as it was."""
        if not isinstance(header, Mapping) or not isinstance(payload, bytes | bytearray | memoryview):
            raise InvalidMedia(
                f"A batch is a map and bytes, not a {type(header).__name__} and a {type(payload).__name__}."
            )
        content_type = header.get("content_type")
        if not isinstance(content_type, str) or content_type not in BY_CONTENT_TYPE:
            raise InvalidMedia(
                f"The batch's content_type is {reprlib.repr(content_type)}, "
                f"not one of {', '.join(BY_CONTENT_TYPE)}."
            )
        encoding = BY_CONTENT_TYPE[content_type]
        following = self._check_order(header)
        shape = self._checked_shape(header, encoding.channels)
        _expect(header, "total_size", len(payload))
        if encoding.image_format:
            frames = _images(header, payload, shape, encoding.image_format)
        else:
            _expect(header, "bytes_per_frame", shape[1] * shape[2] * shape[3])
            frames = self._deltas(header, payload, shape) if encoding.is_delta else _raw(payload, shape)
            self._reference = frames[-1].copy()
        self._expected = following
        return frames

    def reset(self) -> None:
        """Accept a gap: go on from whichever batch comes next, provided that it stands alone."""
        self._reference = self._expected = None

    def _check_order(self, header: Mapping[str, Any]) -> tuple[int, int]:
        """The position of the batch that must follow this one."""
        chunk, batch = _number(header, "chunk_index", 0), _number(header, "frame_batch_index", 0)
        is_last = batch + 1 >= _number(header, "num_frame_batches")
        if self._expected is not None and self._expected != (chunk, batch):
            raise InvalidMedia(
                f"Batch {batch} of chunk {chunk} arrived where batch {self._expected[1]} of chunk "
                f"{self._expected[0]} was due: one is missing or out of order. "
                "Call reset() to go on without it."
            )
        return (chunk + 1, 0) if is_last else (chunk, batch + 1)

    def _checked_shape(self, header: Mapping[str, Any], channels: int) -> tuple[int, ...]:
        count, height, width = (_number(header, name) for name in ("num_frames", "height", "width"))
        self._limits.check_frame_size(width, height)
        self._limits.check_output_frames(count)
        self._limits.check_output_bytes(count * height * width * channels)
        return count, height, width, channels

    def _deltas(self, header: Mapping[str, Any], payload: bytes, shape: tuple[int, ...]) -> Pixels:
        previous = None
        if header.get("delta_reference") is not None:
            _expect(header, "delta_reference", PREVIOUS_FRAME)
            previous = self._reference
            if previous is None or previous.shape != shape[1:]:
                raise InvalidMedia(
                    f"The batch builds on an earlier frame of {shape[2]}x{shape[1]}, which never arrived. "
                    "Ask the sender for a batch that stands alone."
                )
        frames = _inflate(payload, shape)
        for frame in frames:
            if previous is not None:
                frame ^= previous
            previous = frame
        return frames


def _number(header: Mapping[str, Any], name: str, minimum: int = 1) -> int:
    value = header.get(name)
    if isinstance(value, bool) or not isinstance(value, int) or not minimum <= value < 1 << 63:
        raise InvalidMedia(
            f"The batch's {name} must be a whole number of at least {minimum}, not {reprlib.repr(value)}."
        )
    return value


def _expect(header: Mapping[str, Any], name: str, value: object) -> None:
    if header.get(name, value) != value:
        raise InvalidMedia(f"The batch's {name} is {reprlib.repr(header[name])}, where {value!r} was due.")


def _raw(payload: bytes, shape: tuple[int, ...]) -> Pixels:
    frames = np.empty(shape, np.uint8)
    if len(payload) != frames.nbytes:
        raise InvalidMedia(f"The batch has {len(payload):,} bytes, but its frames take {frames.nbytes:,}.")
    frames.reshape(-1)[:] = np.frombuffer(payload, np.uint8)
    return frames


def _inflate(payload: bytes, shape: tuple[int, ...]) -> Pixels:
    from isal import igzip_lib

    frames = np.empty(shape, np.uint8)
    inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
    try:
        for position, frame in enumerate(frames.reshape(len(frames), -1)):
            data = b"" if inflater.eof else inflater.decompress(b"" if position else payload, len(frame))
            if len(data) < len(frame):
                raise InvalidMedia(
                    f"The batch inflates to less than the {frames.nbytes:,} bytes of its frames."
                )
            frame[:] = np.frombuffer(data, np.uint8)
        if not inflater.eof and inflater.decompress(b"", 1):
            raise InvalidMedia(f"The batch inflates to more than the {frames.nbytes:,} bytes of its frames.")
    except igzip_lib.IsalError as exc:  # type: ignore[misc]
        raise InvalidMedia(f"The batch is damaged, or is not gzip: {exc}.") from exc
    if not inflater.eof or inflater.unused_data:
        raise InvalidMedia("The batch does not end where its gzip stream does.")
    return frames


def _images(header: Mapping[str, Any], payload: bytes, shape: tuple[int, ...], format: str) -> Pixels:
    from PIL import Image

    count, height, width, _ = shape
    lengths = header.get("payload_lengths", [len(payload)])
    is_list = isinstance(lengths, list | tuple) and all(isinstance(n, int) and n > 0 for n in lengths)
    if not is_list or len(lengths) != count or sum(lengths) != len(payload):
        raise InvalidMedia(
            f"payload_lengths {reprlib.repr(lengths)} does not divide {len(payload):,} bytes "
            f"into {count} images."
        )
    frames, file = np.empty(shape, np.uint8), io.BytesIO(payload)
    for frame, length in zip(frames, lengths, strict=True):
        try:
            with Image.open(io.BytesIO(file.read(length)), formats=[format.upper()]) as image:
                # Only the image's own header has been read so far.
                if image.size != (width, height):
                    raise InvalidMedia(
                        f"An image of {image.width}x{image.height} is in a batch of {width}x{height}."
                    )
                frame[...] = image.convert("RGB")
        except (OSError, ValueError, Image.DecompressionBombError) as exc:
            raise InvalidMedia(f"An image in the batch is damaged, or is not {format}.") from exc
    return frames
