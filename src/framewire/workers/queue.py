"""Requests on their way to a local worker."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from framewire.errors import DeadlineExceeded, WorkerCrashed
from framewire.workers.pool import WorkItem, closed_error, resolve


class QueuedRequest:
    """A work item and its future. One thread has it at a time: whichever took it from the queue."""

    def __init__(self, work: WorkItem) -> None:
        self.work = work
        self.future: Future[Any] = Future()
        self.resolved = False
        # The process that has accepted it.
        self.worker: int | None = None
        self.attempts = 0

    def resolve(self, result: Any = None, error: BaseException | None = None) -> None:
        if not self.resolved:
            self.resolved = True
            if self.worker is not None and isinstance(error, DeadlineExceeded | WorkerCrashed):
                # For matching with the log. A note is not part of the message that a client is shown.
                error.add_note(f"Worker {self.worker} held the request.")
            resolve(self.future, result, error)

    def is_abandoned(self) -> bool:
        if self.work.batches is not None and not self.work.batches.is_awaited():
            self.work.deadline.restart()
        return self.resolved or self.future.cancelled() or self.work.deadline.remaining() == 0

    def expire(self) -> bool:
        """End the request if it is cancelled or late. Says whether it is over."""
        if not self.resolved and self.is_abandoned():
            self.resolve(error=None if self.future.cancelled() else self.work.deadline.error())
        return self.resolved

    def report_progress(self, counts: tuple[Any, ...]) -> None:
        try:
            if not self.resolved:
                self.work.keywords["progress"](*counts)
        except BaseException as exc:
            # Even sys.exit belongs to the caller: here it would end the thread that keeps the deadline.
            self.resolve(error=exc)


class RequestQueue:
    """First come, first served. Futures are resolved outside the lock, since they run callers' code."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.busy = 0
        self.closed = False
        self.ready: set[object] = set()
        self._waiting: deque[QueuedRequest] = deque()
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._waiting)

    def demand(self) -> int:
        """How many workers are busy or about to be."""
        return max(1, min(self.workers, self.busy + len(self._waiting)))

    def add(self, request: QueuedRequest) -> None:
        with self._changed:
            if self.closed:
                raise closed_error()
            self._waiting.append(request)
            self._changed.notify()

    def take(self, seconds: float) -> QueuedRequest | None:
        """The next request, if one comes in time. Whoever gets one calls `leave` when done with it."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.closed, seconds)
            if not self._waiting:
                return None
            request = self._waiting.popleft()
            self.busy += 1
        if request.expire():
            self.leave()
            return None
        return request

    def leave(self, put_back: QueuedRequest | None = None) -> None:
        with self._changed:
            self.busy -= 1
            if put_back is not None and not self.closed:
                self._waiting.appendleft(put_back)
                self._changed.notify()
                return
        if put_back is not None:
            put_back.resolve(error=closed_error())

    def sweep(self) -> None:
        """End the requests that were cancelled, or ran out of time, while they waited."""
        with self._changed:
            abandoned = [request for request in self._waiting if request.is_abandoned()]
            for request in abandoned:
                self._waiting.remove(request)
        for request in abandoned:
            request.expire()

    def refuse_all(self, error: Callable[[], Exception]) -> None:
        with self._changed:
            waiting, self._waiting = self._waiting, deque()
        for request in waiting:
            request.resolve(error=error())

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        self.refuse_all(closed_error)
