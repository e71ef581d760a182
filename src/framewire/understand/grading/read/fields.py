"""Which field a line of text is in, told by the label beside it. A spreadsheet's name box is such a label."""

from collections.abc import Sequence

from framewire.changes.regions import Box
from framewire.understand.grading.read.ocr import ScreenLine
from framewire.understand.grading.read.values import TypingStep, is_cell


def is_in_place(step: TypingStep, line: ScreenLine, screen: Sequence[ScreenLine]) -> bool:
    """Whether it is in the field that the step names, and the step says nothing more."""
    # A label that stands close to its field is read as one line with it.
    joined, colon, _ = line.text.partition(":")
    above = (it for it in screen if _is_above(it.box, line.box))
    labels = [it.text for it in filter(None, [_label_beside(step, line, screen), *above])]
    return any(map(step.has_place, [*labels, *[joined] * len(colon)]))


def other_place(step: TypingStep, line: ScreenLine, screen: Sequence[ScreenLine]) -> str | None:
    """Its label, if plainly not the one that the step names: another cell, or another row of a form."""
    label = _label_beside(step, line, screen)
    if not label or step.has_place(label.text) or label.text == step.cell:
        return None
    is_row = any(step.has_place(it.text) and _is_in_column(label.box, it.box) for it in screen)
    return label.text.strip(" :*") if is_row or step.has_place(step.cell or "") else None


def _label_beside(step: TypingStep, line: ScreenLine, screen: Sequence[ScreenLine]) -> ScreenLine | None:
    """The nearest to its left, since a row may hold several fields. An icon is read as a letter or two."""
    labels = (it for it in screen if (is_cell(it.text) if step.cell else len(it.text) > 2))
    return max((it for it in labels if _is_left(it.box, line.box)), key=lambda it: it.box.left, default=None)


def _is_left(label: Box, field: Box) -> bool:
    return field.top <= (label.top + label.bottom) // 2 <= field.bottom and label.left < field.left


def _is_above(label: Box, field: Box) -> bool:
    rise = field.top - (label.top + label.bottom) // 2
    return 0 < rise < 1.5 * field.height and abs(label.left - field.left) < field.height


def _is_in_column(first: Box, second: Box) -> bool:
    return min(abs(first.left - second.left), abs(first.right - second.right)) < first.height / 2
