"""What a `Loader` needs from the place where its work runs: local processes, or a cluster."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from framewire._core.checks import Count, CountOrZero
from framewire._core.fairness import current_client
from framewire._core.options import Options, option
from framewire.errors import InvalidRequest
from framewire.limits import Deadline

# How many items a worker may send beyond those that the caller has taken.
AHEAD = 2


@dataclass(frozen=True, kw_only=True)
class PoolOptions(Options):
    """How much a `Loader` may run and hold."""

    workers: Count | None = option(
        None, "Requests decoded at once. By default one for each CPU, from 2 to 16."
    )
    threads: Count | None = option(None, "Decoding threads for all workers together. By default one a CPU.")
    max_queue: CountOrZero = option(256, "Requests that may wait for a worker. More are refused.")
    max_worker_bytes: Count | None = option(4 << 30, "Memory that one worker may use, apart from its frames.")


class BatchQueue:
    """What an iterator in a worker yields. Its reader gets futures, so a thread or a coroutine can wait."""

    def __init__(self) -> None:
        self.delivered = 0
        self.taken = 0
        self._lock = threading.Condition()
        # Either items that nobody has asked for yet, or the one request that has no item yet.
        self._unmatched: deque[Future[Any]] = deque()

    def put(self, item: object) -> None:
        """Add an item; None marks the end."""
        with self._lock:
            future = self._match(behind=self.delivered < self.taken)
            self.delivered += 1
        resolve(future, item)

    def next(self) -> Future[Any]:
        with self._lock:
            future = self._match(behind=self.taken < self.delivered)
            self.taken += 1
            self._lock.notify_all()
        return future

    def wait_for_reader(self, taken: int, seconds: float) -> None:
        """Until it has asked for more than so many items."""
        with self._lock:
            self._lock.wait_for(lambda: self.taken > taken, seconds)

    def is_awaited(self) -> bool:
        return self.taken > self.delivered

    def _match(self, behind: bool) -> Future[Any]:
        if behind:
            return self._unmatched.popleft()
        self._unmatched.append(Future())
        return self._unmatched[-1]


@dataclass(frozen=True, eq=False, repr=False)
class WorkItem:
    """`function(*args, **keywords)`, to be run elsewhere. The clock of `deadline` is already running.

    In a read, `args[0]` is the source and `keywords` holds `access`, `limits`, `threads` and `cache`.
    Everything pickles, but two keywords belong to the caller's process and need a pool's care: `cache`,
    and the callback `progress`. With `batches`, the function returns an iterator, whose items go there; the
    deadline is then for each item, and counts only while the caller waits for one. An iterator that
    `is_live` is asked for an item only once the caller is, since it would grow stale, and is never run again.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]
    deadline: Deadline
    batches: BatchQueue | None = None
    client: str = field(default_factory=current_client.get)
    is_live: bool = False

    @property
    def ahead(self) -> int:
        return 0 if self.is_live else AHEAD


@dataclass(frozen=True, kw_only=True)
class PoolState:
    """The first three are of this moment; `restarts`, hits and misses only grow."""

    workers: int
    busy: int
    queued: int
    restarts: int
    cache_hits: int = 0
    cache_misses: int = 0
    cache_bytes: int = 0


NO_WORKERS = PoolState(workers=0, busy=0, queued=0, restarts=0)


class Pool(ABC):
    """Runs work items. No method but `close` may block, since an event loop calls them."""

    @abstractmethod
    def submit(self, work: WorkItem) -> Future[Any]:
        """Queue a work item; the `Loader` has already bounded their number.

        The future ends by the work's deadline, with the function's result or error, `DeadlineExceeded`,
        `WorkerCrashed` or, past the memory cap, `LimitExceeded`. It stays pending until then, so that
        `cancel` succeeds at any time, and cancelling stops the work. End it with `resolve`.
        """

    @abstractmethod
    def state(self) -> PoolState: ...

    @abstractmethod
    def close(self) -> None:
        """Fail what is unfinished with `closed_error()`, and leave nothing running."""


def resolve(future: Future[Any], result: Any = None, error: BaseException | None = None) -> None:
    """End a pending future, unless its owner has cancelled it. Call this once for each future."""
    if future.set_running_or_notify_cancel():
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)


def closed_error() -> InvalidRequest:
    return InvalidRequest("The Loader has been closed. Keep it open until its requests are done.")
