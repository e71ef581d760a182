"""A replacement for LeRobot's `decode_video_frames`, which keeps its readers from call to call."""

import os
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framewire._core.cpus import working
from framewire._core.extras import import_extra
from framewire.decode.context import start_read
from framewire.decode.options import VIDEO
from framewire.decode.reuse.cached import reader_for
from framewire.errors import InvalidRequest
from framewire.integrations.as_stored import AS_STORED, stored_size, stored_start
from framewire.integrations.notes import NoteLog
from framewire.media import Clip, Seconds
from framewire.sampling.options import Sampling, Sizing
from framewire.sources.cache.cache import Cache

__all__ = ["decode_video_frames"]

_BACKENDS = (None, "torchcodec", "pyav", "video_reader")
_DEPTH_BITS = 12
# A timeline is rounded to nanoseconds, which must not fail a tolerance of 0.
_ROUNDING = 1e-9
# One thread, because LeRobot gives each camera its own, in each of a DataLoader's workers.
_RGB = {**AS_STORED, "cache": Cache(), "threads": 1}
_DEPTH = _RGB | {"dtype": "uint16"}
# Training reads each file thousands of times.
_notes_of = lru_cache(4096)(NoteLog)


class FrameTimestampError(InvalidRequest):
    """For a program that has not imported LeRobot, whose error of this name is a ValueError too."""


def decode_video_frames(
    video_path: str | os.PathLike[str],
    timestamps: Sequence[float],
    tolerance_s: float,
    backend: str | None = None,
    return_uint8: bool = False,
    is_depth: bool = False,
) -> Any:
    """The frames nearest to `timestamps`, which are seconds on the stream's own clock, as a torch tensor.

    It is (T, 3, H, W): float32 from 0 to 1, or uint8 with `return_uint8`. With `is_depth` it is (T, 1, H, W),
    the 12-bit codes as uint16. A timestamp with no frame within `tolerance_s` raises a ValueError, which is
    LeRobot's `FrameTimestampError` if LeRobot is imported. `backend` decides only the layout in memory.
    """
    torch = import_extra("torch", extra="models")
    if backend not in _BACKENDS and not is_depth:
        raise InvalidRequest(f'Unsupported video backend: {backend}. Use "torchcodec", "pyav" or None.')
    seconds = _checked(timestamps)
    clip, found = _read_nearest(video_path, seconds, is_depth)
    _notes_of(str(video_path)).after_read(clip.report)
    if not (is_near := np.abs(found - seconds) <= tolerance_s + _ROUNDING).all():
        raise _timestamp_error()(
            f"No frame of {video_path} is within {tolerance_s} s of {seconds[~is_near].tolist()} s. "
            f"The nearest intact ones are at {found[~is_near].tolist()} s. Check the recording's timestamps, "
            "or raise tolerance_s."
        )
    frames: NDArray[Any] = clip.frames.transpose(0, 3, 1, 2)
    if is_depth:
        return torch.from_numpy(np.right_shift(frames[:, :1], 16 - _DEPTH_BITS, order="C"))
    # torchcodec leaves the channels last in memory, which spares a copy.
    if backend != "torchcodec":
        frames = np.ascontiguousarray(frames)
    return torch.from_numpy(frames if return_uint8 else np.divide(frames, 255, dtype=np.float32))


def _checked(timestamps: Sequence[float]) -> Seconds:
    try:
        seconds = np.array([float(timestamp) for timestamp in timestamps])
    except (TypeError, ValueError) as exc:
        raise InvalidRequest(f"timestamps must be a list of seconds: {exc}.") from exc
    if not len(seconds) or not np.isfinite(seconds).all():
        raise InvalidRequest(f"timestamps must be at least one finite number, not {seconds.tolist()}.")
    return seconds


def _read_nearest(path: str | os.PathLike[str], seconds: Seconds, is_depth: bool) -> tuple[Clip, Seconds]:
    """The frames, and their times on the stream's clock."""
    context = start_read(_DEPTH if is_depth else _RGB, VIDEO)
    with working(), reader_for(context, path) as clips:
        video = clips.video
        video.settle()
        origin, size = stored_start(video), stored_size(video)
        within = np.clip(seconds - origin, 0, video.timeline.times[-1])
        clip = clips.read(
            Sampling(timestamps=within.tolist(), match="nearest"),
            Sizing(width=size.width, height=size.height),
        )
    return clip, clip.timestamps + origin


def _timestamp_error() -> type[Exception]:
    # Not a class made from both: a DataLoader pickles the type of an error.
    theirs = sys.modules.get("lerobot.datasets.video_utils")
    return getattr(theirs, "FrameTimestampError", FrameTimestampError)
