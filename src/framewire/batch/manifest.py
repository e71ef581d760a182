"""manifest.jsonl: a header, and then a line for each video. The manual describes the format.

While a batch runs, lines are only appended, and a later line for a key replaces an earlier one. Being killed
can thus cost no more than the line that was being written.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Self

from framewire._core.paths import is_path
from framewire.batch.entries import on_disk
from framewire.encode.destination import replacing, writing
from framewire.errors import InvalidRequest

NAME = "manifest.jsonl"
FORMAT = "framewire-batch"
VERSION = 1

Record = dict[str, Any]


class Manifest:
    """Locks the output folder against other runs until it is closed."""

    def __init__(self, folder: Path, options: Mapping[str, Any]) -> None:
        self.path = folder / NAME
        self._header = {"format": FORMAT, "version": VERSION, "options": json.loads(json.dumps(options))}
        with writing(self.path):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("a+b")
        try:
            self._lock()
            self._begin()
        except BaseException:
            self._file.close()
            raise

    def records(self) -> Iterator[Record]:
        """A line that is torn or makes no sense is skipped, so its video is sampled again."""
        self._file.seek(0)
        self._file.readline()
        for line in self._file:
            if _is_valid(record := _parse(line)):
                yield record

    def start(self) -> None:
        """Until this is called, a new manifest is empty and claims none of the files beside it."""
        if not self.is_resumed:
            self.append(self._header)

    def append(self, record: Record) -> None:
        with writing(self.path):
            self._file.write(_line(record))
            self._file.flush()

    def rewrite(self, records: Iterable[Record]) -> None:
        with replacing(self.path) as draft, writing(self.path), draft.open("wb") as file:
            file.write(_line(self._header))
            file.writelines(map(_line, records))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        # On a full disk this would only repeat the error that is already being raised.
        with suppress(OSError):
            self._file.close()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_taken = not os.path.samestat(os.fstat(self._file.fileno()), self.path.stat())
        except OSError as exc:
            # Some network file systems have no locks at all.
            is_taken = isinstance(exc, BlockingIOError)
        if is_taken:
            raise InvalidRequest(
                f"Another batch is writing to {self.path.parent}. Wait, or use another folder."
            )

    def _begin(self) -> None:
        self._file.seek(0)
        first = self._file.readline()
        self.is_resumed = bool(first) and self._continues(_parse(first))
        if self.is_resumed:
            self._file.seek(-1, os.SEEK_END)
            if self._file.read() != b"\n":
                self._file.write(b"\n")
        else:
            self._file.truncate(0)

    def _continues(self, header: Any) -> bool:
        if not (isinstance(header, dict) and header.get("format") == FORMAT):
            raise InvalidRequest(f"{self.path} is not the manifest of a batch. Use another output folder.")
        if header.get("version") != VERSION or not isinstance(header.get("options"), dict):
            raise InvalidRequest(
                f"{self.path} has version {header.get('version')!r}, and this framewire reads {VERSION}. "
                "Upgrade it, or use another output folder."
            )
        then, now = header["options"], self._header["options"]
        if then != now and any(record["status"] == "ok" for record in self.records()):
            raise InvalidRequest(
                f"{self.path.parent} was sampled with {_listed(then)}, and this run asks for "
                f"{_listed(now)}. Repeat those options to resume, or use another output folder."
            )
        return bool(then == now)


def _listed(options: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items()) or "the default options"


def _line(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _is_valid(record: Any) -> bool:
    match record:
        case {"key": str(), "stamp": str(), "source": str(), "status": "ok", "output": str(output)}:
            # It may be replaced or removed, so it must not name anything outside the folder.
            path = PurePosixPath(output)
            is_inside = not path.is_absolute() and ".." not in path.parts
            return is_inside and path.suffix == ".npz" and is_path(on_disk(output))
        case {"key": str(), "stamp": str(), "source": str(), "status": "failed", "error": str()}:
            return True
    return False
