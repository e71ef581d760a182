"""The values that `load_subtitles` returns."""

from collections.abc import Iterable
from dataclasses import dataclass

from framewire.media import Report


@dataclass(frozen=True)
class Cue:
    """Plain `text` that is shown or spoken from `start` to `end`, in seconds on the video's clock."""

    start: float
    end: float
    text: str


class Subtitles(list[Cue]):
    """A list of cues in order of their start. `language` and `stream` are None where they are unknown.

    `partial` says that the track is a forced one, a commentary or the like, which may not hold the dialogue.
    """

    def __init__(
        self,
        cues: Iterable[Cue] = (),
        *,
        language: str | None = None,
        stream: int | None = None,
        partial: bool = False,
        report: Report | None = None,
    ) -> None:
        super().__init__(cues)
        self.language, self.stream, self.report = language, stream, report or Report()
        self.partial = partial
