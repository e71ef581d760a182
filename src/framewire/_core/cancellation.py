"""The one way in which work is told to stop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar["Cancellation | None"] = ContextVar("cancellation", default=None)


class Cancellation:
    """Any thread may cancel. Work polls `cancelled`, sleeps with `wait`, or leaves a callback."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._callbacks: set[Callable[[], object]] = set()

    @property
    def cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        self._event.set()
        for callback in self._callbacks.copy():
            self._call(callback)

    def wait(self, seconds: float) -> bool:
        """Sleep for at most so long. True if the work is cancelled."""
        return self._event.wait(seconds)

    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Have `callback` called once: by the thread that cancels, or now if one has."""
        self._callbacks.add(callback)
        if self.cancelled:
            self._call(callback)

    def forget(self, callback: Callable[[], object]) -> None:
        self._callbacks.discard(callback)

    def _call(self, callback: Callable[[], object]) -> None:
        # Removal is atomic, so of two racing threads one calls. A lock could deadlock in a finalizer.
        try:
            self._callbacks.remove(callback)
        except KeyError:
            return
        callback()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Within the block, each `Deadline` that this thread makes also ends when this is cancelled."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def current_cancellation() -> Cancellation | None:
    return _current.get()
