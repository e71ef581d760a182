"""The thread that looks after one Ray actor: it sends requests there, and notices when it is lost."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from framewire._core.logs import get_logger
from framewire.errors import FramewireError, InvalidRequest, LimitExceeded, WorkerCrashed
from framewire.workers.messages import Progressed, Raised, RemoteCall, Returned, WorkerSignal, Yielded
from framewire.workers.pool import NO_WORKERS, WorkItem, closed_error
from framewire.workers.queue import QueuedRequest, RequestQueue
from framewire.workers.ray.actor import ActorReply, ActorRequest, pack, unpack
from framewire.workers.ray.shared_paths import Stamp, content_of, locate
from framewire.workers.transport.channel import TICK_SECONDS

# When a machine shuts down, the decoding process may die this much sooner than its actor.
_SHUTDOWN_SECONDS = 0.5

log = get_logger("framewire.workers")


class _ActorLost(Exception):
    """The actor died or cannot be reached."""


class _Abandoned(Exception):
    """The request was cancelled or late, or the pool has closed."""


class ActorSupervisor(threading.Thread):
    """`changed` is called whenever `is_up`, `request` or `failure` has."""

    def __init__(self, ray: Any, actor: Any, queue: RequestQueue, changed: Callable[[], None]) -> None:
        super().__init__(name="framewire-ray-supervisor", daemon=True)
        self.actor = actor
        self.is_up = False
        self.request: QueuedRequest | None = None
        self.failure: str | None = None
        self.losses = 0
        # What the actor last reported in each of its lives.
        self.counts = [NO_WORKERS]
        self._ray, self._queue, self._changed = ray, queue, changed
        self._wakeup = threading.Event()
        self._handover = threading.Lock()
        self._attempts = itertools.count()
        self._watch: Future[Any] = Future()
        queue.shutdown.on_cancel(self._wake)

    def accept(self, request: QueuedRequest) -> bool:
        with self._handover:
            if not self.is_up:
                return False
            self.request = request
        request.future.add_done_callback(self._wake)
        self._wake()
        return True

    def _wake(self, _: object = None) -> None:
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
            self.counts.append(NO_WORKERS)
            log.warning("A Ray worker was lost, and its request goes to another. %s", reason)
        elif not was_up:
            self.failure = f"No Ray worker could be started. Every node needs the same framewire. {reason}"
        if request is not None:
            # Each of the workers on a dead node may take the request once before its loss is known.
            error = WorkerCrashed(f"Every Ray worker that took the request died. {reason}")
            self._queue.retry(request, 1 if request.work.is_live else self._queue.workers + 3, error)
        self._changed()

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
        self._queue.finish(request, result, error)
        self._changed()

    def _run_remotely(self, request: QueuedRequest, attempt: int) -> Any:
        work, batches = request.work, request.work.batches
        source, expects = locate(work)
        reference = self.actor.start.remote(_actor_request(work, attempt, source, expects))
        while True:
            reply: ActorReply
            reply, self.counts[-1] = self._result(reference)
            match reply:
                case WorkerSignal.FILE_UNSEEN:
                    with_content = _actor_request(work, attempt, content_of(work, source))
                    reference = self.actor.start.remote(with_content)
                    continue
                case Progressed(counts):
                    request.report_progress(counts)
                case Yielded() if batches is not None:
                    work.deadline.restart()
                    batches.put(unpack(reply.item))
                    self._wait(lambda: batches.delivered < batches.taken + work.ahead)
                case Returned(value):
                    return unpack(value)
                case Raised(WorkerCrashed() as error) if self._is_lost_within(_SHUTDOWN_SECONDS):
                    raise _ActorLost(error)
                case Raised(error):
                    raise error
            reference = self.actor.resume.remote(attempt)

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
        future.add_done_callback(self._wake)
        return future

    def _wait(self, is_over: Callable[[], bool]) -> None:
        while True:
            self._wakeup.clear()
            request = self.request
            if self._queue.closed:
                raise _Abandoned
            if self._watch.done():
                raise _ActorLost(self._watch.exception())
            seconds = None
            if request is not None:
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


def _actor_request(
    work: WorkItem, attempt: int, source: Any, expects: tuple[str, Stamp] | None = None
) -> ActorRequest:
    try:
        call = pack(RemoteCall.of(work)._replace(args=(source, *work.args[1:]) if work.args else ()))
    except FramewireError:
        raise
    except Exception as exc:
        raise InvalidRequest(f"The request cannot be sent to a Ray worker: {exc}") from exc
    return ActorRequest(
        attempt=attempt,
        call=call,
        deadline_seconds=work.deadline.seconds,
        seconds_left=work.deadline.remaining(),
        skip=0 if work.batches is None else work.batches.delivered,
        expects=expects,
    )
