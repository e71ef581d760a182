"""Where requests wait for a worker, and what the local pool and the Ray pool have in common."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import chain
from typing import Any

from framewire._core.cancellation import Cancellation
from framewire._core.fairness import Shares, Turns
from framewire.errors import DeadlineExceeded, WorkerCrashed
from framewire.workers.pool import Pool, WorkItem, closed_error, resolve

# With spares, one client may hold so many processes for each worker, and all together twice that.
_PROCESSES_PER_WORKER = 2
# A client that asks one read at a time is soon back, and would find a long read of another in its place.
RETURN_SECONDS = 0.05
# Stands for a client that has yet to ask.
_NEWCOMER = "\0"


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
    """Clients are served in turn, and each one's requests in the order that they came.

    `workers` requests decode at once. One that is stalled on the network does not count. Nor does a client
    wait for the long reads of another that has several workers: it starts at once, and that one gets no more
    until the count is back down. Both need a pool with spare processes. A process takes longer to start
    than many a read, so where there are named clients, one is kept for whoever has none.

    Futures are resolved outside the lock, since they run callers' code.
    """

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.most_processes = 2 * _PROCESSES_PER_WORKER * workers
        self.shutdown = Cancellation()
        # The supervisors whose processes have started.
        self.ready: set[object] = set()
        # How many workers decode or are about to, and how many processes have a use.
        self.demand, self.wanted_processes = 1, workers
        # Those of ours that requests have called into, which a spare imports before it takes any.
        self.modules: frozenset[str] = frozenset()
        self._has_clients = False
        # The client whose last read ended most recently, and until when its worker waits for it.
        self._returning, self._returns_by = "", 0.0
        self._waiting: dict[str, deque[QueuedRequest]] = {}
        self._length = 0
        self._running, self._decoding = Shares(weight=0.5), Shares()
        self._stalled: set[QueuedRequest] = set()
        self._turns = Turns()
        self._next_client: str | None = None
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return self._length

    @property
    def busy(self) -> int:
        return self._running.total

    @property
    def closed(self) -> bool:
        return self.shutdown.cancelled

    def add(self, request: QueuedRequest) -> None:
        with self._changing():
            if self.closed:
                raise closed_error()
            self._waiting.setdefault(request.work.client, deque()).append(request)
            self._has_clients |= bool(request.work.client)
            if (module := str(getattr(request.work.function, "__module__", ""))).startswith("framewire."):
                self.modules |= {module}

    def set_ready(self, supervisor: object, ready: bool) -> None:
        with self._changing():
            self.ready = self.ready | {supervisor} if ready else self.ready - {supervisor}

    def take(self, seconds: float) -> QueuedRequest | None:
        """The next request, if one comes in time. Whoever gets one calls `finish`, `retry` or `put_back`."""
        with self._changing():
            if self._returns_by:
                # Nothing else may happen then that would wake a supervisor.
                left = max(0.0, self._returns_by - time.monotonic())
                seconds, self._returns_by = min(seconds, left), self._returns_by if left else 0.0
            self._changed.wait_for(lambda: self._next_client is not None or self.closed, seconds)
            if (client := self._next_client) is None:
                return None
            request = self._waiting[client].popleft()
            self._turns.serve(client)
            self._running.add(client, 1)
            self._decoding.add(client, 1)
        if request.expire():
            self.finish(request)
            return None
        return request

    def set_stalled(self, request: QueuedRequest, stalled: bool) -> None:
        """For whoever has taken `request`. When its bytes come it goes on without waiting for a turn."""
        if stalled != (request in self._stalled):
            with self._changing():
                self._stalled ^= {request}
                self._decoding.add(request.work.client, -1 if stalled else 1)

    def finish(self, request: QueuedRequest, result: Any = None, error: BaseException | None = None) -> None:
        with self._changing():
            self._release(request)
            if (client := request.work.client) not in self._running.held and self._waiting:
                self._returning, self._returns_by = client, time.monotonic() + RETURN_SECONDS
        request.resolve(result, error)

    def retry(self, request: QueuedRequest, max_attempts: int, error: Exception) -> None:
        """After a worker was lost: give its request to another, or `error` once the attempts are used up."""
        request.attempts += 1
        if request.attempts < max_attempts:
            self.put_back(request)
        else:
            self.finish(request, error=error)

    def put_back(self, request: QueuedRequest) -> None:
        with self._changing():
            if not self.closed:
                self._release(request)
                self._waiting.setdefault(request.work.client, deque()).appendleft(request)
                return
        self.finish(request, error=closed_error())

    def sweep(self) -> None:
        """End the requests that were cancelled, or ran out of time, while they waited."""
        with self._changed:
            abandoned = [each for each in chain(*self._waiting.values()) if each.is_abandoned()]
            if abandoned:
                with self._changing():
                    for request in abandoned:
                        self._waiting[request.work.client].remove(request)
        for request in abandoned:
            request.expire()

    def refuse_all(self, error: Callable[[], Exception]) -> None:
        with self._changing():
            waiting, self._waiting = self._waiting, {}
        for request in chain(*waiting.values()):
            request.resolve(error=error())

    def close(self) -> None:
        self.shutdown.cancel()
        with self._changed:
            self._changed.notify_all()
        self.refuse_all(closed_error)

    def _release(self, request: QueuedRequest) -> None:
        self._running.add(request.work.client, -1)
        if request in self._stalled:
            self._stalled.remove(request)
        else:
            self._decoding.add(request.work.client, -1)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Holds the lock, and then works out what follows, so that others can read that without it."""
        with self._changed:
            yield
            self._waiting = {client: requests for client, requests in self._waiting.items() if requests}
            self._length = sum(map(len, self._waiting.values()))
            due = list(filter(self._may_start, self._waiting))
            newcomers = [client for client in due if client not in self._running.held]
            kept = self._has_clients and self._may_start(_NEWCOMER)
            only_kept_is_idle = kept and self.workers <= self.busy and 0 < len(self.ready) <= self.busy + 1
            self._next_client = min(newcomers if only_kept_is_idle else due, key=self._rank, default=None)
            wanted = self.busy + max(bool(due), kept + (due != newcomers))
            least = self.workers + (self._has_clients and self.workers > 1)
            self.wanted_processes = min(max(wanted, least), self.most_processes)
            coming = sum(len(self._waiting[client]) for client in filter(self._has_share, self._waiting))
            self.demand = max(1, min(self.workers, self._decoding.total + coming))
            if self._next_client is not None:
                self._changed.notify()

    def _has_share(self, client: str) -> bool:
        return self._running.admits(client, 1, _PROCESSES_PER_WORKER * self.workers)

    def _may_start(self, client: str) -> bool:
        decoding = self._decoding
        if client not in decoding.held:
            return len(decoding.held) < self.workers and self._has_share(client)
        awaited = self._returning not in decoding.held and time.monotonic() < self._returns_by
        return decoding.total + awaited < self.workers and self._has_share(client)

    def _rank(self, client: str) -> tuple[int, int]:
        return self._decoding.held[client], self._turns.last(client)


class QueuedPool(Pool):
    """A pool whose threads take requests from one queue, and end when it is closed."""

    def __init__(self, queue: RequestQueue, threads: Sequence[threading.Thread]) -> None:
        self._owner = os.getpid()
        self._queue, self._threads = queue, list(threads)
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
            # A thread may add a spare as it ends.
            while alive := [thread for thread in self._threads if thread.is_alive()]:
                alive[0].join()
