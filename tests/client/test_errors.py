"""What the client raises for each error reply."""

import httpx
import pytest

import framewire as fw
from framewire.client.errors import as_library_error


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (429, "queue_full", fw.QueueFull),
        (413, "limit_exceeded", fw.LimitExceeded),
        (500, "worker_crashed", fw.WorkerCrashed),
        (401, "invalid_api_key", fw.AccessDenied),
        (400, ["odd"], fw.InvalidRequest),
        (404, "not_found", fw.SourceUnavailable),
        (500, "model_error", fw.SourceUnavailable),
        (500, "write_failed", fw.SourceUnavailable),
        (503, "cancelled", fw.SourceUnavailable),
    ],
)
def test_a_code_or_else_the_status_decides_the_class(status, code, kind):
    error = as_library_error(httpx.Response(status, json={"error": {"code": code, "message": "Why."}}))
    assert (type(error), str(error)) == (kind, "Why.")


def test_a_reply_from_something_else_makes_the_source_unavailable():
    assert type(as_library_error(httpx.Response(400, text="<html>"))) is fw.SourceUnavailable
