"""What to do to frames on their way to the encoder."""

import os
import reprlib
from dataclasses import dataclass

from framewire._core.options import check_int, check_number, option
from framewire.errors import InvalidRequest


@dataclass(frozen=True, kw_only=True)
class Enhancement:
    """Interpolation and upscaling. The defaults do nothing."""

    interpolation_exp: int = option(0, "Multiply the frame rate by 2 to this power, with in-between frames.")
    interpolation_model: str | None = option(
        None, "RIFE weights, as a file, folder or hub id. Without them, dense optical flow is used."
    )
    interpolation_scale: float = option(1.0, "Estimate motion at this fraction of the size; 0.5 suits 4K.")
    upscale: float | None = option(None, "Enlarge by this factor. With a model, the default is its own.")
    upscale_model: str | None = option(
        None, "Weights that spandrel reads, as a file, folder or hub id. Without them, Lanczos is used."
    )
    upscale_tile: int = option(256, "Side of the tiles that an upscaling model sees, or 0 for whole frames.")
    enhance_device: str | None = option(None, "Torch device for those models. By default a GPU, if any.")

    def __post_init__(self) -> None:
        for name in ("interpolation_exp", "interpolation_scale", "upscale_tile"):
            if getattr(self, name) is None:
                raise InvalidRequest(f"{name} must be a number, not None. Leave it out for its default.")
        check_int("interpolation_exp", self.interpolation_exp, minimum=0, maximum=5)
        _check_between("interpolation_scale", self.interpolation_scale, 0.125, 4)
        _check_between("upscale", self.upscale, 1, 16)
        check_int("upscale_tile", self.upscale_tile, minimum=0)
        if 0 < self.upscale_tile < 16:
            raise InvalidRequest(f"upscale_tile must be 0 or at least 16, not {self.upscale_tile}.")
        for name in ("interpolation_model", "upscale_model", "enhance_device"):
            value = getattr(self, name)
            if isinstance(value, os.PathLike):
                object.__setattr__(self, name, os.fspath(value))
            elif value is not None and not (isinstance(value, str) and value):
                raise InvalidRequest(f"{name} must be a name, not {reprlib.repr(value)}.")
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


def _check_between(name: str, value: float | None, low: float, high: float) -> None:
    check_number(name, value)
    if value is not None and not low <= value <= high:
        raise InvalidRequest(f"{name} must be from {low} to {high}, not {value}.")
