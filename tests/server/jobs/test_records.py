"""Records and the rows that hold them."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from framewire.server.jobs.records import from_row, to_column
from tests.promises.record import RELEASES


@pytest.fixture
def rows(tmp_path):
    """Those that the first release wrote."""
    folder = shutil.copytree(RELEASES[0] / "jobs", tmp_path / "jobs")
    with closing(sqlite3.connect(folder / "data" / "framewire.sqlite")) as db:
        db.row_factory = sqlite3.Row
        return db.execute("SELECT * FROM items").fetchall()


def test_a_record_is_written_back_byte_for_byte(rows, tmp_path):
    assert {row["status"] for row in rows} == {"queued", "in_progress", "completed", "failed"}
    for row in rows:
        record = from_row(row, tmp_path)
        # Jobs have since gained their client.
        assert to_column(record.spec).replace(', "client": ""', "") == row["facts"]
        assert (to_column(record.outcome) if record.outcome else "{}") == row["outcome"]


def test_fields_from_a_newer_release_are_passed_over(rows, tmp_path):
    for row in rows:
        newer = {**row, "facts": json.dumps(json.loads(row["facts"]) | {"colour": "a"})}
        assert from_row(newer, tmp_path).spec == from_row(row, tmp_path).spec
