"""Where a `Loader`'s frames are decoded to, and how they reach an array of the caller's."""

import dataclasses
from typing import Any

import numpy as np

from framewire import decode
from framewire.errors import InvalidRequest
from framewire.media import Clip


def load_shared_video(source: Any, **options: Any) -> Clip:
    """`load_video`, straight into memory that the parent process can map."""
    from framewire.workers.segments import shared_array

    return decode.load_video(source, out=shared_array, **options)


def into_callers_array(clip: Clip, out: Any) -> Clip:
    if out is None:
        return clip
    shape = clip.frames.shape
    array = out(shape) if callable(out) else out
    if not (
        isinstance(array, np.ndarray)
        and (array.shape, array.dtype) == (shape, np.uint8)
        and array.flags.c_contiguous
        and array.flags.writeable
    ):
        raise InvalidRequest(f"out must be a writable, C-contiguous uint8 array of shape {shape}.")
    np.copyto(array, clip.frames)
    return dataclasses.replace(clip, frames=array)
