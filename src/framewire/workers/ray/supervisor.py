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
from framewire.workers.pool import PoolState, WorkItem, closed_error
from framewire.workers.queue import QueuedRequest, RequestQueue
from framewire.workers.ray.actor import ActorRequest, Message, pack, unpack
from framewire.workers.ray.shared_paths import Stamp, path_named_by, stamp_of
from framewire.workers.transport.channel import TICK_SECONDS
from framewire.workers.transport.files import SentFile

# A file that is sent is held whole, here and on the worker.
MAX_SENT_BYTES = 1 << 30
# When a machine shuts down, the decoding process may die this much sooner than its actor.
_SHUTDOWN_SECONDS = 0.5

log = logging.getLogger("framewire.workers")


class _ActorLost(Exception):
    """The actor died or cannot be reached."""


class _Abandoned(Exception):
    """The request was cancelled or late, or the pool has closed."""


class ActorSupervisor(threading.Thread):
    """`changed` is called whenever `is_up`, `request` or `failure` has."""

    def __init__(self, ray: Any, actor: Any, queue: RequestQueue, changed: Callable[[], None]) -> None:
        super().__init__(name="framewire-supervisor", daemon=True)
        self.actor = actor
        self.is_up = False
        self.request: QueuedRequest | None = None
        self.failure: str | None = None
        self.losses = 0
        # What the present actor last reported, and the sums of those before it.
        self.counts = self.earlier = PoolState(workers=0, busy=0, queued=0, restarts=0)
        self._ray, self._queue, self._changed = ray, queue, changed
        self._wakeup = threading.Event()
        self._handover = threading.Lock()
        self._attempts = itertools.count()
        self._watch: Future[Any] = Future()

    def accept(self, request: QueuedRequest) -> bool:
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
        while not self._queue.closed and self.failure is None:
            try:
                self._await_actor()
                while True:
                    self._wait(lambda: self.request is not None)
                    self._serve()
            except Exception as exc:
                self._handle_failure(exc)

    def _await_actor(self) -> None:
        self._watch = Future()
        # Retried for as long as Ray is restarting the actor, or looking for a node that has room for it.
        self._result(self.actor.ready.options(max_task_retries=-1).remote())
        self._watch = self._future(self.actor.watch.remote())
        self.is_up = True
        self._changed()

    def _handle_failure(self, cause: Exception) -> None:
        with self._handover:
            was_up, self.is_up = self.is_up, False
            request, self.request = self.request, None
        reason = str(cause).strip().rpartition("\n")[2]
        if was_up and not self._queue.closed:
            self.losses += 1
            self.earlier, self.counts = self.totals(), PoolState(workers=0, busy=0, queued=0, restarts=0)
            log.warning("A Ray worker was lost, and its request goes to another. %s", reason)
        elif not was_up:
            self.failure = f"No Ray worker could be started. Every node needs the same framewire. {reason}"
        if request is not None:
            request.attempts += 1
            # Each of the workers on a dead node may take the request once before its loss is known.
            if request.attempts <= self._queue.workers + 2:
                self._queue.leave(put_back=request)
            else:
                self._queue.leave()
                request.resolve(error=WorkerCrashed(f"Every Ray worker that took the request died. {reason}"))
        self._changed()

    def totals(self) -> PoolState:
        """Restarts and cache counts over all the lives of the actor."""
        names = ("restarts", "cache_hits", "cache_misses")
        sums = {name: getattr(self.earlier, name) + getattr(self.counts, name) for name in names}
        return PoolState(workers=0, busy=0, queued=0, **sums)

    def _serve(self) -> None:
        assert self.request is not None
        request, attempt = self.request, next(self._attempts)
        result = None
        error: Exception | None = None
        try:
            result = self._run_remotely(request, attempt)
        except _ActorLost:
            raise
        except _Abandoned:
            self.actor.cancel.remote(attempt)
            error = closed_error()
        except Exception as exc:
            error = exc
        # Free before the answer is out, so that the caller's next request for this video can come here.
        self.request = None
        self._queue.leave()
        self._changed()
        request.resolve(result, error)

    def _run_remotely(self, request: QueuedRequest, attempt: int) -> Any:
        work = request.work
        source, expects = _locate(work)
        kind, value = self._exchange(self.actor.start.remote(_actor_request(work, attempt, source, expects)))
        if kind == "unseen":
            source = _content(work, source)
            kind, value = self._exchange(self.actor.start.remote(_actor_request(work, attempt, source, None)))
        while kind in ("progress", "item"):
            if kind == "progress":
                request.report_progress(value)
            elif (batches := work.batches) is not None:
                work.deadline.restart()
                batches.put(unpack(value))
                self._wait(lambda: batches.delivered < batches.taken + AHEAD)
            kind, value = self._exchange(self.actor.resume.remote(attempt))
        if kind == "result":
            return unpack(value)
        if isinstance(value, WorkerCrashed) and self._is_lost_within(_SHUTDOWN_SECONDS):
            raise _ActorLost(value)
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
            raise _ActorLost(exc) from exc

    def _future(self, reference: Any) -> Future[Any]:
        future: Future[Any] = reference.future()
        future.add_done_callback(self.wake)
        return future

    def _wait(self, is_over: Callable[[], bool]) -> None:
        while True:
            self._wakeup.clear()
            request = self.request
            if self._queue.closed:
                raise _Abandoned
            if self._watch.done():
                raise _ActorLost(self._watch.exception())
            if request is None:
                seconds = None
            else:
                # Nothing announces that the reader of a stream has taken an item.
                seconds = TICK_SECONDS if request.work.batches else request.work.deadline.remaining()
            if is_over():
                return
            if request is not None and request.expire():
                raise _Abandoned
            self._wakeup.wait(seconds and min(seconds, threading.TIMEOUT_MAX))

    def _is_lost_within(self, seconds: float) -> bool:
        try:
            self._watch.exception(seconds)
        except TimeoutError:
            return False
        return True


def _locate(work: WorkItem) -> tuple[Any, tuple[str, Stamp] | None]:
    """The source as a worker should get it, and the file that it must find if that is a path."""
    source = work.args[0] if work.args else None
    if isinstance(source, SentFile):
        _check_size(source.size, "The file object")
    access = work.keywords.get("access")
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
    return _content(work, path) if is_here else path, None


def _content(work: WorkItem, path: Path) -> bytes:
    with open_path(str(path), work.keywords["access"], work.keywords["limits"], work.deadline, None) as data:
        work.keywords["limits"].check_source_bytes(data.size)
        _check_size(data.size, f"The Ray workers cannot see {data.label}, and it")
        return data.read_at(0, data.size)


def _check_size(size: int, subject: str) -> None:
    if size > MAX_SENT_BYTES:
        raise LimitExceeded(
            f"{subject} has {size:,} bytes, of which at most {MAX_SENT_BYTES:,} can be sent to a worker. "
            "Give a URL, or a path that is mounted on every node."
        )


def _actor_request(
    work: WorkItem, attempt: int, source: Any, expects: tuple[str, Stamp] | None
) -> ActorRequest:
    keywords = dict(work.keywords)
    uses_cache = isinstance(keywords.get("cache"), Cache) and keywords.pop("cache") is not None
    reports_progress = callable(keywords.get("progress")) and keywords.pop("progress") is not None
    try:
        call = pack((work.function, (source, *work.args[1:]) if work.args else (), keywords))
    except FramewireError:
        raise
    except Exception as exc:
        raise InvalidRequest(f"The request cannot be sent to a Ray worker: {exc}") from exc
    return ActorRequest(
        attempt=attempt,
        call=call,
        deadline_seconds=work.deadline.seconds,
        seconds_left=work.deadline.remaining(),
        uses_cache=uses_cache,
        reports_progress=reports_progress,
        skip=None if work.batches is None else work.batches.delivered,
        expects=expects,
    )
