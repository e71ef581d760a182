"""Numbers of any type and range to uint8, rounded, without a copy of the whole clip."""

import itertools
import math
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framewire.encode.tensors.shapes import is_tensor
from framewire.errors import InvalidRequest
from framewire.media import Pixels

# A strip passes through five operations, so it and its scratch copy must stay in a core's own cache.
_STRIP_VALUES = 96 * 1024
# Small enough for the allocator to reuse one chunk's pages for the next.
_CHUNK_VALUES = 4 << 20
# Each copy from a device waits for it, so these are larger: five frames of 720p.
_DEVICE_CHUNK_VALUES = 14 << 20
# Decoders ring past black and white. Further out than this, the range is simply another one.
_OVERSHOOT = 0.25


class Quantizer:
    """Turns (T, H, W, C) arrays into uint8 under one fixed range, and counts what was not a number."""

    def __init__(self, value_range: tuple[float, float] | None) -> None:
        self._stated = value_range
        self._nans = self._infinities = 0

    def chunks(self, video: Any) -> Iterator[Pixels]:
        """`video` a few frames at a time. Planar input stays planar in memory."""
        kind = str(video.dtype).removeprefix("torch.") if is_tensor(video) else video.dtype.name
        span = None if kind == "uint8" else self._span(kind)
        if is_tensor(video):
            video = video.detach()
            # numpy has no bfloat16, and is slow at float16.
            if video.device.type == "cpu" and kind in ("uint8", "uint16", "float32", "float64"):
                video = video.numpy()
        budget = _DEVICE_CHUNK_VALUES if is_tensor(video) and video.device.type != "cpu" else _CHUNK_VALUES
        step = max(1, budget // math.prod(video.shape[1:]))
        for start in range(0, len(video), step):
            part = video[start : start + step]
            if is_tensor(part):
                yield (part if span is None else self._on_device(part, *span)).cpu().numpy()
            else:
                yield part if span is None else self._in_strips(part, *span)

    def warn(self) -> None:
        """Report the values that were not finite since the last call."""
        counts = (self._nans, "NaN values, written as black"), (self._infinities, "infinite values, clipped")
        self._nans = self._infinities = 0
        if found := " and ".join(f"{count} {what}" for count, what in counts if count):
            message = f"The frames hold {found}. The model may have overflowed: try a wider float type."
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _span(self, kind: str) -> tuple[float, float]:
        if "float" in kind:
            return self._stated or (0.0, 1.0)
        # A range within 1 describes a model's floats, never the integers that some of its modes return.
        if self._stated and self._stated[1] > 1 and "int" in kind:
            return self._stated
        if kind == "uint16":
            return 0.0, 65535.0
        raise InvalidRequest(
            f"Pixels of type {kind} have no known range. Pass floats, uint8 or uint16; "
            "other integers need a value_range, such as (0, 255)."
        )

    def _check_range(self, least: float, most: float, low: float, high: float) -> None:
        if self._stated is None and (least < low - _OVERSHOOT or most > high + _OVERSHOOT):
            likely = "(-1, 1)" if least < -_OVERSHOOT else "(0, 255)"
            raise InvalidRequest(
                f"Floats are read as 0..1, but these reach from {least:.3g} to {most:.3g}. "
                f"State their range, as in value_range={likely}."
            )

    def _in_strips(self, video: NDArray[Any], low: float, high: float) -> Pixels:
        height = video.shape[1]
        if abs(video.strides[3]) > abs(video.strides[2]):
            sources = video.transpose(0, 3, 1, 2)
            targets = np.empty(sources.shape, np.uint8)
            result = targets.transpose(0, 2, 3, 1)
        else:
            result = np.empty(video.shape, np.uint8)
            sources, targets = video[:, None], result[:, None]
        rows = min(height, max(1, _STRIP_VALUES // math.prod(sources.shape[3:])))
        # numpy clips several times faster against arrays than against numbers.
        buffers = np.empty((3, rows, *sources.shape[3:]), np.float32)
        buffers[1], buffers[2] = low, high
        for frame, plane, top in itertools.product(*map(range, sources.shape[:2]), range(0, height, rows)):
            source = sources[frame, plane, top : top + rows]
            scratch = buffers[0, : len(source)]
            if source.dtype != np.float32:
                scratch[...] = source
                source = scratch
            least, most = float(source.min()), float(source.max())
            if not math.isfinite(least + most):
                self._nans += int(np.isnan(source).sum())
                self._infinities += int(np.isinf(source).sum())
                source = np.nan_to_num(source, nan=low, neginf=low, posinf=high)
                least, most = float(source.min()), float(source.max())
            self._check_range(least, most, low, high)
            if least < low:
                source = np.maximum(source, buffers[1, : len(source)], out=scratch)
            if most > high:
                source = np.minimum(source, buffers[2, : len(source)], out=scratch)
            scale = 255 / (high - low)
            np.multiply(source, scale, out=scratch)
            # The cast truncates, so the added half makes it round.
            scratch += 0.5 - low * scale
            targets[frame, plane, top : top + rows] = scratch
        return result

    def _on_device(self, video: Any, low: float, high: float) -> Any:
        torch = sys.modules["torch"]
        values = video.to(torch.float32, copy=True)
        least, most = torch.stack([values.amin(), values.amax()]).tolist()
        if not math.isfinite(least + most):
            self._nans += int(values.isnan().sum())
            self._infinities += int(values.isinf().sum())
            values.nan_to_num_(nan=low, neginf=low, posinf=high)
            least, most = float(values.amin()), float(values.amax())
        self._check_range(least, most, low, high)
        scale = 255 / (high - low)
        return values.clamp_(low, high).mul_(scale).add_(0.5 - low * scale).to(torch.uint8)
