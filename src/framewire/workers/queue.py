"""Where requests wait for a worker, and what the local pool and the Ray pool have in common."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from framewire._core.cancellation import Cancellation
from framewire.errors import DeadlineExceeded, WorkerCrashed
from framewire.workers.pool import Pool, WorkItem, closed_error, resolve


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
        self.shutdown = Cancellation()
        # The supervisors whose processes have started.
        self.ready: set[object] = set()
        self._waiting: deque[QueuedRequest] = deque()
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def closed(self) -> bool:
        return self.shutdown.cancelled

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
        """The next request, if one comes in time. Whoever gets one calls `finish`, `retry` or `put_back`."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.closed, seconds)
            if not self._waiting:
                return None
            request = self._waiting.popleft()
            self.busy += 1
        if request.expire():
            self.finish(request)
            return None
        return request

    def finish(self, request: QueuedRequest, result: Any = None, error: BaseException | None = None) -> None:
        with self._changed:
            self.busy -= 1
        request.resolve(result, error)

    def retry(self, request: QueuedRequest, max_attempts: int, error: Exception) -> None:
        """After a worker was lost: give its request to another, or `error` once the attempts are used up."""
        request.attempts += 1
        if request.attempts < max_attempts:
            self.put_back(request)
        else:
            self.finish(request, error=error)

    def put_back(self, request: QueuedRequest) -> None:
        with self._changed:
            if not self.closed:
                self.busy -= 1
                self._waiting.appendleft(request)
                self._changed.notify()
                return
        self.finish(request, error=closed_error())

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
        self.shutdown.cancel()
        with self._changed:
            self._changed.notify_all()
        self.refuse_all(closed_error)


class QueuedPool(Pool):
    """A pool whose threads take requests from one queue, and end when it is closed."""

    def __init__(self, queue: RequestQueue, threads: Sequence[threading.Thread]) -> None:
        self._owner = os.getpid()
        self._queue, self._threads = queue, threads
        for thread in threads:
            thread.start()

    def submit(self, work: WorkItem) -> Future[Any]:
        request = QueuedRequest(work)
        self._queue.add(request)
        return request.future

    def close(self) -> None:
        # A forked child has a copy of this object, but the workers are not its own.
        if os.getpid() != self._owner:
            return
        self._queue.close()
        # The collector, or a progress callback, may call this on one of the pool's own threads.
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()
