"""The steps in lines of text: numbered lines, or else bullets, or else every line."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from framewire.understand.grading.rubric.steps import RubricItem, doubt, left_out

_LABEL = r"\d{1,9}[a-z]?(?:\.\d{1,9}){0,5}"
_NUMBERED = re.compile(
    rf"(?:step\s*(?P<named>{_LABEL})\b\s*+[.):\u2013\u2014-]?"
    rf"|[(#]?(?P<plain>{_LABEL})(?:[.):](?!\d)|[\u3001\uff0e\uff09]|\s++[\u2013\u2014-]\s|\t)"
    rf"|\#(?P<hashed>{_LABEL})\s"
    r"|(?P<decimal>\d{1,9}(?:\.\d{1,2}){1,5})\s)\s*(?P<text>.*)",
    re.IGNORECASE | re.DOTALL,
)
_BULLET = re.compile(
    r"(?:(?:[-*+]\s|[\u2022\u25e6\u2610])\s*+(?:\[[ xX]\])?|\[[ xX]\]\s)\s*(?P<text>.*)", re.DOTALL
)
# Markdown's bold, where it opens the line.
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_COMMENT = re.compile(r"#+(\s.*)?|[-=_*]{3,}")
_SECTION = re.compile(r"(?i:part|section|teil|partie|parte) ([A-Z]|\d+|[IVX]+)(\W+ .*)?|(?i:total):.*")


class RubricLine(NamedTuple):
    place: str
    text: str


@dataclass
class _ListItem:
    place: str
    label: str
    texts: list[str]


def starts_item(text: str) -> bool:
    """Whether this is a number or a bullet with text after it."""
    found = _numbered(text.strip()) or _BULLET.fullmatch(text.strip())
    return bool(found and found["text"])


def is_heading(text: str) -> bool:
    return bool(
        _COMMENT.fullmatch(text) or _BOLD.fullmatch(text) or _SECTION.fullmatch(text) or text.endswith(":")
    )


def parse_list(lines: Sequence[RubricLine], warnings: list[str]) -> list[RubricItem]:
    starts = _starts(lines)
    if not starts:
        texts = [(line.place, line.text.strip()) for line in lines]
        return [RubricItem(text, place) for place, text in texts if text and not _COMMENT.fullmatch(text)]
    first, last = min(starts), max(starts)
    skipped = _check_title(lines[:first], starts[first].label, len(starts))
    item, is_open, margin = starts[first], True, _indent(lines[first].text)
    labels, next_label = iter([it.label for it in starts.values()][1:]), None
    for at, (place, written) in enumerate(lines[first:], first):
        text = written.strip()
        if at in starts:
            item, is_open, next_label = starts[at], True, next(labels, None)
        elif not text:
            # A step that ends in a colon, or has no text yet, goes on after an empty line.
            is_open = is_open and item.texts[-1][-1:] in ("", ":")
        elif _indent(written) > margin or (is_open and item.texts[-1].endswith(":")):
            item.texts.append(text)
            is_open = True
        elif _COMMENT.fullmatch(text) or _SECTION.fullmatch(text):
            is_open = False
        elif _is_missing_number(text, item.label, next_label):
            raise doubt(place, text, "may be the next step. Put a full stop after its number, or indent it.")
        elif is_heading(text) and at < last and (not is_open or _next_is_item(lines, starts, at)):
            skipped += [(place, text)] * (is_open or not text.endswith(":"))
            is_open = False
        elif is_open:
            item.texts.append(text)
        elif at > last or _counts_anew(starts, at):
            skipped.append((place, text))
        else:
            raise doubt(
                place,
                text,
                "lies between steps but is not marked as one. Mark it like the others, "
                'indent it to continue the step above, or start it with "# " to leave it out.',
            )
    warnings += left_out(skipped)
    return [
        RubricItem({"step": item.label, "description": " ".join(item.texts)}, item.place)
        for item in starts.values()
    ]


def _starts(lines: Sequence[RubricLine]) -> dict[int, _ListItem]:
    """The items, by the position of their first line."""
    numbered: dict[int, _ListItem] = {}
    section = None
    for at, line in enumerate(lines):
        if found := _numbered(line.text.strip()):
            label = found["named"] or found["plain"] or found["hashed"] or found["decimal"]
            number = int(re.split(r"\D", label)[0])
            # "3.5 is typed" begins with a label only where one could stand.
            if not found["decimal"] or section is None or number - section in (0, 1):
                numbered[at], section = _ListItem(line.place, label, [found["text"]]), number
    # One line that happens to begin with a number does not make a numbered list.
    is_numbered = len(numbered) > 1 or [item.label for item in numbered.values()] == ["1"]
    matches = ((at, _BULLET.fullmatch(line.text.strip())) for at, line in enumerate(lines))
    bullets = {at: _ListItem(lines[at].place, "", [found["text"]]) for at, found in matches if found}
    margin = _indent(lines[min(bullets)].text) if bullets else math.inf
    if is_numbered and any(_indent(lines[at].text) <= margin for at in numbered):
        return numbered
    # With neither, the steps may be Markdown headings, as in "## Step 1: Open the file".
    headings = [RubricLine(place, re.sub(r"^#+ +(?=(?i:step )?\d)", "", text)) for place, text in lines]
    return bullets or (_starts(headings) if headings != list(lines) else {})


def _numbered(text: str) -> re.Match[str] | None:
    bold = _BOLD.match(text)
    return _NUMBERED.fullmatch(bold[1] + text[bold.end() :] if bold else text)


def _check_title(lines: Sequence[RubricLine], first_label: str, count: int) -> list[tuple[str, str]]:
    """Of the lines before the first item, those to report as left out."""
    texts = [(line.place, line.text.strip()) for line in lines if line.text.strip()]
    unmarked = [(place, text) for place, text in texts if not is_heading(text)]
    if not unmarked or re.match(r"0*[01](?!\d)", first_label):
        return unmarked
    is_set_off = not lines[-1].text.strip() or is_heading(texts[-1][1])
    if not is_set_off and (first_label or len(unmarked) > 1 or count == 1):
        raise doubt(
            *unmarked[0],
            "is not marked as a step, though later lines are. Mark every step alike, or none, "
            'or start a title with "# ".',
        )
    return unmarked


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _next_is_item(lines: Sequence[RubricLine], starts: dict[int, _ListItem], at: int) -> bool:
    return next(later for later in range(at + 1, len(lines)) if lines[later].text.strip()) in starts


def _is_missing_number(text: str, label: str, next_label: str | None) -> bool:
    """Whether the line begins with the number that the list would otherwise skip."""
    expected = str(int(label) + 1) if label.isdecimal() else None
    return expected not in (None, next_label) and text.startswith(f"{expected} ")


def _counts_anew(starts: dict[int, _ListItem], at: int) -> bool:
    """Whether a section's first step follows at once, which makes this line its heading."""
    following = starts.get(at + 1) or starts.get(at + 2)
    return bool(following and re.fullmatch(r"(\d+\.)*1", following.label))
