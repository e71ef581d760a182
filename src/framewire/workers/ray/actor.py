"""The Ray actor. It decodes in a child process, so hangs, crashes and memory are handled as on one machine.

A supervisor calls `start`, and then `resume` for as long as the reply is `Progressed` or `Yielded`. Each
reply comes with the counts that the pool reports.
"""

import pickle
import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from framewire.errors import InvalidRequest
from framewire.limits import Deadline
from framewire.sources.cache.cache import Cache
from framewire.workers.local.pool import LocalPool
from framewire.workers.messages import Progressed, Raised, RemoteCall, Returned, WorkerSignal, Yielded
from framewire.workers.pool import BatchQueue, PoolOptions, PoolState, WorkItem
from framewire.workers.ray.shared_paths import Stamp, stamp_of

Packed = tuple[bytes, list[Any]]
# The values in `Yielded` and `Returned` are `Packed`.
ActorReply = Progressed | Yielded | Returned | Raised | WorkerSignal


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
    # A `RemoteCall`.
    call: Packed
    deadline_seconds: float | None
    seconds_left: float | None
    # For a stream, how many items an earlier attempt has delivered.
    skip: int
    # The file that the source must be, if it is a path.
    expects: tuple[str, Stamp] | None


class DecodeActor:
    def __init__(self, options: PoolOptions, cache: Cache | None) -> None:
        self._cache = cache
        self._pool = LocalPool(options, cache)
        self._lock = threading.Lock()
        self._call: _ActorCall | None = None
        self._last_cancelled = -1
        self._watched = threading.Event()

    def ready(self) -> None:
        """Returns once the child process takes work."""
        self._pool.submit(WorkItem(int, (), {}, Deadline(None))).result()

    def watch(self) -> None:
        """Blocks until the next such call, so its failure tells the caller at once that the actor died."""
        self._watched.set()
        self._watched = watched = threading.Event()
        watched.wait()

    def start(self, request: ActorRequest) -> tuple[ActorReply, PoolState]:
        self.cancel(request.attempt - 1)
        if request.expects and stamp_of(request.expects[0]) != request.expects[1]:
            return WorkerSignal.FILE_UNSEEN, self._pool.state()
        try:
            call = _ActorCall(request, self._cache)
        except Exception as exc:
            error = InvalidRequest(f"A Ray worker could not read the request: {type(exc).__name__}: {exc}")
            return Raised(error), self._pool.state()
        with self._lock:
            if request.attempt > self._last_cancelled:
                self._call = call.submit_to(self._pool)
        return self.resume(request.attempt)

    def resume(self, attempt: int) -> tuple[ActorReply, PoolState]:
        call = self._call
        reply = call.next_reply() if call and call.attempt == attempt else Returned(pack(None))
        if isinstance(reply, Returned | Raised):
            self.cancel(attempt)
        return reply, self._pool.state()

    def cancel(self, attempt: int) -> None:
        # Ray runs an actor's calls on several threads, so this may overtake the `start` that it is for.
        with self._lock:
            self._last_cancelled = max(self._last_cancelled, attempt)
            if self._call is not None and self._call.attempt <= attempt:
                self._call.future.cancel()
                self._call = None


class _ActorCall:
    """A call on the actor's own pool, seen as a series of messages."""

    future: Future[Any]

    def __init__(self, request: ActorRequest, cache: Cache | None) -> None:
        self.attempt = request.attempt
        call: RemoteCall = unpack(request.call)
        self._skip = request.skip
        self._batches = BatchQueue() if call.streams else None
        # An item of None marks the end, for a call that does not stream too.
        self._events: queue.SimpleQueue[Progressed | Yielded] = queue.SimpleQueue()
        self._latest: Progressed | None = None
        self._reported: Progressed | None = None
        self._awaits_item = False
        if call.cache_capacity is not None:
            call.keywords["cache"] = cache
        if call.reports_progress:
            call.keywords["progress"] = self._note_progress
        # The error names the whole deadline, though part of it was spent on the way here.
        deadline = Deadline(request.seconds_left)
        deadline.seconds = request.deadline_seconds
        self._work = WorkItem(
            call.function, call.args, call.keywords, deadline, self._batches, is_live=call.is_live
        )

    def submit_to(self, pool: LocalPool) -> Self:
        self.future = pool.submit(self._work)
        # The callback must not refer to the call, or its frames would stay until the collector came by.
        events, batches = self._events, self._batches
        self.future.add_done_callback(lambda _: batches.put(None) if batches else events.put(Yielded(None)))
        return self

    def next_reply(self) -> ActorReply:
        events = self._events
        while True:
            if self._batches is not None and not self._awaits_item:
                self._awaits_item = True
                self._batches.next().add_done_callback(lambda item: events.put(Yielded(item.result())))
            match events.get():
                # Only the latest counts are worth a round trip.
                case Progressed() if (latest := self._latest) and latest != self._reported:
                    self._reported = latest
                    return latest
                case Yielded(None):
                    return self._outcome()
                case Yielded(item):
                    self._awaits_item = False
                    self._skip -= 1
                    if self._skip < 0:
                        return Yielded(pack(item))

    def _note_progress(self, *counts: Any) -> None:
        self._latest = Progressed(counts)
        self._events.put(self._latest)

    def _outcome(self) -> ActorReply:
        if self.future.cancelled():
            return Returned(pack(None))
        error = self.future.exception()
        return Raised(error) if error else Returned(pack(self.future.result()))
