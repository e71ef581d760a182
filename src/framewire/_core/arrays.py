"""The arrays that pass between stages."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]
Seconds = NDArray[np.float64]


def to_uint8(frames: NDArray[Any]) -> Pixels:
    """Frames for what takes only 8 bits. Those of 16 are rounded, so that white stays white."""
    if frames.dtype != np.uint16:
        return frames
    rounded = np.empty(frames.shape, np.uint8)
    for frame, into in zip(frames, rounded, strict=True):
        into[...] = (frame.astype(np.uint32) + 128) // 257
    return rounded


def to_images(frames: Pixels) -> "list[Image]":
    from PIL import Image

    return [Image.fromarray(to_uint8(frame[None])[0]) for frame in frames]
