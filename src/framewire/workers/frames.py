"""Where a `Loader`'s frames are decoded to, and how they reach an array of the caller's."""

import dataclasses
from typing import Any

import numpy as np

from framewire.decode import calls as decode
from framewire.decode.video.clips import as_frames
from framewire.media import Clip


def load_shared_video(source: Any, **options: Any) -> Clip:
    """`load_video`, straight into memory that the parent process can map."""
    from framewire.workers.transport.shared_memory import shared_array

    return decode.load_video(source, out=shared_array, **options)


def into_callers_array(clip: Clip, out: Any) -> Clip:
    if out is None:
        return clip
    shape: Any = clip.frames.shape
    array = as_frames(out(shape) if callable(out) else out, shape)
    np.copyto(array, clip.frames)
    return dataclasses.replace(clip, frames=array)
