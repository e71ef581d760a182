"""The values that `find_shots` returns."""

from collections.abc import Iterable
from dataclasses import dataclass

from framewire.media import Report


@dataclass(frozen=True, kw_only=True)
class Shot:
    """The frames from `first_index` to `last_index`, on screen from `start` until `end`, in seconds."""

    start: float
    end: float
    first_index: int
    last_index: int


class Shots(list[Shot]):
    """A list of shots in order, with the `report` of the read."""

    def __init__(self, shots: Iterable[Shot] = (), *, report: Report | None = None) -> None:
        super().__init__(shots)
        self.report = report or Report()
