"""The store's SQLite file: its schema, and opening it."""

import sqlite3
from pathlib import Path

from framewire.errors import InvalidRequest

SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE items (
    turn INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL,
    created_at REAL NOT NULL,
    finished_at REAL,
    expires_at REAL,
    facts TEXT NOT NULL,
    outcome TEXT NOT NULL DEFAULT '{{}}'
);
CREATE INDEX items_by_status ON items (status);
CREATE INDEX items_by_expiry ON items (expires_at);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
# In memory, so that it can be written on a full disk. Queries read `kept`.
_HIDING = """
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE hidden (id TEXT PRIMARY KEY);
CREATE TEMP VIEW kept AS SELECT * FROM items WHERE id NOT IN hidden;
"""


def connect(path: Path) -> sqlite3.Connection:
    try:
        db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            db.close()
            raise InvalidRequest(
                f"{path} has schema version {version}, and this framewire knows {SCHEMA_VERSION}. "
                "Upgrade framewire, or give another --data-dir."
            )
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" + ("" if version else _SCHEMA) + _HIDING
        )
    except sqlite3.DatabaseError as exc:
        raise InvalidRequest(f"{path} cannot be used: {exc}. Give another --data-dir.") from exc
    db.row_factory = sqlite3.Row
    return db
