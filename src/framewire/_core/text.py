"""Text and CSV files as people and spreadsheets save them."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

# Strictest first. UTF-16 fits only with its byte-order mark, and Windows-1252 fits nearly any bytes.
ENCODINGS = ["utf_16", "utf_8", "cp1252"]
DELIMITERS = ",;\t|"


def encoding_of(data: bytes) -> str | None:
    """The first of `ENCODINGS` that fits `data`, if any does."""
    from charset_normalizer import from_bytes

    # The library's scores misjudge short texts: it would reject "• a" in Windows-1252, and rank "Ã©" above
    # the "é" of UTF-8. So there is no threshold, and the order decides. A declared charset is ignored.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=ENCODINGS.index, default=None)


def reads_well_in(data: bytes, encoding: str) -> bool:
    """Whether `data` gives something like words, and not only some characters."""
    from charset_normalizer import from_bytes

    return bool(from_bytes(data, cp_isolation=[encoding], preemptive_behaviour=False))


def open_unicode(path: Path) -> TextIO:
    """Open a file of any length, of which only the byte-order mark is looked at beforehand.

    Reading raises `UnicodeError` where it is not UTF-8 or UTF-16. Line ends are kept, as `csv` needs.
    """
    with path.open("rb") as file:
        is_utf16 = encoding_of(file.read(2)) == "utf_16"
    return path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", newline="")


def csv_reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def rows_by_delimiter(lines: Sequence[str]) -> dict[str, list[list[str]]]:
    """The rows that each delimiter would give. The caller knows its own header, so it chooses among them."""
    return {delimiter: list(csv_reader(lines, delimiter)) for delimiter in DELIMITERS}
