"""Running the store's jobs on the engine, in the order that they came."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from framewire.client.errors import as_refusal, log, not_found
from framewire.errors import QueueFull
from framewire.generate import Cancelled, Engine, Job, Request
from framewire.server.jobs import folders as job_files
from framewire.server.jobs.store import Item, Kind, Store, failure
from framewire.server.telemetry.metrics import Metrics, request_id
from framewire.server.telemetry.tracing import record_span

_EXPIRY_PERIOD_SECONDS = 30.0
# How long a job keeps its turn while its references are read.
_READING_SECONDS = 2.0
# Each may hold a thread and its references' frames.
_MOST_ATTEMPTS = 8
_RETRY_SECONDS = 1.0


@dataclass
class _Attempt:
    item: Item
    began: float = field(default_factory=time.time)
    job: Job | None = None
    deleted: bool = False
    cancelled: bool = False
    # Once the model has taken its last step, the next job may queue up behind the encoding.
    nearly_done: bool = False
    # Its references are slow to come, so the jobs behind it may pass.
    stands_aside: bool = False
    # When each output came to be finished.
    ends: list[float] = field(default_factory=list)

    def cancel(self) -> None:
        self.cancelled = True
        if self.job:
            self.job.cancel()


class Jobs:
    """Its methods are for the event loop's thread."""

    def __init__(self, store: Store, engine: Engine | None, metrics: Metrics) -> None:
        self._store, self._engine, self._metrics = store, engine, metrics
        self._attempts: dict[str, _Attempt] = {}
        self._awaited: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._news = asyncio.Event()
        self._draining = False

    @property
    def is_working(self) -> bool:
        return bool(self._attempts)

    def wake(self) -> None:
        self._news.set()

    def progress(self, item: Item) -> tuple[str, float]:
        """A job's status, and how far it is from 0 to 1. One that waits behind a stream is still queued."""
        if item.status != "in_progress":
            return item.status, float(item.status == "completed")
        attempt = self._attempts.get(item.id)
        if attempt is None:
            # It has ended since `item` was read.
            return "in_progress", 0.99
        if attempt.job is None or attempt.job.status == "queued":
            return "queued", 0.0
        return "in_progress", min(attempt.job.progress, 0.99)

    async def add(self, kind: Kind, request: Request, facts: dict[str, Any]) -> Item:
        """If the caller gives up meanwhile, nobody will know of the job, so it is deleted."""
        fill = partial(job_files.write_inputs, request)
        adding = asyncio.ensure_future(asyncio.to_thread(self._store.add_job, kind, fill, facts))
        try:
            item = await asyncio.shield(adding)
        except asyncio.CancelledError:
            self._spawn(self._withdraw(adding))
            raise
        self.wake()
        return item

    async def _withdraw(self, adding: asyncio.Future[Item]) -> None:
        with suppress(Exception):
            await self.delete((await adding).id)

    async def wait(self, item: Item) -> Item:
        """The job when it has ended. If the waiter gives up, the job is deleted."""
        ended = self._awaited[item.id] = asyncio.Event()
        self.wake()
        try:
            while True:
                now = await asyncio.to_thread(self._store.get, item.id, item.kind)
                if now is None:
                    raise not_found("job", item.id)
                if now.finished_at is not None:
                    return now
                await ended.wait()
                ended.clear()
        except asyncio.CancelledError:
            self.delete_soon(item.id)
            raise
        finally:
            del self._awaited[item.id]

    async def delete(self, id: str) -> None:
        """Cancel a job if it is unfinished, and remove it. The model is free at its next step."""
        await asyncio.to_thread(self._store.forget, id)
        if attempt := self._attempts.get(id):
            attempt.deleted = True
            attempt.cancel()
            self.wake()
        else:
            await asyncio.to_thread(self._store.delete, id)

    def delete_soon(self, id: str) -> None:
        self._spawn(self.delete(id))

    def drain(self) -> None:
        """From now on, begin only the jobs that a connection is waiting for."""
        self._draining = True

    def start(self) -> None:
        self._keeper = asyncio.create_task(self._keep())

    def stop(self) -> None:
        """What is still running goes back into the queue, for the next start."""
        self._keeper.cancel()
        for attempt in self._attempts.values():
            attempt.cancel()

    async def stopped(self) -> None:
        await asyncio.gather(self._keeper, *self._tasks, return_exceptions=True)

    async def _keep(self) -> None:
        expire_at = 0.0
        while True:
            self._news.clear()
            try:
                if time.monotonic() >= expire_at:
                    expire_at = time.monotonic() + min(_EXPIRY_PERIOD_SECONDS, self._store.keep_seconds)
                    await asyncio.to_thread(self._store.expire)
                await self._begin_next()
            except Exception:
                log.exception("The job store failed; trying again shortly")
            with suppress(TimeoutError):
                async with asyncio.timeout(expire_at - time.monotonic()):
                    await self._news.wait()

    async def _begin_next(self) -> None:
        running = [attempt for attempt in self._attempts.values() if not attempt.deleted]
        ahead = [attempt for attempt in running if not attempt.stands_aside]
        # A second attempt runs alone, so that if it kills the server again it takes no other job along.
        if (
            self._engine is None
            or len(self._attempts) >= _MOST_ATTEMPTS
            or any(attempt.item.attempts for attempt in running)
            or len(ahead) > 1
            or not all(attempt.nearly_done for attempt in ahead)
        ):
            return
        item = await asyncio.to_thread(
            self._store.next_queued, set(self._awaited) if self._draining else None
        )
        if item is not None and item.id not in self._attempts and not (running and item.attempts):
            attempt = self._attempts[item.id] = _Attempt(item)
            self._spawn(self._attempt(self._engine, attempt))

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _attempt(self, engine: Engine, attempt: _Attempt) -> None:
        item = attempt.item
        request_id.set(item.facts["request_id"])
        try:
            if await asyncio.to_thread(self._store.start, item):
                await self._settle(engine, attempt)
            if attempt.deleted:
                await asyncio.to_thread(self._store.delete, item.id)
        except Exception:
            log.exception("The store could not record job %s", item.id)
            # Or a full disk would have the same job tried in a tight loop.
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            del self._attempts[item.id]
            if item.id in self._awaited:
                self._awaited[item.id].set()
            self.wake()

    async def _settle(self, engine: Engine, attempt: _Attempt) -> None:
        item, error = attempt.item, None
        try:
            outcome = await self._generate(engine, attempt)
            await asyncio.to_thread(self._store.finish, item, outcome)
            log.info("Job %s completed in %.1f s", item.id, time.time() - attempt.began)
        except Exception as exc:
            if attempt.cancelled:
                await asyncio.to_thread(self._store.put_back, item)
                return
            refusal = as_refusal(exc)
            error = refusal.message
            log.warning("Job %s failed: %r", item.id, error)
            await self._record_failure(attempt, failure(refusal))
        _record_spans(attempt, error)

    async def _record_failure(self, attempt: _Attempt, outcome: dict[str, Any]) -> None:
        """Until this is on disk the job looks as if it ran, and its client would wait for ever."""
        while True:
            try:
                await asyncio.to_thread(self._store.finish, attempt.item, outcome)
                return
            except Exception as exc:
                if attempt.cancelled:
                    raise
                log.error("The store could not record job %s; trying again: %s", attempt.item.id, exc)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _generate(self, engine: Engine, attempt: _Attempt) -> dict[str, Any]:
        item, loop = attempt.item, asyncio.get_running_loop()
        count = item.facts["num_outputs"]

        def on_progress(done: int, total: int) -> None:
            while len(attempt.ends) < min(done * count // total, count - 1):
                attempt.ends.append(time.time())
            if done >= total:
                attempt.nearly_done = True
                loop.call_soon_threadsafe(self.wake)

        def stand_aside() -> None:
            attempt.stands_aside = attempt.job is None
            self.wake()

        loop.call_later(_READING_SECONDS, stand_aside)
        while attempt.job is None:
            if attempt.cancelled:
                raise Cancelled("The job was cancelled.")
            try:
                attempt.job = await asyncio.to_thread(job_files.submit, engine, item, on_progress)
            except QueueFull:
                # The job was accepted, so a crowd at the Loader is no reason to fail it.
                await asyncio.sleep(0.5)
        attempt.stands_aside = False
        if attempt.cancelled:
            attempt.job.cancel()
        result = await asyncio.wrap_future(attempt.job.future)
        outcome = await asyncio.to_thread(job_files.conclude, item, result)
        outcome["stage_durations"]["queue"] += max(0.0, attempt.began - item.created_at)
        outcome["inference_time_s"] = time.time() - attempt.began - result.stage_seconds["queue"]
        self._metrics.count_stages("generate", outcome["stage_durations"])
        return outcome


def _record_spans(attempt: _Attempt, error: str | None) -> None:
    """One span for each output, in the trace of the request that asked for it."""
    item, made = attempt.item, attempt.job.outputs if attempt.job else []
    marks = [attempt.began, *attempt.ends, *[time.time()] * item.facts["num_outputs"]]
    for index in range(item.facts["num_outputs"]):
        attributes: dict[str, Any] = {"job.id": item.id, "output.id": f"{item.id}:{index}"}
        for output in made[index : index + 1]:
            attributes |= {name: getattr(output, name) for name in ("seed", "width", "height", "num_frames")}
            attributes |= {f"{stage}.seconds": seconds for stage, seconds in output.stage_seconds.items()}
        record_span("generate output", item.facts["trace"], marks[index], marks[index + 1], attributes, error)
