"""The arrays that pass between stages."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]
Seconds = NDArray[np.float64]


def to_images(frames: Pixels) -> "list[Image]":
    from PIL import Image

    return [Image.fromarray(frame) for frame in frames]
