"""From the items of any format to checked steps."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from framewire.errors import InvalidRequest, LimitExceeded

MAX_STEPS = 1000
MAX_STEP_CHARACTERS = 2000
# Lines, rows or YAML values. More than any rubric has, and few enough to parse at once.
MAX_PIECES = 20_000

# Names of keys and columns, likeliest first.
TEXT_NAMES = (
    *("description", "stepdescription", "desc", "beschreibung", "descripción", "descrição", "descrizione"),
    *(
        "описание",
        "描述",
        "instruction",
        "instructions",
        "action",
        "criterion",
        "criteria",
        "task",
        "aufgabe",
    ),
    *("tarea", "tâche", "consigne", "задание", "text", "requirement", "title", "name", "step", "steps"),
)
LABEL_NAMES = ("step", "stepnumber", "stepno", "stepid", "number", "no", "nr", "num", "id", "#")
_SCORE_NAMES = ("points", "pts", "maxpoints", "marks", "score", "weight", "punkte", "puntos")


@dataclass(frozen=True)
class RubricStep:
    """`step` is the rubric's own number or name for it."""

    step: int | str
    description: str


class Rubric(list[RubricStep]):
    """The steps, with `warnings` about what was assumed in reading them, which grades repeat."""

    def __init__(self, steps: Iterable[RubricStep] = (), warnings: Iterable[str] = ()) -> None:
        super().__init__(steps)
        self.warnings = list(warnings)


class RubricItem(NamedTuple):
    """A text or a mapping of fields, and its line or row if it has one."""

    content: Any
    place: str = ""


def steps_of(items: Sequence[RubricItem], warnings: Iterable[str]) -> Rubric:
    if not items:
        raise InvalidRequest("The rubric has no steps. Write one on each line, such as: 1. Click cell B2")
    if len(items) > MAX_STEPS:
        raise LimitExceeded(f"The rubric has {len(items):,} steps; {MAX_STEPS:,} are allowed. Split it.")
    steps = [_step(item, position) for position, item in enumerate(items, 1)]
    # Sections that each count from 1, or Markdown's "1." on every line.
    if max(Counter(step.step for step in steps).values()) > 1:
        steps = [RubricStep(position, step.description) for position, step in enumerate(steps, 1)]
    return Rubric(steps, [*warnings, *_unread(items)])


def doubt(place: str, text: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{place.capitalize()} of the rubric, {_excerpt(text)}, {problem}")


def left_out(skipped: Sequence[tuple[str, str]]) -> list[str]:
    """A warning about the places and texts that were taken for something other than steps, if any were."""
    named = [f"{place} ({_excerpt(text)})" for place, text in skipped[:5]]
    named += [f"{len(skipped) - 5} more"] * (len(skipped) > 5)
    return [f"Taken for a title or remark in the rubric, and not graded: {', '.join(named)}."] * bool(skipped)


def field_name(name: Any) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower()) or str(name).strip()


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)(step\s*)?\d++[a-z]?([.,]\d++)*+[.)]?", cell.strip()))


def _step(item: RubricItem, position: int) -> RubricStep:
    fields = _fields(item.content)
    where = f"Step {position} of the rubric" + (f", in {item.place}," if item.place else "")
    key = _text_key(fields)
    if any(isinstance(fields.get(name), list) and fields[name] for name in ("steps", "substeps")):
        raise InvalidRequest(f"{where} holds steps of its own. Put all the steps in one list.")
    if key is None or (key == "step" and "description" in fields):
        raise InvalidRequest(f'{where} has no text: {reprlib.repr(item.content)}. Give it a "description".')
    if len(fields[key]) > MAX_STEP_CHARACTERS:
        raise LimitExceeded(f"{where} is over {MAX_STEP_CHARACTERS:,} characters. Split it.")
    labels = [fields.get(name) for name in LABEL_NAMES if name != key]
    label = next(
        (_tidy(str(it)[:200]) for it in labels if isinstance(it, str | int | float) and it != ""), ""
    )
    number = re.fullmatch(r"(?:step\s*)?(\d{1,9})(?:[.,]0+|[.)])?", label, re.IGNORECASE)
    return RubricStep(int(number[1]) if number else label[:100] or position, _tidy(fields[key]))


def _unread(items: Sequence[RubricItem]) -> list[str]:
    """A warning about the columns or keys that may hold part of a step, as one for its value does."""
    names: dict[str, None] = {}
    for fields in (_fields(item.content) for item in items):
        known = ("", _text_key(fields), *LABEL_NAMES, *_SCORE_NAMES)
        names |= {
            name: None for name, value in fields.items() if name not in known and value not in ("", None)
        }
    listed = ", ".join(map(_excerpt, islice(names, 5)))
    return [f"Only each step's text was graded, not the rubric's {listed}."] * bool(names)


def _text_key(fields: Mapping[str, Any]) -> str | None:
    return next((name for name in TEXT_NAMES if _is_text(fields.get(name))), None)


def _fields(content: Any) -> dict[str, Any]:
    if isinstance(content, RubricStep):
        return {"step": content.step, "description": content.description}
    if not isinstance(content, Mapping):
        return {"description": content}
    if len(content) == 1 and field_name(*content) not in (*TEXT_NAMES, *LABEL_NAMES):
        # YAML reads the step "Type: hello" as a mapping.
        [(name, value)] = content.items()
        if isinstance(value, str) and is_number(str(name)):
            return {"step": name, "description": value}
        if isinstance(value, str):
            return {"description": f"{name}: {value}"}
    return {field_name(name): value for name, value in content.items()}


def _is_text(value: Any) -> bool:
    # A text that is too long is refused anyway, and YAML can repeat one a thousand times.
    return isinstance(value, str) and bool(_tidy(value[: MAX_STEP_CHARACTERS + 1])) and not is_number(value)


def _tidy(text: str) -> str:
    """One line, without control characters or halves of surrogate pairs."""
    visible = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text.replace("\u200b", ""))
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def _excerpt(text: str) -> str:
    line = _tidy(text[:200])
    return f'"{line}"' if len(line) <= 50 else f'"{line[:47]}..."'
