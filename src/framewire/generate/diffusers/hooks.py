"""Changes to a pipeline that last for one call."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from framewire._core.extras import import_extra
from framewire.enhance.weights import first_line
from framewire.errors import InvalidRequest
from framewire.generate.diffusers.families import shift_setting
from framewire.generate.request import Request


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Shadow a method, and put back whatever was there: offloading also wraps methods in this way."""
    before = vars(owner).get(name)
    vars(owner)[name] = value
    try:
        yield
    finally:
        del vars(owner)[name]
        if before is not None:
            vars(owner)[name] = before


@contextmanager
def configured(pipeline: Any, request: Request) -> Iterator[None]:
    """Apply the settings that diffusers keeps as configuration."""
    with ExitStack() as undo:
        if request.flow_shift is not None:
            # Schedulers copy the shift as they are built, so changing their configuration is not enough.
            own = pipeline.scheduler
            undo.callback(setattr, pipeline, "scheduler", own)
            pipeline.scheduler = type(own).from_config(
                own.config, **{str(shift_setting(own)): request.flow_shift}
            )
        if request.boundary_ratio is not None:
            undo.callback(pipeline.register_to_config, boundary_ratio=pipeline.config.boundary_ratio)
            pipeline.register_to_config(boundary_ratio=request.boundary_ratio)
        if hasattr(pipeline, "check_inputs"):
            checking = _as_invalid_request()(pipeline.check_inputs)
            undo.enter_context(replaced(pipeline, "check_inputs", checking))
        yield


@contextmanager
def _as_invalid_request() -> Iterator[None]:
    try:
        yield
    except ValueError as exc:
        raise InvalidRequest(f"The pipeline refused the request: {first_line(exc)}") from exc


@contextmanager
def seeded(seed: int, device: Any) -> Iterator[None]:
    """Some pipelines draw from torch's global generator, whichever one they are given."""
    torch = import_extra("torch", extra="models")
    gpus = [device.index or 0] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        yield


class StepProgress:
    """Stands in for a pipeline's `progress_bar`. More pipelines use that than take a callback."""

    def __init__(
        self, report: Callable[[int, int], None], stage: Callable[[str], None], loops: int = 1
    ) -> None:
        self._report, self._stage, self._loops_left = report, stage, loops
        self._steps: Iterable[Any] = ()
        self._done = self._total = 0
        self._is_used = False

    def __call__(self, iterable: Any = None, total: int | None = None) -> Self:
        self._steps, self._is_used = iterable, True
        # Loops that were not foreseen lengthen the whole as they come.
        self._total = self._done + (len(iterable) if total is None else total) * max(1, self._loops_left)
        self._loops_left -= 1
        return self

    def __enter__(self) -> Self:
        self._stage("denoise")
        self._report(self._done, self._total)
        return self

    def __exit__(self, *_: object) -> None:
        self._stage("decode")

    def __iter__(self) -> Iterator[Any]:
        with self:
            for step in self._steps:
                yield step
                self.update()

    def update(self, n: int = 1) -> None:
        self._done += n
        self._report(self._done, self._total)

    def step_without_bar(self, total: int) -> None:
        """Count a step that a callback was told of, unless the pipeline counts it here itself."""
        if not self._is_used:
            self._total = total
            self.update()

    def set_description(self, *_: object, **__: object) -> None:
        """Part of what pipelines call on a bar."""

    set_postfix = set_description
