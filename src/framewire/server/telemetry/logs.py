"""The server's logger, and the request id that each line carries."""

import logging
from contextvars import ContextVar

from framewire._core.logs import get_logger

log = get_logger("framewire.server")
request_id: ContextVar[str] = ContextVar("request_id", default="-")


def log_to_stderr() -> None:
    def stamp(record: logging.LogRecord) -> bool:
        record.request_id = request_id.get()
        return True

    handler = logging.StreamHandler()
    handler.addFilter(stamp)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s [%(request_id)s] %(message)s"))
    for name, level in (("framewire", logging.INFO), ("uvicorn", logging.WARNING)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
