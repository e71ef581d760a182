"""The steps in lines of text: numbered lines, or else bullets, or else every line."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from framewire.understand.grading.rubric.steps import RubricItem, Skipped, doubt

_LABEL = r"\d{1,9}[a-z]?(?:\.\d{1,9}){0,5}"
_NUMBERED = re.compile(
    rf"(?:step\s*(?P<named>{_LABEL})\b\s*+[.):\u2013\u2014-]?"
    rf"|[(#]?(?P<plain>{_LABEL})(?:[.):](?!\d)|[\u3001\uff0e\uff09]|\s++[\u2013\u2014-]\s|\t)"
    rf"|\#(?P<hashed>{_LABEL})\s"
    r"|(?P<decimal>\d{1,9}(?:\.\d{1,2}){1,5})\s)\s*(?P<text>.*)",
    re.IGNORECASE | re.DOTALL,
)
# Word copies its bullets as private characters, and the second level's as "o".
_BULLET = re.compile(
    r"(?:(?:[-*+]\s|o\t|[\u2022\u25aa\u25cb\u25cf\u25e6\u2610\uf020-\uf0ff])\s*+(?:\[[ xX]\])?|\[[ xX]\]\s)"
    r"\s*(?P<text>.*)",
    re.DOTALL,
)
# Markdown's bold, where it opens the line.
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
# Never a step: a comment, a rule, a blank for the student's name, or good wishes.
_REMARK = re.compile(
    r"#++(\s(?!of\b).*)?|<!--.*-->|[-=_*]{3,}|(\w++( \w++)?: *+_{3,}+\s*+)++"
    r"|(?i:good luck|have fun|viel erfolg|bonne chance|\xa1?buena suerte) ?[.!]*"
)
_HEADER = re.compile(r"(?i)(step|task|schritt|aufgabe|étape|paso)[sen]?")
_SECTION = re.compile(r"(?i:part|section|teil|partie|parte) ([A-Z]|\d+|[IVX]+)(\W+ .*)?|(?i:total):.*")


class RubricLine(NamedTuple):
    place: str
    text: str


@dataclass
class _ListItem:
    label: str
    lines: list[RubricLine]


def starts_item(text: str) -> bool:
    """Whether this is a number or a bullet with text after it."""
    found = _numbered(text.strip()) or _BULLET.fullmatch(text.strip())
    return bool(found and found["text"])


def is_heading(text: str) -> bool:
    return bool(
        _REMARK.fullmatch(text) or _BOLD.fullmatch(text) or _SECTION.fullmatch(text) or text.endswith(":")
    )


def parse_list(lines: Sequence[RubricLine], skipped: Skipped) -> list[RubricItem]:
    texts = {place: text.strip() for place, text in lines if text.strip()}
    if starts := _starts(lines):
        _check_title(lines, starts)
        _continue_items(lines, starts)
        items = list(starts.values())
    else:
        plain = (it for it in texts.items() if not (_REMARK.fullmatch(it[1]) or _HEADER.fullmatch(it[1])))
        items = [_ListItem("", [RubricLine(*it)]) for it in plain]
    used = {line.place for item in items for line in item.lines}
    skipped += [(place, text) for place, text in texts.items() if place not in used and text.strip("-=_*#")]
    return [
        RubricItem(
            {"step": it.label, "description": " ".join(text for _, text in it.lines)}, it.lines[0].place
        )
        for it in items
    ]


def _continue_items(lines: Sequence[RubricLine], starts: dict[int, _ListItem]) -> None:
    """Give each item the later lines that belong to it."""
    first, last = min(starts), max(starts)
    item, is_open, margin = starts[first], True, _indent(lines[first].text)
    labels, next_label = iter([it.label for it in starts.values()][1:]), None
    for at, (place, written) in enumerate(lines[first:], first):
        text = written.strip()
        if at in starts:
            item, is_open, next_label = starts[at], True, next(labels, None)
        elif not text:
            # A step that ends in a colon, or has no text yet, goes on after an empty line.
            is_open = is_open and item.lines[-1].text[-1:] in ("", ":")
        elif _indent(written) > margin or (is_open and item.lines[-1].text.endswith(":")):
            item.lines.append(RubricLine(place, text))
            is_open = True
        elif _REMARK.fullmatch(text) or _SECTION.fullmatch(text):
            is_open = False
        elif _is_missing_number(text, item.label, next_label):
            raise _unclear_number(place, text)
        elif is_heading(text) and at < last and (not is_open or _next_is_item(lines, starts, at)):
            is_open = False
        elif is_open:
            item.lines.append(RubricLine(place, text))
        elif at < last and not _counts_anew(starts, at):
            raise doubt(
                place,
                text,
                "lies between steps but is not marked as one. Mark it like the others, "
                'indent it to continue the step above, or start it with "# " to leave it out.',
            )


def _starts(lines: Sequence[RubricLine]) -> dict[int, _ListItem]:
    """The items, by the position of their first line."""
    numbered = _numbered_starts(lines)
    # One line that happens to begin with a number does not make a numbered list.
    is_numbered = len(numbered) > 1 or [item.label for item in numbered.values()] == ["1"]
    matches = ((at, _BULLET.fullmatch(line.text.strip())) for at, line in enumerate(lines))
    bullets = {at: _ListItem("", [lines[at]._replace(text=it["text"])]) for at, it in matches if it}
    margin = _indent(lines[min(bullets)].text) if bullets else math.inf
    if is_numbered and any(_indent(lines[at].text) <= margin for at in numbered):
        return numbered
    # With neither, the steps may be Markdown headings, as in "## Step 1: Open the file".
    headings = [RubricLine(place, re.sub(r"^#+ +(?=(?i:step )?\d)", "", text)) for place, text in lines]
    return bullets or (_starts(headings) if headings != list(lines) else {})


def _numbered_starts(lines: Sequence[RubricLine]) -> dict[int, _ListItem]:
    """The lines that begin with a label, and not with a number that is part of a step's text."""
    matches = [(at, found) for at, line in enumerate(lines) if (found := _numbered(line.text.strip()))]
    labels = [it["named"] or it["plain"] or it["hashed"] or it["decimal"] for _, it in matches]
    numbers = [int(re.split(r"\D", label)[0]) for label in labels]
    starts: dict[int, _ListItem] = {}
    seen, previous = {0}, 0
    for n, (at, found) in enumerate(matches):
        before_at, before = matches[previous]
        rise, jumps = numbers[n] - numbers[previous], seen.isdisjoint((numbers[n], numbers[n] - 1))
        # "2.5" after "1.": a first substep would end in 1.
        odd_decimal = (
            found["decimal"] and "." not in labels[previous] and not re.search(r"\.[01]$", labels[n])
        )
        odd_colon = found[0].startswith(f"{labels[n]}:") and not before[0].startswith(f"{labels[previous]}:")
        is_indented = _indent(lines[at].text) > _indent(lines[before_at].text) + 1
        if (found["decimal"] and rise not in (0, 1)) or (is_indented and (jumps or odd_decimal or odd_colon)):
            continue
        interrupts = numbers[n] > len(numbers) and numbers[n + 1 : n + 2] == [numbers[previous] + 1]
        if odd_decimal or (n and jumps and (odd_colon or interrupts)):
            raise _unclear_number(*lines[at])
        starts[at], previous = _ListItem(labels[n], [lines[at]._replace(text=found["text"])]), n
        seen.add(numbers[n])
    return starts


def _unclear_number(place: str, text: str) -> Exception:
    advice = "Give it the next number, a full stop and a space, or indent it to continue the step above."
    return doubt(place, text, f"may or may not be the next step. {advice}")


def _numbered(text: str) -> re.Match[str] | None:
    bold = _BOLD.match(text)
    return _NUMBERED.fullmatch(bold[1] + text[bold.end() :] if bold else text)


def _check_title(lines: Sequence[RubricLine], starts: dict[int, _ListItem]) -> None:
    """Refuse lines before the first item that are more likely steps than a title."""
    above, label = lines[: min(starts)], starts[min(starts)].label
    texts = [(line.place, line.text.strip()) for line in above if line.text.strip()]
    unmarked = [(place, text) for place, text in texts if not is_heading(text)]
    if not unmarked or re.match(r"0*[01](?!\d)", label):
        return
    is_set_off = not above[-1].text.strip() or is_heading(texts[-1][1])
    if not is_set_off and (label or len(unmarked) > 1 or len(starts) == 1):
        raise doubt(
            *unmarked[0],
            "is not marked as a step, though later lines are. Mark every step alike, or none, "
            'or start a title with "# ".',
        )


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _next_is_item(lines: Sequence[RubricLine], starts: dict[int, _ListItem], at: int) -> bool:
    return next(later for later in range(at + 1, len(lines)) if lines[later].text.strip()) in starts


def _is_missing_number(text: str, label: str, next_label: str | None) -> bool:
    """Whether the line begins with the number that the list would otherwise skip."""
    expected = str(int(label) + 1) if label.isdecimal() else None
    return expected not in (None, next_label) and text.startswith((f"{expected} ", f"{expected}."))


def _counts_anew(starts: dict[int, _ListItem], at: int) -> bool:
    """Whether a section's first step follows at once, which makes this line its heading."""
    following = starts.get(at + 1) or starts.get(at + 2)
    return bool(following and re.fullmatch(r"(\d+\.)*1", following.label))
