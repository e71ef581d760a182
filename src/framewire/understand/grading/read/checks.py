"""What an exact value can prove: it was typed and stayed, it never appeared, or a field got another."""

import math
import re
from collections.abc import Sequence
from itertools import islice
from statistics import median

import numpy as np

from framewire._core.progress import Progress
from framewire.errors import MissingExtra
from framewire.understand.grading.grades import Finding
from framewire.understand.grading.read import fields
from framewire.understand.grading.read.ocr import ScreenLine, TextReader
from framewire.understand.grading.read.values import TypingStep, Value, readings, typing_step
from framewire.understand.grading.recording import Recording
from framewire.understand.grading.rubric.steps import RubricStep

# Where half the lines are read with less confidence than this, a value may have been missed.
MIN_CONFIDENCE = 0.95
# How long before its state a value's first letters are looked for, and how often: as fast as keys come.
TYPING_SECONDS, KEY_SECONDS = 1.5, 0.1
# How many of a value's appearances are searched so.
MAX_APPEARANCES = 4
# How many of the nearest lines tell that a place is in view.
NEIGHBOURS = 4
_MASKED = re.compile(r"[*\u2022\u25cf\xb7]{4}")
# A state's number, and a line in it.
_Sight = tuple[int, ScreenLine]


def grade_by_reading(
    recording: Recording, steps: Sequence[RubricStep], progress: Progress[int | None]
) -> list[Finding]:
    recording.needs_larger_model("Only exact values were checked, by reading the screen's text.")
    checked = [typing_step(step.description) for step in steps]
    screens, reason = None, "The video does not rest as a screen does."
    if any(checked) and recording.is_screen:
        try:
            screens = _Screens(recording, progress)
        except MissingExtra as exc:
            recording.warnings.append(f"No text could be read. {exc}")
            reason = "No OCR engine is installed."
    unchecked = "Only a step that asks to type one exact value can be checked."
    return [
        screens.check(it) if it and screens else _cannot_tell(reason if it else unchecked) for it in checked
    ]


def _cannot_tell(notes: str) -> Finding:
    return Finding(completed=None, notes=notes)


class _Screens:
    """The lines of text in each state of a recording."""

    def __init__(self, recording: Recording, progress: Progress[int | None]) -> None:
        self._recording, self._reader, self._moments = recording, TextReader(), recording.moments
        self._states: list[list[ScreenLine]] = []
        frames = (frame.pixels for frame in recording.frames([it.index for it in self._moments]))
        progress(0, len(self._moments))
        for lines in self._reader.read_states(frames):
            self._states.append(lines)
            progress(len(self._states), len(self._moments))
        self._lines = {line for lines in self._states for line in lines}
        self._texts = {line.text for line in self._lines}

    def check(self, step: TypingStep) -> Finding:
        value = step.value
        if step.is_marked and value.is_distinctive and not any(map(value.may_be_in, self._texts)):
            return self._failure(value, f'"{value.text}" appears nowhere in what was graded')
        entries = self._entries(value)
        for state, line in entries:
            is_in_place = value.fills(line.text) and fields.is_in_place(step, line, self._states[state])
            if is_in_place or not step.names_place:
                lasts = self._lasts(step, state, line)
                notes = (
                    f'"{value.text}" was typed, {"and stayed" if lasts else "but may not have been kept"}.'
                )
                return Finding(completed=lasts or None, notes=notes, moment=self._moments[state])
        if mistake := self._mistake(step, entries):
            return self._failure(value, *mistake)
        if entries:
            notes = f'"{value.text}" was typed, but the rest of the step could not be checked.'
            return Finding(completed=None, notes=notes, moment=self._moments[entries[0][0]])
        return _cannot_tell(f'"{value.text}" was not seen being typed, but could have been.')

    def _failure(self, value: Value, notes: str, state: int | None = None) -> Finding:
        moment, why = None if state is None else self._moments[state], self._why_missed(value)
        notes += f", but {why}." if why else "."
        return Finding(completed=None if why else False, notes=notes, moment=moment)

    def _mistake(self, step: TypingStep, entries: Sequence[_Sight]) -> tuple[str, int] | None:
        """What was typed where instead, if the step's field never held anything like its value."""
        value = step.value
        held = [
            (state, line)
            for state, lines in enumerate(self._states)
            for line in lines
            if fields.is_in_place(step, line, lines)
        ]
        if any(value.may_be_in(it.text) and not value.differs_from(it.text) for _, it in held):
            return None
        for state, line in entries:
            if label := fields.other_place(step, line, self._states[state]):
                return f'"{value.text}" was typed in {label}', state
        for state, line in reversed(held if step.is_marked and not value.is_date and not entries else []):
            other = Value(readings(line.text.rpartition(": ")[2])[1])
            if (
                value.differs_from(other.text)
                and self._appears(other, state, line)
                and self._grew(other, state, line)
            ):
                return f'"{other.text}" was typed there, not "{value.text}"', state
        return None

    def _why_missed(self, value: Value) -> str | None:
        """Why the value might have been on the screen unread, if it might."""
        if not self._recording.is_whole or any(it.kind == "moving" for it in self._moments):
            return "part of the recording was not read"
        if not self._reader.alphabet.issuperset(value.text.replace(" ", "")):
            return "its letters cannot be read"
        if not self._lines or median(line.confidence for line in self._lines) < MIN_CONFIDENCE:
            return "the screen's text is hard to read"
        return "something was typed as dots" if any(map(_MASKED.search, self._texts)) else None

    def _entries(self, value: Value) -> list[_Sight]:
        sights = ((state, line) for state, lines in enumerate(self._states) for line in lines)
        appearances = islice((it for it in sights if self._appears(value, *it)), MAX_APPEARANCES)
        return [it for it in appearances if self._grew(value, *it)]

    def _appears(self, value: Value, state: int, line: ScreenLine) -> bool:
        earlier = (it for it in self._states[state - 1] if it.box.touches(line.box))
        return state > 0 and value.ends(line.text) and not any(value.is_in(it.text) for it in earlier)

    def _grew(self, value: Value, state: int, line: ScreenLine) -> bool:
        """Whether it was typed. A label or a message comes whole, not by letters."""
        whole = next(filter(value.is_in, readings(line.text))).replace(" ", "")
        starts = {whole[:-missing] for missing in range(1, len(value.text.replace(" ", "")))}
        first, last = self._moments[state - 1 : state + 1]
        times = np.arange(last.seconds, max(first.seconds, last.seconds - TYPING_SECONDS), -KEY_SECONDS)
        indices = np.interp(times, (first.seconds, last.seconds), (first.index, last.index)).round()
        frames = self._recording.frames(list(dict.fromkeys(map(int, indices))))
        texts = (self._reader.read_line(frame.pixels, line.box).text.replace(" ", "") for frame in frames)
        return any(starts.intersection(readings(text)) for text in texts)

    def _lasts(self, step: TypingStep, state: int, line: ScreenLine) -> bool:
        """Whether it was there for as long as its surroundings were in view, wherever it moved to."""
        value, later = step.value, self._states[state:]
        old = [it.box for it in self._states[state - 1] if value.may_be_in(it.text)]
        # A spreadsheet also shows it in the cell, where the pointer often covers all but its start.
        begun = {it for lines in later for it in lines if it.text.startswith(value.text[:3])}
        covered = [it.box for it in begun.intersection(later[0]) if not value.is_in(it.text) and it != line]

        def shows(it: ScreenLine) -> bool:
            # A much longer line is a message about it, which may say that it was deleted.
            is_exact = any(map(value.is_in, readings(it.text))) and len(it.text) < 2 * len(line.text)
            is_covered = it in begun and it.box.touches_any(covered, 0) and it not in self._states[state - 1]
            return (is_exact or is_covered) and not it.box.touches_any(old, 0)

        sights = [(at, it) for at, lines in enumerate(later) for it in lines if shows(it)]
        if not sights:
            return False
        at, home = sights[-1]
        others = (it for it in later[at] if len(it.text) >= 3 and not value.may_be_in(it.text))
        nearest = sorted(others, key=lambda it: math.dist(it.box[:2], home.box[:2]))[:NEIGHBOURS]
        around = {it.text for it in nearest}
        views = (
            view for view in later[at + 1 :] if 2 * len(around & {it.text for it in view}) >= len(around)
        )
        # A name that only ever stood in its dialog may have been cancelled.
        was_taken = not step.is_naming or not home.box.touches(line.box) or at == len(later) - 1
        return was_taken and not any(views)
