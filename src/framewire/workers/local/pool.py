"""Worker processes on this machine."""

import os
import threading
from concurrent.futures import Future
from typing import Any

from framewire._core.cpus import usable_cpus
from framewire.sources.cache.cache import Cache, store_of
from framewire.workers.local.supervisor import Keeper
from framewire.workers.pool import Job, Pool, PoolOptions, PoolState
from framewire.workers.queue import Request, WaitingRoom


class LocalPool(Pool):
    """`cache` is the one that `state` reports on; each job names the one that it uses."""

    can_stream = True

    def __init__(self, options: PoolOptions, cache: Cache | None = None) -> None:
        # At least two, so that one slow download does not hold up everything.
        count = options.workers or min(16, max(2, options.threads or usable_cpus()))
        self._owner = os.getpid()
        self._cache = cache
        self._room = WaitingRoom(count)
        self._keepers = [Keeper(self._room, options) for _ in range(count)]
        for keeper in self._keepers:
            keeper.start()

    def submit(self, job: Job) -> Future[Any]:
        request = Request(job)
        self._room.add(request)
        return request.future

    def state(self) -> PoolState:
        hits, misses, size = (0, 0, 0) if self._cache is None else store_of(self._cache).counts()
        return PoolState(
            workers=self._room.workers,
            busy=self._room.busy,
            queued=len(self._room),
            restarts=sum(keeper.restarts for keeper in self._keepers),
            cache_hits=hits,
            cache_misses=misses,
            cache_bytes=size,
        )

    def pids(self) -> list[int]:
        return [process.pid for keeper in self._keepers if (process := keeper.process)]

    def close(self) -> None:
        # A forked child has a copy of this object, but the workers are not its own.
        if os.getpid() != self._owner:
            return
        self._room.close()
        # The collector, or a progress callback, may call this on a keeper's own thread.
        if threading.current_thread() not in self._keepers:
            for keeper in self._keepers:
                keeper.join()
