"""The two pieces of threading that an engine is built from."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from framewire.errors import Cancelled

T = TypeVar("T")

# A Ctrl-C that reaches another thread does not end the main thread's wait, so long waits are made of these.
WAKE_SECONDS = 0.25


class Lane:
    """One thread that does its work in order. The work must catch its own errors.

    An executor's thread is joined before any exit handler runs, so a stream that nobody closed would keep
    the process alive for ever.
    """

    def __init__(self, name: str) -> None:
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], None]) -> None:
        self._work.put(work)

    def close(self, *, wait: bool) -> None:
        self._work.put(None)
        if wait:
            self._thread.join()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def _run(self) -> None:
        while work := self._work.get():
            work()
            del work


class Channel(Generic[T]):
    """Carries items from the model's thread to a consumer, and holds the model back until each is taken."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._items: deque[T] = deque()
        self._ended = self.stopped = False
        self._error: BaseException | None = None

    def give(self, item: T, *, wait: bool = True) -> None:
        with self._changed:
            self.check()
            self._items.append(item)
            self._changed.notify_all()
            if wait:
                self._changed.wait_for(lambda: not self._items)
                self.check()

    def end(self, error: BaseException | None = None) -> None:
        """No more will be given. The consumer meets `error` after the items that came before it."""
        with self._changed:
            self._ended, self._error = True, error
            self._changed.notify_all()

    def take(self) -> T | None:
        """The next item, or None at the end."""
        with self._changed:
            while not (self._items or self._ended or self.stopped):
                self._changed.wait(WAKE_SECONDS)
            self.check()
            if self._items:
                self._changed.notify_all()
                return self._items.popleft()
            # An error's traceback holds the model's tensors, so it is not kept here.
            error, self._error = self._error, None
        if error is not None:
            raise error
        return None

    def stop(self) -> None:
        """No more is wanted. Both sides get `Cancelled` from now on."""
        with self._changed:
            self.stopped = True
            self._items.clear()
            self._changed.notify_all()

    def check(self) -> None:
        if self.stopped:
            raise Cancelled("The generation was cancelled.")
