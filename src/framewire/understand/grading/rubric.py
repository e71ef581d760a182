"""Rubrics as people save them: JSON, YAML, CSV or lines of text, in any common encoding."""

import csv
import io
import json
import os
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from framewire._core.text import encoding_of, rows_by_delimiter
from framewire.errors import InvalidRequest, LimitExceeded, RubricNotFound

MAX_BYTES = 1 << 20
MAX_STEPS = 1000
MAX_STEP_CHARACTERS = 2000

# Names of keys and columns, likeliest first.
_LISTS = ("rubric", "steps", "criteria", "checklist", "items", "tasks")
_TEXTS = (
    *("description", "stepdescription", "desc", "instruction", "instructions", "action", "criterion"),
    *("criteria", "task", "text", "requirement", "title", "name", "step", "steps"),
)
_LABELS = ("step", "stepnumber", "stepno", "stepid", "number", "no", "nr", "num", "id", "#")
_NUMBERED = re.compile(
    r"(?:step\s*(?P<named>\d+[a-z]?(?:\.\d+)*)\s*[.):\u2013\u2014-]?\s*"
    r"|[(#]?(?P<plain>\d+[a-z]?(?:\.\d+)*)"
    r"(?:[.):](?!\d)\s*|\s+[\u2013\u2014-]\s+|\t+|(?:(?<=\.\d)|(?<=\.\d\d))\s+))(?P<text>.*)",
    re.IGNORECASE,
)
_BULLET = re.compile(r"(?:[-*+]\s+|[\u2022\u25e6\u2610]\s*)(?:\[[ xX]\]\s*)?(?P<text>.*)")


@dataclass(frozen=True)
class RubricStep:
    """`step` is the rubric's own number or name for it."""

    step: int | str
    description: str


def load_rubric(rubric: Any) -> list[RubricStep]:
    """The steps of a file (by its path), or of anything that `parse_rubric` takes."""
    if not isinstance(rubric, str | os.PathLike):
        return parse_rubric(rubric)
    try:
        with Path(rubric).open("rb") as file:
            return parse_rubric(file.read(MAX_BYTES + 1), name=Path(rubric).name)
    except (OSError, UnicodeEncodeError) as exc:
        raise (RubricNotFound if isinstance(exc, FileNotFoundError) else InvalidRequest)(
            f"The rubric file {reprlib.repr(os.fspath(rubric))} could not be read: "
            f"{getattr(exc, 'strerror', exc)}. To give the steps themselves, pass a list or use parse_rubric."
        ) from exc


def parse_rubric(content: Any, *, name: str = "") -> list[RubricStep]:
    """The steps in a rubric's text or bytes, or in a list or mapping. Never opens a file.

    `name` is the file's name, if it had one. Without a telling suffix the content tells the format.
    """
    if isinstance(content, str | bytes):
        if len(content) > MAX_BYTES:
            raise LimitExceeded(f"The rubric is over {MAX_BYTES:,} bytes. Is it the right file?")
        content = _parse_text(_decode(content), Path(name).suffix.lower())
    steps = [_step(item, n) for n, item in enumerate(_items(content), 1)]
    if not steps:
        raise InvalidRequest("The rubric has no steps. Write one on each line, such as: 1. Click cell B2")
    if len(steps) > MAX_STEPS:
        raise LimitExceeded(f"The rubric has {len(steps):,} steps; {MAX_STEPS:,} are allowed. Split it.")
    # Sections that each count from 1, or Markdown's "1." on every line.
    if max(Counter(step.step for step in steps).values()) > 1:
        return [RubricStep(n, step.description) for n, step in enumerate(steps, 1)]
    return steps


def _decode(content: str | bytes) -> str:
    text = content if isinstance(content, str) else _from_bytes(content)
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a")).replace("\xa0", " ")
    # What comes along with a copy from a chat or a terminal.
    return re.sub(r"(?m)^```\w*$|\x1b\[[\d;]*m", "", text)


def _from_bytes(content: bytes) -> str:
    encoding = encoding_of(content)
    is_binary = content.startswith((b"%PDF", b"{\\rtf")) or (b"\0" in content and encoding != "utf_16")
    if encoding is None or is_binary:
        raise InvalidRequest(
            "The rubric is not plain text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as CSV, JSON, YAML or numbered lines, in UTF-8."
        )
    return content.decode(encoding)


def _parse_text(text: str, suffix: str) -> Any:
    is_yaml = suffix in (".yaml", ".yml")
    if suffix in (".json", ".jsonl") or (not is_yaml and re.match(r'\s*(\{|\[\s*["{\]])', text)):
        return _parse_json(text)
    looks_like_yaml = re.search(rf"(?im)^(?:{'|'.join(_LISTS)}):\s*\n\s*- |^\s*- (?:step|description):", text)
    if is_yaml or (looks_like_yaml and not suffix):
        return _parse_yaml(text)
    table = _parse_table(text, certain=suffix in (".csv", ".tsv"))
    return _parse_lines(text) if table is None else table


def _parse_json(text: str) -> Any:
    # JSON that was typed often has comments and trailing commas. Strings are matched only to be kept.
    text = re.sub(r'("(?:[^"\\]|\\.)*+"?)|//.*|,(?=\s*+[\]}])', lambda found: found[1] or "", text)
    try:
        return json.loads(text, strict=False)
    except RecursionError:
        raise InvalidRequest("The rubric's JSON is nested too deeply.") from None
    except ValueError as exc:
        if getattr(exc, "msg", "") == "Extra data" and "\n" in text.strip():
            return [_parse_json(line) for line in text.split("\n") if line.strip()]
        raise InvalidRequest(f"The rubric is not valid JSON: {exc}.") from exc


def _parse_yaml(text: str) -> Any:
    import yaml

    try:
        # Everything stays text, or step 1.10 would become 1.1 and a step "No" would become false.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as exc:
        raise InvalidRequest(f"The rubric is not valid YAML: {' '.join(str(exc).split())}") from exc


def _parse_table(text: str, *, certain: bool) -> list[dict[str, str]] | None:
    """Rows under a header that is recognised, or, in what is known to be a table, rows without a header."""
    text = re.sub(r'(?i)\A"?sep=."?\n', "", text)
    try:
        tables = list(map(_trimmed, rows_by_delimiter(io.StringIO(text).readlines()).values()))
    except csv.Error as exc:
        raise InvalidRequest(f"The rubric is not valid CSV: {exc}.") from exc
    tables.sort(key=lambda rows: -sum(len(row) > 1 for row in rows))
    for rows in tables:
        for at, row in enumerate(rows[:20]):
            names = list(map(_key, row))
            is_header = any(name in _TEXTS for name in names) and not any(map(_is_number, row))
            has_columns = is_header and max(map(len, rows)) > 1 and names != ["description"]
            if is_header and (len(row) > 1 if has_columns else certain):
                return _under_header(names, rows[at + 1 :])
    if not certain:
        return None
    for rows in tables:
        if numbered := [row for row in rows if len(row) > 1 and _is_number(row[0]) and row[1]]:
            longest = max(
                range(1, len(numbered[0])), key=lambda n: sum(len("".join(it[n : n + 1])) for it in numbered)
            )
            return [{"step": row[0], "description": "".join(row[longest : longest + 1])} for row in numbered]
    if tables[0] and all(sum(map(bool, row)) > 1 for row in tables[0]):
        raise InvalidRequest(
            'The rubric\'s table does not say which column holds the steps. Head it "description".'
        )
    return [{"description": ", ".join(filter(None, row))} for row in tables[0]]


def _under_header(names: list[str], rows: list[list[str]]) -> list[dict[str, str]]:
    records = []
    for row in rows:
        if any(row[len(names) :]) and names[-1] in _TEXTS:
            # The last column's text had a comma and no quotes.
            row = [*row[: len(names) - 1], ", ".join(filter(None, row[len(names) - 1 :]))]
        is_rule = all(re.fullmatch(r":?-*:?", cell) for cell in row)
        is_total = _key(next(filter(None, row))) in ("total", "totals", "sum") and len(names) > 1
        is_comment = row[0].startswith("# ") or (len(row) == 1 < len(names) and not _is_number(row[0]))
        if not (is_rule or is_total or is_comment) and list(map(_key, row)) != names:
            # Of two columns with one name, the first counts.
            cells = zip(names, row + [""] * len(names), strict=False)
            records.append(dict(reversed(list(cells))))
    return records


def _trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Without empty rows, empty columns on the left, or space around the cells."""
    rows = [[cell.strip() for cell in row] for row in rows if any(cell.strip() for cell in row)]
    indent = min((next(n for n, cell in enumerate(row) if cell) for row in rows), default=0)
    return [row[indent:] for row in rows]


def _parse_lines(text: str) -> list[dict[str, str]]:
    """Numbered lines, else bullets, else every line. A line straight after an item continues it."""
    lines = [line.strip().replace("**", "") for line in text.split("\n")]
    numbers = [found["named"] or found["plain"] for line in lines if (found := _NUMBERED.fullmatch(line))]
    # One line that happens to begin with a number does not make a numbered list.
    is_numbered = len(numbers) > 1 or numbers == ["1"]
    marker = _NUMBERED if is_numbered else _BULLET if any(map(_BULLET.fullmatch, lines)) else None
    if marker is None:
        return [{"description": line} for line in lines if line and not line.startswith("#")]
    items: list[dict[str, str]] = []
    is_open = False
    for line in lines:
        if found := marker.fullmatch(line):
            label = found.groupdict().get("named") or found.groupdict().get("plain") or ""
            items.append({"step": label, "description": found["text"]})
            is_open = True
        elif not line or line.startswith("#") or line.endswith(":"):
            is_open = is_open and not items[-1]["description"]
        elif is_open:
            items[-1]["description"] += f" {line}"
    return items


def _items(content: Any) -> Sequence[Any]:
    for _ in range(3):
        if isinstance(content, Mapping):
            named = {_key(key): value for key, value in content.items()}
            if inner := next((name for name in _LISTS if isinstance(named.get(name), Mapping | list)), None):
                content = named[inner]
            elif content and all(re.fullmatch(r"(step)?\d+", key) for key in named):
                return [
                    {"step": key, **value}
                    if isinstance(value, Mapping)
                    else {"step": key, "description": value}
                    for key, value in content.items()
                ]
            elif "description" in named and not any(isinstance(it, list) for it in named.values()):
                return [content]
    if not isinstance(content, list | tuple | None):
        raise InvalidRequest(
            f'A rubric is a list of steps, or has one under "steps", not {reprlib.repr(content)}.'
        )
    return content or []


def _step(item: Any, position: int) -> RubricStep:
    if isinstance(item, RubricStep):
        item = {"step": item.step, "description": item.description}
    if isinstance(item, Mapping) and len(item) == 1 and _key(*item) not in (*_TEXTS, *_LABELS):
        # YAML reads the step "Type: hello" as a mapping.
        [(name, value)] = item.items()
        if isinstance(value, str):
            item = {"step": name, "description": value} if _is_number(str(name)) else f"{name}: {value}"
    fields = (
        {_key(key): it for key, it in item.items()} if isinstance(item, Mapping) else {"description": item}
    )
    key = next((name for name in _TEXTS if _is_text(fields.get(name))), None)
    if key is None or (key == "step" and "description" in fields):
        raise InvalidRequest(
            f'Step {position} of the rubric has no text: {reprlib.repr(item)}. Give it a "description".'
        )
    if len(fields[key]) > MAX_STEP_CHARACTERS:
        raise LimitExceeded(
            f"Step {position} of the rubric is over {MAX_STEP_CHARACTERS:,} characters. Split it."
        )
    labels = [fields.get(name) for name in _LABELS if name != key]
    label = next((_tidy(str(it)) for it in labels if isinstance(it, str | int | float) and it != ""), "")
    number = re.fullmatch(r"(?:step\s*)?(\d{1,9})(?:[.,]0+|[.)])?", label, re.IGNORECASE)
    return RubricStep(int(number[1]) if number else label[:100] or position, _tidy(fields[key]))


def _tidy(text: str) -> str:
    """One line, without control characters or halves of surrogate pairs."""
    visible = (
        it if unicodedata.category(it) not in ("Cc", "Cs") else " " for it in text.replace("\u200b", "")
    )
    return unicodedata.normalize("NFC", " ".join("".join(visible).split()))


def _key(name: Any) -> str:
    return re.sub(r"[^a-z0-9]", "", str(name).lower()) or str(name).strip()


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)(step\s*)?\d+[a-z]?([.,]\d+)*[.)]?", cell.strip()))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(_tidy(value)) and not _is_number(value)
