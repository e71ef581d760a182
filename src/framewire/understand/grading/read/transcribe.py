"""Having the model read what was clicked and what appeared.

A small model agrees with nearly any question, but it reads well. So it never sees the rubric.
"""

from collections.abc import Sequence

from framewire._core.progress import Progress
from framewire.understand.backends.base import Backend, Message, ReplyOptions
from framewire.understand.grading.grades import Finding
from framewire.understand.grading.read.actions import Action, find_actions
from framewire.understand.grading.read.matching import TranscribedAction, match_steps
from framewire.understand.grading.read.phrases import Phrase, draw_sheet
from framewire.understand.grading.recording import Recording
from framewire.understand.grading.rubric.steps import RubricStep

PROMPT = "Transcribe the text."


def grade_by_reading(
    backend: Backend, recording: Recording, steps: Sequence[RubricStep], progress: Progress[int | None]
) -> list[Finding]:
    actions = find_actions(recording)
    transcriber = _Transcriber(backend)
    events = []
    for done, action in enumerate(actions):
        progress(done, len(actions))
        events.append(_event(transcriber, action, actions))
    progress(len(actions), len(actions))
    return match_steps([step.description for step in steps], events)


def _event(transcriber: "_Transcriber", action: Action, actions: list[Action]) -> TranscribedAction:
    position = actions.index(action)
    picks = [
        later
        for later in range(position + 1, min(position + 6, len(actions)))
        if (target := actions[later].target) and target.is_among(action.offered)
    ]
    # An offer from which nothing was picked matters only if it stayed open for typing, as a dialog does.
    typed_into = any(not it.clicked and it.shown for it in actions[position + 1 : position + 2])
    return TranscribedAction(
        moment=action.moment,
        clicked=action.clicked,
        target=transcriber.read([action.target] if action.target else []),
        shown=transcriber.read(action.shown),
        offered=transcriber.read(action.offered if picks or typed_into else []),
        picked_at=picks[0] if picks else None,
        turned_on=action.turned_on,
        undoes=actions.index(action.undoes) if action.undoes else None,
    )


class _Transcriber:
    """Has the model read each different picture once."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._known: list[tuple[list[Phrase], str]] = []

    def read(self, phrases: Sequence[Phrase]) -> str:
        lines = [it for n, it in enumerate(phrases) if not any(map(it.looks_like, phrases[:n]))]
        if not lines:
            return ""
        for known, text in self._known:
            if len(known) == len(lines) and all(map(Phrase.looks_like, known, lines)):
                return text
        # Given an icon, a model may write digits for ever. No more can be written than there was room for.
        options = ReplyOptions(max_new_tokens=sum(3 + line.box.width // 7 for line in lines))
        text = " ".join(self._backend.chat([Message([draw_sheet(lines), PROMPT])], options).read().split())
        self._known.append((lines, text))
        return text
