"""Workers on a Ray cluster.

Ray places, connects and restarts the actors. Requests wait here, and not in an actor's mailbox, so that
none is stuck behind a long video or on a node that has died.
"""

import dataclasses
import os
import threading
from collections import OrderedDict
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from framewire.errors import WorkerCrashed
from framewire.sources.cache.cache import Cache
from framewire.workers.pool import Job, Pool, PoolOptions, PoolState
from framewire.workers.queue import Request, WaitingRoom
from framewire.workers.ray.actor import DecodeActor
from framewire.workers.ray.cluster import join, place
from framewire.workers.ray.supervisor import Courier
from framewire.workers.wire import TICK_SECONDS

_START_SECONDS = 120.0
_REMEMBERED_SOURCES = 1 << 16
_LONGEST_NAME = 1 << 14


class RayPool(Pool):
    """Each actor has a cache of its own, with the settings of `cache`."""

    can_stream = True

    def __init__(self, address: str, options: PoolOptions, cache: Cache | None) -> None:
        self._ray = ray = join(address)
        threads = max(1, options.threads // options.workers) if options.threads and options.workers else 1
        placement = place(ray, options.workers or options.threads, threads)
        actors = ray.remote(DecodeActor).options(
            num_cpus=threads,
            resources=placement.resources,
            scheduling_strategy="SPREAD",
            max_restarts=-1,
            max_concurrency=8,
        )
        own_options = dataclasses.replace(options, workers=1, threads=threads)
        self._owner = os.getpid()
        self._room = WaitingRoom(placement.workers)
        self._changed = threading.Condition()
        # For each recent source, the couriers that have served it, and how often each had been lost by then.
        self._served: OrderedDict[int, dict[Courier, int]] = OrderedDict()
        self._turn = 0
        self._couriers = [
            Courier(ray, actors.remote(own_options, cache), self._room, self._announce)
            for _ in range(placement.workers)
        ]
        self._threads = [threading.Thread(target=self._dispatch, name="framewire-dispatch", daemon=True)]
        self._threads += self._couriers
        for thread in self._threads:
            thread.start()
        try:
            self._await_first_worker(threads)
        except BaseException:
            self.close()
            raise

    def submit(self, job: Job) -> Future[Any]:
        request = Request(job)
        self._room.add(request)
        return request.future

    def state(self) -> PoolState:
        totals = [courier.totals() for courier in self._couriers]
        return PoolState(
            workers=sum(courier.is_up for courier in self._couriers),
            busy=self._room.busy,
            queued=len(self._room),
            restarts=sum(each.restarts for each in totals) + sum(each.losses for each in self._couriers),
            cache_hits=sum(each.cache_hits for each in totals),
            cache_misses=sum(each.cache_misses for each in totals),
            cache_bytes=sum(courier.counts.cache_bytes for courier in self._couriers),
        )

    def close(self) -> None:
        if os.getpid() != self._owner or self._room.closed:
            return
        self._room.close()
        self._announce()
        for courier in self._couriers:
            courier.wake()
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()
        # Without a connection the actors are gone already, and any call would start a cluster.
        if self._ray.is_initialized():
            for courier in self._couriers:
                with suppress(Exception):
                    self._ray.kill(courier.actor)

    def _announce(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _await_first_worker(self, threads: int) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._idle() or self._failure(), _START_SECONDS):
                raise WorkerCrashed(
                    f"Ray found no room for a worker of {threads} CPUs within {_START_SECONDS:g} s. "
                    "`ray status` shows what holds the cluster's CPUs."
                )
        if failure := self._failure():
            raise WorkerCrashed(failure)

    def _idle(self) -> list[Courier]:
        return [courier for courier in self._couriers if courier.is_up and courier.request is None]

    def _failure(self) -> str | None:
        """Why there will never be a worker, if that is so."""
        failures = [courier.failure for courier in self._couriers]
        return failures[0] if all(failures) else None

    def _dispatch(self) -> None:
        while not self._room.closed:
            with self._changed:
                if not self._idle():
                    self._changed.wait(TICK_SECONDS)
            if self._idle():
                self._hand_over_next()
            elif failure := self._failure():
                self._room.refuse_all(partial(WorkerCrashed, failure))
            else:
                self._room.sweep()

    def _hand_over_next(self) -> None:
        if request := self._room.take(1.0):
            idle = self._idle()
            if not (idle and self._choose(idle, request.job).accept(request)):
                self._room.leave(put_back=request)

    def _choose(self, idle: list[Courier], job: Job) -> Courier:
        """An idle worker that has the source cached, or else the next in turn, which spreads the caches."""
        self._turn += 1
        in_turn = idle[self._turn % len(idle)]
        source = job.args[0] if job.keywords.get("cache") is not None else None
        if not isinstance(source, str | os.PathLike) or len(name := os.fspath(source)) > _LONGEST_NAME:
            return in_turn
        holders = self._served[hash(name)] = self._served.pop(hash(name), {})
        if len(self._served) > _REMEMBERED_SOURCES:
            self._served.popitem(last=False)
        chosen = next((courier for courier in idle if holders.get(courier) == courier.losses), in_turn)
        holders[chosen] = chosen.losses
        return chosen
