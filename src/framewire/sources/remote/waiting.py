"""Waiting for a remote object, and asking again, no longer than the request may last."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from framewire._core.cancellation import Cancellation
from framewire._core.retry import LONGEST_PAUSE_SECONDS, Retryable, retry
from framewire.errors import SourceUnavailable
from framewire.limits import Deadline

T = TypeVar("T")
RETRY_DELAYS = (0.1, 0.3, 0.9)
# Each is told 1 when a reader in this process begins to wait for the network, and -1 when it goes on.
wait_listeners: list[Callable[[int], None]] = []


@contextmanager
def waiting_for_network() -> Iterator[None]:
    listeners = list(wait_listeners)
    for listener in listeners:
        listener(1)
    try:
        yield
    finally:
        for listener in listeners:
            listener(-1)


class TransientError(SourceUnavailable):
    """A failure that another attempt may not meet. `headers` are the reply's, if there was one."""

    headers: Mapping[str, str] | None = None


class Waiter:
    """Ends every wait when the deadline passes or the source is closed."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self.closed = Cancellation()

    def check(self) -> None:
        self.deadline.check()
        if self.closed.cancelled:
            raise SourceUnavailable("The source has been closed.")

    def at_most(self, seconds: float) -> float:
        self.check()
        remaining = self.deadline.remaining()
        return seconds if remaining is None else max(0.001, min(seconds, remaining))

    def sleep(self, seconds: float) -> None:
        self.closed.wait(self.at_most(seconds))
        self.check()

    def call(self, function: Callable[[], T]) -> T:
        """Run something that cannot be interrupted, such as a name look-up, and stop waiting in time."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(function())
            except Exception as exc:
                outcome.set_exception(exc)

        thread = threading.Thread(target=run, name="framewire-wait", daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(self.at_most(0.1))
        return outcome.result(timeout=0)

    def retry(self, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        """Repeat `attempt` through transient errors. One that got further than the last is not counted."""

        def once() -> T:
            try:
                return attempt()
            except TransientError as exc:
                longest = self.at_most(LONGEST_PAUSE_SECONDS)
                fault = Retryable(SourceUnavailable(f"{exc} Try again later."), exc.headers)
                # Where the server asks for a longer pause than we have, the request fails at once.
                raise (fault.error if fault.after > longest else fault) from exc.__cause__

        return retry(once, len(RETRY_DELAYS), RETRY_DELAYS.__getitem__, self.sleep, progress)
