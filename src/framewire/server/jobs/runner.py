"""Running the store's jobs on the engine, for each client in turn."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from framewire._core.cancellation import Cancellation
from framewire._core.fairness import Shares, Turns, current_client
from framewire.errors import QueueFull
from framewire.generate import Cancelled, Engine, Job, Request
from framewire.server.http.errors import ApiError, as_api_error, not_found
from framewire.server.jobs import folders
from framewire.server.jobs.records import JobRecord, JobResult, JobSpec, Kind
from framewire.server.jobs.store import Store
from framewire.server.telemetry.logs import log, request_id
from framewire.server.telemetry.metrics import Metrics
from framewire.server.telemetry.tracing import record_span

_EXPIRY_PERIOD_SECONDS = 30.0
# How long a job keeps its turn while its references are read.
_READING_SECONDS = 2.0
# For one client. Each may hold a thread and its references' frames.
_MOST_ATTEMPTS = 8
_RETRY_SECONDS = 1.0


@dataclass
class _JobAttempt:
    record: JobRecord
    began: float = field(default_factory=time.time)
    job: Job | None = None
    deleted: bool = False
    cancellation: Cancellation = field(default_factory=Cancellation)
    # Once the model has taken its last step, the next job may queue up behind the encoding.
    nearly_done: bool = False
    # Its references are slow to come, so the jobs behind it may pass.
    may_be_passed: bool = False
    # When each output but the last was finished.
    ends: list[float] = field(default_factory=list)


class JobRunner:
    """Its methods are for the event loop's thread."""

    def __init__(self, store: Store, engine: Engine | None, metrics: Metrics) -> None:
        self._store, self._engine, self._metrics = store, engine, metrics
        self._attempts: dict[str, _JobAttempt] = {}
        self._awaited: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._wakeup = asyncio.Event()
        self._turns = Turns()
        self._draining = False

    @property
    def is_working(self) -> bool:
        return bool(self._attempts)

    def progress(self, record: JobRecord) -> tuple[str, float]:
        """A job's status, and how far it is from 0 to 1. One that waits behind a stream is still queued."""
        if record.status != "in_progress":
            return record.status, float(record.status == "completed")
        attempt = self._attempts.get(record.id)
        if attempt is None:
            # It has ended since `record` was read.
            return "in_progress", 0.99
        if attempt.job is None or attempt.job.status == "queued":
            return "queued", 0.0
        return "in_progress", min(attempt.job.progress, 0.99)

    async def add(self, kind: Kind, request: Request, spec: JobSpec) -> JobRecord:
        """If the caller gives up meanwhile, nobody will know of the job, so it is deleted."""
        fill, spec = partial(folders.write_inputs, request), replace(spec, client=current_client.get())
        adding = asyncio.ensure_future(asyncio.to_thread(self._store.add_job, kind, fill, spec))
        try:
            record = await asyncio.shield(adding)
        except asyncio.CancelledError:
            self._spawn(self._withdraw(adding))
            raise
        self._wakeup.set()
        return record

    async def _withdraw(self, adding: asyncio.Future[JobRecord]) -> None:
        with suppress(Exception):
            await self.delete((await adding).id)

    async def wait(self, record: JobRecord) -> JobRecord:
        """The job when it has ended. If the waiter gives up, the job is deleted."""
        ended = self._awaited[record.id] = asyncio.Event()
        self._wakeup.set()
        try:
            while True:
                now = await asyncio.to_thread(self._store.get, record.id, record.kind)
                if now is None:
                    raise not_found("job", record.id)
                if now.finished_at is not None:
                    return now
                await ended.wait()
                ended.clear()
        except asyncio.CancelledError:
            self.delete_soon(record.id)
            raise
        finally:
            del self._awaited[record.id]

    async def delete(self, id: str) -> None:
        """Cancel a job if it is unfinished, and remove it. Reads stop now, the model at its next step."""
        await asyncio.to_thread(self._store.forget, id)
        if attempt := self._attempts.get(id):
            attempt.deleted = True
            attempt.cancellation.cancel()
            self._wakeup.set()
        else:
            await asyncio.to_thread(self._store.delete, id)

    def delete_soon(self, id: str) -> None:
        self._spawn(self.delete(id))

    def drain(self) -> None:
        """From now on, begin only the jobs that a connection is waiting for."""
        self._draining = True

    def start(self) -> None:
        self._scheduler = asyncio.create_task(self._schedule())

    def stop(self) -> None:
        """What is still running goes back into the queue, for the next start."""
        self._scheduler.cancel()
        for attempt in self._attempts.values():
            attempt.cancellation.cancel()

    async def stopped(self) -> None:
        await asyncio.gather(self._scheduler, *self._tasks, return_exceptions=True)

    async def _schedule(self) -> None:
        expire_at = 0.0
        while True:
            self._wakeup.clear()
            try:
                if time.monotonic() >= expire_at:
                    expire_at = time.monotonic() + min(_EXPIRY_PERIOD_SECONDS, self._store.keep_seconds)
                    await asyncio.to_thread(self._store.expire)
                await self._begin_next()
            except Exception:
                log.exception("The job store failed; trying again shortly")
            with suppress(TimeoutError):
                async with asyncio.timeout(expire_at - time.monotonic()):
                    await self._wakeup.wait()

    async def _begin_next(self) -> None:
        running = [attempt for attempt in self._attempts.values() if not attempt.deleted]
        ahead = [attempt for attempt in running if not attempt.may_be_passed]
        # A second attempt runs alone, so that if it kills the server again no other job is blamed.
        if (
            self._engine is None
            or any(attempt.record.attempts for attempt in running)
            or len(ahead) > 1
            or not all(attempt.nearly_done for attempt in ahead)
        ):
            return
        record = self._next_of(await asyncio.to_thread(self._store.queued))
        if record is not None and record.id not in self._attempts and not (running and record.attempts):
            attempt = self._attempts[record.id] = _JobAttempt(record)
            self._turns.serve(record.spec.client)
            self._spawn(self._attempt(self._engine, attempt))

    def _next_of(self, queued: list[JobRecord]) -> JobRecord | None:
        begun = Shares(Counter(attempt.record.spec.client for attempt in self._attempts.values()))
        allowed = [
            record
            for record in queued
            if (record.id in self._awaited or not self._draining)
            and begun.admits(record.spec.client, 1, _MOST_ATTEMPTS)
        ]
        return min(allowed, key=lambda record: self._turns.last(record.spec.client), default=None)

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _attempt(self, engine: Engine, attempt: _JobAttempt) -> None:
        record = attempt.record
        request_id.set(record.spec.request_id)
        current_client.set(record.spec.client)
        try:
            if await asyncio.to_thread(self._store.start, record):
                await self._run_and_record(engine, attempt)
            if attempt.deleted:
                await asyncio.to_thread(self._store.delete, record.id)
        except Exception:
            log.exception("The store could not record job %s", record.id)
            # Without a pause, a full disk would have the same job tried in a tight loop.
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            del self._attempts[record.id]
            if record.id in self._awaited:
                self._awaited[record.id].set()
            self._wakeup.set()

    async def _run_and_record(self, engine: Engine, attempt: _JobAttempt) -> None:
        record, error = attempt.record, None
        try:
            result = await self._generate(engine, attempt)
            await asyncio.to_thread(self._store.finish, record, result)
            log.info("Job %s completed in %.1f s", record.id, time.time() - attempt.began)
        except Exception as exc:
            if attempt.cancellation.cancelled:
                await asyncio.to_thread(self._store.requeue, record)
                return
            error = as_api_error(exc)
            log.warning("Job %s failed: %r", record.id, error.message)
            await self._record_failure(attempt, error)
        _record_spans(attempt, error.message if error else None)

    async def _record_failure(self, attempt: _JobAttempt, error: ApiError) -> None:
        """Until this is on disk the job looks as if it ran, and its client would wait for ever."""
        while True:
            try:
                await asyncio.to_thread(self._store.finish, attempt.record, error)
                return
            except Exception as exc:
                if attempt.cancellation.cancelled:
                    raise
                log.error("The store could not record job %s; trying again: %s", attempt.record.id, exc)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _generate(self, engine: Engine, attempt: _JobAttempt) -> JobResult:
        record, loop = attempt.record, asyncio.get_running_loop()
        count = record.spec.num_outputs

        def on_progress(done: int, total: int) -> None:
            while len(attempt.ends) < min(done * count // total, count - 1):
                attempt.ends.append(time.time())
            if done >= total:
                attempt.nearly_done = True
                loop.call_soon_threadsafe(self._wakeup.set)

        def let_others_pass() -> None:
            attempt.may_be_passed = attempt.job is None
            self._wakeup.set()

        loop.call_later(_READING_SECONDS, let_others_pass)
        while attempt.job is None:
            if attempt.cancellation.cancelled:
                raise Cancelled("The job was cancelled.")
            try:
                with attempt.cancellation.in_force():
                    attempt.job = await asyncio.to_thread(folders.submit, engine, record, on_progress)
            except QueueFull:
                # The job was accepted, so a full queue at the Loader is no reason to fail it.
                await asyncio.sleep(0.5)
        attempt.may_be_passed = False
        attempt.cancellation.on_cancel(attempt.job.cancel)
        result = await asyncio.wrap_future(attempt.job.future)
        outputs = await asyncio.to_thread(
            lambda: [folders.write_output(record, each) for each in result.outputs]
        )
        stages = dict(result.stage_seconds)
        stages["queue"] += max(0.0, attempt.began - record.created_at)
        self._metrics.count_stages("generate", stages)
        return JobResult(
            outputs=outputs,
            notes=result.notes,
            stage_durations=stages,
            peak_memory_mb=result.peak_memory_mb,
            inference_time_s=time.time() - attempt.began - result.stage_seconds["queue"],
        )


def _record_spans(attempt: _JobAttempt, error: str | None) -> None:
    """One span for each output, in the trace of the request that asked for it."""
    record, made = attempt.record, attempt.job.outputs if attempt.job else []
    marks = [attempt.began, *attempt.ends, *[time.time()] * record.spec.num_outputs]
    for index in range(record.spec.num_outputs):
        attributes: dict[str, Any] = {"job.id": record.id, "output.id": f"{record.id}:{index}"}
        for output in made[index : index + 1]:
            attributes |= {name: getattr(output, name) for name in ("seed", "width", "height", "num_frames")}
            attributes |= {f"{stage}.seconds": seconds for stage, seconds in output.stage_seconds.items()}
        record_span("generate output", record.spec.trace, marks[index], marks[index + 1], attributes, error)
