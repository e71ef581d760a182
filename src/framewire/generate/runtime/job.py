"""A request that runs in the background."""

import threading
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Literal

from framewire.errors import Cancelled, DeadlineExceeded
from framewire.generate.results import Output, Result
from framewire.generate.runtime.execution import Execution, as_failure
from framewire.generate.runtime.executors import SerialExecutor
from framewire.generate.runtime.queues import WAKE_SECONDS
from framewire.generate.runtime.references import References
from framewire.generate.runtime.saving import OutputWriter
from framewire.limits import Deadline

Status = Literal["queued", "running", "completed", "failed", "cancelled"]


class Job:
    """Made by `Engine.submit`. Any thread may use it.

    `future` ends with the `Result` or the error, once the model is free and no file is half written; pass
    it to `asyncio.wrap_future` to await it. `outputs` grows as each is finished, and those outlast a failure.
    """

    def __init__(self, id: str, execution: Execution, paths: list[Path] | None) -> None:
        self.id, self.plan = id, execution.plan
        self.outputs: list[Output] = []
        self.future: Future[Result] = Future()
        # Only `cancel` may end a job, not a waiter who gives up on its future.
        self.future.set_running_or_notify_cancel()
        self._execution, self._paths = execution, paths
        # Never released: whichever of `cancel` and the model's thread takes it is the one to end the job.
        self._claim = threading.Lock()
        self._model_free = threading.Event()

    @property
    def status(self) -> Status:
        if not self.future.done():
            return "running" if self._claim.locked() else "queued"
        error = self.future.exception()
        return "completed" if error is None else "cancelled" if isinstance(error, Cancelled) else "failed"

    @property
    def progress(self) -> float:
        """From 0 to 1. It never falls, and reaches 1 only when the job is completed."""
        return 1.0 if self.status == "completed" else min(self._execution.fraction_done, 0.99)

    def cancel(self) -> None:
        """End a queued job now, or a running one at its next step. It does not wait."""
        self._execution.chunks.cancel()
        if self._claim.acquire(blocking=False):
            self._execution.references = References()
            self.future.set_exception(Cancelled("The job was cancelled before it began."))

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the job. After `timeout` seconds this raises `DeadlineExceeded`, and the job goes on."""
        deadline = Deadline(timeout)
        while not self.future.done():
            left = deadline.remaining()
            if left == 0:
                raise DeadlineExceeded(f"The job is still {self.status} after {timeout:g} s.")
            with suppress(TimeoutError):
                self.future.exception(min(left or WAKE_SECONDS, WAKE_SECONDS))
        return self.future.result()

    def _generate(self, writer: SerialExecutor) -> None:
        if self._claim.acquire(blocking=False):
            writer.submit(self._write)
            self._execution.run()
            self._model_free.set()

    def _write(self) -> None:
        execution = self._execution
        try:
            for index, (prompt, seed) in enumerate(self.plan.outputs):
                path = self._paths[index] if self._paths else None
                id, writer = f"{self.id}:{index}", OutputWriter(execution)
                self.outputs.append(writer.write(id=id, index=index, prompt=prompt, seed=seed, path=path))
            execution.chunks.get()
        except BaseException as exc:
            execution.chunks.cancel()
            self._model_free.wait()
            self.future.set_exception(as_failure(exc))
            return
        stages: Counter[str] = Counter()
        for seconds in (execution.stage_seconds, *(output.stage_seconds for output in self.outputs)):
            stages.update(seconds)
        self.future.set_result(
            Result(
                id=self.id,
                outputs=tuple(self.outputs),
                stage_seconds=dict(stages),
                peak_memory_mb=execution.peak_memory_mb,
            )
        )
