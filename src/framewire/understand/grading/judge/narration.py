"""The states that the judge is shown, each with the narration that follows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from framewire.changes.moments import Moment
from framewire.decode.subtitles.cues import Cue
from framewire.sampling.labels import clock_label
from framewire.understand.backends.base import Backend, count_tokens
from framewire.understand.words.quoting import lines_of

# About what a picture costs, which is the unit of a request's room.
_PICTURE_TOKENS = 900
# Some ten hours of speech. It bounds the requests that a subtitle file can cause.
_MOST_REPEATS = 256


@dataclass
class NarratedState:
    """`room` is what the `words` cost, in pictures."""

    moment: Moment
    seconds: float
    words: str = ""
    room: float = 0.0


def narrated(
    backend: Backend, moments: Sequence[Moment], cues: Sequence[Cue]
) -> tuple[list[NarratedState], bool]:
    """The states, and whether they hold all of the words.

    A state is repeated whenever a picture's worth has been said, so that any window has room for the next.
    """
    runs, repeats, is_whole = [[NarratedState(moment, moment.seconds)] for moment in moments], 0, True
    for line in lines_of(cues, [moment.seconds for moment in moments]):
        # What is said before the first state counts as said during it.
        run = runs[max(0, line.after - 1)]
        text = "\n" + line.quoted(lambda seconds: clock_label(round(seconds, 1))).rstrip()
        room = min(1.0, count_tokens(backend, text) / _PICTURE_TOKENS)
        if run[-1].room + room > 1:
            if not (is_whole := repeats < _MOST_REPEATS):
                break
            run.append(NarratedState(replace(run[0].moment, boxes=()), max(line.start, run[0].seconds)))
            repeats += 1
        run[-1].words += text
        run[-1].room += room
    return [state for run in runs for state in run], is_whole
