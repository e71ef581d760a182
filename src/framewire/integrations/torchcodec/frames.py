"""Tensors with their times."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from framewire._core.extras import import_extra
from framewire.integrations.torchcodec.errors import InvalidRequest

if TYPE_CHECKING:
    from torch import Tensor


@cache
def load_torch() -> Any:
    return import_extra("torch", extra="models")


def as_lines(name: str, values: dict[str, Any]) -> str:
    return "".join([f"{name}:\n", *(f"  {key}: {value}\n" for key, value in values.items())])


def _summary(it: "Frame | FrameBatch") -> str:
    times = {"pts_seconds": it.pts_seconds, "duration_seconds": it.duration_seconds}
    return as_lines(type(it).__name__, {"data (shape)": it.data.shape, **times})


@dataclass
class Frame:
    """One picture, when it appears and for how long. It unpacks into those three."""

    data: "Tensor"
    pts_seconds: float
    duration_seconds: float

    def __post_init__(self) -> None:
        if self.data.ndim != 3:
            raise InvalidRequest(
                f"A frame has 3 dimensions, and data has the shape {tuple(self.data.shape)}."
            )
        self.pts_seconds, self.duration_seconds = float(self.pts_seconds), float(self.duration_seconds)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds))

    def __repr__(self) -> str:
        return _summary(self)


@dataclass
class FrameBatch:
    """Pictures with float64 times. Indexing and iteration apply to all three fields, and give batches."""

    data: "Tensor"
    pts_seconds: "Tensor"
    duration_seconds: "Tensor"

    def __post_init__(self) -> None:
        data, pts, durations = (
            tuple(it.shape) for it in (self.data, self.pts_seconds, self.duration_seconds)
        )
        if len(data) < 3 or pts != data[:-3] or durations != pts:
            raise InvalidRequest(
                f"Each picture needs 3 dimensions, one time and one duration. The shapes are {data} for "
                f"data, {pts} for pts_seconds and {durations} for duration_seconds."
            )

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> "FrameBatch":
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator["FrameBatch"]:
        return (self[number] for number in range(len(self.pts_seconds)))

    def __repr__(self) -> str:
        return _summary(self)
