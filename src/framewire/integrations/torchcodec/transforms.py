"""Crops and resizing, as torchcodec does them: in order, on the RGB picture, with bilinear scaling."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from framewire._core import pyav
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


class _Transform:
    def __init__(self, size: Sequence[int]) -> None:
        _check_pair(type(self).__name__, size)
        self.size = size


class Resize(_Transform):
    """Scale each frame to `size`, which is (height, width)."""


class CenterCrop(_Transform):
    """Keep the middle (height, width) of each frame."""


class RandomCrop(_Transform):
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


def apply_steps(steps: list[Step], pictures: NDArray[Any], out: NDArray[Any], slots: Iterable[int]) -> None:
    """Put each of the `pictures` through the steps, and into its slot of `out`."""
    scalers = [pyav.Scaler() for _ in steps]
    format = "rgb24" if out.dtype == np.uint8 else "rgb48le"
    for picture, slot in zip(pictures, slots, strict=True):
        if picture.dtype != out.dtype:
            picture = picture.astype(np.uint16) * 257
        for (size, corner), scaler in zip(steps, scalers, strict=True):
            if corner:
                picture = picture[corner[1] : corner[1] + size.height, corner[0] : corner[0] + size.width]
            else:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format=format)
                picture = scaler.convert(frame, size, format, Interpolation.BILINEAR).to_ndarray()
        out[slot] = picture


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
