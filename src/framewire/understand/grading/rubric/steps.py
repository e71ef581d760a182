"""From the items of any format to checked steps."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from framewire.errors import InvalidRequest, LimitExceeded

MAX_STEPS = 1000
MAX_STEP_CHARACTERS = 2000
# Lines, rows or YAML values. More than any rubric has, and few enough to parse at once.
MAX_PIECES = 20_000

# Names of keys and columns, likeliest first.
TEXT_NAMES = (
    *("description", "stepdescription", "desc", "beschreibung", "descripción", "descrição", "descrizione"),
    *("описание", "描述", "instruction", "instructions", "action", "criterion", "criteria", "task"),
    *("aufgabe", "tarea", "tâche", "consigne", "задание", "text", "requirement", "title", "name"),
    *("step", "steps"),
)
LABEL_NAMES = ("step", "stepnumber", "stepno", "stepid", "number", "no", "nr", "num", "id", "#")
_SCORE_NAMES = ("points", "pts", "maxpoints", "marks", "score", "weight", "punkte", "puntos")

# The place and the text of each part that is in no step.
Skipped = list[tuple[str, str]]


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


def steps_of(items: Sequence[RubricItem], skipped: Skipped, warnings: list[str]) -> Rubric:
    if not items:
        raise InvalidRequest("The rubric has no steps. Write one on each line, such as: 1. Click cell B2")
    if len(items) > MAX_STEPS:
        raise LimitExceeded(f"The rubric has {len(items):,} steps; {MAX_STEPS:,} are allowed. Split it.")
    unread: dict[str, str] = {}
    steps = [_step(item, position, unread) for position, item in enumerate(items, 1)]
    # Sections that each count from 1, or Markdown's "1." on every line.
    if max(Counter(step.step for step in steps).values()) > 1:
        steps = [RubricStep(position, step.description) for position, step in enumerate(steps, 1)]
    if skipped := [*unread.items(), *skipped]:
        named = [f"{place} ({_excerpt(text)})" for place, text in skipped[:20]]
        more = f" and {len(skipped) - 20} more" * (len(skipped) > 20)
        warnings = [*warnings, f"These parts of the rubric were not graded: {', '.join(named)}{more}."]
    return Rubric(steps, warnings)


def doubt(place: str, text: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{place.capitalize()} of the rubric, {_excerpt(text)}, {problem}")


def field_name(name: Any) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower()) or str(name).strip()


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)(step\s*)?\d++[a-z]?([.,]\d++)*+[.)]?", cell.strip()))


def unread_field(kind: str, name: Any, value: Any) -> tuple[str, str]:
    return f"{kind} {_tidy(str(name)[:50])}", value if isinstance(value, str) else reprlib.repr(value)


def _step(item: RubricItem, position: int, unread: dict[str, str]) -> RubricStep:
    """`unread` gains each other column or key, except points, with the first value that it has."""
    written = _fields(item.content)
    keys = {field_name(name): name for name in reversed(written)}
    fields = {name: written[key] for name, key in keys.items()}
    where = f"Step {position} of the rubric" + (f", in {item.place}," if item.place else "")
    key = next((name for name in TEXT_NAMES if _is_text(fields.get(name))), None)
    if any(isinstance(fields.get(name), list) and fields[name] for name in ("steps", "substeps")):
        raise InvalidRequest(f"{where} holds steps of its own. Put all the steps in one list.")
    if key is None or (key == "step" and "description" in fields):
        raise InvalidRequest(f'{where} has no text: {reprlib.repr(item.content)}. Give it a "description".')
    if len(fields[key]) > MAX_STEP_CHARACTERS:
        raise LimitExceeded(f"{where} is over {MAX_STEP_CHARACTERS:,} characters. Split it.")
    labels = (it for it in LABEL_NAMES if it != key and isinstance(fields.get(it), str | int | float))
    label_key = next((it for it in labels if fields[it] != ""), None)
    label = _tidy(str(fields[label_key])[:200]) if label_key else ""
    # A label of several words may say what to do.
    is_short = is_number(label) or " " not in label
    used = {keys[it] for it in (key, label_key if is_short else None, *_SCORE_NAMES) if it in keys}
    for name, value in written.items():
        if name not in used and value not in ("", None):
            unread.setdefault(*unread_field("column" if item.place else "key", name, value))
    number = re.fullmatch(r"(?:step\s*)?(\d{1,9})(?:[.,]0+|[.)])?", label, re.IGNORECASE)
    return RubricStep(int(number[1]) if number else label[:100] or position, _tidy(fields[key]))


def _fields(content: Any) -> dict[Any, Any]:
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
    return dict(content)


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
