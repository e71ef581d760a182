"""Whether a text is a table, and its rows if so."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from framewire._core.text import DELIMITERS, csv_reader
from framewire.errors import InvalidRequest
from framewire.understand.grading.rubric.steps import RubricItem, Skipped, doubt
from framewire.understand.grading.rubric.tables import (
    HEAD_ROWS,
    RubricRow,
    header_of,
    is_numbered,
    parse_rows,
)


def parse_delimited(text: str, skipped: Skipped, *, is_table: bool) -> list[RubricItem] | None:
    """The steps, or None for what is better read as a list. `is_table` says that its name calls it one."""
    lines = re.sub(r'(?i)\A"?sep=."?(?=\n)', "", text).split("\n")
    head = list(islice((line for line in lines if line.strip(f'{DELIMITERS} "')), 2 * HEAD_ROWS))
    tables = [[RubricRow("", _split(line, it), line, it) for line in head] for it in DELIMITERS]
    tables.sort(key=lambda rows: -sum(len(row.cells) > 1 for row in rows))
    for rows in tables:
        if (at := header_of(rows)) is not None and len(rows[at].cells) > 1:
            return parse_rows(_rows(lines, rows[0].delimiter), skipped)
    rows = next((rows for rows in tables if any(map(is_numbered, rows))), tables[0])
    # A Markdown table, or cells that were copied from a sheet.
    is_table |= any(is_numbered(row) and len(row.cells) > 2 and row.delimiter in "\t|" for row in rows)
    if not is_table or not head:
        return None
    return parse_rows(_rows(lines, rows[0].delimiter), skipped)


def _rows(lines: Sequence[str], delimiter: str) -> list[RubricRow]:
    if delimiter == "|":
        return [RubricRow(f"line {n}", _split(line, "|"), line, "|") for n, line in enumerate(lines, 1)]
    reader = csv_reader((f"{line}\n" for line in lines), delimiter, strict=True)
    rows = []
    while (first := reader.line_num) < len(lines):
        place, line = f"line {first + 1}", lines[first]
        try:
            cells = next(reader)
        except csv.Error:
            if reader.line_num > first + 1 or line.count('"') % 2:
                raise doubt(
                    place, line, "opens a quote that is not closed. Close it, or remove it."
                ) from None
            # Typed by hand, as in: 1,"Save" is clicked
            is_padded = re.search(rf'" +({delimiter}|$)', line)
            cells = _split(line, delimiter) if is_padded else line.split(delimiter)
        written = "\n".join(lines[first : reader.line_num])
        if re.search(rf"\n\d+{delimiter}(?!\d)", written):
            raise doubt(place, line, "opens a quote that takes in the next step. Close it, or remove it.")
        rows.append(RubricRow(place, [cell.strip() for cell in cells], written, delimiter))
    return rows


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == "|" and line.lstrip().startswith("|"):
        # Markdown has no quotes, and escapes a bar.
        return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv_reader([line], delimiter), [])]
    raise InvalidRequest("The rubric has a line that is far too long for a step. Is it the right file?")
