"""Frames for SGLang's realtime socket: the five content types, and their encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from framewire._core.checks import Count, OneOf, Percent, checked
from framewire.encode.images import compress
from framewire.encode.options import ImageFormat, ImageOptions, Layout, PixelOptions
from framewire.encode.tensors.pixels import PixelReader, is_chunked, packed
from framewire.encode.tensors.shapes import split_pair
from framewire.media import Pixels

PREVIOUS_FRAME = "previous-frame"
_GZIP_WINDOW_BITS = 31


class Encoding(NamedTuple):
    content_type: str
    channels: int = 3
    is_delta: bool = False
    image_format: ImageFormat | None = None
    quality: int = 0


ENCODINGS = {
    "raw": Encoding("application/x-raw-rgb"),
    "delta": Encoding("application/x-raw-rgb-delta-gzip", is_delta=True),
    "rgba-delta": Encoding("application/x-raw-rgba-delta-gzip", channels=4, is_delta=True),
    "webp": Encoding("image/webp", image_format="webp", quality=90),
    "jpeg": Encoding("image/jpeg", image_format="jpeg", quality=95),
}
BY_CONTENT_TYPE = {encoding.content_type: encoding for encoding in ENCODINGS.values()}

_RAW_BATCH_FRAMES, _IMAGE_BATCH_FRAMES = 16, 6


@dataclass(frozen=True)
class FrameBatch:
    """A few frames: the fields of their message, less `type` and the ids, and their bytes."""

    header: dict[str, Any]
    payload: bytes

    def __repr__(self) -> str:
        return f"<FrameBatch of {len(self.payload)} bytes, {self.header}>"


class FrameEncoder:
    """Turns each chunk of one session into batches. `format` is a short name or a content type.

    `quality` and `max_width` apply to the previews, WebP and JPEG. The others are lossless.
    """

    def __init__(
        self,
        format: str = "raw",
        *,
        quality: int | None = None,
        max_width: int | None = None,
        layout: Layout | None = None,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        encodings = ENCODINGS | BY_CONTENT_TYPE
        self._encoding = encodings[OneOf(encodings)("format", format)]
        self._quality = self._encoding.quality if quality is None else checked("quality", quality, Percent)
        self._max_width = checked("max_width", max_width, Count | None)
        self._reader = PixelReader(PixelOptions(layout=layout, value_range=value_range))
        self._reference: Pixels | None = None
        self._chunk_index = 0

    @property
    def content_type(self) -> str:
        return self._encoding.content_type

    def encode(self, chunk: Any) -> list[FrameBatch]:
        """The batches of the next chunk, in the order to send them. Chunks may differ in size."""
        self._reader.size = None
        chunk, _ = split_pair(chunk)
        # An iterator may fill one buffer again for its next frame.
        parts = (part.copy("K") if is_chunked(chunk) else part for part in self._reader.read_all(chunk))
        frames = [frame for part in parts for frame in packed(part, self._encoding.channels)]
        step = _IMAGE_BATCH_FRAMES if self._encoding.image_format else _RAW_BATCH_FRAMES
        groups = [frames[start : start + step] for start in range(0, len(frames), step)]
        batches = [self._batch(group, position, len(groups)) for position, group in enumerate(groups)]
        self._chunk_index += bool(batches)
        return batches

    def reset(self) -> None:
        """Make the next batch stand alone, for a viewer who has joined late or lost one."""
        self._reference = None

    def _batch(self, frames: Sequence[Pixels], position: int, count: int) -> FrameBatch:
        height, width, channels = frames[0].shape
        fields: dict[str, Any] = {
            "format": "rgb24" if channels == 3 else "rgba",
            "width": width,
            "height": height,
        }
        if self._encoding.image_format:
            payload = self._previews(frames, self._encoding.image_format, fields)
        else:
            payload = (
                self._deltas(frames, fields) if self._encoding.is_delta else b"".join(f.data for f in frames)
            )
            fields["encoding"] = "delta-gzip" if self._encoding.is_delta else "raw"
            fields["raw_size"] = frames[0].nbytes * len(frames)
        header = {
            "chunk_index": self._chunk_index,
            "content_type": self.content_type,
            "num_frames": len(frames),
            "total_size": len(payload),
            "frame_batch_index": position,
            "num_frame_batches": count,
            "is_final_frame_batch": position == count - 1,
            "channels": channels,
            "bytes_per_frame": frames[0].nbytes,
        }
        return FrameBatch(header | fields, payload)

    def _deltas(self, frames: Sequence[Pixels], fields: dict[str, Any]) -> bytes:
        from isal import isal_zlib

        previous = self._reference
        if previous is not None and previous.shape == frames[0].shape:
            fields["delta_reference"] = PREVIOUS_FRAME
        else:
            previous = np.zeros_like(frames[0])
        # ISA-L's level 1 compresses as well as zlib's, in a fifth of the time.
        deflater = isal_zlib.compressobj(1, wbits=_GZIP_WINDOW_BITS)
        delta, parts = np.empty_like(previous), []
        for frame in frames:
            parts.append(deflater.compress(np.bitwise_xor(frame, previous, out=delta).data))
            previous = frame
        # The caller may fill its buffer again before the next chunk.
        self._reference = previous.copy()
        return b"".join([*parts, deflater.flush()])

    def _previews(self, frames: Sequence[Pixels], format: ImageFormat, fields: dict[str, Any]) -> bytes:
        from PIL import Image

        source_height, source_width, _ = frames[0].shape
        width = min(source_width, self._max_width or source_width)
        height = max(1, round(source_height * width / source_width))
        if width < source_width:
            resized = (
                Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC) for frame in frames
            )
            frames = [np.asarray(image) for image in resized]
        options = ImageOptions(format=format, quality=self._quality)
        images = [compress(frame, options, realtime=True) for frame in frames]
        fields.update(
            format=format,
            encoding=format,
            payload_lengths=[len(image) for image in images],
            width=width,
            height=height,
            preview_width=width,
            preview_height=height,
            source_width=source_width,
            source_height=source_height,
        )
        return b"".join(images)
