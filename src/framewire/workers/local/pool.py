"""Worker processes on this machine."""

import os
import threading
from concurrent.futures import Future
from typing import Any

from framewire._core.cpus import usable_cpus
from framewire.sources.cache.cache import Cache, store_of
from framewire.workers.local.supervisor import ProcessSupervisor
from framewire.workers.pool import Pool, PoolOptions, PoolState, WorkItem
from framewire.workers.queue import QueuedRequest, RequestQueue


class LocalPool(Pool):
    """`cache` is the one that `state` reports on; each work item names the one that it uses."""

    can_stream = True

    def __init__(self, options: PoolOptions, cache: Cache | None = None) -> None:
        # At least two, so that one slow download does not hold up everything.
        count = options.workers or min(16, max(2, options.threads or usable_cpus()))
        self._owner = os.getpid()
        self._cache = cache
        self._queue = RequestQueue(count)
        self._supervisors = [ProcessSupervisor(self._queue, options) for _ in range(count)]
        for supervisor in self._supervisors:
            supervisor.start()

    def submit(self, work: WorkItem) -> Future[Any]:
        request = QueuedRequest(work)
        self._queue.add(request)
        return request.future

    def state(self) -> PoolState:
        hits, misses, size = (0, 0, 0) if self._cache is None else store_of(self._cache).counts()
        return PoolState(
            workers=self._queue.workers,
            busy=self._queue.busy,
            queued=len(self._queue),
            restarts=sum(supervisor.restarts for supervisor in self._supervisors),
            cache_hits=hits,
            cache_misses=misses,
            cache_bytes=size,
        )

    def pids(self) -> list[int]:
        return [process.pid for supervisor in self._supervisors if (process := supervisor.process)]

    def close(self) -> None:
        # A forked child has a copy of this object, but the workers are not its own.
        if os.getpid() != self._owner:
            return
        self._queue.close()
        # The collector, or a progress callback, may call this on a supervisor's own thread.
        if threading.current_thread() not in self._supervisors:
            for supervisor in self._supervisors:
                supervisor.join()
