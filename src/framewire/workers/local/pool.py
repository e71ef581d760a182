"""The pool of worker processes on this machine."""

import itertools
import threading
from contextlib import suppress

from framewire._core.cpus import usable_cpus
from framewire.sources.cache.cache import Cache, store_of
from framewire.workers.local.supervisor import ProcessSupervisor
from framewire.workers.pool import PoolOptions, PoolState
from framewire.workers.queue import QueuedPool, RequestQueue


class LocalPool(QueuedPool):
    """`cache` is the one that `state` reports on; each work item names the one that it uses."""

    def __init__(self, options: PoolOptions, cache: Cache | None = None) -> None:
        # At least two, so that one long read does not hold up everything.
        count = options.workers or min(16, max(2, options.threads or usable_cpus()))
        queue = RequestQueue(count)
        self._options, self._cache, self._growing = options, cache, threading.Lock()
        self._earlier_restarts = 0
        self._supervisors = [ProcessSupervisor(queue, options, number, self._grow) for number in range(count)]
        super().__init__(queue, self._supervisors)

    def state(self) -> PoolState:
        hits, misses, size = (0, 0, 0) if self._cache is None else store_of(self._cache).counts()
        return PoolState(
            workers=self._queue.workers,
            busy=self._queue.busy,
            queued=len(self._queue),
            restarts=self._earlier_restarts + sum(supervisor.restarts for supervisor in self._supervisors),
            cache_hits=hits,
            cache_misses=misses,
            cache_bytes=size,
        )

    def pids(self) -> list[int]:
        return [process.pid for supervisor in self._supervisors if (process := supervisor.process)]

    def _grow(self) -> None:
        """Start a spare, if the queue has a use for another process."""
        queue = self._queue
        if len(queue.ready) >= queue.wanted_processes or queue.wanted_processes == queue.workers:
            return
        with self._growing:
            live = [each for each in self._supervisors if each.is_alive()]
            if queue.closed or not queue.workers <= len(live) < queue.wanted_processes:
                return
            number = next(n for n in itertools.count() if all(each.number != n for each in live))
            spare = ProcessSupervisor(queue, self._options, number, self._grow)
            # With no thread to be had, the request that is being watched must still go on.
            with suppress(RuntimeError):
                spare.start()
                ended = sum(each.restarts for each in self._supervisors if each not in live)
                self._supervisors, self._earlier_restarts = [*live, spare], self._earlier_restarts + ended
                self._threads = list(self._supervisors)
