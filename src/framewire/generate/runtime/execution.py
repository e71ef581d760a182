"""The model's side of a request: calling the generator, and passing on what it makes as uint8."""

import copy
import math
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from framewire._core.progress import Progress
from framewire.encode.tensors.audio import to_audio
from framewire.encode.tensors.pixels import is_chunked, iter_pixels
from framewire.encode.tensors.shapes import is_array, is_list, is_tensor, split_pair
from framewire.enhance.weights import first_line
from framewire.errors import FramewireError, GenerationFailed, InvalidRequest
from framewire.generate.plan import Plan
from framewire.generate.protocol import Chunk, Event, Generator, Step, Task
from framewire.generate.runtime.metrics import Stopwatch, peak_memory_mb, reset_peak_memory
from framewire.generate.runtime.queues import ChunkQueue, EventIds, EventQueue
from framewire.generate.runtime.references import References
from framewire.limits import Limits
from framewire.media import Audio, Pixels


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvertedChunk:
    """A chunk that no longer shares memory with the model."""

    frames: Pixels | None
    audio: Audio | None
    action: Any
    sample: Any
    events: EventIds
    seconds: float
    # All of the output's so far, since a stream that is closed gets no `OutputEnd`.
    notes: tuple[str, ...]


@dataclass(kw_only=True)
class OutputEnd:
    """Follows the last chunk of an output."""

    notes: list[str] = field(default_factory=list)
    trajectory: list[Step] = field(default_factory=list)
    stage_seconds: dict[str, float] = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class Execution:
    """A request that is ready for its turn at the model."""

    # An engine shuts down when it is collected, which must not happen while it has work.
    owner: object
    generator: Generator
    plan: Plan
    limits: Limits
    references: References
    setup: Callable[[], AbstractContextManager[Any]]
    keep: frozenset[str]
    on_progress: Progress[int] | None
    stage_seconds: dict[str, float]
    chunks: ChunkQueue[ConvertedChunk | OutputEnd] = field(default_factory=ChunkQueue)
    fraction_done: float = 0.0
    peak_memory_mb: float | None = None

    def __post_init__(self) -> None:
        self.events = EventQueue(self.plan.traits.events)
        self._ready_at = time.perf_counter()

    def run(self) -> None:
        """Make every output. The queue ends only once the model is as it was before."""
        self.stage_seconds["queue"] = time.perf_counter() - self._ready_at
        failure = None
        try:
            self.chunks.check()
            reset_peak_memory()
            with self.setup():
                outputs = self.plan.outputs
                for index, (prompt, seed) in enumerate(outputs):
                    _OutputProducer(self, index, len(outputs)).make(prompt, seed)
            self.peak_memory_mb = peak_memory_mb()
        except BaseException as exc:
            failure = as_failure(exc)
        self.references = References()
        self.chunks.end(failure)


def as_failure(exc: BaseException) -> FramewireError:
    """`exc` within the error tree, and without the tensors that its frames hold."""
    traceback.clear_frames(exc.__traceback__)
    if isinstance(exc, FramewireError):
        return exc
    message = f"The model failed with {type(exc).__name__}: {first_line(exc)}"
    if type(exc).__name__ in ("OutOfMemoryError", "MemoryError"):
        message = "The model ran out of memory. Ask for a smaller or shorter video, or load it with offload."
    failure = GenerationFailed(message)
    failure.__cause__ = exc
    return failure


class _OutputProducer:
    """One output: the `TaskControl` behind its `Task`."""

    def __init__(self, execution: Execution, index: int, count: int) -> None:
        self._execution, self._index, self._count = execution, index, count
        self._end = OutputEnd(notes=[*execution.plan.notes, *execution.references.notes])
        self._clock = Stopwatch("generate")
        self._frames = 0
        self._size: tuple[int, ...] | None = None
        self._has_action = self._reports_progress = False
        self._seconds_before = 0.0
        self._not_finite = {"frames": 0, "sound": 0}

    def make(self, prompt: str, seed: int) -> None:
        execution, plan, references = self._execution, self._execution.plan, self._execution.references
        execution.chunks.check()
        made = execution.generator.generate(
            Task(
                request=plan.request,
                prompt=prompt,
                seed=seed,
                width=plan.width,
                height=plan.height,
                fps=plan.fps,
                num_frames=plan.num_frames,
                images=references.images,
                video=references.video,
                audio=references.audio,
                keep=execution.keep,
                _control=self,
            )
        )
        if made is not None and is_chunked(made):
            # A generator function's own cleanup must run now, on this thread, however the output ends.
            try:
                for chunk in made:
                    self.emit(chunk)
            finally:
                if hasattr(made, "close"):
                    made.close()
        elif made is not None:
            for chunk in made if is_list(made) and all(isinstance(c, Chunk) for c in made) else [made]:
                self.emit(chunk)
        if not self._frames and not self._has_action:
            raise GenerationFailed("The model finished without giving any frames.")
        self._note_mismatches()
        self._end.notes = self._notes()
        self._end.stage_seconds = self._clock.read()
        # The model need not wait while the last frames are encoded.
        execution.chunks.put(self._end, wait=False)

    def progress(self, done: int, total: int) -> None:
        self._reports_progress = True
        self._report(done, total)

    def emit(self, chunk: Any) -> None:
        self._execution.chunks.check()
        with self._clock.during("convert"):
            converted = self._convert(chunk if isinstance(chunk, Chunk) else Chunk(*split_pair(chunk)))
        if not self._reports_progress and self._execution.plan.num_frames:
            self._report(self._frames, self._execution.plan.num_frames)
        with self._clock.during(None):
            self._execution.chunks.put(converted)

    def events(self) -> list[Event]:
        self._execution.chunks.check()
        return self._execution.events.collect()

    def note(self, text: str) -> None:
        if text not in self._end.notes:
            self._end.notes.append(text)

    def stage(self, name: str) -> None:
        self._clock.switch(name)

    def record(self, step: Step) -> None:
        if "trajectory" in self._execution.keep:
            self._end.trajectory.append(step)

    def _report(self, done: int, total: int) -> None:
        execution = self._execution
        if total > 0:
            done, total = self._index * total + min(done, total), self._count * total
            execution.fraction_done = max(execution.fraction_done, done / total)
            if execution.on_progress:
                execution.on_progress(done, total)
        execution.chunks.check()

    def _convert(self, chunk: Chunk) -> ConvertedChunk:
        traits = self._execution.plan.traits
        wants_audio = chunk.audio is not None and self._execution.plan.request.sound is not False
        try:
            frames = None if chunk.frames is None else self._pixels(chunk.frames)
            audio = to_audio(chunk.audio, traits.sample_rate) if wants_audio else None
        except InvalidRequest as exc:
            # The request was valid, so this is the generator's fault and not the caller's.
            raise GenerationFailed(f"The model's output does not fit its Traits. {exc}") from exc
        self._has_action |= chunk.action is not None
        self._not_finite["frames"] += _count_not_finite(chunk.frames)
        self._not_finite["sound"] += _count_not_finite(chunk.audio) if wants_audio else 0
        seconds = sum(self._clock.read().values())
        seconds, self._seconds_before = seconds - self._seconds_before, seconds
        return ConvertedChunk(
            frames=frames,
            audio=audio,
            action=self._plain(chunk.action),
            sample=_host_copy(chunk.frames) if "samples" in self._execution.keep else None,
            events=self._execution.events.next_chunk(),
            seconds=seconds,
            notes=tuple(self._notes()),
        )

    def _notes(self) -> list[str]:
        return self._end.notes + [
            f"{count} NaN or infinite values in the model's {name} were replaced. It may have overflowed: "
            "try a wider float type."
            for name, count in self._not_finite.items()
            if count
        ]

    def _pixels(self, frames: Any) -> Pixels | None:
        traits = self._execution.plan.traits
        parts = list(iter_pixels(frames, layout=traits.layout, value_range=traits.value_range))
        if not parts:
            return None
        # Always a copy, because the generator may fill the same buffer again.
        pixels = np.concatenate(parts)
        size = pixels.shape[2], pixels.shape[1]
        if self._size not in (None, size):
            raise InvalidRequest(
                "Its frames changed size, from {}x{} to {}x{}.".format(*self._size or (), *size)
            )
        self._size = size
        self._frames += len(pixels)
        if traits.still and self._frames > 1:
            raise InvalidRequest(f"It is still, but gave {self._frames} frames for one output.")
        return pixels

    def _plain(self, action: Any) -> Any:
        """An action as JSON values."""
        if is_array(action) or isinstance(action, np.generic):
            action = action.tolist()
        if isinstance(action, Mapping):
            return {str(name): self._plain(value) for name, value in action.items()}
        if is_list(action):
            return [self._plain(value) for value in action]
        if isinstance(action, float) and not math.isfinite(action):
            self.note("The action holds NaN or infinite values, which are stored as null.")
            return None
        if not isinstance(action, str | int | float | None):
            raise GenerationFailed(f"The model's action holds a {type(action).__name__}; JSON cannot.")
        return action

    def _note_mismatches(self) -> None:
        plan = self._execution.plan
        if self._size is None:
            return
        if plan.num_frames not in (None, self._frames):
            self.note(f"The model made {self._frames} frames, not {plan.num_frames}.")
        if plan.width and plan.height and self._size != (plan.width, plan.height):
            self.note("The model made {}x{}, not {}x{}.".format(*self._size, plan.width, plan.height))


def _count_not_finite(values: Any) -> int:
    """The encoder only warns of these, and a warning reaches no client of a server."""
    if is_list(values):
        return sum(map(_count_not_finite, values))
    if isinstance(values, Audio):
        values = values.samples
    if not is_array(values) or "float" not in str(values.dtype) or 0 in values.shape:
        return 0
    # These two passes are all that a healthy output costs. A tensor's `min` would copy a strided one.
    if is_tensor(values):
        values = values.detach()
        extremes = values.amin(), values.amax()
    else:
        extremes = values.min(), values.max()
    if all(map(math.isfinite, extremes)):
        return 0
    if values.ndim > 3:
        return sum(map(_count_not_finite, values))
    return int((~(values.isfinite() if is_tensor(values) else np.isfinite(values))).sum())


def _host_copy(frames: Any) -> Any:
    if is_tensor(frames):
        return frames.detach().to("cpu", copy=True)
    return [_host_copy(frame) for frame in frames] if is_list(frames) else copy.copy(frames)
