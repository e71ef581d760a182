"""The values that generating returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from framewire.generate.protocol import Step
from framewire.media import Audio, Pixels

_JSON_VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Output:
    """One video or image as it really came out, after enhancement. `frames` is uint8 (T, H, W, 3).

    `samples` holds each chunk exactly as the model gave it. `fps` is None for an image.
    """

    id: str
    index: int
    prompt: str
    seed: int
    width: int
    height: int
    num_frames: int
    fps: float | None
    path: Path | None = None
    action_path: Path | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    action: Any = field(default=None, repr=False)
    frames: Pixels | None = field(default=None, repr=False)
    audio: Audio | None = field(default=None, repr=False)
    samples: tuple[Any, ...] = field(default=(), repr=False)
    trajectory: tuple[Step, ...] = field(default=(), repr=False)

    @property
    def duration(self) -> float:
        return self.num_frames / self.fps if self.fps else 0.0

    def to_json(self) -> dict[str, Any]:
        """The facts, without pixels, audio or latents."""
        names = "id", "index", "prompt", "seed", "width", "height", "num_frames", "fps", "duration", "action"
        return {
            **{name: getattr(self, name) for name in names},
            "path": self.path and str(self.path),
            "action_path": self.action_path and str(self.action_path),
            "sample_rate": self.audio and self.audio.sample_rate,
            "stage_seconds": dict(self.stage_seconds),
            "notes": list(self.notes),
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """Every output of a request, with `stage_seconds` summed over them.

    `peak_memory_mb` is the GPU's during this request or, without one, the most that the process has held.
    """

    id: str
    outputs: tuple[Output, ...]
    stage_seconds: dict[str, float]
    peak_memory_mb: float | None

    @property
    def paths(self) -> list[Path]:
        """Every file written."""
        return [path for output in self.outputs for path in (output.path, output.action_path) if path]

    @property
    def notes(self) -> list[str]:
        """Everything that was not done just as asked, once each."""
        return list(dict.fromkeys(note for output in self.outputs for note in output.notes))

    def to_json(self) -> dict[str, Any]:
        """A version and the facts of each output, as plain JSON values."""
        return {
            "version": _JSON_VERSION,
            "id": self.id,
            "outputs": [output.to_json() for output in self.outputs],
            "stage_seconds": dict(self.stage_seconds),
            "peak_memory_mb": self.peak_memory_mb,
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamChunk:
    """One chunk of a stream: uint8 (T, H, W, 3) `frames`, enhanced, and the audio that begins with them.

    An event is in `started_events` for the first chunk that it shapes, in `active_events` while its
    transition has further chunks to go, and in `completed_events` for the last of them.
    """

    index: int
    frames: Pixels = field(repr=False)
    audio: Audio | None
    action: Any
    started_events: tuple[str | int, ...]
    active_events: tuple[str | int, ...]
    completed_events: tuple[str | int, ...]
    generate_seconds: float
