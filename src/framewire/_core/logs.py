"""Lines for a log or a terminal, which a file's name or a peer's message must not be able to steer."""

import logging
import os
import re

# Controls, line separators, changes of direction, and the stand-ins for bytes that are not text.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(value: object) -> str:
    """As one line of text, with such characters spelt as Python would."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def get_logger(name: str) -> logging.Logger:
    """A logger that escapes the texts, paths and errors in its messages."""
    logger = logging.getLogger(name)
    logger.addFilter(_escape_arguments)
    return logger


def _escape_arguments(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        texts = str, os.PathLike, BaseException
        record.args = tuple(escaped(it) if isinstance(it, texts) else it for it in record.args)
    return True
