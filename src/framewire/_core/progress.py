"""How long work tells how far it is."""

from collections.abc import Callable
from typing import TypeVar

Total = TypeVar("Total", bound=int | None)
# Called with (done, total). `Progress[int | None]` is for work that cannot always know its total.
Progress = Callable[[int, Total], object]
