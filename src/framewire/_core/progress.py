"""How long work tells how far it is."""

from collections.abc import Callable
from typing import TypeVar

from framewire.errors import InvalidRequest

Total = TypeVar("Total", bound=int | None)
# Called with (done, total). `Progress[int | None]` is for work that cannot always know its total.
Progress = Callable[[int, Total], object]


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InvalidRequest("progress must be a function that takes (done, total).")
