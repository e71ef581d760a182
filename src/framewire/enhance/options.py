"""What to do to frames on their way to the encoder."""

import os
import reprlib
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from framewire._core.checks import CountOrZero, Positive, Rule, Whole, checked
from framewire._core.options import Options, option, shows_fields
from framewire.errors import InvalidRequest


def _between(low: float, high: float) -> Rule:
    def rule(name: str, value: Any) -> Any:
        if not low <= (value := checked(name, value, Positive)) <= high:
            raise InvalidRequest(f"{name} must be from {low} to {high}, not {value}.")
        return value

    return rule


def _name(name: str, value: Any) -> Any:
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value):
        return os.fspath(value)
    raise InvalidRequest(f"{name} must be a name, not {reprlib.repr(value)}.")


_Name = Annotated[str, _name]
_Exponent = Annotated[int, Whole(0, 5)]
_Scale = Annotated[float, _between(0.125, 4)]
_Factor = Annotated[float, _between(1, 16)]


@shows_fields
@dataclass(frozen=True, kw_only=True)
class Enhancement(Options):
    """Interpolation and upscaling. The defaults do nothing."""

    interpolation_exp: _Exponent = option(
        0, "Multiply the frame rate by 2 to this power, with in-between frames."
    )
    interpolation_model: _Name | None = option(
        None, "RIFE weights, as a file, folder or hub id. Without them, dense optical flow is used."
    )
    interpolation_scale: _Scale = option(1.0, "Estimate motion at this fraction of the size; 0.5 suits 4K.")
    upscale: _Factor | None = option(None, "Enlarge by this factor. With a model, the default is its own.")
    upscale_model: _Name | None = option(
        None, "Weights that spandrel reads, as a file, folder or hub id. Without them, Lanczos is used."
    )
    upscale_tile: CountOrZero = option(
        256, "Side of the tiles that an upscaling model sees, or 0 for whole frames."
    )
    enhance_device: _Name | None = option(None, "Torch device for those models. By default a GPU, if any.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.upscale_tile < 16:
            raise InvalidRequest(f"upscale_tile must be 0 or at least 16, not {self.upscale_tile}.")
        if self.interpolation_model is not None and not self.interpolation_exp:
            raise InvalidRequest(
                "interpolation_model does nothing alone. Set interpolation_exp to 1 or more."
            )

    @property
    def rate_multiplier(self) -> int:
        """What the frame rate must be multiplied by for motion to keep its speed."""
        return 1 << self.interpolation_exp

    def frame_count(self, frames_in: int) -> int:
        """How many frames `frames_in` become. New ones lie between the old, so none follows the last."""
        return max(0, (frames_in - 1) * self.rate_multiplier + 1)


class EnhancementKeywords(TypedDict, total=False):
    interpolation_exp: int
    interpolation_model: str | None
    interpolation_scale: float
    upscale: float | None
    upscale_model: str | None
    upscale_tile: int
    enhance_device: str | None
