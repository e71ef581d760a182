"""A recording's narration, as it goes between the pictures of a request."""

from collections import defaultdict
from collections.abc import Sequence

from framewire.sampling.labels import clock_label
from framewire.understand.backends.base import Backend, count_tokens
from framewire.understand.grading.recording import Recording
from framewire.understand.words.quoting import SpokenLine, lines_of, within

# About what a picture costs, which is the unit of a request's room.
PICTURE_TOKENS = 900


class Narration:
    """States are counted from 0. What is said before the first one counts as said during it."""

    def __init__(self, backend: Backend, recording: Recording) -> None:
        self._backend, self._times = backend, [moment.seconds for moment in recording.moments]
        self._lines: dict[int, list[SpokenLine]] = defaultdict(list)
        for line in lines_of(recording.cues, self._times):
            self._lines[max(0, line.after - 1)].append(line)
        self.is_whole = True

    def tokens(self, state: int) -> int:
        return sum(map(self._cost, self._lines[state]))

    def during(self, state: int, tokens: int) -> str:
        lines: Sequence[SpokenLine] = self._lines[state]
        kept = within(lines, self._times, self._cost, tokens)
        self.is_whole &= len(kept) == len(lines)
        return "".join(f"\n{_quoted(line).rstrip()}" for line in kept)

    def _cost(self, line: SpokenLine) -> int:
        return count_tokens(self._backend, _quoted(line))


def _quoted(line: SpokenLine) -> str:
    return line.quoted(lambda seconds: clock_label(round(seconds, 1)))
