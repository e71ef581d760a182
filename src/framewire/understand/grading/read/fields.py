"""Which field a line of text is in, told by the label beside it. A spreadsheet's name box is such a label."""

from collections.abc import Sequence

from framewire.changes.regions import Box
from framewire.understand.grading.read.ocr import ScreenLine
from framewire.understand.grading.read.values import TypingStep, is_cell


def is_in_place(step: TypingStep, line: ScreenLine, screen: Sequence[ScreenLine]) -> bool:
    """Whether it is in the field that the step names, and the step says nothing more."""
    # A label that stands close to its field is read as one line with it.
    joined, colon, _ = line.text.partition(":")
    labels = [it.text for it in screen if _is_left(it.box, line.box) or _is_above(it.box, line.box)]
    return any(map(step.has_place, [*labels, *[joined] * len(colon)]))


def other_place(step: TypingStep, line: ScreenLine, screen: Sequence[ScreenLine]) -> str | None:
    """Its label, if plainly not the one that the step names: another cell, or another row of a form."""
    named = [it.box for it in screen if step.has_place(it.text)]
    for label in (it for it in screen if _is_left(it.box, line.box)):
        is_cell_name = step.cell and is_cell(label.text)
        is_row = not step.cell and any(_is_in_column(label.box, it) for it in named)
        if (is_cell_name or is_row) and not step.has_place(label.text):
            return label.text.strip(" :*")
    return None


def _is_left(label: Box, field: Box) -> bool:
    return field.top <= (label.top + label.bottom) // 2 <= field.bottom and label.left < field.left


def _is_above(label: Box, field: Box) -> bool:
    rise = field.top - (label.top + label.bottom) // 2
    return 0 < rise < 1.5 * field.height and abs(label.left - field.left) < field.height


def _is_in_column(first: Box, second: Box) -> bool:
    return min(abs(first.left - second.left), abs(first.right - second.right)) < first.height / 2
