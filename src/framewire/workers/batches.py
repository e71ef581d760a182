"""The items of an iterator that runs in a worker, on their way to the caller."""

import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

# How many items a worker may send beyond those that the caller has taken.
AHEAD = 2


class BatchQueue:
    """A queue whose reader gets futures, so that both a thread and a coroutine can wait on it."""

    def __init__(self) -> None:
        self.delivered = 0
        self.taken = 0
        self._lock = threading.Lock()
        # Either items that nobody has asked for yet, or the one request that has no item yet.
        self._unmatched: deque[Future[Any]] = deque()

    def put(self, item: object) -> None:
        """Add an item; None marks the end."""
        with self._lock:
            future = self._match(behind=self.delivered < self.taken)
            self.delivered += 1
        if future.set_running_or_notify_cancel():
            future.set_result(item)

    def next(self) -> Future[Any]:
        with self._lock:
            future = self._match(behind=self.taken < self.delivered)
            self.taken += 1
        return future

    def is_awaited(self) -> bool:
        return self.taken > self.delivered

    def _match(self, behind: bool) -> Future[Any]:
        if behind:
            return self._unmatched.popleft()
        self._unmatched.append(Future())
        return self._unmatched[-1]
