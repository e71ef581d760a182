"""Lists of sources, as people and spreadsheets write them: JSONL, CSV, or one source a line."""

import csv
import itertools
import json
import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, TextIO
from urllib.parse import unquote

from framewire._core.text import DELIMITERS, csv_reader, open_unicode, rows_by_delimiter
from framewire.batch.entries import Entry, on_disk, url_label
from framewire.errors import InvalidRequest, unreadable
from framewire.sampling.options import check_span
from framewire.sources.opening import file_url_path, url_scheme

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
LIST_SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv", ".txt")
_SOURCE_COLUMNS = ("source", "path", "url", "video", "videopath", "videourl", "file", "filepath", "filename")
_BLANKS = ("", "na", "n/a", "nan", "null", "none", "-")
# Titles and comments may come before the header.
_HEADER_WITHIN_LINES = 20

Rows = Iterator[tuple[int, Mapping[str, Any]]]


class _BadLine(Exception):
    """Its arguments are a line's number and what is wrong with it."""


def read_list(path: Path, column: str | None) -> Iterator[Entry]:
    wanted = _SOURCE_COLUMNS if column is None else (_column_key(column),)
    try:
        with open_unicode(path) as file:
            if path.suffix.lower() in _JSON_SUFFIXES:
                rows = _json_rows(file, wanted[0])
            elif path.suffix.lower() == ".txt" and column is None:
                rows = ((number, {"source": line}) for number, line in _lines(file))
            else:
                rows = _table_rows(file, wanted)
            for number, row in rows:
                try:
                    yield _entry(row, wanted, path.parent)
                except InvalidRequest as exc:
                    raise _BadLine(number, exc) from None
    except _BadLine as exc:
        raise InvalidRequest(f"{path}, line {exc.args[0]}: {exc.args[1]}") from None
    except UnicodeError:
        raise InvalidRequest(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except OSError as exc:
        raise unreadable(f"Cannot read {path}: {exc.strerror}.", exc) from exc


def entry_for_url(url: str) -> Entry:
    if url_scheme(url) == "file":
        path = os.path.abspath(on_disk(file_url_path(url)))  # noqa: PTH100
        return Entry(source=path, name=Path(path).name)
    last = "" if url_scheme(url) == "data" else url_label(url).rpartition("/")[2].rpartition("@")[2]
    return Entry(source=url, name=PurePosixPath(unquote(last)).name or "video")


def _column_key(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file, 1):
        # Files that were joined together keep their byte-order marks.
        if (line := line.strip("\ufeff\x1a").strip()) and not line.startswith("#"):
            yield number, line


def _json_rows(file: TextIO, source_column: str) -> Rows:
    for number, value in _json_values(file):
        if isinstance(value, str):
            yield number, {source_column: value}
        elif isinstance(value, dict):
            yield number, {_column_key(name): field for name, field in value.items()}
        else:
            raise _BadLine(number, 'Each item is a string, or an object such as {"source": "a.mp4"}.')


def _json_values(file: TextIO) -> Iterator[tuple[int, Any]]:
    for number, line in _lines(file):
        try:
            if line.startswith("["):
                values = json.loads(line + file.read())
                yield from ((number, value) for value in values)
            else:
                yield number, json.loads(line)
        except json.JSONDecodeError as exc:
            advice = "Write one whole value a line, or one array."
            raise _BadLine(number + exc.lineno - 1, f"It is not JSON ({exc.msg}). {advice}") from None
        except (ValueError, RecursionError) as exc:
            if isinstance(exc, UnicodeError):
                raise
            raise _BadLine(number, "Its JSON is nested too deeply, or has too long a number.") from None


def _table_rows(file: TextIO, wanted: tuple[str, ...]) -> Rows:
    head = list(itertools.islice(file, _HEADER_WITHIN_LINES))
    skipped, delimiter, header = _find_header(head, wanted)
    lines = itertools.chain(head[skipped:], file)
    # Unless it is strict, one open quote swallows the rest of the list.
    reader = csv_reader(lines, delimiter, strict=True)
    try:
        for cells in reader:
            number, cells = skipped + reader.line_num, [cell.strip("\x1a").strip() for cell in cells]
            is_comment = bool(cells) and cells[0].startswith("# ")
            if not any(cells) or is_comment or list(map(_column_key, cells)) == header:
                continue
            if any(cells[len(header) :]):
                advice = f"Put a value that holds {delimiter!r} in double quotes."
                raise _BadLine(number, f"It has {len(cells)} values for {len(header)} columns. {advice}")
            yield number, dict(itertools.zip_longest(header, cells[: len(header)]))
    except csv.Error as exc:
        raise _BadLine(skipped + reader.line_num, f"{exc}. Look for a quote that is not closed.") from None


def _find_header(head: list[str], wanted: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """How many lines precede the data, the delimiter, and the keys of the columns."""
    for number, line in enumerate(head, 1):
        if line.startswith("# ") or len(line) > csv.field_size_limit():
            continue
        splits = {delimiter: rows[0] for delimiter, rows in rows_by_delimiter([line]).items()}
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            names = list(map(_column_key, cells))
            if any(name in wanted for name in names):
                for name in (*wanted, "id", "start", "end"):
                    if names.count(name) > 1:
                        raise _BadLine(number, f"Two columns are named {name}. Rename one.")
                return number, delimiter, names
    first = next((line for line in head if line.strip()), "").strip()
    cells = re.split(f"[{DELIMITERS}]", first)
    is_one_source = len(cells) == 1 and re.fullmatch(r'.*(\.\w{2,4}|://.*)"?', first)
    if wanted == _SOURCE_COLUMNS and (not first or is_one_source):
        return 0, ",", ["source"]
    raise _BadLine(1, _no_source(cells, wanted))


def _no_source(names: Iterable[str], wanted: tuple[str, ...]) -> str:
    found = ", ".join(reprlib.repr(name) for name in itertools.islice(names, 12))
    expected = "source, path, url or video" if wanted == _SOURCE_COLUMNS else wanted[0]
    return f"No column is named {expected}; there are {found}. Name the right one with --column."


def _entry(row: Mapping[str, Any], wanted: tuple[str, ...], folder: Path) -> Entry:
    columns = [name for name in wanted if name in row]
    if not columns:
        raise InvalidRequest(_no_source(row, wanted))
    filled = [name for name in columns if row[name] not in (None, "")]
    if len(filled) > 1:
        raise InvalidRequest(f"Either of {' and '.join(filled)} could be the video. Choose with --column.")
    source = row[filled[0]] if filled else None
    if not isinstance(source, str) or not source.strip() or re.search("[\0\r\n]", source.strip()):
        raise InvalidRequest(f"{columns[0]} must be a path or a URL, not {reprlib.repr(source or '')}.")
    span = {name: value for name in ("start", "end") if (value := _seconds(name, row.get(name))) is not None}
    check_span(span.get("start"), span.get("end"))
    identifier = _identifier(row.get("id"))
    if url_scheme(source := source.strip()):
        return replace(entry_for_url(source), id=identifier, span=span)
    path = _locate(os.path.expanduser(on_disk(source)), folder)  # noqa: PTH111
    name = path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
    return Entry(source=str(path), name=name, id=identifier, span=span)


def _locate(written: str, folder: Path) -> Path:
    """Beside the list or else, as `find` would have written it, from the current folder."""
    spellings = (written, written.replace("\\", "/"))
    choices = [os.path.abspath(base / text) for text in spellings for base in (folder, Path())]  # noqa: PTH100
    return Path(next(filter(os.path.lexists, choices), choices[0]))


def _identifier(value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise InvalidRequest(f"id must be text or a number, not {reprlib.repr(value)}.")
    return None if value is None else str(value).strip() or None


def _seconds(name: str, value: object) -> float | None:
    if value is None or str(value).strip().lower() in _BLANKS:
        return None
    text = str(value).strip()
    # A comma before exactly three digits could as well separate thousands.
    decimals = r"(?:\.\d*|,\d\d?|,\d{4,})?"
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)", text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if number := re.fullmatch(rf"\+?((?:\d+{decimals}|\.\d+)(?:[eE][+-]?\d+)?)\s*s?", text):
        return float(number[1].replace(",", "."))
    raise InvalidRequest(f"{name} must be seconds, such as 62.5 or 1:02.5, not {reprlib.repr(value)}.")
