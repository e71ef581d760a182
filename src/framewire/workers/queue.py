"""Requests on their way to a local worker."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from framewire.errors import DeadlineExceeded, WorkerCrashed
from framewire.workers.pool import Job, closed_error, settle


class Request:
    """A job and its future. One thread has it at a time: whichever took it from the waiting room."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.future: Future[Any] = Future()
        self.settled = False
        # The process that has accepted it.
        self.worker: int | None = None
        self.attempts = 0

    def settle(self, result: Any = None, error: BaseException | None = None) -> None:
        if not self.settled:
            self.settled = True
            if self.worker is not None and isinstance(error, DeadlineExceeded | WorkerCrashed):
                # For matching with the log. A note is not part of the message that a client is shown.
                error.add_note(f"Worker {self.worker} held the request.")
            settle(self.future, result, error)

    def is_unwanted(self) -> bool:
        if self.job.batches is not None and not self.job.batches.is_awaited():
            self.job.deadline.restart()
        return self.settled or self.future.cancelled() or self.job.deadline.remaining() == 0

    def lapse(self) -> bool:
        """End the request if it is cancelled or late. Says whether it is over."""
        if not self.settled and self.is_unwanted():
            self.settle(error=None if self.future.cancelled() else self.job.deadline.error())
        return self.settled

    def report_progress(self, counts: tuple[Any, ...]) -> None:
        try:
            if not self.settled:
                self.job.keywords["progress"](*counts)
        except BaseException as exc:
            # Even sys.exit belongs to the caller: here it would end the thread that keeps the deadline.
            self.settle(error=exc)


class WaitingRoom:
    """First come, first served. Futures are settled outside the lock, since they run callers' code."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.busy = 0
        self.closed = False
        self.ready: set[object] = set()
        self._queue: deque[Request] = deque()
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._queue)

    def demand(self) -> int:
        """How many workers are busy or about to be."""
        return max(1, min(self.workers, self.busy + len(self._queue)))

    def add(self, request: Request) -> None:
        with self._changed:
            if self.closed:
                raise closed_error()
            self._queue.append(request)
            self._changed.notify()

    def take(self, seconds: float) -> Request | None:
        """The next request, if one comes in time. Whoever gets one calls `leave` when done with it."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self.closed, seconds)
            if not self._queue:
                return None
            request = self._queue.popleft()
            self.busy += 1
        if request.lapse():
            self.leave()
            return None
        return request

    def leave(self, put_back: Request | None = None) -> None:
        with self._changed:
            self.busy -= 1
            if put_back is not None and not self.closed:
                self._queue.appendleft(put_back)
                self._changed.notify()
                return
        if put_back is not None:
            put_back.settle(error=closed_error())

    def sweep(self) -> None:
        """End the requests that were cancelled, or ran out of time, while they waited."""
        with self._changed:
            unwanted = [request for request in self._queue if request.is_unwanted()]
            for request in unwanted:
                self._queue.remove(request)
        for request in unwanted:
            request.lapse()

    def refuse_all(self, error: Callable[[], Exception]) -> None:
        with self._changed:
            waiting, self._queue = self._queue, deque()
        for request in waiting:
            request.settle(error=error())

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        self.refuse_all(closed_error)
