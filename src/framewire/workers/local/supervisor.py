"""The thread that looks after one worker: it hands over requests, watches them, and replaces the process."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from framewire._core.logs import get_logger
from framewire.errors import FramewireError, InvalidRequest, LimitExceeded, WorkerCrashed
from framewire.sources.cache.cache import store_of
from framewire.workers import messages
from framewire.workers.local.process import WorkerProcess
from framewire.workers.pool import PoolOptions, WorkItem, closed_error
from framewire.workers.queue import QueuedRequest, RequestQueue
from framewire.workers.transport.channel import TICK_SECONDS, Disconnected, PackedMessage, SocketChannel, pack

# How long a worker has to drop a request that nobody wants any more. Replacing it costs about as much.
GRACE_SECONDS = 0.5
_START_SECONDS = 120.0
_ACCEPT_SECONDS = 10.0
_BACKOFF_SECONDS = 1.0
_ATTEMPTS = 3
# How long a spare worker is kept after it was last needed.
SPARE_SECONDS = 60.0
# A request is stalled if it waited for the network through so much of the last period.
_STALLED_PART, _STALL_PERIOD_SECONDS = 0.8, 0.2

E = TypeVar("E", bound=Exception)

log = get_logger("framewire.workers")


class _KillWorker(Exception):
    """The worker must go. `error` is for the request that it holds."""

    def __init__(self, error: FramewireError) -> None:
        super().__init__(str(error))
        self.error = error


class _WaitMeter:
    """Judges by the period, since a download that drips ends many short waits."""

    def __init__(self) -> None:
        self._threads, self._waited, self._stalled = 0, 0.0, False
        self._began = self._counted_to = time.monotonic()

    def count(self, change: int = 0) -> bool:
        """Note a change in the number of waiting threads. Says whether the request is stalled."""
        now = time.monotonic()
        self._waited += (now - self._counted_to) * (self._threads > 0)
        self._threads, self._counted_to = self._threads + change, now
        if (period := now - self._began) >= _STALL_PERIOD_SECONDS:
            self._stalled, self._waited, self._began = self._waited > period * _STALLED_PART, 0.0, now
        return self._stalled


class ProcessSupervisor(threading.Thread):
    """Those whose `number` is past the queue's workers are spares. `grow` adds one, if one is wanted."""

    def __init__(
        self, queue: RequestQueue, options: PoolOptions, number: int, grow: Callable[[], None]
    ) -> None:
        super().__init__(name="framewire-supervisor", daemon=True)
        self.number, self._grow, self._needed_at = number, grow, time.monotonic()
        self.restarts = 0
        self.process: WorkerProcess | None = None
        self._queue = queue
        self._options = options
        self._request: QueuedRequest | None = None
        self._next_check = 0.0
        # A worker is trusted up to a request's deadline only once it has accepted the request.
        self._answer_by = math.inf
        self._stop_by = math.inf
        # If it were replaced while it imports, a deadline shorter than the import would never be met.
        self._spared_until = 0.0

    def run(self) -> None:
        failed_starts = 0
        while not self._queue.closed and self._is_needed():
            try:
                process = self._start_worker()
                self._queue.set_ready(self, True)
                while self._is_needed():
                    self._serve_next(process)
                self._queue.set_ready(self, False)
                self.process = None
                process.kill()
                return
            except Exception as exc:
                error = self._explain(exc)
            failed_starts = 0 if self in self._queue.ready else failed_starts + 1
            self._queue.set_ready(self, False)
            self._handle_failure(error)
            if failed_starts >= _ATTEMPTS:
                self._back_off(error)

    def _is_needed(self) -> bool:
        if self.number < self._queue.wanted_processes or self.number <= self._queue.busy:
            self._needed_at = time.monotonic()
        return time.monotonic() - self._needed_at < SPARE_SECONDS

    def _back_off(self, error: FramewireError) -> None:
        """Workers will not start. Fail the waiting requests if none is up, and retry when another comes."""
        if not self._queue.ready:
            self._queue.refuse_all(
                lambda: _caused(WorkerCrashed(f"No worker could be started. {error}"), error)
            )
        resumes_at = time.monotonic() + _BACKOFF_SECONDS
        while not self._queue.closed and (time.monotonic() < resumes_at or not len(self._queue)):
            self._queue.sweep()
            time.sleep(TICK_SECONDS)

    def _start_worker(self) -> WorkerProcess:
        self._answer_by, self._stop_by = time.monotonic() + _START_SECONDS, math.inf
        is_spare = self.number >= self._queue.workers
        self.process = WorkerProcess(self._tick, self._queue.modules if is_spare else ())
        while not self.process.channel.has_message(TICK_SECONDS):
            self._tick()
        self.process.channel.receive()
        return self.process

    def _serve_next(self, process: WorkerProcess) -> None:
        self._answer_by = self._stop_by = math.inf
        self._spared_until = 0.0
        self._request = request = self._queue.take(1.0)
        if request is None:
            self._tick()
            if process.has_ended():
                raise Disconnected
            return
        result, error = self._run_remotely(process, request)
        self._request = None
        self._queue.finish(request, result, error)
        # Memory that one request left behind must not count against the next.
        if process.memory_bytes() > (self._options.max_worker_bytes or math.inf) * 0.75:
            raise _KillWorker(LimitExceeded("The worker kept too much memory after a request."))

    def _call_for(self, work: WorkItem) -> messages.RemoteCall:
        call = messages.RemoteCall.of(work)
        asked = call.keywords.get("threads", "")
        # With no thread budget set, the worker adapts to the number of busy workers as it changes.
        if self._options.threads is not None and isinstance(asked, int | None):
            share = max(1, self._options.threads // self._queue.demand)
            call.keywords["threads"] = share if asked is None else min(asked, share)
        return call

    def _run_remotely(
        self, process: WorkerProcess, request: QueuedRequest
    ) -> tuple[Any, BaseException | None]:
        work, channel = request.work, process.channel
        try:
            call = pack(self._call_for(work))
        except Exception as exc:
            return None, _caused(
                InvalidRequest(f"The request cannot be sent to a worker process: {exc}"), exc
            )
        cache: Any = work.keywords.get("cache")
        claimants: set[str] = set()
        try:
            for message in self._exchange(channel, request, call):
                match message:
                    case messages.WorkerSignal.ACCEPTED:
                        request.worker, self._answer_by = process.pid, math.inf
                    case messages.WorkerSignal.IMPORTING:
                        self._spared_until = time.monotonic() + _START_SECONDS
                    case messages.WorkerSignal.IMPORTED:
                        self._spared_until = time.monotonic() + GRACE_SECONDS
                    case messages.Progressed(counts):
                        request.report_progress(counts)
                    case messages.Yielded() if work.batches is not None and not request.resolved:
                        work.deadline.restart()
                        work.batches.put(message.item)
                    case messages.WorkerSignal.CACHE_HIT:
                        store_of(cache).count_hit()
                    case messages.CacheGet(number, key, tally):
                        channel.send(pack(messages.CacheReply(number, store_of(cache).get(key, tally))))
                    case messages.CachePut(key, data, tally):
                        store_of(cache).put(key, data, tally)
                    case messages.CacheClaim(number, keys, owner):
                        claimants.add(owner)
                        channel.send(pack(messages.CacheReply(number, store_of(cache).claim(keys, owner))))
                    case messages.CacheRelease(owner):
                        store_of(cache).release(owner)
                    case messages.Returned(value):
                        return value, None
                    case messages.Raised(error):
                        return None, error
            raise Disconnected
        finally:
            # Otherwise other requests would wait for downloads that nobody is making.
            for owner in claimants:
                store_of(cache).release(owner)

    def _exchange(
        self, channel: SocketChannel, request: QueuedRequest, call: PackedMessage
    ) -> Iterator[object]:
        """Send the call, and yield the worker's messages, while keeping it informed and watched."""
        self._answer_by = time.monotonic() + _ACCEPT_SECONDS
        others, told_to_stop, allowed = self._queue.demand - 1, False, 0
        batches, waits = request.work.batches, _WaitMeter()
        channel.send(pack(messages.StartCall(_current_folder(), others)))
        channel.send(call)
        while True:
            remaining = None if request.resolved else request.work.deadline.remaining()
            seconds = TICK_SECONDS if remaining is None else min(TICK_SECONDS, remaining)
            if request.work.is_live and batches and batches.delivered == allowed and not told_to_stop:
                # The worker has nothing to say until the caller asks again.
                batches.wait_for_reader(allowed, seconds)
                seconds = 0
            if channel.has_message(seconds):
                message = _unpacked(channel.receive())
                if isinstance(message, messages.NetworkWait):
                    waits.count(message.change)
                else:
                    yield message
            self._queue.set_stalled(request, waits.count())
            self._grow()
            self._tick()
            if request.resolved and not told_to_stop:
                told_to_stop = True
                channel.send(pack(messages.WorkerSignal.STOP))
            if batches is not None and batches.taken + request.work.ahead > allowed and not told_to_stop:
                allowed = batches.taken + request.work.ahead
                channel.send(pack(messages.SendUpTo(allowed)))
            if others != self._queue.demand - 1:
                others = self._queue.demand - 1
                channel.send(pack(messages.OthersBusy(others)))

    def _tick(self) -> None:
        """Everything that must happen on time, whatever the worker does."""
        now = time.monotonic()
        if self._queue.closed:
            raise _KillWorker(closed_error())
        if self._request is not None and self._request.expire():
            self._stop_by = min(self._stop_by, now + GRACE_SECONDS)
        if now > max(self._stop_by, self._spared_until):
            raise _KillWorker(WorkerCrashed("The worker did not drop a request that was cancelled or late."))
        if now < self._next_check or self.process is None:
            return
        self._next_check = now + TICK_SECONDS / 2
        self._queue.sweep()
        if self._answer_by < math.inf and (now > self._answer_by or self.process.is_suspended()):
            raise _KillWorker(WorkerCrashed("The worker does not answer."))
        cap = self._options.max_worker_bytes
        if cap is not None and self._request is not None and self.process.memory_bytes() > cap:
            raise _KillWorker(
                LimitExceeded(
                    f"The request took more memory than the {cap:,} bytes that max_worker_bytes allows. "
                    "Send smaller media, or raise the limit."
                )
            )

    def _explain(self, exc: Exception) -> FramewireError:
        if isinstance(exc, _KillWorker):
            return exc.error
        if isinstance(exc, Disconnected) and self.process is not None:
            return WorkerCrashed(
                f"The worker process died ({self.process.cause_of_death()}). "
                "If the same source does it again, that source is the cause."
            )
        return _caused(WorkerCrashed(f"The worker could not be run: {type(exc).__name__}: {exc}"), exc)

    def _handle_failure(self, error: FramewireError) -> None:
        process, request = self.process, self._request
        self.process = self._request = None
        if not self._queue.closed:
            self.restarts += 1
            log.warning("Replacing worker %s. %s", process.pid if process else "that did not start", error)
        if request is not None:
            # A request cannot have killed a worker that had not yet accepted it.
            is_blameless = isinstance(error, WorkerCrashed) and request.worker is None
            self._queue.retry(request, _ATTEMPTS if is_blameless else 1, error)
        if process is not None:
            process.kill()


def _unpacked(message: PackedMessage) -> object:
    try:
        return message.unpack()
    except Exception as exc:
        error = WorkerCrashed(f"The worker's answer could not be read: {exc}")
        raise _KillWorker(_caused(error, exc)) from exc


def _caused(error: E, cause: Exception) -> E:
    error.__cause__ = cause
    return error


def _current_folder() -> str | None:
    with suppress(OSError):
        return os.getcwd()  # noqa: PTH109
    return None
