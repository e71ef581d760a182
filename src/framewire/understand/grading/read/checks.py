"""The two things that exact values can prove: one was typed and stayed, or one never appeared."""

import math
import re
from collections.abc import Sequence
from statistics import median

import numpy as np

from framewire._core.progress import Progress
from framewire.changes.regions import Box
from framewire.errors import MissingExtra
from framewire.understand.grading.grades import Finding
from framewire.understand.grading.read.ocr import ScreenLine, TextReader
from framewire.understand.grading.read.values import TypingStep, Value, readings, typing_step
from framewire.understand.grading.recording import Recording
from framewire.understand.grading.rubric.steps import RubricStep

# Where half the lines are read with less confidence than this, a value may have been missed.
MIN_CONFIDENCE = 0.95
# How many frames before a value is whole are searched for its first letters.
TYPING_FRAMES = 8
# How many of a value's appearances are searched so.
MAX_APPEARANCES = 4
# How many of the nearest lines tell that a place is in view.
NEIGHBOURS = 4
# The most words that only lead up to a place, as in "in die Zelle ... ein".
PLACE_WORDS = 4
_MASKED = re.compile(r"[*\u2022\u25cf\xb7]{4}")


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
        if value.is_distinctive and not any(map(value.may_be_in, self._texts)):
            if why := self._why_missed(value):
                return _cannot_tell(f'"{value.text}" was not found, but {why}.')
            return Finding(completed=False, notes=f'"{value.text}" appears nowhere in what was graded.')
        if not (entry := self._entry(value)):
            return _cannot_tell(f'"{value.text}" was not seen being typed, but could have been.')
        if not self._lasts(value, *entry):
            doubt = "but may not have been kept"
        elif not self._is_in_place(step, *entry):
            doubt = "but the rest of the step could not be checked"
        else:
            doubt = ""
        notes = f'"{value.text}" was typed, {doubt or "and stayed"}.'
        return Finding(completed=None if doubt else True, notes=notes, moment=self._moments[entry[0]])

    def _why_missed(self, value: Value) -> str | None:
        """Why the value might have been on the screen unread, if it might."""
        if not self._recording.is_whole or any(it.kind == "moving" for it in self._moments):
            return "part of the recording was not read"
        if not self._reader.alphabet.issuperset(value.text.replace(" ", "")):
            return "its letters cannot be read"
        if not self._lines or median(line.confidence for line in self._lines) < MIN_CONFIDENCE:
            return "the screen's text is hard to read"
        return "something was typed as dots" if any(map(_MASKED.search, self._texts)) else None

    def _entry(self, value: Value) -> tuple[int, ScreenLine] | None:
        """The state and line in which it was typed. A label or a message comes whole, not by letters."""
        appearances = [
            (state, line)
            for state in range(1, len(self._states))
            for line in self._states[state]
            if value.ends(line.text) and not _holding(self._states[state - 1], value, line.box)
        ]
        return next((it for it in appearances[:MAX_APPEARANCES] if self._grew(value, *it)), None)

    def _grew(self, value: Value, state: int, line: ScreenLine) -> bool:
        whole = next(filter(value.is_in, readings(line.text))).replace(" ", "")
        starts = {whole[:-missing] for missing in range(1, len(value.text.replace(" ", "")))}
        first, last = self._moments[state - 1].index, self._moments[state].index
        # Closer together towards the end, where the typing is if the screen rested long before it.
        indices = np.unique(last - np.geomspace(1, last - first, TYPING_FRAMES).round().astype(int))
        frames = self._recording.frames(indices[::-1].tolist())
        texts = (self._reader.read_line(frame.pixels, line.box).text.replace(" ", "") for frame in frames)
        return any(starts.intersection(readings(text)) for text in texts)

    def _lasts(self, value: Value, state: int, line: ScreenLine) -> bool:
        """Whether it is there at the end, or moved to a place where it was when that was last in view."""
        earlier, later = self._states[:state], self._states[state + 1 :]
        already = max(len(_holding(lines, value)) for lines in earlier)
        old = [it.box for it in earlier[-1] if value.may_be_in(it.text)]
        # A spreadsheet also shows it in the cell, where the pointer often covers part of it.
        echoes = [it.box for it in self._states[state] if value.may_be_in(it.text) and it != line]

        def showing(lines: Sequence[ScreenLine]) -> list[ScreenLine]:
            exact = _holding(lines, value)
            covered = [it for it in lines if it.box.touches_any(echoes, 0) and value.may_be_in(it.text)]
            return [it for it in exact * (len(exact) > already) + covered if not it.box.touches_any(old, 0)]

        for at, lines in enumerate(later):
            # As a name moves from a dialog to a list.
            if (shown := showing(lines)) and not _holding(lines, value, line.box):
                home = min(shown, key=lambda it: len(it.text))
                others = [it for it in lines if len(it.text) >= 3 and it not in shown]
                others.sort(key=lambda it: math.dist(it.box[:2], home.box[:2]))
                around = {it.text for it in others[:NEIGHBOURS]}
                views = [
                    view for view in later[at:] if 2 * len(around & {it.text for it in view}) >= len(around)
                ]
                # A much longer line is a message about it, which may say that it was deleted.
                return any(len(it.text) < 2 * len(home.text) for it in showing(views[-1]))
        return bool(_holding(self._states[-1], value, line.box))

    def _is_in_place(self, step: TypingStep, state: int, line: ScreenLine) -> bool:
        """Whether the step names no place or the right one, and says nothing more."""
        before, after = self._states[state - 1 : state + 1]
        if step.cell:
            # A spreadsheet names the cell that is being edited in a box of its own.
            is_there = all(step.cell in (it.text for it in lines) for lines in (before, after))
            return is_there and step.words_besides("") <= PLACE_WORDS
        labels = [it.text for it in after if _labels(it.box, line.box) and step.names(it.text)]
        return step.words_besides("") <= 1 or any(step.words_besides(it) <= PLACE_WORDS for it in labels)


def _holding(lines: Sequence[ScreenLine], value: Value, at: Box | None = None) -> list[ScreenLine]:
    return [it for it in lines if value.is_in(it.text) and (at is None or it.box.touches(at))]


def _labels(label: Box, field: Box) -> bool:
    """Whether it stands where the field's label would: to its left, or just above its start."""
    middle = (label.top + label.bottom) // 2
    is_left = field.top <= middle <= field.bottom and label.left < field.left
    is_above = 0 < field.top - middle < 1.5 * field.height and abs(label.left - field.left) < field.height
    return is_left or is_above
