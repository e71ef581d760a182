"""Trying again after a fault that may pass."""

import email.utils
import random
import re
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")
LONGEST_PAUSE_SECONDS = 30.0


class Retryable(Exception):
    """An attempt failed with `error`, and another may not. `headers` are the reply's, if there was one."""

    def __init__(self, error: Exception, headers: Mapping[str, str] | None = None) -> None:
        self.error = error
        self.after = retry_after(headers or {})


def retry(
    attempt: Callable[[], T],
    retries: int,
    backoff: Callable[[int], float],
    wait: Callable[[float], bool | None],
    progress: Callable[[], int] = lambda: 0,
) -> T:
    """Repeat `attempt` up to `retries` times, pausing as the server asks or for `backoff(failures)`.

    `wait(seconds)` sleeps, and gives True to give up. An attempt that advances `progress` resets the count.
    """
    failures = 0
    while True:
        before = progress()
        try:
            return attempt()
        except Retryable as fault:
            failures = 0 if progress() > before else failures
            if failures == retries or wait(fault.after or backoff(failures) * random.uniform(0.75, 1.25)):
                raise fault.error from fault.__cause__
            failures += 1


def retry_after(headers: Mapping[str, str]) -> float:
    """Seconds from now, given as a number or as a date (RFC 9110, section 10.2.3). Nonsense is 0."""
    text = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    try:
        return max(0.0, email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
