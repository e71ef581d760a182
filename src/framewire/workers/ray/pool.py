"""The pool of actors on a Ray cluster.

Ray places, connects and restarts the actors. Requests wait here, and not in an actor's mailbox, so that
none is stuck behind a long video or on a node that has died.
"""

import dataclasses
import os
import threading
from collections import OrderedDict
from contextlib import suppress
from functools import partial

from framewire.errors import WorkerCrashed
from framewire.sources.cache.cache import Cache
from framewire.workers.pool import PoolOptions, PoolState, WorkItem
from framewire.workers.queue import QueuedPool, RequestQueue
from framewire.workers.ray.actor import DecodeActor
from framewire.workers.ray.cluster import join, place
from framewire.workers.ray.supervisor import ActorSupervisor
from framewire.workers.transport.channel import TICK_SECONDS

_START_SECONDS = 120.0
_REMEMBERED_SOURCES = 1 << 16
_LONGEST_NAME = 1 << 14


class RayPool(QueuedPool):
    """Each actor has a cache of its own, with the settings of `cache`."""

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
        queue = RequestQueue(placement.workers)
        self._changed = threading.Condition()
        queue.shutdown.on_cancel(self._announce)
        # For each recent source, the actors that have served it, and how often each had been lost by then.
        self._served: OrderedDict[int, dict[ActorSupervisor, int]] = OrderedDict()
        self._turn = 0
        self._supervisors = [
            ActorSupervisor(ray, actors.remote(own_options, cache), queue, self._announce)
            for _ in range(placement.workers)
        ]
        dispatcher = threading.Thread(target=self._dispatch, name="framewire-dispatch", daemon=True)
        super().__init__(queue, [dispatcher, *self._supervisors])
        try:
            self._await_first_worker(threads)
        except BaseException:
            self.close()
            raise

    def state(self) -> PoolState:
        lives = [counts for supervisor in self._supervisors for counts in supervisor.counts]
        return PoolState(
            workers=sum(supervisor.is_up for supervisor in self._supervisors),
            busy=self._queue.busy,
            queued=len(self._queue),
            restarts=sum(each.restarts for each in lives) + sum(each.losses for each in self._supervisors),
            cache_hits=sum(each.cache_hits for each in lives),
            cache_misses=sum(each.cache_misses for each in lives),
            cache_bytes=sum(supervisor.counts[-1].cache_bytes for supervisor in self._supervisors),
        )

    def close(self) -> None:
        if os.getpid() != self._owner or self._queue.closed:
            return
        super().close()
        # Without a connection the actors are gone already, and any call would start a cluster.
        if self._ray.is_initialized():
            for supervisor in self._supervisors:
                with suppress(Exception):
                    self._ray.kill(supervisor.actor)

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

    def _idle(self) -> list[ActorSupervisor]:
        return [each for each in self._supervisors if each.is_up and each.request is None]

    def _failure(self) -> str | None:
        """Why there will never be a worker, if that is so."""
        failures = [supervisor.failure for supervisor in self._supervisors]
        return failures[0] if all(failures) else None

    def _dispatch(self) -> None:
        while not self._queue.closed:
            with self._changed:
                if not self._idle():
                    self._changed.wait(TICK_SECONDS)
            if self._idle():
                self._hand_over_next()
            elif failure := self._failure():
                self._queue.refuse_all(partial(WorkerCrashed, failure))
            else:
                self._queue.sweep()

    def _hand_over_next(self) -> None:
        if request := self._queue.take(1.0):
            idle = self._idle()
            if not (idle and self._choose(idle, request.work).accept(request)):
                self._queue.put_back(request)

    def _choose(self, idle: list[ActorSupervisor], work: WorkItem) -> ActorSupervisor:
        """An idle worker that has the source cached, or else the next in turn, which spreads the caches."""
        self._turn += 1
        in_turn = idle[self._turn % len(idle)]
        source = work.args[0] if work.keywords.get("cache") is not None else None
        if not isinstance(source, str | os.PathLike) or len(name := os.fspath(source)) > _LONGEST_NAME:
            return in_turn
        holders = self._served[hash(name)] = self._served.pop(hash(name), {})
        if len(self._served) > _REMEMBERED_SOURCES:
            self._served.popitem(last=False)
        chosen = next((each for each in idle if holders.get(each) == each.losses), in_turn)
        holders[chosen] = chosen.losses
        return chosen
