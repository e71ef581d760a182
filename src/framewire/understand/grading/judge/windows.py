"""A recording in one request, or in windows that overlap and carry on what is known."""

from collections.abc import Sequence
from dataclasses import replace

from framewire._core.progress import Progress
from framewire.errors import LimitExceeded
from framewire.sampling.labels import clock_label
from framewire.understand.backends.base import FRAME_PIXELS, Backend, Part, RequestRejected, capacity_of
from framewire.understand.grading.grades import Finding
from framewire.understand.grading.judge.narration import narrated
from framewire.understand.grading.judge.request import Verdict, Window, ask_verdicts
from framewire.understand.grading.pictures import OVERVIEW_PIXELS, lost_detail, overview
from framewire.understand.grading.recording import Recording
from framewire.understand.grading.rubric.steps import RubricStep

# About 22,000 tokens to Qwen3-VL, which with the room to think still fits a context of 32,768.
MAX_PICTURES = 24
MIN_PICTURES = 3
THINKING_TOKENS = 8192
# An action takes up to three states: before, begun and ended. This many of a window's last open the next.
OVERLAP = 2
STEPS_PER_REQUEST = 40
STEP_CHARACTERS_PER_REQUEST = 8000
# Added to every request, and never done. Weak models say yes to anything.
CONTROL_STEP = 'Enter "Harbour 4817" as the name'


def grade_by_judging(
    backend: Backend, recording: Recording, steps: Sequence[RubricStep], progress: Progress[int | None]
) -> list[Finding]:
    judge = _Judge(backend, recording, steps)
    total, end = len(judge.states), 0
    while end < total:
        progress(end, total)
        end = judge.go_on_from(end)
    progress(total, total)
    return judge.findings()


class _Judge:
    """Steps and pictures are numbered from 1, as the model sees them."""

    def __init__(self, backend: Backend, recording: Recording, steps: Sequence[RubricStep]) -> None:
        self._backend, self._recording = backend, recording
        self._groups, self._control = _groups(steps), len(steps) + 1
        self._known: dict[int, Verdict] = {}
        # The steps on which some window went unjudged, until a later one shows what became of them.
        self._unanswered: set[int] = set()
        self._passed_control = False
        pixels = min(recording.info.width * recording.info.height, OVERVIEW_PIXELS)
        room = capacity_of(backend).max_frames * FRAME_PIXELS // max(pixels, FRAME_PIXELS)
        self._pictures, self._thinking = max(MIN_PICTURES, min(MAX_PICTURES, room)), THINKING_TOKENS
        self._refusal = ""
        self.states, is_whole = narrated(backend, recording.moments, recording.cues)
        if not is_whole:
            recording.is_whole = False
            recording.warnings.append("The narration is too long, so its end was left out.")

    def go_on_from(self, seen: int) -> int:
        """Judge the window that follows the first `seen` states, and say how many have then been seen."""
        while True:
            window = self._window(seen)
            try:
                for group in self._groups:
                    self._judge(window, group)
                return window.numbers[-1]
            except (RequestRejected, LimitExceeded) as exc:
                # Servers tell their limits on pictures, context and replies only by refusing.
                if not self._thinking:
                    raise
                self._thinking = self._thinking // 2 if self._pictures > MIN_PICTURES else 0
                self._pictures = max(MIN_PICTURES, self._pictures // 2)
                self._refusal = str(exc)

    def findings(self) -> list[Finding]:
        warnings, name = self._recording.warnings, self._backend.name
        findings = list(map(self._finding, range(1, self._control)))
        if self._refusal:
            warnings.append(f"The model was shown only {self._pictures} pictures at a time. {self._refusal}")
        if self._unanswered:
            warnings.append(
                f"{len(self._unanswered)} of the model's verdicts could not be used, even when asked again."
            )
        if self._passed_control:
            self._recording.needs_larger_model(
                f"{name} did not reject a made-up step, so its verdicts are guesses."
            )
        elif capacity_of(self._backend).is_small:
            self._recording.needs_larger_model(f"{name} is too small to judge, so its verdicts are guesses.")
        else:
            return findings
        return list(map(_as_guess, findings))

    def _window(self, seen: int) -> Window:
        recording, parts = self._recording, list[Part]()
        first = last = max(0, seen - (OVERLAP if self._pictures > 4 * OVERLAP else 1))
        states, room = self.states[first : first + self._pictures], float(self._pictures)
        for state, frame in zip(states, recording.frames([it.moment.index for it in states]), strict=True):
            # The states that overlap had their close-ups and their words in the window before.
            is_new = last >= seen
            detail = lost_detail(frame.pixels, state.moment.boxes) if is_new and recording.is_screen else None
            room -= 1 + bool(detail) + state.room * is_new
            if room < 0 and last > seen:
                break
            last += 1
            parts += [f"\nPicture {last}, at {clock_label(round(state.seconds, 1))}:", overview(frame.pixels)]
            parts += [f"\nThe part of picture {last} that changed, at full size:", detail] if detail else []
            parts += [state.words] if is_new and state.words else []
        numbers = range(first + 1, last + 1)
        return Window(
            parts=parts, numbers=numbers, total=len(self.states), has_narration=bool(recording.cues)
        )

    def _judge(self, window: Window, group: dict[int, str]) -> None:
        steps = {**group, self._control: CONTROL_STEP}
        verdicts = ask_verdicts(self._backend, window, steps, self._known, self._thinking)
        control = verdicts.pop(self._control, None)
        passes = [control] if control else verdicts.values()
        self._passed_control |= any(verdict.status == "done" for verdict in passes)
        self._unanswered |= group.keys() - verdicts.keys()
        for number, verdict in verdicts.items():
            known = self._known.get(number)
            if (
                verdict.status in ("done", "undone")
                and verdict != known
                and verdict.picture in window.numbers
            ):
                self._unanswered.discard(number)
            if not known or not _adds_nothing(verdict, known):
                self._known[number] = verdict

    def _finding(self, number: int) -> Finding:
        if number in self._unanswered:
            return Finding(completed=None, notes="The model's reply about this step could not be used.")
        verdict = self._known[number]
        moment = self.states[verdict.picture - 1].moment if verdict.picture else None
        notes = verdict.notes or "Not seen in the recording." * (verdict.status == "not_seen")
        if verdict.status in ("not_seen", "started", "wrong") and not self._recording.is_whole:
            return Finding(
                completed=None, notes=f"It may be in the part that was not seen. {notes}", moment=moment
            )
        completed = None if verdict.status == "unclear" else verdict.status == "done"
        return Finding(completed=completed, notes=notes, moment=moment, undone=verdict.status == "undone")


def _groups(steps: Sequence[RubricStep]) -> list[dict[int, str]]:
    groups: list[dict[int, str]] = [{}]
    for number, step in enumerate(steps, 1):
        length = sum(map(len, groups[-1].values())) + len(step.description)
        if len(groups[-1]) == STEPS_PER_REQUEST or length > STEP_CHARACTERS_PER_REQUEST:
            groups.append({})
        groups[-1][number] = step.description
    return groups


def _adds_nothing(verdict: Verdict, known: Verdict) -> bool:
    """Whether a later window, which lacks the earlier pictures, only fails to repeat what they showed."""
    if verdict.status == "not_seen":
        return known.status != "not_seen"
    return known.status == "done" and verdict.status in ("done", "started", "unclear")


def _as_guess(finding: Finding) -> Finding:
    if finding.completed is None:
        return finding
    guess = f"The model's guess is {'completed' if finding.completed else 'not completed'}. {finding.notes}"
    return replace(finding, completed=None, undone=False, notes=guess.strip())
