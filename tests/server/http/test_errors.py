"""The status and code that each of the library's errors goes out with."""

import pytest

from framewire import errors
from framewire.server.http.errors import as_api_error
from framewire.understand.backends.base import RequestRejected, RequestTooLarge


@pytest.mark.parametrize(
    ("kind", "status", "code"),
    [
        (errors.SourceNotFound, 422, "source_unavailable"),
        (errors.QueueFull, 429, "queue_full"),
        (errors.Cancelled, 503, "cancelled"),
        (errors.WorkerCrashed, 500, "worker_crashed"),
        (errors.GenerationFailed, 500, "generation_failed"),
        (errors.ModelError, 500, "model_error"),
        (RequestRejected, 500, "__refused"),
        (RequestTooLarge, 500, "model_error"),
        (RuntimeError, 500, "internal_error"),
    ],
)
def test_an_error_keeps_its_status_and_code(kind, status, code):
    error = as_api_error(kind("Why."))
    assert (error.status, error.code) == (status, code)
