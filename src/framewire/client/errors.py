"""From a server's error reply to the error that the library would have raised."""

import httpx

from framewire import errors

# Failures of the server's own models and disk are left out. To a client, they make the source unavailable.
_BY_CODE = {
    "framewire_error": errors.FramewireError,
    "invalid_request": errors.InvalidRequest,
    "invalid_media": errors.InvalidMedia,
    "source_unavailable": errors.SourceUnavailable,
    "access_denied": errors.AccessDenied,
    "limit_exceeded": errors.LimitExceeded,
    "queue_full": errors.QueueFull,
    "deadline_exceeded": errors.DeadlineExceeded,
    "worker_crashed": errors.WorkerCrashed,
    "missing_extra": errors.MissingExtra,
}
_BY_STATUS = {400: errors.InvalidRequest, 401: errors.AccessDenied, 403: errors.AccessDenied}


def as_library_error(reply: httpx.Response) -> errors.FramewireError:
    status = reply.status_code
    try:
        error = reply.json()["error"]
        code, message = str(error["code"]), error["message"]
    except (ValueError, KeyError, TypeError):
        return errors.SourceUnavailable(f"The server answered {status}, and not as framewire does.")
    return (_BY_CODE.get(code) or _BY_STATUS.get(status, errors.SourceUnavailable))(message)
