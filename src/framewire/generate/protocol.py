"""What a generator declares, is given, and gives back."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from framewire._core.checks import Count
from framewire._core.options import Options, shows_fields
from framewire._core.suggestions import refuse_unknown
from framewire.encode.options import Layout, SampleRate, ValueRange, default_if_none, frame_rate
from framewire.errors import InvalidRequest
from framewire.generate.request import REFERENCES, Request
from framewire.media import Audio, Clip, Pixels

if TYPE_CHECKING:
    from PIL.Image import Image

# The fields of a request that only some models can honour.
OPTIONAL_FIELDS = (
    "negative_prompt",
    "num_inference_steps",
    "guidance_scale",
    "guidance_scale_2",
    "true_cfg_scale",
    "flow_shift",
    "boundary_ratio",
    *REFERENCES,
)


@shows_fields
@dataclass(frozen=True, kw_only=True)
class Traits(Options):
    """What a generator makes and takes. Requests are checked and completed against this."""

    # What comes out. A `still` generator makes one image; a `chunked` one can go on for as long as asked.
    layout: Layout | None = "THWC"
    value_range: ValueRange | None = None
    sample_rate: SampleRate | None = None
    still: bool = False
    chunked: bool = False
    # Defaults, and what a request must keep to. A count is rounded to frame_step * k + 1; with
    # `chunk_frames`, it is first raised to whole chunks.
    fps: float = 24.0
    width: Count | None = None
    height: Count | None = None
    num_frames: Count | None = None
    size_multiple: Count = 1
    frame_step: Count = 1
    chunk_frames: Count | None = None
    # Which of OPTIONAL_FIELDS and "trajectory" it honours, and the names of its extra arguments and events.
    accepts: Collection[str] = ()
    extra: Collection[str] = ()
    events: Collection[str] = ()
    max_images: Count = 1
    # The frames of a reference video that it wants. With neither, the first so many as it is to make.
    video_first: int | None = None
    video_last: int | None = None

    def __post_init__(self) -> None:
        default_if_none(self, "size_multiple", "frame_step", "max_images")
        super().__post_init__()
        frame_rate(self.fps)
        if (self.width is None) != (self.height is None):
            raise InvalidRequest("A default size needs both width and height.")
        for name in ("accepts", "extra", "events"):
            names = getattr(self, name)
            object.__setattr__(self, name, frozenset([names] if isinstance(names, str) else names))
        refuse_unknown(self.accepts, [*OPTIONAL_FIELDS, "trajectory"])


@dataclass(frozen=True, eq=False)
class Chunk:
    """Frames in the declared layout and range, the audio that begins with them, and a policy's action."""

    frames: Any = None
    audio: Any = None
    action: Any = None


@dataclass(frozen=True, kw_only=True)
class Event:
    """A message to a running generator. The `payload` of a "prompt" is the new prompt."""

    kind: str
    payload: Any
    id: str | int
    transition_chunks: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """The latents after one denoising step, and on request what they decode to, as uint8 (T, H, W, 3)."""

    timestep: float
    latents: Any
    frames: Pixels | None = None


class TaskControl(Protocol):
    """The engine's side of a `Task`."""

    def progress(self, done: int, total: int) -> None: ...
    def emit(self, chunk: Any) -> None: ...
    def events(self) -> list[Event]: ...
    def note(self, text: str) -> None: ...
    def stage(self, name: str) -> None: ...
    def record(self, step: Step) -> None: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One output to make. A size or count is None only if neither the request nor the traits gave one."""

    request: Request
    prompt: str
    seed: int
    width: int | None
    height: int | None
    fps: float
    num_frames: int | None
    images: "tuple[Image, ...]"
    video: Clip | None
    audio: Audio | None
    keep: frozenset[str]
    _control: TaskControl = field(repr=False)

    def progress(self, done: int, total: int) -> None:
        """Report progress. Raises `Cancelled` if the output is no longer wanted; let that pass."""
        self._control.progress(done, total)

    def emit(self, chunk: Any) -> None:
        """Hand over a chunk as `yield` would, from inside a callback. Waits until it is taken."""
        self._control.emit(chunk)

    def events(self) -> list[Event]:
        """The events sent since the last call. They count as starting with the next chunk."""
        return self._control.events()

    def note(self, text: str) -> None:
        """Tell the user of anything that was not done as asked."""
        self._control.note(text)

    def stage(self, name: str) -> None:
        """Count the time from now under `name`."""
        self._control.stage(name)

    def record(self, step: Step) -> None:
        """Add to the trajectory, if `keep` asks for one."""
        self._control.record(step)


class Generator(Protocol):
    """A model. `generate` is called for one output at a time, always on the same thread.

    It may also have `adapt(request)`, which gives the traits for that request or raises `InvalidRequest`.
    That is called from any thread, and should be quick.
    """

    @property
    def traits(self) -> Traits: ...

    def generate(self, task: Task) -> Iterable[Any] | None:
        """Yield frames, `(frames, audio)` pairs or `Chunk`s; or return one of them."""
