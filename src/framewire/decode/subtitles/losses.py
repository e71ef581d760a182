"""What the report says about cues that could not be read, and how many may be read at all."""

import math
import reprlib
from dataclasses import replace
from typing import Literal

from framewire.decode.subtitles.cues import Cue
from framewire.decode.subtitles.options import SubtitleOptions
from framewire.errors import LimitExceeded
from framewire.media import Damage

# A film has some two thousand cues. Typeset ASS may have a hundred times as many, and fonts too.
_MOST = {"cues": 500_000, "bytes": 32 << 20, "bytes in one cue": 1 << 20}
_MAX_REPORTED = 100
_QUOTES = reprlib.Repr()
_QUOTES.maxstring = 60


def check_amount(label: str, amount: int, unit: Literal["cues", "bytes", "bytes in one cue"]) -> None:
    if amount > _MOST[unit]:
        raise LimitExceeded(f"The subtitles in {label} have over {_MOST[unit]:,} {unit}. Send smaller ones.")


class LostCues:
    """Keeps the damage that touches the span."""

    def __init__(self, options: SubtitleOptions) -> None:
        self._options = options
        self.damage: list[Damage] = []
        self._reached = 0.0
        self._untimed: list[str] = []

    def add(self, start: float, end: float | None, reason: str) -> None:
        if not self._options.overlaps(start, math.inf if end is None else end):
            return
        start = max(0.0, start)
        if len(self.damage) < _MAX_REPORTED:
            self.damage.append(
                Damage(start=start, end=None if end is None else max(start, end), reason=reason)
            )
        else:
            self.damage[-1] = replace(self.damage[-1], end=None, reason="many more cues are damaged")

    def add_untimed(self, line: str, fault: str) -> None:
        """A cue whose own times are unknown lies somewhere between those that the read did `reach`."""
        self._untimed.append(f"a cue was left out, since {_QUOTES.repr(line)} {fault}")

    def reach(self, start: float | None, end: float = 0.0) -> None:
        """Tell of the next sound cue, or with None of the file's end."""
        for reason in self._untimed:
            self.add(self._reached, start, reason)
        self._reached, self._untimed = end, []

    def check_letters(self, cues: list[Cue], data: bytes, charset: str) -> None:
        """Report the cues in which bytes of `data` had to be replaced."""
        try:
            data.decode(charset)
        except UnicodeError:
            for cue in cues:
                if "\ufffd" in cue.text:
                    self.add(cue.start, cue.end, f"some of a cue's bytes are not {charset}")
