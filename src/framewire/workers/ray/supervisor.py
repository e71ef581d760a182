"""The thread that looks after one Ray actor: it carries requests there, and answers back."""

import itertools
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from framewire.errors import FramewireError, InvalidRequest, LimitExceeded, WorkerCrashed
from framewire.sources.access import check_path
from framewire.sources.cache.cache import Cache
from framewire.sources.local import open_path
from framewire.workers.batches import AHEAD
from framewire.workers.files import SentFile
from framewire.workers.pool import Job, PoolState, closed_error
from framewire.workers.queue import Request, WaitingRoom
from framewire.workers.ray.actor import Message, Order, pack, unpack
from framewire.workers.ray.shared_paths import Stamp, path_named_by, stamp_of
from framewire.workers.wire import TICK_SECONDS

# A file that is sent is held whole, here and on the worker.
MAX_SENT_BYTES = 1 << 30
# When a machine shuts down, the decoding process may die this much sooner than its actor.
_SHUTDOWN_SECONDS = 0.5

log = logging.getLogger("framewire.workers")


class _Lost(Exception):
    """The actor died or cannot be reached."""


class _Unwanted(Exception):
    """The request was cancelled or late, or the pool has closed."""


class Courier(threading.Thread):
    """`changed` is called whenever `is_up`, `request` or `failure` has."""

    def __init__(self, ray: Any, actor: Any, room: WaitingRoom, changed: Callable[[], None]) -> None:
        super().__init__(name="framewire-courier", daemon=True)
        self.actor = actor
        self.is_up = False
        self.request: Request | None = None
        self.failure: str | None = None
        self.losses = 0
        # What the present actor last reported, and the sums of those before it.
        self.counts = self.earlier = PoolState(workers=0, busy=0, queued=0, restarts=0)
        self._ray, self._room, self._changed = ray, room, changed
        self._wakeup = threading.Event()
        self._handover = threading.Lock()
        self._tickets = itertools.count()
        self._watch: Future[Any] = Future()

    def accept(self, request: Request) -> bool:
        with self._handover:
            if not self.is_up:
                return False
            self.request = request
        request.future.add_done_callback(self.wake)
        self.wake()
        return True

    def wake(self, _: object = None) -> None:
        self._wakeup.set()

    def run(self) -> None:
        while not self._room.closed and self.failure is None:
            try:
                self._await_actor()
                while True:
                    self._wait(lambda: self.request is not None)
                    self._serve()
            except Exception as exc:
                self._give_up(exc)

    def _await_actor(self) -> None:
        self._watch = Future()
        # Retried for as long as Ray is restarting the actor, or looking for a node that has room for it.
        self._result(self.actor.greet.options(max_task_retries=-1).remote())
        self._watch = self._future(self.actor.watch.remote())
        self.is_up = True
        self._changed()

    def _give_up(self, cause: Exception) -> None:
        with self._handover:
            was_up, self.is_up = self.is_up, False
            request, self.request = self.request, None
        reason = str(cause).strip().rpartition("\n")[2]
        if was_up and not self._room.closed:
            self.losses += 1
            self.earlier, self.counts = self.totals(), PoolState(workers=0, busy=0, queued=0, restarts=0)
            log.warning("A Ray worker was lost, and its request goes to another. %s", reason)
        elif not was_up:
            self.failure = f"No Ray worker could be started. Every node needs the same framewire. {reason}"
        if request is not None:
            request.attempts += 1
            # Each of the workers on a dead node may take the request once before its loss is known.
            if request.attempts <= self._room.workers + 2:
                self._room.leave(put_back=request)
            else:
                self._room.leave()
                request.settle(error=WorkerCrashed(f"Every Ray worker that took the request died. {reason}"))
        self._changed()

    def totals(self) -> PoolState:
        """Restarts and cache counts over all the lives of the actor."""
        names = ("restarts", "cache_hits", "cache_misses")
        sums = {name: getattr(self.earlier, name) + getattr(self.counts, name) for name in names}
        return PoolState(workers=0, busy=0, queued=0, **sums)

    def _serve(self) -> None:
        assert self.request is not None
        request, ticket = self.request, next(self._tickets)
        result = None
        error: Exception | None = None
        try:
            result = self._converse(request, ticket)
        except _Lost:
            raise
        except _Unwanted:
            self.actor.cancel.remote(ticket)
            error = closed_error()
        except Exception as exc:
            error = exc
        # Free before the answer is out, so that the caller's next request for this video can come here.
        self.request = None
        self._room.leave()
        self._changed()
        request.settle(result, error)

    def _converse(self, request: Request, ticket: int) -> Any:
        job = request.job
        source, expects = _locate(job)
        kind, value = self._exchange(self.actor.start.remote(_order(job, ticket, source, expects)))
        if kind == "unseen":
            source = _content(job, source)
            kind, value = self._exchange(self.actor.start.remote(_order(job, ticket, source, None)))
        while kind in ("progress", "item"):
            if kind == "progress":
                request.report_progress(value)
            elif (batches := job.batches) is not None:
                job.deadline.restart()
                batches.put(unpack(value))
                self._wait(lambda: batches.delivered < batches.taken + AHEAD)
            kind, value = self._exchange(self.actor.resume.remote(ticket))
        if kind == "result":
            return unpack(value)
        if isinstance(value, WorkerCrashed) and self._is_lost_within(_SHUTDOWN_SECONDS):
            raise _Lost(value)
        raise value

    def _exchange(self, reference: Any) -> Message:
        (kind, value), self.counts = self._result(reference)
        return kind, value

    def _result(self, reference: Any) -> Any:
        future = self._future(reference)
        self._wait(future.done)
        try:
            return future.result()
        except self._ray.exceptions.ObjectStoreFullError as exc:
            raise LimitExceeded("The result does not fit in Ray's object store. Ask for less.") from exc
        except self._ray.exceptions.RayTaskError as exc:
            raise WorkerCrashed(f"The Ray worker failed: {exc.cause!r}") from exc
        except self._ray.exceptions.RayError as exc:
            raise _Lost(exc) from exc

    def _future(self, reference: Any) -> Future[Any]:
        future: Future[Any] = reference.future()
        future.add_done_callback(self.wake)
        return future

    def _wait(self, is_over: Callable[[], bool]) -> None:
        while True:
            self._wakeup.clear()
            request = self.request
            if self._room.closed:
                raise _Unwanted
            if self._watch.done():
                raise _Lost(self._watch.exception())
            if request is None:
                seconds = None
            else:
                # Nothing announces that the reader of a stream has taken an item.
                seconds = TICK_SECONDS if request.job.batches else request.job.deadline.remaining()
            if is_over():
                return
            if request is not None and request.lapse():
                raise _Unwanted
            self._wakeup.wait(seconds and min(seconds, threading.TIMEOUT_MAX))

    def _is_lost_within(self, seconds: float) -> bool:
        try:
            self._watch.exception(seconds)
        except TimeoutError:
            return False
        return True


def _locate(job: Job) -> tuple[Any, tuple[str, Stamp] | None]:
    """The source as a worker should get it, and the file that it must find if that is a path."""
    source = job.args[0] if job.args else None
    if isinstance(source, SentFile):
        _check_size(source.size, "The file object")
    access = job.keywords.get("access")
    named = None if access is None else path_named_by(source, access)
    if access is None or named is None:
        return source, None
    check_path(access, named, named if named.isprintable() else ascii(named))
    path = Path(named).absolute()
    if stamp := stamp_of(path):
        return path, (str(path), stamp)
    try:
        is_here = path.exists()
    except (OSError, ValueError):
        is_here = False
    # A pipe can only be read here. What is not here at all may be on the workers' own disks.
    return _content(job, path) if is_here else path, None


def _content(job: Job, path: Path) -> bytes:
    with open_path(str(path), job.keywords["access"], job.keywords["limits"], job.deadline, None) as data:
        job.keywords["limits"].check_source_bytes(data.size)
        _check_size(data.size, f"The Ray workers cannot see {data.label}, and it")
        return data.read_at(0, data.size)


def _check_size(size: int, subject: str) -> None:
    if size > MAX_SENT_BYTES:
        raise LimitExceeded(
            f"{subject} has {size:,} bytes, of which at most {MAX_SENT_BYTES:,} can be sent to a worker. "
            "Give a URL, or a path that is mounted on every node."
        )


def _order(job: Job, ticket: int, source: Any, expects: tuple[str, Stamp] | None) -> Order:
    keywords = dict(job.keywords)
    uses_cache = isinstance(keywords.get("cache"), Cache) and keywords.pop("cache") is not None
    reports_progress = callable(keywords.get("progress")) and keywords.pop("progress") is not None
    try:
        call = pack((job.function, (source, *job.args[1:]) if job.args else (), keywords))
    except FramewireError:
        raise
    except Exception as exc:
        raise InvalidRequest(f"The request cannot be sent to a Ray worker: {exc}") from exc
    return Order(
        ticket=ticket,
        call=call,
        deadline_seconds=job.deadline.seconds,
        seconds_left=job.deadline.remaining(),
        uses_cache=uses_cache,
        reports_progress=reports_progress,
        skip=None if job.batches is None else job.batches.delivered,
        expects=expects,
    )
