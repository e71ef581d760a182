"""An engine's two threads: one runs the model, and one saves what it makes."""

import queue
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from framewire._core import pyav
from framewire.errors import Cancelled


class SerialExecutor(threading.Thread):
    """One thread that does its work in order. The work must catch its own errors.

    The threads of `concurrent.futures` are joined before any exit handler runs, so with those a stream that
    nobody closed would keep the process alive for ever.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.start()

    def submit(self, work: Callable[[], None]) -> None:
        self._work.put(work)

    def close(self, *, wait: bool) -> None:
        self._work.put(None)
        if wait:
            self.join()

    def run(self) -> None:
        while work := self._work.get():
            work()
            del work


class EngineThreads:
    """The model's thread and the writer's. They hold no idle engine, so that one can be collected."""

    def __init__(self) -> None:
        self.model, self.writer = SerialExecutor("framewire-model"), SerialExecutor("framewire-writer")
        self.model.submit(pyav.make_thread_fork_safe)
        self._lock = threading.RLock()
        self._cancellers: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()
        self._closed = False

    def start(self, work: Callable[[], None], handle: Any, cancel: Callable[[Any], None]) -> None:
        with self._lock:
            if self._closed:
                raise Cancelled("The engine is closed.")
            self._cancellers[handle] = cancel
            self.model.submit(work)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for handle, cancel in list(self._cancellers.items()):
            cancel(handle)
        wait = threading.current_thread() not in (self.model, self.writer)
        # The model's thread still hands work to the writer's, so it is the one to close it.
        self.model.submit(partial(self.writer.close, wait=wait))
        self.model.close(wait=wait)
