"""What a batch has done and has yet to do. It is a temporary database, so its size costs no memory."""

import json
import os
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from framewire.batch.entries import Entry, on_disk
from framewire.batch.manifest import Record
from framewire.errors import InvalidRequest
from framewire.workers.ray.shared_paths import Stamp, stamp_of

# All text is stored as JSON, since a file's name need not be valid Unicode.
_SCHEMA = """
CREATE TABLE entries (position INTEGER PRIMARY KEY, key TEXT UNIQUE, entry TEXT, output TEXT, stamp TEXT);
CREATE TABLE records (key TEXT PRIMARY KEY, stamp TEXT, status TEXT, record TEXT);
CREATE INDEX records_by_stamp ON records (stamp);
CREATE TABLE names (folded TEXT PRIMARY KEY);
"""
_PAGE = 256


@dataclass(frozen=True)
class VideoTask:
    entry: Entry
    output: str
    stamp: Stamp | None


class BatchState:
    def __init__(self, folder: Path) -> None:
        self.total = 0
        self._folder = folder
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, entry: Entry) -> None:
        """An entry that repeats an earlier one is dropped."""
        found = self._db.execute("SELECT entry FROM entries WHERE key = ?", (entry.key,)).fetchone()
        if found is None:
            self.total += 1
            row = (self.total, entry.key, json.dumps(vars(entry)))
            self._db.execute("INSERT INTO entries (position, key, entry) VALUES (?, ?, ?)", row)
        elif ((first := Entry(**json.loads(found[0]))).source, first.span) != (entry.source, entry.span):
            raise InvalidRequest(
                f"The id {entry.id!r} is given twice, to {first.label} and to {entry.label}. "
                "An id names the output, so give each row its own, or rename that column."
            )

    def put_record(self, record: Record) -> None:
        row = (record["key"], record["stamp"], record["status"], json.dumps(record))
        self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", row)

    def plan(self, earlier: Iterable[Record], *, is_new: bool) -> int:
        """Name an output for each entry that is not done according to `earlier`. Gives their number."""
        for line in earlier:
            self.put_record(line)
        for (text,) in self._db.execute("SELECT record FROM records WHERE status = 'ok'"):
            self._claim(json.loads(text)["output"])
        count = 0
        for position, entry, _, _ in self._entries():
            stamp = stamp_of(entry.source) if entry.is_local else None
            record = self._record_for(entry, stamp)
            if record is not None and self._is_done(record, entry, stamp):
                if record["status"] == "failed":
                    # It claimed a name in the run that tried it, and later entries' names depend on that.
                    next(filter(self._claim, entry.output_names()), None)
                continue
            output = (record or {}).get("output") or next(filter(self._claim, entry.output_names()))
            if is_new and os.path.lexists(self._folder / on_disk(output)):
                raise InvalidRequest(
                    f"{self._folder / output} exists, and no manifest accounts for it. "
                    "Use another output folder, or move that file away."
                )
            row = (json.dumps(output), json.dumps(stamp), position)
            self._db.execute("UPDATE entries SET output = ?, stamp = ? WHERE position = ?", row)
            count += 1
        return count

    def tasks(self) -> Iterator[VideoTask]:
        for _, entry, output, stamp in self._entries():
            if output is not None:
                numbers = json.loads(stamp)
                yield VideoTask(entry, json.loads(output), numbers and (numbers[0], numbers[1]))

    def record(self, key: str) -> Record | None:
        found = self._db.execute("SELECT record FROM records WHERE key = ?", (key,)).fetchone()
        return None if found is None else dict(json.loads(found[0]))

    def records(self) -> Iterator[Record]:
        """The records of other runs into this folder, and then this run's in the order of its input."""
        query = "SELECT record FROM records LEFT JOIN entries USING (key) ORDER BY position, records.rowid"
        return (json.loads(text) for (text,) in self._db.execute(query))

    def count(self, status: str) -> int:
        query = "SELECT count(*) FROM records JOIN entries USING (key) WHERE status = ?"
        return int(self._db.execute(query, (status,)).fetchone()[0])

    def _entries(self) -> Iterator[tuple[int, Entry, str, str]]:
        query = "SELECT position, entry, output, stamp FROM entries WHERE position > ? ORDER BY 1 LIMIT ?"
        for start in range(0, self.total, _PAGE):
            for position, text, output, stamp in self._db.execute(query, (start, _PAGE)).fetchall():
                yield position, Entry(**json.loads(text)), output, stamp

    def _claim(self, output: str) -> bool:
        # Names that differ only in case are one file on some systems.
        letters = os.fsencode(on_disk(output)).decode(errors="surrogateescape")
        folded = json.dumps(unicodedata.normalize("NFC", letters).casefold())
        return self._db.execute("INSERT OR IGNORE INTO names VALUES (?)", (folded,)).rowcount == 1

    def _record_for(self, entry: Entry, stamp: Stamp | None) -> Record | None:
        """The entry's own record, or that of the same file before its folder was moved."""
        record = self.record(entry.key)
        if record is not None or stamp is None or entry.id is not None:
            return record
        query = "SELECT record FROM records WHERE stamp = ? AND key NOT IN (SELECT key FROM entries)"
        for (text,) in self._db.execute(query, (entry.version(stamp),)).fetchall():
            old: Record = json.loads(text)
            if old.get("output") in list(entry.output_names()) and not os.path.lexists(old["source"]):
                self._db.execute("DELETE FROM records WHERE key = ?", (old["key"],))
                self.put_record(record := {**old, "source": entry.label, "key": entry.key})
                return record
        return None

    def _is_done(self, record: Record, entry: Entry, stamp: Stamp | None) -> bool:
        is_same = record["stamp"] == entry.version(stamp)
        if record["status"] == "failed":
            # Any other failure may have been bad luck, or a limit that has since been raised.
            return is_same and stamp is not None and record["error"] == "InvalidMedia"
        output = stamp_of(self._folder / on_disk(record["output"]))
        # Deleting a video once it has been sampled must not cost its output.
        was_deleted = entry.is_local and stamp is None and record["source"] == entry.label
        was_deleted = was_deleted and all(
            record.get(side) == entry.span.get(side) for side in ("start", "end")
        )
        return (is_same or was_deleted) and output is not None and output[0] == record.get("bytes")
