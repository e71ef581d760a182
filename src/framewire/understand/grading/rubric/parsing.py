"""Telling a rubric's format, and turning its bytes into text."""

import os
import re
from pathlib import Path
from typing import Any

from framewire._core.text import DELIMITERS, encoding_of
from framewire.errors import InvalidRequest, LimitExceeded, RubricNotFound
from framewire.understand.grading.rubric import documents
from framewire.understand.grading.rubric.delimited import parse_delimited
from framewire.understand.grading.rubric.lists import RubricLine, parse_list
from framewire.understand.grading.rubric.steps import (
    MAX_PIECES,
    Rubric,
    RubricItem,
    RubricStep,
    Skipped,
    steps_of,
)
from framewire.understand.grading.rubric.tables import parse_rows
from framewire.understand.grading.rubric.workbook import sheet_rows

MAX_BYTES = 1 << 20


def load_rubric(rubric: Any) -> Rubric:
    """The steps of a file (by its path), or of anything that `parse_rubric` takes."""
    if not isinstance(rubric, str | os.PathLike):
        return _parse(rubric, "")
    try:
        with Path(rubric).open("rb") as file:
            return _parse(file.read(MAX_BYTES + 1), Path(rubric).name)
    except (OSError, UnicodeEncodeError) as exc:
        # Only a string may have been meant as the steps.
        advice = " To give the steps themselves, pass a list or use parse_rubric." * isinstance(rubric, str)
        raise (RubricNotFound if isinstance(exc, FileNotFoundError) else InvalidRequest)(
            f"The rubric file {os.fspath(rubric)[:200]!r} could not be read: "
            f"{getattr(exc, 'strerror', exc)}.{advice}"
        ) from exc


def parse_rubric(content: Any, *, name: str = "") -> list[RubricStep]:
    """The steps in a rubric's text or bytes, or in a list or mapping. Never opens a file.

    `name` is the file's name, if it had one. Without a telling suffix the content tells the format.
    """
    return _parse(content, name)


def _parse(content: Any, name: str) -> Rubric:
    warnings = list(content.warnings) if isinstance(content, Rubric) else []
    skipped: Skipped = []
    if not isinstance(content, str | bytes):
        items = documents.items_of(content, skipped)
    elif len(content) > MAX_BYTES:
        raise LimitExceeded(f"The rubric is over {MAX_BYTES:,} bytes. Is it the right file?")
    elif isinstance(content, bytes) and content.startswith(b"PK\x03\x04"):
        items = parse_rows(sheet_rows(content, skipped, warnings), skipped)
    else:
        text = content if isinstance(content, str) else _decode(content, name, warnings)
        items = _parse_text(_cleaned(text), Path(name).suffix.lower(), skipped)
    return steps_of(items, skipped, warnings)


def _decode(content: bytes, name: str, warnings: list[str]) -> str:
    encoding = encoding_of(content)
    is_binary = content.startswith((b"%PDF", b"{\\rtf")) or (b"\0" in content and encoding != "utf_16")
    # Nearly any bytes are valid Windows-1252, but no language that it serves has so many accents in a row.
    is_another = encoding == "cp1252" and re.search(rb"[\xc0-\xff][\x80-\xff][\xc0-\xff][\x80-\xff]", content)
    if encoding is None or is_binary or is_another:
        cause = " It may be in another code page, such as Windows-1251." * (not is_binary)
        raise InvalidRequest(
            f"The rubric{f' {name[:200]!r}' * bool(name)} is not plain text in UTF-8, UTF-16 or "
            f"Windows-1252.{cause} Save it as .xlsx, or as CSV, JSON, YAML or numbered lines in UTF-8."
        )
    if encoding == "cp1252" and not content.isascii():
        warnings.append("The rubric was read as Windows-1252. If its letters look wrong, save it as UTF-8.")
    return content.decode(encoding)


def _cleaned(text: str) -> str:
    """With every line in its place, so that errors can name it."""
    text = re.sub(r"\r\n?|[\x0b\u2028\u2029]", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    # What comes along with a copy from a chat or a terminal.
    return re.sub(r"(?m)^ *+```\w*+$|\x1b\[[\d;]*+m|\u200b", "", text.replace("\xa0", " ")).rstrip()


def _parse_text(text: str, suffix: str, skipped: Skipped) -> list[RubricItem]:
    is_yaml = suffix in (".yaml", ".yml")
    if suffix in (".json", ".jsonl") or (not is_yaml and documents.looks_like_json(text)):
        return documents.items_of(documents.parse_json(text), skipped)
    if is_yaml or (not suffix and documents.looks_like_yaml(text)):
        return documents.items_of(documents.parse_yaml(text, skipped), skipped)
    # Spreadsheets save their empty rows too.
    text = text.rstrip(f"{DELIMITERS} \n") if text.count("\n") >= MAX_PIECES else text
    if text.count("\n") >= MAX_PIECES:
        raise LimitExceeded(f"The rubric has over {MAX_PIECES:,} lines. Is it the right file?")
    if (items := parse_delimited(text, skipped, is_table=suffix in (".csv", ".tsv"))) is not None:
        return items
    # An HTML comment is moved onto its first line.
    comment = r"(?ms)^<!--(?:(?!<!--|-->).)*+-->$"
    text = re.sub(comment, lambda it: it[0].replace("\n", " ") + "\n" * it[0].count("\n"), text)
    return parse_list([RubricLine(f"line {n}", line) for n, line in enumerate(text.split("\n"), 1)], skipped)
