"""Keeping each line once, where a track repeats it only to draw it."""

from itertools import pairwise

from framewire.decode.context import ReadContext
from framewire.decode.subtitles.cues import Cue

# Rolling captions show up to four lines, and each cue follows on the one before.
_ROLLING_LINES, _ROLLING_GAP = 4, 0.1
# Nobody reads so short a cue. It is a step of an animation.
_STEP_SECONDS = 0.1
# ASS counts in hundredths, and YouTube takes one to move its lines.
_INSTANT = 0.011


def without_repeats(context: ReadContext, cues: list[Cue]) -> list[Cue]:
    """The cues that have text, in order of their start."""
    cues = sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start)
    carried = [0, *(_carried_lines(before, cue) for before, cue in pairwise(cues))]
    context.deadline.check()
    # A song's chorus also repeats a line now and then, but rolling captions do so throughout.
    rolls = sum(map(_rolls, cues, carried))
    if rolls >= 2 and 5 * rolls >= len(cues):
        context.report.repairs.append("the captions roll, so each line was kept only where it first appears")
        return _unrolled(cues, carried)
    return merged(cues)


def _carried_lines(before: Cue, cue: Cue) -> int:
    """How many of the cue's first lines were the last ones of the cue before."""
    if cue.start - before.end > _ROLLING_GAP:
        return 0
    old, new = before.text.rsplit("\n", _ROLLING_LINES), cue.text.split("\n", _ROLLING_LINES)
    counts = range(min(len(old), len(new), _ROLLING_LINES), 0, -1)
    return next((count for count in counts if old[-count:] == new[:count]), 0)


def _rolls(cue: Cue, carried: int) -> bool:
    """Whether it adds a line to older ones, or is the moment in which YouTube's lines move up."""
    return 0 < carried <= cue.text.count("\n") or (carried > 0 and cue.end - cue.start < _INSTANT)


def _unrolled(cues: list[Cue], carried: list[int]) -> list[Cue]:
    kept: list[Cue] = []
    for cue, count in zip(cues, carried, strict=True):
        if rest := cue.text.split("\n", count)[count:]:
            kept.append(Cue(cue.start, cue.end, rest[0]))
        else:
            kept[-1] = Cue(kept[-1].start, max(kept[-1].end, cue.end), kept[-1].text)
    return kept


def merged(cues: list[Cue], *, are_pieces: bool = False) -> list[Cue]:
    """Layers of one text, and the steps of a moving sign, become one cue. Words said twice stay two."""
    kept: list[Cue] = []
    latest: dict[str, int] = {}
    for cue in cues:
        at = latest.get(cue.text)
        if at is not None and _continues(kept[at], cue, are_pieces):
            kept[at] = Cue(kept[at].start, max(kept[at].end, cue.end), cue.text)
        else:
            latest[cue.text] = len(kept)
            kept.append(cue)
    return kept


def _continues(earlier: Cue, cue: Cue, are_pieces: bool) -> bool:
    is_piece = are_pieces or min(cue.end - cue.start, earlier.end - earlier.start) < _STEP_SECONDS
    return cue.start < earlier.end + (_INSTANT if is_piece else 0)
