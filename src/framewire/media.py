"""The values that reading returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from framewire.extras import import_extra

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]
Seconds = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class VideoInfo:
    """A video as a player shows it. Where `exact` is false, count, duration and rate are estimates."""

    width: int
    height: int
    num_frames: int
    duration: float
    fps: float
    codec: str
    hdr: bool = False
    has_audio: bool = False
    exact: bool = True
    container: str = ""
    stream: int = 0
    video_streams: tuple[int, ...] = (0,)


@dataclass(frozen=True, kw_only=True)
class Damage:
    """A stretch that could not be read, in seconds. `end` is None where it runs to the end."""

    start: float
    end: float | None
    reason: str

    def __str__(self) -> str:
        until = "the end" if self.end is None else f"{self.end:.3f} s"
        return f"{self.reason} (from {self.start:.3f} s to {until})"


@dataclass(kw_only=True)
class Report:
    """What a read cost, and everything about it that was not routine."""

    frames_decoded: int = 0
    bytes_read: int = 0
    stage_seconds: dict[str, float] = field(default_factory=dict)
    fallback: str | None = None
    repairs: list[str] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True, eq=False)
class Clip:
    """Frames with their facts.

    `frames` is uint8 RGB (T, H, W, 3), C-contiguous and writable. `timestamps` are seconds from the first
    frame that a player shows, and `indices` are positions among the frames that it shows.
    """

    frames: Pixels
    timestamps: Seconds
    indices: Indices
    info: VideoInfo
    report: Report

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        count, height, width, _ = self.frames.shape
        return f"<Clip of {count} frames, {width}x{height}, from {self.info.duration:.2f} s of {self.info.codec}>"

    def to_torch(self) -> Any:
        """The frames as a uint8 (T, H, W, 3) tensor that shares their memory."""
        return import_extra("torch", extra="models").from_numpy(self.frames)

    def to_pil(self) -> "list[Image]":
        """The frames as RGB images."""
        from PIL import Image

        return [Image.fromarray(frame) for frame in self.frames]


@dataclass(frozen=True, kw_only=True, eq=False)
class Audio:
    """Sound as float32 `samples` of shape (channels, n), nominally in -1..1."""

    samples: NDArray[np.float32]
    sample_rate: int
    report: Report = field(default_factory=Report)

    @property
    def duration(self) -> float:
        return float(self.samples.shape[1] / self.sample_rate)

    def __repr__(self) -> str:
        return f"<Audio of {self.duration:.2f} s, {len(self.samples)} channels at {self.sample_rate} Hz>"
