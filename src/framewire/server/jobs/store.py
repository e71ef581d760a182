"""Jobs and files: a row of SQLite and a folder for each.

A folder is on disk before its row says so, and a row goes before its folder does. So after a crash every
row is true, and what is left over is removed. A full disk cannot record that a row has gone: then the row is
hidden until it can, and after a crash it is dropped for having no folder.
"""

import fcntl
import os
import re
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from framewire._core.fairness import Shares, current_client
from framewire.errors import InvalidRequest
from framewire.server.http.errors import ApiError, busy, too_large
from framewire.server.jobs.database import connect
from framewire.server.jobs.records import (
    FileSpec,
    JobRecord,
    JobResult,
    JobSpec,
    Kind,
    Status,
    StoreRecord,
    from_row,
    to_column,
)
from framewire.server.telemetry.logs import log

_PREFIXES: dict[Kind, str] = {"file": "file-", "video": "video_", "image": "image_", "sync": "sync_"}
_UNEXPIRED = "(expires_at IS NULL OR expires_at > :now)"
_UNFINISHED = "status IN ('queued', 'in_progress')"
_CLIENT = "coalesce(json_extract(facts, '$.client'), '')"
_INTERRUPTED = ApiError(
    500, "interrupted", "The server stopped twice while it ran this job, so it was not tried again."
)


def is_id(text: str, *kinds: Kind) -> bool:
    prefixes = "|".join(_PREFIXES[kind] for kind in kinds or _PREFIXES)
    return re.fullmatch(f"({prefixes})[0-9a-f]{{40}}", text) is not None


class Store:
    """Any thread may call it. Every call may wait for the disk, so none belongs on an event loop."""

    def __init__(self, folder: Path, *, keep_seconds: float, max_bytes: int, max_jobs: int) -> None:
        self.keep_seconds, self._max_bytes, self._max_jobs = keep_seconds, max_bytes, max_jobs
        self._items, self._lock, self._last_stamp = folder / "items", threading.RLock(), 0
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._items.mkdir(exist_ok=True)
        self._lock_file = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._db = connect(folder / "framewire.sqlite")
        except BlockingIOError:
            self._lock_file.close()
            raise InvalidRequest(
                f"Another server is using {folder}. Give this one its own --data-dir."
            ) from None
        except BaseException:
            self._lock_file.close()
            raise
        self._recover()

    def add_file(
        self, fill: Callable[[Path], None], spec: FileSpec, keep_seconds: float | None
    ) -> StoreRecord[FileSpec]:
        """Keep what `fill` writes into the folder that it is given."""
        now = time.time()
        expires_at = now + min(keep_seconds or self.keep_seconds, self.keep_seconds)
        return self._add("file", fill, spec, finished_at=now, expires_at=expires_at)

    def add_job(self, kind: Kind, fill: Callable[[Path], None], spec: JobSpec) -> JobRecord:
        return self._add(kind, fill, spec)

    def check_room_for_job(self) -> None:
        with self._lock:
            rows = self._db.execute(f"SELECT {_CLIENT}, count(*) FROM kept WHERE {_UNFINISHED} GROUP BY 1")
            jobs = Shares(dict(rows))
        if not jobs.admits(current_client.get(), 1, self._max_jobs):
            raise busy(f"{jobs.total} jobs are unfinished, and --max-jobs allows no more. Try again later.")

    def get(self, id: str, kind: Kind) -> StoreRecord[Any] | None:
        found = self._select(f"id = :id AND {_UNEXPIRED}", id=id) if is_id(id, kind) else []
        return found[0] if found else None

    def page(
        self, kind: Kind, *, after: str | None, limit: int, order: str, purpose: str | None = None
    ) -> tuple[list[StoreRecord[Any]], bool]:
        """Up to `limit` records, and whether more follow."""
        if after is not None and not is_id(after, kind):
            return [], False
        beyond, direction = (">", "ASC") if order == "asc" else ("<", "DESC")
        records = self._select(
            f"kind = :kind AND {_UNEXPIRED} AND (:after IS NULL OR id {beyond} :after) "
            "AND (:purpose IS NULL OR json_extract(facts, '$.purpose') = :purpose) "
            f"ORDER BY id {direction} LIMIT :limit",
            kind=kind,
            after=after,
            purpose=purpose,
            limit=limit + 1,
        )
        return records[:limit], len(records) > limit

    def queued(self) -> list[JobRecord]:
        return self._select("status = 'queued' ORDER BY turn")

    def start(self, record: JobRecord) -> bool:
        """Count an attempt before it is made, since it may be what kills the server. False if it is gone."""
        shutil.rmtree(record.outputs, ignore_errors=True)
        return bool(self._run("UPDATE items SET status = 'in_progress', attempts = attempts + 1", record.id))

    def requeue(self, record: JobRecord) -> None:
        """For a job that was stopped through no fault of its own."""
        self._run("UPDATE items SET status = 'queued', attempts = attempts - 1", record.id)

    def finish(self, record: JobRecord, outcome: JobResult | ApiError) -> None:
        failed = isinstance(outcome, ApiError)
        if failed:
            # On a full disk, this is what makes room for the record of the failure.
            shutil.rmtree(record.outputs, ignore_errors=True)
        size = 0 if failed else _make_durable(record.outputs)
        now = time.time()
        self._run(
            "UPDATE items SET status = ?, outcome = ?, bytes = ?, finished_at = ?, expires_at = ?",
            record.id,
            ("failed" if failed else "completed", to_column(outcome), size, now, now + self.keep_seconds),
        )
        shutil.rmtree(record.folder if failed else record.inputs, ignore_errors=True)
        self._make_room(record.id)

    def forget(self, id: str) -> None:
        """Remove the row alone, while a job may still be writing to the folder."""
        try:
            self._run("DELETE FROM items", id)
        except sqlite3.OperationalError as exc:
            # SQLite reports a quota, or a limit on a file's size, as any other failure to write.
            log.warning("The removal of %s will be recorded later: %s", id, exc)
            with self._lock:
                self._db.execute("INSERT OR IGNORE INTO hidden VALUES (?)", (id,))

    def delete(self, id: str) -> None:
        self.forget(id)
        shutil.rmtree(self._items / id, ignore_errors=True)
        self._drop_hidden()

    def expire(self, spare: str | None = None) -> None:
        """Remove what is too old, and then the oldest of what is finished, until the rest fits the budget."""
        self._drop_hidden()
        for record in self._select("expires_at <= :now"):
            self.delete(record.id)
        while self._one("SELECT total(bytes) FROM kept")[0] > self._max_bytes:
            oldest = self._select(
                "finished_at IS NOT NULL AND bytes > 0 AND kind != 'sync' AND id IS NOT :spare "
                "ORDER BY finished_at LIMIT 1",
                spare=spare,
            )
            if not oldest:
                return
            self.delete(oldest[0].id)

    def counts(self) -> dict[str, dict[str, int]]:
        with self._lock:
            jobs = self._db.execute("SELECT status, count(*) FROM kept WHERE kind != 'file' GROUP BY status")
            by_status = dict.fromkeys(get_args(Status), 0) | dict(jobs)
        files, size = self._one("SELECT total(kind = 'file'), total(bytes) FROM kept")
        return {"jobs": by_status, "store": {"files": int(files), "bytes": int(size)}}

    def close(self) -> None:
        with self._lock:
            self._db.close()
            self._lock_file.close()

    def _add(
        self, kind: Kind, fill: Callable[[Path], None], spec: FileSpec | JobSpec, **times: float
    ) -> StoreRecord[Any]:
        with self._lock:
            # Ids sort by age, so that a listing can go on after one that has since been deleted.
            self._last_stamp = max(self._last_stamp + 1, time.time_ns())
            id = f"{_PREFIXES[kind]}{self._last_stamp:016x}{secrets.token_hex(12)}"
        folder = self._items / id
        try:
            part = folder / ("outputs" if kind == "file" else "inputs")
            part.mkdir(parents=True)
            fill(part)
            size = _make_durable(part)
            row = {"id": id, "kind": kind, "bytes": size, "created_at": time.time(), **times}
            row |= {"status": "completed" if kind == "file" else "queued", "facts": to_column(spec)}
            with self._lock:
                self._check_room(kind, size)
                self._db.execute(f"INSERT INTO items ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
                (record,) = self._select("id = :id", id=id)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._make_room(id)
        return record

    def _make_room(self, id: str) -> None:
        """`id` is stored by now, so a failure to remove older results must not fail it."""
        try:
            self.expire(spare=id)
        except sqlite3.Error:
            log.exception("Old results could not be removed")

    def _check_room(self, kind: Kind, size: int) -> None:
        if kind != "file":
            self.check_room_for_job()
        if size > self._max_bytes:
            message = f"This takes {size:,} bytes, and --max-data-bytes allows {self._max_bytes:,} in all."
            raise too_large(message)
        if size + self._one(f"SELECT total(bytes) FROM kept WHERE {_UNFINISHED}")[0] > self._max_bytes:
            raise busy("The inputs of unfinished jobs fill --max-data-bytes. Try again later.")

    def _drop_hidden(self) -> None:
        with self._lock, suppress(sqlite3.OperationalError):
            if self._one("SELECT count(*) FROM hidden")[0]:
                self._db.executescript("DELETE FROM items WHERE id IN hidden; DELETE FROM hidden;")

    def _recover(self) -> None:
        for (id,) in self._db.execute("SELECT id FROM items WHERE status != 'failed'").fetchall():
            if not (self._items / id).exists():
                self.forget(id)
        # Their clients were waiting on connections that are gone.
        self._db.execute("DELETE FROM items WHERE kind = 'sync' OR (kind = 'image' AND finished_at IS NULL)")
        self._db.execute("UPDATE items SET status = 'queued' WHERE status = 'in_progress' AND attempts < 2")
        for record in self._select("status = 'in_progress'"):
            self.finish(record, _INTERRUPTED)
        statuses = dict(self._db.execute("SELECT id, status FROM items"))
        for folder in self._items.iterdir():
            status = statuses.get(folder.name, "failed")
            if is_id(folder.name) and status != "queued":
                shutil.rmtree(folder if status == "failed" else folder / "inputs", ignore_errors=True)
        self.expire()

    def _select(self, condition: str, **values: Any) -> list[StoreRecord[Any]]:
        with self._lock:
            rows = self._db.execute(f"SELECT * FROM kept WHERE {condition}", values | {"now": time.time()})
            found = rows.fetchall()
        return [from_row(row, self._items / row["id"]) for row in found]

    def _one(self, query: str) -> Any:
        with self._lock:
            return self._db.execute(query).fetchone()

    def _run(self, statement: str, id: str, values: tuple[Any, ...] = ()) -> int:
        with self._lock:
            return self._db.execute(f"{statement} WHERE id = ? AND id NOT IN hidden", (*values, id)).rowcount


def _make_durable(folder: Path) -> int:
    """Flush a folder's files and the way to them, and give their size."""
    files = list(folder.iterdir())
    for path in (*files, folder, folder.parent, folder.parent.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return sum(path.stat().st_size for path in files)
