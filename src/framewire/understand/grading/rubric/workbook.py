"""The rows of the sheet that holds the steps in an .xlsx file."""

import io
import re
import zipfile
from contextlib import closing
from typing import Any

from framewire.errors import FramewireError, InvalidRequest, LimitExceeded
from framewire.understand.grading.rubric.steps import MAX_PIECES, Skipped, doubt
from framewire.understand.grading.rubric.tables import MAX_COLUMNS, RubricRow, header_of

# Far more than the longest rubric takes, and about a second to parse.
MAX_UNPACKED_BYTES = 4 << 20
# As scripts write one. openpyxl does not tell it from an empty cell.
_UNSAVED_FORMULA = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row\b(?=[^<>]*? hidden="(?:1|true)")[^<>]*? r="(\d+)"')


def sheet_rows(content: bytes, skipped: Skipped, warnings: list[str]) -> list[RubricRow]:
    try:
        sheets = _sheets(content, skipped, warnings)
    except FramewireError:
        raise
    except Exception as exc:
        # openpyxl raises whatever its parsers do.
        raise InvalidRequest(
            "The rubric is an archive, but no .xlsx workbook that can be read. Save it as CSV or .xlsx."
        ) from exc
    headed = [name for name, rows in sheets.items() if header_of(rows) is not None]
    chosen = headed or list(sheets)
    if len(chosen) > 1:
        raise InvalidRequest(
            f"The rubric's sheets {chosen[0]!r} and {chosen[1]!r} could both hold the steps. "
            "Hide or delete all but one."
        )
    skipped += [("sheet", name) for name in sheets if name not in chosen]
    return sheets[chosen[0]] if chosen else []


def _sheets(content: bytes, skipped: Skipped, warnings: list[str]) -> dict[str, list[RubricRow]]:
    """The rows with text of each visible sheet that has any."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise LimitExceeded(
                "The rubric's workbook is too large. Save the sheet with the steps by itself."
            )
        parts = {name: archive.read(name) for name in archive.namelist()}
    if any(map(_UNSAVED_FORMULA.search, parts.values())):
        warnings.append(
            "The rubric has formulas with no saved value, which were read as empty. "
            "Open it in a spreadsheet program, and save it."
        )
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    sheets: dict[str, list[RubricRow]] = {}
    # A sheet of a few bytes can have a cell in its millionth row.
    left = MAX_PIECES
    with closing(book):
        skipped += [("hidden sheet", it.title) for it in book.worksheets if it.sheet_state != "visible"]
        for sheet in (it for it in book.worksheets if it.sheet_state == "visible"):
            # In this mode openpyxl does not say which rows are hidden.
            hidden = set(map(int, _HIDDEN_ROW.findall(parts[sheet._worksheet_path])))
            # Some writers state a size that is too small.
            sheet.reset_dimensions()
            for number, cells in enumerate(sheet.iter_rows(max_col=MAX_COLUMNS), 1):
                if (left := left - 1) < 0:
                    raise LimitExceeded(
                        f"The rubric's sheets have over {MAX_PIECES:,} rows. Delete the unused."
                    )
                if not (filled := [cell for cell in cells if cell.value is not None]):
                    continue
                if number in hidden:
                    skipped.append((f"hidden row {number}", " ".join(map(_text, filled))))
                elif all(cell.data_type == "e" for cell in filled):
                    raise doubt(
                        f"row {number}", filled[0].value, "is a formula's error. Type the step as text."
                    )
                elif any(texts := list(map(_text, cells))):
                    sheets.setdefault(sheet.title, []).append(RubricRow(f"row {number}", texts))
    return sheets


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.data_type == "e":
        # Excel takes a step such as "- Open the file" for a formula. Its text is then gone.
        return ""
    if isinstance(cell.value, float) and re.fullmatch(r"0\.0{1,9}", cell.number_format):
        # Step 1.10 is stored as 1.1.
        return f"{cell.value:.{len(cell.number_format) - 2}f}"
    return "" if cell.value is None else str(unescape(str(cell.value))).strip()
