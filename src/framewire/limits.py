"""Bounds on what one request may cost."""

import math
import time
from dataclasses import dataclass

from framewire._core.cancellation import current_cancellation
from framewire._core.checks import Count, Positive
from framewire._core.options import Options, option, shows_fields
from framewire.errors import DeadlineExceeded, LimitExceeded

GiB = 1 << 30


@shows_fields
@dataclass(frozen=True, kw_only=True)
class Limits(Options):
    """What one request may cost. The defaults admit 8K, three hours and 768 frames; None lifts a limit."""

    max_source_bytes: Count | None = option(64 * GiB, "Largest source, in bytes.")
    max_frame_pixels: Count | None = option(1 << 27, "Most pixels in one frame or image, stored or returned.")
    max_output_frames: Count | None = option(100_000, "Most frames in one result.")
    max_output_bytes: Count | None = option(8 * GiB, "Largest result, in bytes.")
    deadline_seconds: Positive | None = option(3600.0, "Longest time for the whole request, in seconds.")

    def check_source_bytes(self, size: int) -> None:
        """Raise `LimitExceeded` unless a source of this size is allowed."""
        self._check("max_source_bytes", size, f"The source has at least {size:,} bytes", "Send a smaller one")

    def check_frame_size(self, width: int, height: int) -> None:
        """Raise `LimitExceeded` unless a picture of this size is allowed."""
        self._check(
            "max_frame_pixels", width * height, f"The picture is {width}x{height}", "Use a smaller one"
        )

    def check_output_frames(self, count: int) -> None:
        """Raise `LimitExceeded` unless a result of so many frames is allowed."""
        self._check("max_output_frames", count, f"The result would have {count:,} frames", "Ask for fewer")

    def check_output_bytes(self, size: int) -> None:
        """Raise `LimitExceeded` unless a result of this size is allowed."""
        self._check("max_output_bytes", size, f"The result would take {size:,} bytes", "Ask for less")

    def _check(self, name: str, amount: int, finding: str, advice: str) -> None:
        allowed = getattr(self, name)
        if allowed is not None and amount > allowed:
            raise LimitExceeded(f"{finding}; {name} allows {allowed:,}. {advice}, or raise the limit.")


class Deadline:
    """The moment at which a request must be over. Long loops call `check`; waits use `remaining`.

    `check` also fails once the `Cancellation` that was in force at the start is cancelled.
    """

    def __init__(self, seconds: float | None) -> None:
        self.reset(seconds)

    def reset(self, seconds: float | None) -> None:
        """Become the deadline of another request, for all who hold this one."""
        self._cancellation = current_cancellation()
        self.seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._ends_at = math.inf if self.seconds is None else time.monotonic() + self.seconds

    def remaining(self) -> float | None:
        """Seconds left, never negative, or None where there is no deadline."""
        return None if self.seconds is None else max(0.0, self._ends_at - time.monotonic())

    @property
    def _is_cancelled(self) -> bool:
        return self._cancellation is not None and self._cancellation.cancelled

    def check(self) -> None:
        if self._is_cancelled or time.monotonic() >= self._ends_at:
            raise self.error()

    def error(self) -> DeadlineExceeded:
        if self._is_cancelled:
            return DeadlineExceeded("The request was stopped before it finished.")
        return DeadlineExceeded(
            f"The request did not finish within {self.seconds:g} s. Ask for less, or raise deadline_seconds."
        )
