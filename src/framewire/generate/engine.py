"""One model, and its queue of requests."""

import dataclasses
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from typing import Any, Self, Unpack

from framewire._core.checks import OneOf, checked
from framewire._core.options import field_names, takes
from framewire._core.progress import Progress
from framewire._core.suggestions import refuse_unknown
from framewire.decode.reader import Reader, default_reader
from framewire.encode.destination import PathLike
from framewire.enhance.enhancer import Enhancer
from framewire.errors import DeadlineExceeded, InvalidRequest
from framewire.generate.diffusers.options import ModelKeywords, ModelOptions
from framewire.generate.loading import load_generator
from framewire.generate.lora import LoraState, MergeMode, check_strength, to_loras
from framewire.generate.plan import Plan, make_plan
from framewire.generate.protocol import Traits
from framewire.generate.request import Request, RequestKeywords, has_references, takes_request_keywords
from framewire.generate.results import Result
from framewire.generate.runtime.execution import Execution, as_failure
from framewire.generate.runtime.executors import EngineThreads
from framewire.generate.runtime.job import Job
from framewire.generate.runtime.references import References, read_references
from framewire.generate.runtime.saving import check_encoding, output_paths
from framewire.generate.runtime.stream import Stream
from framewire.limits import Limits
from framewire.sources.access import Access

_KEEPABLE = ("frames", "samples", "trajectory", "decoded_steps")
_ENDLESS_FRAMES = 2**31 - 1

RequestLike = Request | str | Sequence[str]


class Engine:
    """Runs a generation model. Any thread may call it; requests and LoRA calls take effect in order.

    `model` is a hub id, a folder, `module:object`, a `Generator` or a diffusers pipeline. References are
    read by `reader`, with `access` and `limits` if given. Each call takes a `Request`, or a prompt and the
    keywords of `Request.of`.
    """

    @takes(ModelOptions)
    def __init__(
        self,
        model: Any,
        *,
        reader: Reader | None = None,
        access: Access | None = None,
        limits: Limits | None = None,
        **options: Unpack[ModelKeywords],
    ) -> None:
        refuse_unknown(options, field_names(ModelOptions), "reader", "access", "limits")
        self.name = (
            str(model) if isinstance(model, str) or hasattr(model, "__fspath__") else type(model).__name__
        )
        self._generator = load_generator(model, ModelOptions(**options))
        self.traits: Traits = self._generator.traits
        self._reader, self._limits = reader, limits or Limits()
        self._read_options = {
            name: value for name, value in (("access", access), ("limits", limits)) if value
        }
        self._threads = EngineThreads()
        self._shut_down = weakref.finalize(self, self._threads.close)

    @takes_request_keywords
    def check(self, request: RequestLike, **keywords: Unpack[RequestKeywords]) -> Plan:
        """Refuse what can be refused without reading a file, and say what would be made. It is quick.

        Store `plan.request`, whose seed is chosen, to have the same outputs from a second attempt.
        """
        if not isinstance(request, Request):
            request = Request.of(prompt=request, **keywords)
        elif keywords:
            raise InvalidRequest(
                f"Give {', '.join(keywords)} in the Request, or give a prompt instead of one."
            )
        adapt = getattr(self._generator, "adapt", None)
        plan = make_plan(request, adapt(request) if adapt else self.traits, self._limits)
        if request.lora:
            self._adapters().check(request.lora)
        check_encoding(plan)
        return plan

    @takes_request_keywords
    def submit(
        self,
        request: RequestLike,
        output: PathLike | None = None,
        *,
        id: str | None = None,
        keep: Collection[str] | None = None,
        progress: Progress[int] | None = None,
        **keywords: Unpack[RequestKeywords],
    ) -> Job:
        """Check the request and read its references, in this thread, and then queue it.

        `keep` names what the result holds in memory, of "frames", "samples", "trajectory" and
        "decoded_steps"; by default, the frames if there is no `output` to save to.
        `progress(done, total)` is called on the model's thread.
        """
        plan = self.check(request, **keywords)
        if progress is not None and not callable(progress):
            raise InvalidRequest(f"progress must be a function of (done, total), not {progress!r}.")
        kept = _kept(keep, plan, saving=output is not None)
        paths = None if output is None else output_paths(output, plan)
        execution, _ = self._prepare(plan, kept, progress)
        job = Job(id or uuid.uuid4().hex, execution, paths)
        self._threads.start(partial(job._generate, self._threads.writer), job, Job.cancel)
        return job

    @takes_request_keywords
    def generate(
        self,
        request: RequestLike,
        output: PathLike | None = None,
        *,
        id: str | None = None,
        keep: Collection[str] | None = None,
        progress: Progress[int] | None = None,
        **keywords: Unpack[RequestKeywords],
    ) -> Result:
        """`submit`, and wait. An interrupt cancels the job."""
        job = self.submit(request, output, id=id, keep=keep, progress=progress, **keywords)
        try:
            return job.result()
        except KeyboardInterrupt:
            job.cancel()
            raise

    @takes_request_keywords
    def stream(
        self,
        request: RequestLike,
        *,
        id: str | None = None,
        endless: bool = False,
        **keywords: Unpack[RequestKeywords],
    ) -> Stream:
        """Queue a request for one output, whose chunks are taken as they are made.

        With `endless`, a model that works in chunks goes on until the stream is closed, whatever the length.
        """
        plan = self.check(request, **keywords)
        if len(plan.outputs) > 1:
            raise InvalidRequest(f"A stream has one output, not {len(plan.outputs)}. Open one for each.")
        execution, enhancer = self._prepare(plan)
        if endless and plan.traits.chunked:
            execution.plan = dataclasses.replace(execution.plan, num_frames=_ENDLESS_FRAMES, notes=())
        stream = Stream(id or uuid.uuid4().hex, execution, enhancer)
        self._threads.start(execution.run, stream, Stream.close)
        return stream

    def set_lora(self, lora: Any, *, mode: MergeMode = "auto", timeout: float | None = None) -> LoraState:
        """Make one LoRA or a list the only ones on their targets; an empty list removes and forgets all.

        "auto" merges where the weights allow it. Like the other LoRA calls, this waits for the requests
        before it; if its turn has not come in `timeout` seconds, it does nothing and raises.
        """
        checked("mode", mode, MergeMode)
        adapters = self._adapters()
        return self._on_model_thread(partial(adapters.set, adapters.find(to_loras(lora)), mode), timeout)

    def merge_lora(
        self, target: str = "all", *, strength: float | None = None, timeout: float | None = None
    ) -> LoraState:
        """Merge the LoRAs last set on `target`, at their own strengths or all at `strength`."""
        if strength is not None:
            check_strength(strength)
        return self._on_model_thread(partial(self._adapters().merge, target, strength), timeout)

    def unmerge_lora(self, target: str = "all", *, timeout: float | None = None) -> LoraState:
        """Give `target` its own weights back, exactly. Its LoRAs stop acting, and stay ready to merge."""
        return self._on_model_thread(partial(self._adapters().unmerge, target), timeout)

    def list_loras(self) -> LoraState:
        """The LoRAs that are set. It does not wait for the model."""
        adapters = getattr(self._generator, "adapters", None)
        return adapters.state if adapters else LoraState()

    def close(self) -> None:
        """Cancel whatever is queued or running, and wait until it has stopped."""
        self._shut_down()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(
        self, plan: Plan, keep: frozenset[str] = frozenset(), progress: Progress[int] | None = None
    ) -> tuple[Execution, Enhancer]:
        """Do all that needs a disk or a network, so that a slow source never holds the model."""
        request, references, stages = plan.request, References(), {}
        enhancer = Enhancer(plan.enhancement, limits=self._limits)
        if has_references(request):
            started = time.perf_counter()
            reader = self._reader or default_reader()
            references = read_references(plan, reader, self._read_options)
            stages["references"] = time.perf_counter() - started
            plan = make_plan(request, plan.traits, self._limits, references.size)
        if plan.width and plan.height:
            enhancer.output_size(plan.width, plan.height)
        adapters = getattr(self._generator, "adapters", None)
        setup = partial(adapters.for_request, adapters.find(request.lora)) if adapters else nullcontext
        execution = Execution(
            owner=self,
            generator=self._generator,
            plan=plan,
            limits=self._limits,
            references=references,
            setup=setup,
            keep=keep,
            on_progress=progress,
            stage_seconds=stages,
        )
        return execution, enhancer

    def _adapters(self) -> Any:
        adapters = getattr(self._generator, "adapters", None)
        if adapters is None:
            raise InvalidRequest("This model does not take a lora.")
        return adapters

    def _on_model_thread(self, change: Callable[[], LoraState], timeout: float | None) -> LoraState:
        future: Future[LoraState] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(change())
                except BaseException as exc:
                    future.set_exception(as_failure(exc))

        self._threads.start(work, future, lambda _: None)
        try:
            future.exception(timeout)
        except TimeoutError:
            if future.cancel():
                raise DeadlineExceeded(f"The model was still busy after {timeout:g} s. Try later.") from None
        return future.result()


def _kept(keep: Collection[str] | None, plan: Plan, *, saving: bool) -> frozenset[str]:
    if keep is None:
        keep = () if saving else ("frames",)
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else list(keep)
    kept = {OneOf(_KEEPABLE)("Each of keep", name) for name in names}
    if "decoded_steps" in kept:
        kept.add("trajectory")
    if "trajectory" in kept and "trajectory" not in plan.traits.accepts:
        raise InvalidRequest("This model does not show its denoising steps, so it has no trajectory to keep.")
    return frozenset(kept)
