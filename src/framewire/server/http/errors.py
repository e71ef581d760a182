"""Errors in the form that they go out in: a status, a code, and OpenAI's JSON."""

import math
import re
from typing import Any

from framewire.errors import FramewireError, shortage_of
from framewire.server.telemetry.logs import log
from framewire.understand.backends.base import OnlyReasoning, RejectedInStream, UpstreamBusy

# By code, which is the name of an error's class in snake case.
_STATUSES = {
    "invalid_request": 400,
    "access_denied": 403,
    "limit_exceeded": 413,
    "invalid_media": 422,
    "source_unavailable": 422,
    "queue_full": 429,
    "missing_extra": 501,
    "cancelled": 503,
    "deadline_exceeded": 504,
}
# Clients have had these codes for an upstream's 400, 422 and 413, whatever their classes are called.
_RELEASED_CODES = {"request_rejected": "__refused", "request_too_large": "model_error"}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(FramewireError):
    """An answer other than success."""

    def __init__(self, status: int, code: str, message: str, *, param: str | None = None) -> None:
        super().__init__(message)
        # A client's text is quoted in messages, and may be huge or not be Unicode.
        self.message = message[:2000].encode(errors="replace").decode()
        self.status, self.code, self.param = status, code, param
        # The OpenAI SDK repeats 408, 409 and 5xx unless it is told that the answer would be the same.
        self.headers = {"Retry-After": "1"} if status in (429, 503) else {"X-Should-Retry": "false"}

    def to_json(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"message": self.message, "type": kind, "param": self.param, "code": self.code}


def invalid(message: str, param: str | None = None) -> ApiError:
    return ApiError(400, "invalid_request", message, param=param)


def not_found(what: str, id: str) -> ApiError:
    return ApiError(404, "not_found", f"There is no {what} {id[:80]!r}. It may have expired or been deleted.")


def too_large(message: str) -> ApiError:
    return ApiError(413, "limit_exceeded", message)


def busy(message: str) -> ApiError:
    return ApiError(429, "queue_full", message)


def shutting_down() -> ApiError:
    return ApiError(503, "shutting_down", "The server is shutting down. Try again shortly.")


def with_retry_after(error: ApiError, seconds: float) -> ApiError:
    """Hand on an upstream's Retry-After, if it gave one."""
    if seconds:
        error.headers = {"Retry-After": str(math.ceil(min(seconds, 86_400)))}
    return error


def as_api_error(exc: BaseException) -> ApiError:
    """What a client may be told of `exc`. The cause of the server's own failures goes to the log."""
    if isinstance(exc, ApiError):
        return exc
    if isinstance(exc, UpstreamBusy):
        return with_retry_after(ApiError(exc.status, "model_error", str(exc)), exc.retry_after)
    if isinstance(exc, OnlyReasoning | RejectedInStream):
        return ApiError(500, "model_error", str(exc))
    # The library may blame the source or the request, but the client can do nothing about these.
    if shortage := shortage_of(exc):
        log.error("Out of %s: %s", "disk space" if shortage == "disk" else shortage, exc)
        if shortage == "disk":
            return ApiError(507, "disk_full", "The server's disk is full.")
        return ApiError(503, "overloaded", f"The server has run out of {shortage}. Try again shortly.")
    if isinstance(exc, FramewireError):
        codes = [_code(kind) for kind in type(exc).__mro__]
        if known := next((code for code in codes if code in _STATUSES), None):
            return ApiError(_STATUSES[known], known, str(exc))
        log.error("%s", exc, exc_info=exc.__cause__)
        return ApiError(500, _RELEASED_CODES.get(codes[0], codes[0]), str(exc))
    log.error("Unexpected failure", exc_info=exc)
    return ApiError(
        500, "internal_error", "The server failed. Its log has the cause, under the request's id."
    )


def _code(kind: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()
