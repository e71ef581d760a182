"""What the shape of a model's output means: its axes, its batch and its audio."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from framewire.errors import InvalidRequest
from framewire.media import Audio

_CHANNEL_COUNTS = (1, 3, 4)
_LAYOUTS_BY_RANK = {2: ("HW",), 3: ("HWC", "CHW", "THW"), 4: ("THWC", "TCHW", "CTHW")}
# One `layout` serves a whole clip and its single frames alike.
_AT_OTHER_RANK = {"THWC": "HWC", "TCHW": "CHW", "CTHW": "CHW", "HWC": "THWC", "CHW": "TCHW"}


def is_tensor(value: object) -> bool:
    # Whoever made a tensor has imported torch already.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_image(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview)


def rank(value: Any) -> int:
    """How many axes `value` would have as one array. An image has three."""
    if is_array(value):
        return int(value.ndim)
    if is_list(value):
        return 1 + (rank(value[0]) if len(value) else 0)
    return 3 if is_image(value) else 0


def find_layout(shape: tuple[int, ...], stated: str | None, favoured: Sequence[Sequence[str]] = ()) -> str:
    """The one reading of `shape`. The first `favoured` group that holds a reading narrows the choice."""
    layouts = _LAYOUTS_BY_RANK.get(len(shape))
    if layouts is None:
        raise InvalidRequest(f"An array of shape {shape} is no video or frame: those have 2, 3 or 4 axes.")
    readings = [name for name in layouts if "C" not in name or shape[name.index("C")] in _CHANNEL_COUNTS]
    if stated is not None and len(shape) > 2:
        layout = stated if stated in layouts else _AT_OTHER_RANK.get(stated)
        if layout is None or layout not in readings:
            raise InvalidRequest(
                f"layout={stated!r} does not fit the shape {shape}: C must be 1 (grey), 3 (RGB) or 4 (RGBA)."
            )
        return layout
    if not readings:
        raise InvalidRequest(
            f"No layout fits the shape {shape}: THWC, TCHW and CTHW need 1, 3 or 4 channels. "
            "Latents must be decoded first; a batch of grey videos needs an axis for its channel."
        )
    # A side of 4 pixels or fewer is far likelier to be the channel axis.
    readings = [name for name in readings if min(_sizes(shape, name)[1:3]) > 4] or readings
    for group in favoured:
        if narrowed := [name for name in readings if name in group]:
            readings = narrowed
            break
    if len({_sizes(shape, name) for name in readings}) > 1 or (len(readings) > 1 and shape[0] > 1):
        choices = " or ".join(f"layout={name!r}" for name in readings)
        raise InvalidRequest(f"The shape {shape} can be read in more than one way. Pass {choices}.")
    return readings[0]


def frame_count(video: Any, stated: str | None) -> int:
    """How many frames a whole array holds."""
    shape = tuple(video.shape)
    return _sizes(shape, find_layout(shape, stated))[0]


def _sizes(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    return tuple(shape[layout.index(axis)] if axis in layout else 1 for axis in "THWC")


def as_thwc(array: Any, layout: str) -> Any:
    """A view of `array` with the axes frame, row, column and channel."""
    for axis in "TC":
        if axis not in layout:
            array, layout = array[None], axis + layout
    order = [layout.index(axis) for axis in "THWC"]
    return array.permute(order) if is_tensor(array) else array.transpose(order)


def split_pair(output: Any) -> tuple[Any, Any]:
    """`(video, audio)` from a pair or a bare video. A tuple of two frames is a video."""
    if isinstance(output, tuple) and len(output) == 2:
        video, audio = output
        if audio is None or isinstance(audio, Audio) or callable(audio):
            return video, audio
        if is_array(audio) and audio.ndim <= 3 and not 0 < rank(video) <= audio.ndim:
            return video, audio
        if is_list(audio) and rank(audio) <= 3 and rank(video) >= 5:
            return video, audio
    return output, None


def batch_error(count: int, what: str) -> InvalidRequest:
    return InvalidRequest(
        f"This is a batch of {count} {what}, and a file holds one. Write each item of split_batch(output)."
    )


def split_batch(output: Any) -> list[Any]:
    """The videos in a batch: a 5-D array, or a list of videos. A single video gives a list of one.

    A `(video, audio)` pair gives pairs. Only audio of three axes, or a list, is a batch, so stereo stays
    stereo: an array of one or two axes goes with every video.
    """
    batch, audio = split_pair(output)
    is_batch = rank(batch) >= 5 or (is_list(batch) and len(batch) > 0 and is_list(batch[0]))
    videos = list(batch) if is_batch else [batch]
    if audio is None:
        return videos
    if rank(audio) < 3 and not is_list(audio):
        return [(video, audio) for video in videos]
    if len(audio) != len(videos):
        raise InvalidRequest(
            f"The batch has {len(videos)} videos but {len(audio)} sounds. Give one for each."
        )
    return list(zip(videos, audio, strict=True))
