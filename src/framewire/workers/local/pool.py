"""The pool of worker processes on this machine."""

from framewire._core.cpus import usable_cpus
from framewire.sources.cache.cache import Cache, store_of
from framewire.workers.local.supervisor import ProcessSupervisor
from framewire.workers.pool import PoolOptions, PoolState
from framewire.workers.queue import QueuedPool, RequestQueue


class LocalPool(QueuedPool):
    """`cache` is the one that `state` reports on; each work item names the one that it uses."""

    def __init__(self, options: PoolOptions, cache: Cache | None = None) -> None:
        # At least two, so that one slow download does not hold up everything.
        count = options.workers or min(16, max(2, options.threads or usable_cpus()))
        queue = RequestQueue(count)
        self._cache = cache
        self._supervisors = [ProcessSupervisor(queue, options) for _ in range(count)]
        super().__init__(queue, self._supervisors)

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
