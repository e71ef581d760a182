"""The thread that looks after one worker: it hands over requests, watches them, and replaces the process."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from framewire.errors import FramewireError, InvalidRequest, LimitExceeded, WorkerCrashed
from framewire.sources.cache.cache import Cache, store_of
from framewire.workers.batches import AHEAD
from framewire.workers.local.process import WorkerProcess
from framewire.workers.pool import PoolOptions, WorkItem, closed_error
from framewire.workers.queue import QueuedRequest, RequestQueue
from framewire.workers.transport.channel import TICK_SECONDS, Disconnected, PackedMessage, pack

# How long a worker has to drop a request that nobody wants any more. Replacing it costs about as much.
GRACE_SECONDS = 0.5
_START_SECONDS = 120.0
_ACCEPT_SECONDS = 10.0
_BACKOFF_SECONDS = 1.0
_ATTEMPTS = 3

log = logging.getLogger("framewire.workers")


class _ReplaceWorker(Exception):
    """The worker must go. `error` is for the request that it holds."""

    def __init__(self, error: FramewireError) -> None:
        super().__init__(str(error))
        self.error = error


class ProcessSupervisor(threading.Thread):
    def __init__(self, queue: RequestQueue, options: PoolOptions) -> None:
        super().__init__(name="framewire-supervisor", daemon=True)
        self.restarts = 0
        self.process: WorkerProcess | None = None
        self._queue = queue
        self._options = options
        self._request: QueuedRequest | None = None
        self._next_check = 0.0
        # A worker is trusted up to a request's deadline only once it has accepted the request.
        self._answer_by = math.inf
        self._stop_by = math.inf

    def run(self) -> None:
        failed_starts = 0
        while not self._queue.closed:
            try:
                process = self._start_worker()
                self._queue.ready.add(self)
                while True:
                    self._serve_next(process)
            except Exception as exc:
                error = self._explain(exc)
            failed_starts = 0 if self in self._queue.ready else failed_starts + 1
            self._queue.ready.discard(self)
            self._handle_failure(error)
            if failed_starts >= _ATTEMPTS:
                self._back_off(error)

    def _back_off(self, error: FramewireError) -> None:
        """Workers will not start. Say so to whoever waits in vain, and try again when someone else does."""
        if not self._queue.ready:
            self._queue.refuse_all(lambda: WorkerCrashed(f"No worker could be started. {error}"))
        resumes_at = time.monotonic() + _BACKOFF_SECONDS
        while not self._queue.closed and (time.monotonic() < resumes_at or not len(self._queue)):
            self._queue.sweep()
            time.sleep(TICK_SECONDS)

    def _start_worker(self) -> WorkerProcess:
        self._answer_by, self._stop_by = time.monotonic() + _START_SECONDS, math.inf
        self.process = WorkerProcess(self._tick)
        while not self.process.channel.has_message(TICK_SECONDS):
            self._tick()
        self.process.channel.receive()
        return self.process

    def _serve_next(self, process: WorkerProcess) -> None:
        self._answer_by = self._stop_by = math.inf
        self._request = request = self._queue.take(1.0)
        if request is None:
            self._tick()
            if process.has_ended():
                raise Disconnected
            return
        result = None
        error: Exception | None = None
        try:
            call = pack(self._call_for(request.work))
        except Exception as exc:
            error = InvalidRequest(f"The request cannot be sent to a worker process: {exc}")
        else:
            result, error = self._run_remotely(process, request, call)
        self._request = None
        self._queue.leave()
        request.resolve(result, error)
        # Memory that one request left behind must not count against the next.
        if process.memory_bytes() > (self._options.max_worker_bytes or math.inf) * 0.75:
            raise _ReplaceWorker(LimitExceeded("The worker kept too much memory after a request."))

    def _call_for(self, work: WorkItem) -> tuple[Any, ...]:
        keywords = dict(work.keywords)
        capacity = (
            store_of(keywords.pop("cache")).capacity if isinstance(keywords.get("cache"), Cache) else None
        )
        reports_progress = callable(keywords.get("progress")) and keywords.pop("progress") is not None
        # With no budget of our own, the worker follows the number of busy workers as it changes.
        if self._options.threads is not None and isinstance(keywords.get("threads", ""), int | None):
            share = max(1, self._options.threads // self._queue.demand())
            asked = keywords["threads"]
            keywords["threads"] = share if asked is None else min(asked, share)
        return work.function, work.args, keywords, capacity, reports_progress, work.batches is not None

    def _run_remotely(
        self, process: WorkerProcess, request: QueuedRequest, call: PackedMessage
    ) -> tuple[Any, Exception | None]:
        claimants: set[str] = set()
        cache: Any = request.work.keywords.get("cache")
        try:
            for message in self._messages(process, request, call):
                try:
                    kind, *facts = message.unpack()
                except Exception as exc:
                    raise _ReplaceWorker(
                        WorkerCrashed(f"The worker's answer could not be read: {exc}")
                    ) from exc
                if kind == "accepted":
                    request.worker, self._answer_by = process.pid, math.inf
                elif kind == "progress":
                    request.report_progress(facts[0])
                elif kind == "item" and request.work.batches is not None and not request.resolved:
                    request.work.deadline.restart()
                    request.work.batches.put(facts[0])
                elif kind == "cache":
                    number, method, args = facts
                    if method == "claim":
                        claimants.add(args[1])
                    value = getattr(store_of(cache), method)(*args)
                    if number is not None:
                        process.channel.send(pack(("answer", number, value)))
                elif kind == "result":
                    return facts[0], None
                elif kind == "error":
                    return None, facts[0]
            raise Disconnected
        finally:
            # Otherwise other requests would wait for downloads that nobody is making.
            for owner in claimants:
                store_of(cache).release(owner)

    def _messages(
        self, process: WorkerProcess, request: QueuedRequest, call: PackedMessage
    ) -> Iterator[PackedMessage]:
        """Hand over the call, and yield what the worker says, while keeping it informed and watched."""
        channel = process.channel
        self._answer_by = time.monotonic() + _ACCEPT_SECONDS
        others, told_to_stop, taken = self._queue.demand() - 1, False, 0
        batches = request.work.batches
        channel.send(pack(("work", _current_folder(), others)))
        channel.send(call)
        while True:
            remaining = None if request.resolved else request.work.deadline.remaining()
            if channel.has_message(TICK_SECONDS if remaining is None else min(TICK_SECONDS, remaining)):
                yield channel.receive()
            self._tick()
            if request.resolved and not told_to_stop:
                told_to_stop = True
                channel.send(pack(("stop",)))
            if batches is not None and batches.taken > taken and not told_to_stop:
                taken = batches.taken
                channel.send(pack(("room", taken + AHEAD)))
            if others != self._queue.demand() - 1:
                others = self._queue.demand() - 1
                channel.send(pack(("others", others)))

    def _tick(self) -> None:
        """Everything that must happen on time, whatever the worker does."""
        now = time.monotonic()
        if self._queue.closed:
            raise _ReplaceWorker(closed_error())
        if self._request is not None and self._request.expire():
            self._stop_by = min(self._stop_by, now + GRACE_SECONDS)
        if now > self._stop_by:
            raise _ReplaceWorker(
                WorkerCrashed("The worker did not drop a request that was cancelled or late.")
            )
        if now < self._next_check or self.process is None:
            return
        self._next_check = now + TICK_SECONDS / 2
        self._queue.sweep()
        if self._answer_by < math.inf and (now > self._answer_by or self.process.is_suspended()):
            raise _ReplaceWorker(WorkerCrashed("The worker does not answer."))
        cap = self._options.max_worker_bytes
        if cap is not None and self._request is not None and self.process.memory_bytes() > cap:
            raise _ReplaceWorker(
                LimitExceeded(
                    f"The request took more memory than the {cap:,} bytes that max_worker_bytes allows. "
                    "Send smaller media, or raise the limit."
                )
            )

    def _explain(self, exc: Exception) -> FramewireError:
        if isinstance(exc, _ReplaceWorker):
            return exc.error
        if isinstance(exc, Disconnected) and self.process is not None:
            return WorkerCrashed(
                f"The worker process died ({self.process.cause_of_death()}). "
                "If the same source does it again, that source is the cause."
            )
        return WorkerCrashed(f"The worker could not be run: {type(exc).__name__}: {exc}")

    def _handle_failure(self, error: FramewireError) -> None:
        process, request = self.process, self._request
        self.process = self._request = None
        if not self._queue.closed:
            self.restarts += 1
            log.warning("Replacing worker %s. %s", process.pid if process else "that did not start", error)
        if request is not None:
            request.attempts += 1
            # A worker that was lost before it accepted the request says nothing about the request.
            if isinstance(error, WorkerCrashed) and request.worker is None and request.attempts < _ATTEMPTS:
                self._queue.leave(put_back=request)
            else:
                self._queue.leave()
                request.resolve(error=error)
        if process is not None:
            process.kill()


def _current_folder() -> str | None:
    with suppress(OSError):
        return os.getcwd()  # noqa: PTH109
    return None
