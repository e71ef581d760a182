"""The steps in rows of cells, from CSV, a Markdown table or a sheet."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from framewire.errors import InvalidRequest
from framewire.understand.grading.rubric.lists import RubricLine, is_heading, parse_list, starts_item
from framewire.understand.grading.rubric.steps import (
    LABEL_NAMES,
    TEXT_NAMES,
    RubricItem,
    Skipped,
    doubt,
    field_name,
    is_number,
)

# How many rows with text may stand above the header, and how many columns are looked at.
HEAD_ROWS = 20
MAX_COLUMNS = 100
_TOTAL = re.compile(r"(grand|max(imum)?)?(totals?|sum|summe|gesamt)(points|possible|score|marks|punkt\w+)*")


class RubricRow(NamedTuple):
    """`written` is the row as a text file has it, and `delimiter` what parts its cells there."""

    place: str
    cells: list[str]
    written: str = ""
    delimiter: str = ""


def header_of(rows: Sequence[RubricRow]) -> int | None:
    """The position of the row that names the columns. No step stands above it."""
    for at, row in enumerate(rows[:HEAD_ROWS]):
        cells = [cell for cell in row.cells[:MAX_COLUMNS] if cell]
        if cells and (starts_item(cells[0]) or is_numbered(row)):
            return None
        if any(field_name(cell) in TEXT_NAMES for cell in cells) and not any(map(is_number, cells)):
            following = rows[at + 1 : HEAD_ROWS]
            if _is_prose(row, following) if len(cells) > 1 else cells[0].lower() == "name:":
                continue
            # A title row may read "Name:" or "Task, Budget sheet".
            later = next((n for n, it in enumerate(following) if _names(it) > _names(row)), None)
            if later is None or any(map(is_numbered, following[:later])):
                return at
    return None


def parse_rows(rows: Sequence[RubricRow], skipped: Skipped) -> list[RubricItem]:
    # Without empty rows and Markdown's rule.
    filled = [row for row in rows if any(cell.strip("-:") for cell in row.cells)]
    numbered = next((at for at, row in enumerate(filled) if is_numbered(row)), None)
    at = header_of(filled)
    if at is None and numbered and _names(row := filled[numbered - 1]) and _text_column(row) is None:
        # Only the column of numbers has a name that is known.
        at = numbered - 1
    if at is not None:
        above, header, body = filled[:at], filled[at], filled[at + 1 :]
    elif numbered is not None:
        above, header, body = filled[:numbered], RubricRow("", []), filled[numbered:]
    elif wide := next((row for row in filled if _has_columns(row) and not row.delimiter), None) or (
        filled and all(map(_has_columns, filled)) and filled[0]
    ):
        raise _which_column(wide)
    else:
        return parse_list([RubricLine(row.place, _whole(row)) for row in rows], skipped)
    skipped += [(row.place, _whole(row)) for row in above]
    # Each section may repeat the header.
    names = field_name("".join(header.cells))
    body = [row for row in body if not names or field_name("".join(row.cells)) != names]
    return _items(_with_text_column(header, body), body, skipped)


def _with_text_column(header: RubricRow, rows: Sequence[RubricRow]) -> RubricRow:
    """The header. If it does not say which column of numbered rows holds the steps, the longest does."""
    numbered = [row.cells for row in rows if is_numbered(row)]
    column = _text_column(header)
    if column is not None:
        name = field_name(header.cells[column])
        if name != "step" or not numbered or not is_number("".join(numbered[0][column:][:1])):
            return header
    width = min(*map(len, numbered), MAX_COLUMNS)
    columns = [[cells[at] for cells in numbered] for at in range(width)]
    label = min(next(at for at, cell in enumerate(numbered[0]) if cell), width - 1)
    longest = max(range(width), key=lambda at: sum(map(len, columns[at])) * (at != label))
    for cells in columns[label + 1 : longest]:
        # Words before it may be the steps, and the longest column notes on them. Single words that repeat
        # are categories.
        words = [cell for cell in cells if re.search(r"[^\W\d]{3}| ", cell)]
        if words and (len(set(words)) == len(cells) or " " in "".join(words)):
            raise _which_column(next(filter(is_numbered, rows)))
    names = header.cells + [""] * (width - len(header.cells))
    names[label], names[longest] = "step", "description"
    return RubricRow("", names)


def _text_column(header: RubricRow) -> int | None:
    names = list(map(field_name, header.cells[:MAX_COLUMNS]))
    return next((names.index(name) for name in TEXT_NAMES if name in names), None)


def _items(header: RubricRow, rows: Sequence[RubricRow], skipped: Skipped) -> list[RubricItem]:
    column, titles = _text_column(header) or 0, header.cells[:MAX_COLUMNS]
    if titles.count(titles[column]) > 1 and any(titles.count(it) > 1 for it in titles[:column] if it):
        raise doubt(header.place, _whole(header), "heads two lists of steps. Put one below the other.")
    # Every column gets a name of its own, so that `steps` reports those that it does not use.
    names = [it if it and it not in titles[:at] else str(at + 1) for at, it in enumerate(titles)]
    text_columns = {column, *(at for at, it in enumerate(names) if field_name(it) in TEXT_NAMES[:-2])}
    items = []
    for row in rows:
        if row.cells[0].startswith("# ") and is_heading(row.cells[0]):
            skipped.append((row.place, _whole(row)))
            continue
        cells = {at: it for at, it in enumerate(_mended(row, header, column)) if it}
        first, *others = cells.values()
        has_text, is_last = not text_columns.isdisjoint(cells), row is rows[-1]
        is_total = len(names) > 1 and _TOTAL.fullmatch(field_name(first))
        # In the middle of a table, "Sum" is more likely a step.
        has_only_points = field_name(first) != "sum" and all(map(is_number, others))
        if is_total and (is_last or has_only_points or not has_text):
            skipped.append((row.place, _whole(row)))
        elif has_text or others or is_number(first):
            fields = {names[at] if at < len(names) else str(at + 1): it for at, it in cells.items()}
            items.append(RubricItem({names[column]: "", **fields}, row.place))
        # A spreadsheet writes the empty cells too, so there this is a heading in another column.
        elif len(row.cells) > 1 or is_last or is_heading(first):
            skipped.append((row.place, first))
        else:
            raise doubt(row.place, first, 'has too few cells. Fill them in, or start it with "# ".')
    return items


def _mended(row: RubricRow, header: RubricRow, column: int) -> list[str]:
    """The row's cells, where its text may hold the delimiter and lack quotes."""
    cells, delimiter, width = row.cells, row.delimiter, len(header.cells)
    if not delimiter:
        return cells
    overflows = any(cells[width:]) or (len(cells) > width and row.written.startswith("|"))
    if overflows and column == width - 1:
        *before, text = row.written.split(delimiter, column)
        if [cell.strip() for cell in before] == cells[:column] and not text.lstrip().startswith('"'):
            return [*cells[:column], text.rstrip(f"{delimiter} ").strip()]
    text, after = [*cells[column : column + 2], "", ""][:2]
    spaced = f"{delimiter} "
    runs_on = text and after and f"{text}{spaced}{after}" in row.written and spaced not in header.written
    splits_number = (
        delimiter == ","
        and f"{text},{after}" in row.written
        and re.search(r"\d,\d{3} ", f"{text[-1:]},{after}")
    )
    if (
        overflows
        or splits_number
        or (runs_on and not is_number(after) and row.written.count(spaced) < len(cells) - 1)
    ):
        raise doubt(row.place, row.written, "has more cells than it should. Put the step's text in quotes.")
    return cells


def _which_column(row: RubricRow) -> InvalidRequest:
    return doubt(row.place, _whole(row), 'does not say which column holds the steps. Head it "description".')


def _is_prose(header: RubricRow, rest: Sequence[RubricRow]) -> bool:
    """Whether what looks like a header is a sentence, such as "Fill in the name, description, and date"."""
    known = [cell for cell in header.cells if field_name(cell) in (*TEXT_NAMES, *LABEL_NAMES)]
    if len(known) == 1 and field_name(*known) == "name" and (":" in known[0] or _is_spaced(header)):
        # The line for the student's name.
        return True
    if any(starts_item(row.written) and (len(row.cells) == 1 or _is_spaced(row)) for row in rest[:1]):
        return True
    if not _is_spaced(header) or any(field_name(cell) in LABEL_NAMES for cell in header.cells):
        return False
    is_wordy = any(len(cell.split()) > 2 for cell in header.cells)
    return is_wordy or not rest or any(len(row.cells) < len(header.cells) for row in rest)


def _is_spaced(row: RubricRow) -> bool:
    """Whether the delimiter is used as punctuation is."""
    written = row.written.rstrip(f"{row.delimiter} ")
    return row.delimiter in (",", ";") and written.count(row.delimiter) == written.count(f"{row.delimiter} ")


def _has_columns(row: RubricRow) -> bool:
    return sum(map(bool, row.cells)) > 1 and not _is_spaced(row)


def is_numbered(row: RubricRow) -> bool:
    cells = [cell for cell in row.cells if cell]
    return len(cells) > 1 and is_number(cells[0])


def _names(row: RubricRow) -> int:
    """How many of its cells are known names of columns."""
    return sum(field_name(cell) in (*TEXT_NAMES, *LABEL_NAMES) for cell in row.cells[:MAX_COLUMNS])


def _whole(row: RubricRow) -> str:
    """The row's one cell, or else all of it as it was written."""
    cells = [cell for cell in row.cells if cell]
    return row.written.strip(row.delimiter) if len(cells) > 1 and row.written else " ".join(cells)
