"""The Ray actor. It decodes in a child process, so hangs, crashes and memory are handled as on one machine.

A supervisor sends `start`, and then `resume` until it gets one of the last three of these messages:
("progress", counts), ("item", packed), ("result", packed), ("error", exception), ("unseen", None).
Each comes with the counts that the pool reports.
"""

import pickle
import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from framewire.errors import InvalidRequest
from framewire.limits import Deadline
from framewire.sources.cache.cache import Cache
from framewire.workers.batches import BatchQueue
from framewire.workers.local.pool import LocalPool
from framewire.workers.pool import PoolOptions, PoolState, WorkItem
from framewire.workers.ray.shared_paths import Stamp, stamp_of

Packed = tuple[bytes, list[Any]]
Message = tuple[str, Any]


def pack(value: object) -> Packed:
    """Pickle by name, as local workers need, with arrays apart so that Ray does not copy them again."""
    buffers: list[pickle.PickleBuffer] = []
    payload = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return payload, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def unpack(packed: Packed) -> Any:
    # What Ray gives is read-only, and pins its object store for as long as it is kept.
    return pickle.loads(packed[0], buffers=[buffer.copy() for buffer in packed[1]])


@dataclass(frozen=True, kw_only=True)
class ActorRequest:
    """One attempt at a work item. Attempts are numbered, and a later one ends an earlier one."""

    attempt: int
    call: Packed
    deadline_seconds: float | None
    seconds_left: float | None
    uses_cache: bool
    reports_progress: bool
    # For a stream, how many items an earlier attempt has delivered.
    skip: int | None
    # The file that the source must be, if it is a path.
    expects: tuple[str, Stamp] | None


class DecodeActor:
    def __init__(self, options: PoolOptions, cache: Cache | None) -> None:
        self._cache = cache
        self._pool = LocalPool(options, cache)
        self._lock = threading.Lock()
        self._run: _ActorCall | None = None
        self._over_up_to = -1
        self._watched = threading.Event()

    def ready(self) -> None:
        """Returns once the child process takes work."""
        self._pool.submit(WorkItem(function=int, args=(), keywords={}, deadline=Deadline(None))).result()

    def watch(self) -> None:
        """Lasts until the next such call, so that its failure tells the caller at once that we are gone."""
        self._watched.set()
        self._watched = watched = threading.Event()
        watched.wait()

    def start(self, request: ActorRequest) -> tuple[Message, PoolState]:
        self.cancel(request.attempt - 1)
        if request.expects and stamp_of(request.expects[0]) != request.expects[1]:
            return ("unseen", None), self._pool.state()
        try:
            run = _ActorCall(request, self._cache)
        except Exception as exc:
            error = InvalidRequest(f"A Ray worker could not read the request: {type(exc).__name__}: {exc}")
            return ("error", error), self._pool.state()
        with self._lock:
            if request.attempt > self._over_up_to:
                self._run = run.on(self._pool)
        return self.resume(request.attempt)

    def resume(self, attempt: int) -> tuple[Message, PoolState]:
        run = self._run
        message = run.next_message() if run and run.attempt == attempt else ("result", pack(None))
        if message[0] in ("result", "error"):
            self.cancel(attempt)
        return message, self._pool.state()

    def cancel(self, attempt: int) -> None:
        # Ray runs an actor's calls on several threads, so this may overtake the `start` that it is for.
        with self._lock:
            self._over_up_to = max(self._over_up_to, attempt)
            if self._run is not None and self._run.attempt <= attempt:
                self._run.future.cancel()
                self._run = None


class _ActorCall:
    """A call on the actor's own pool, seen as a series of messages."""

    future: Future[Any]

    def __init__(self, request: ActorRequest, cache: Cache | None) -> None:
        self.attempt = request.attempt
        self._skip = request.skip or 0
        self._batches = None if request.skip is None else BatchQueue()
        self._events: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._counts: tuple[Any, ...] | None = None
        self._told: tuple[Any, ...] | None = None
        self._awaits_item = False
        function, args, keywords = unpack(request.call)
        if request.uses_cache:
            keywords["cache"] = cache
        if request.reports_progress:
            keywords["progress"] = self._note_progress
        # The error names the whole allowance, though part of it went on the way here.
        deadline = Deadline(request.seconds_left)
        deadline.seconds = request.deadline_seconds
        self._work = WorkItem(
            function=function, args=args, keywords=keywords, deadline=deadline, batches=self._batches
        )

    def on(self, pool: LocalPool) -> "_ActorCall":
        self.future = pool.submit(self._work)
        # The callback must not refer to the run, or its frames would stay until the collector came by.
        events, batches = self._events, self._batches
        self.future.add_done_callback(lambda _: batches.put(None) if batches else events.put(("end", None)))
        return self

    def next_message(self) -> Message:
        events = self._events
        while True:
            if self._batches is not None and not self._awaits_item:
                self._awaits_item = True
                self._batches.next().add_done_callback(lambda item: events.put(("item", item.result())))
            kind, item = events.get()
            if kind == "progress":
                # Only the latest counts are worth a round trip.
                if self._counts != self._told:
                    self._told = self._counts
                    return kind, self._told
            elif item is None:
                return self._outcome()
            else:
                self._awaits_item = False
                self._skip -= 1
                if self._skip < 0:
                    return kind, pack(item)

    def _note_progress(self, *counts: Any) -> None:
        self._counts = counts
        self._events.put(("progress", None))

    def _outcome(self) -> Message:
        if self.future.cancelled():
            return "result", pack(None)
        error = self.future.exception()
        return ("error", error) if error else ("result", pack(self.future.result()))
