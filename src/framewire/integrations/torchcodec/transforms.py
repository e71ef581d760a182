"""Crops and resizing, as torchcodec does them: in order, on the RGB picture, with bilinear scaling."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.pixels.scalers import rows_of
from framewire.integrations.torchcodec.errors import InvalidRequest
from framewire.integrations.torchcodec.frames import load_torch
from framewire.sampling.size import Size

# The settings of torchvision's classes that a decoder can follow.
_TORCHVISION: dict[str, dict[str, tuple[Any, ...]]] = {
    "Resize": {"interpolation": ("bilinear",), "antialias": (True, None)},
    "CenterCrop": {},
    "RandomCrop": {
        "padding": (None,),
        "pad_if_needed": (False,),
        "fill": (0,),
        "padding_mode": ("constant",),
    },
}
_MAKERS = (__name__, "torchcodec.transforms.", "torchvision.transforms.v2.")


class DecoderTransform:
    """What a decoder can do to each frame. Only the three below can be used."""

    def __init__(self, size: Sequence[int]) -> None:
        _check_pair(type(self).__name__, size)
        self.size = size


class Resize(DecoderTransform):
    """Scale each frame to `size`, which is (height, width)."""


class CenterCrop(DecoderTransform):
    """Keep the middle (height, width) of each frame."""


class RandomCrop(DecoderTransform):
    """Keep a region of (height, width). Each decoder draws its place once, from torch's generator."""


class Step(NamedTuple):
    """A crop to `size` at `corner`, which is (x, y), or with no corner a resize."""

    size: Size
    corner: tuple[int, int] | None = None


def plan_steps(transforms: Iterable[Any], size: Size) -> list[Step]:
    """What these transforms do to pictures of `size`. Crops that follow each other become one."""
    steps: list[Step] = []
    for transform in transforms:
        kind = _kind_of(transform)
        height, width = map(int, transform.size)
        if min(height, width) < 1:
            raise InvalidRequest(f"The size of {kind} must be above 0, not {transform.size}.")
        wanted = Size(width, height)
        corner = None if kind == "Resize" else _corner(kind, size, wanted)
        if wanted != size:
            if corner and steps and (outer := steps[-1].corner):
                steps.pop()
                corner = outer[0] + corner[0], outer[1] + corner[1]
            steps.append(Step(wanted, corner))
        size = wanted
    return steps


class Transformer:
    """Does the steps to pictures of one size. It keeps scalers and buffers, so it is for one thread."""

    def __init__(self, steps: list[Step], dtype: np.dtype[Any]) -> None:
        self._steps, self._dtype = steps, dtype
        self._format = "rgb24" if dtype == np.uint8 else "rgb48le"
        self._kept: dict[int, tuple[pyav.Scaler, av.VideoFrame]] = {}

    def apply(self, picture: NDArray[Any]) -> NDArray[Any]:
        if picture.dtype != self._dtype:
            picture = picture.astype(np.uint16) * 257
        for number, (size, corner) in enumerate(self._steps):
            if corner:
                picture = picture[corner[1] : corner[1] + size.height, corner[0] : corner[0] + size.width]
            else:
                picture = self._resized(number, picture, size)
        return picture

    def _resized(self, step: int, picture: NDArray[Any], size: Size) -> NDArray[Any]:
        height, width, _ = picture.shape
        if step not in self._kept:
            self._kept[step] = pyav.Scaler(), av.VideoFrame(width, height, self._format)
        scaler, frame = self._kept[step]
        # swscale reads past the end of a row, which only FFmpeg's own buffers allow for.
        rows_of(frame.planes[0], self._dtype.str, 3 * width)[:] = picture.reshape(height, -1)
        try:
            return scaler.convert(frame, size, self._format, Interpolation.BILINEAR).to_ndarray()
        except av.FFmpegError as exc:
            raise InvalidRequest(
                f"Frames of {width}x{height} cannot be resized to {size.width}x{size.height}: "
                f"{exc.strerror}. Resize in two steps."
            ) from exc


def _kind_of(transform: Any) -> str:
    """Classes are known by name, so that neither torchcodec nor torchvision has to be imported."""
    known = (it for it in type(transform).__mro__ if it.__name__ in _TORCHVISION)
    kind = next((it for it in known if it.__module__.startswith(_MAKERS)), None)
    if kind is None:
        raise InvalidRequest(
            "A transform is a Resize, CenterCrop or RandomCrop of this module, of torchcodec or of "
            f"torchvision.transforms.v2, not {transform!r}. Apply others to the decoded frames."
        )
    if kind.__module__.startswith("torchvision."):
        for name, allowed in _TORCHVISION[kind.__name__].items():
            value = getattr(transform, name)
            if getattr(value, "value", value) not in allowed:
                raise InvalidRequest(
                    f"A decoder's {kind.__name__} takes only {name}={allowed[0]!r}, not {value!r}. "
                    "Apply it to the decoded frames."
                )
    _check_pair(kind.__name__, transform.size)
    return kind.__name__


def _check_pair(kind: str, size: Sequence[int] | None) -> None:
    if size is None or len(size) != 2:
        raise InvalidRequest(f"The size of {kind} must be (height, width), not {size}.")


def _corner(kind: str, picture: Size, crop: Size) -> tuple[int, int]:
    spare_x, spare_y = picture.width - crop.width, picture.height - crop.height
    if min(spare_x, spare_y) < 0:
        raise InvalidRequest(
            f"A {kind} of (height, width) {crop[::-1]} does not fit in frames of {picture[::-1]}. "
            "Crop less, or resize first."
        )
    if kind == "CenterCrop":
        return round(spare_x / 2), round(spare_y / 2)
    # The top is drawn first, as in torchvision.
    y, x = (int(load_torch().randint(spare + 1, ())) for spare in (spare_y, spare_x))
    return x, y
