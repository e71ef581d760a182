"""What a method of grading concludes about one step."""

from dataclasses import dataclass

from framewire.changes.finder import Moment


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`moment` is the evidence. `at_before` says that the model was shown only the frame before it."""

    completed: bool | None
    notes: str
    moment: Moment | None = None
    at_before: bool = False
    undone: bool = False


def clock(seconds: float) -> str:
    """As m:ss."""
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
