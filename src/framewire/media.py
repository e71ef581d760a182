"""The values that reading returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framewire._core.arrays import Indices as Indices
from framewire._core.arrays import Pixels as Pixels
from framewire._core.arrays import Seconds as Seconds
from framewire._core.arrays import to_images
from framewire._core.checks import Count, checked
from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest
from framewire.presets.handover import Handover
from framewire.presets.models import Form, form_of, rules_of
from framewire.sampling.labels import seconds_label
from framewire.sampling.options import AnyPreset

if TYPE_CHECKING:
    from PIL.Image import Image

ClipLayout = Literal["THWC", "TCHW", "CTHW"]


@dataclass(frozen=True, kw_only=True)
class VideoInfo:
    """A video as a player shows it. Where `exact` is false, count, duration and rate are estimates.

    `stored_width` and `stored_height` are the size before rotation, cropping and the pixels' shape are
    applied. `rotation` is in degrees counterclockwise, as ffprobe gives it: -90, 0, 90 or 180. `pixel_format`
    is FFmpeg's name, such as "yuv420p", and `bit_rate` is the video stream's, in bits a second.
    `audio_sample_rate` and `audio_channels` describe the audio that `load_audio` reads. `start_time` is the
    first frame's time in seconds on the file's own clock; all other times count from it. What is unknown or
    absent is None.
    """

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
    stored_width: int | None = None
    stored_height: int | None = None
    rotation: int = 0
    pixel_format: str | None = None
    bit_rate: int | None = None
    audio_sample_rate: int | None = None
    audio_channels: int | None = None
    start_time: float | None = None


@dataclass(frozen=True, kw_only=True)
class Damage:
    """A stretch that could not be read, in seconds. `end` is None where it runs to the end."""

    start: float
    end: float | None
    reason: str

    def __str__(self) -> str:
        until = "the end" if self.end is None else f"{seconds_label(self.end, 3)} s"
        return f"{self.reason} (from {seconds_label(self.start, 3)} s to {until})"


@dataclass(kw_only=True)
class Report:
    """What a read cost, and everything about it that was not routine.

    `frames_dropped` counts the frames of a live source that were wanted, but gave way to newer ones.
    """

    frames_decoded: int = 0
    bytes_read: int = 0
    stage_seconds: dict[str, float] = field(default_factory=dict)
    fallback: str | None = None
    repairs: list[str] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    frames_dropped: int = 0

    def notes(self) -> list[str]:
        """The damage, the repairs and the fallback, as a sentence each."""
        return [*map(str, self.damage), *self.repairs, *filter(None, [self.fallback])]


@dataclass(frozen=True, kw_only=True, eq=False)
class Clip:
    """Frames with their facts.

    `frames` is RGB (T, H, W, 3), C-contiguous and writable, and uint8 unless `dtype="uint16"` was asked for.
    `timestamps` are seconds from the first frame that a player shows, and `indices` are positions among the
    frames that it shows. `preset` is the one that they were read with, and decides how they are handed to a
    model: a name, or the rules that were read from a processor. Images, contact sheets and models get uint16
    frames rounded to 8 bits. `audio` is the sound of the same span, if `audio=True` was asked for and the
    video has any.

    `np.asarray(clip)` gives the frames, and a notebook shows them as a contact sheet.
    """

    frames: Pixels
    timestamps: Seconds
    indices: Indices
    info: VideoInfo
    report: Report
    preset: AnyPreset | None = None
    audio: "Audio | None" = None
    _span: "ReadSpan | None" = None

    def __len__(self) -> int:
        return len(self.frames)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        # numpy 1 does not pass `copy`, and does not take None for it.
        return np.asarray(self.frames, dtype) if copy is None else np.array(self.frames, dtype, copy=copy)

    def __repr__(self) -> str:
        count, height, width, _ = self.frames.shape
        source = f"{self.info.duration:.2f} s of {self.info.codec}"
        audio = "" if self.audio is None else f" and {self.audio.duration:.2f} s of audio"
        return f"<Clip of {count} frames, {width}x{height}{audio}, from {source}>"

    def to_torch(self, layout: ClipLayout = "THWC") -> Any:
        """The frames as a tensor of their own type that shares their memory, with its axes in this order.

        "TCHW" and "CTHW" are views, with the channels still last in memory.
        """
        layout = checked("layout", layout, ClipLayout)
        torch = import_extra("torch", extra="models")
        if not hasattr(torch, self.frames.dtype.name):
            raise InvalidRequest(f"torch {torch.__version__} has no uint16. Use torch 2.3 or later.")
        return torch.from_numpy(self.frames.transpose(["THWC".index(axis) for axis in layout]))

    def to_pil(self) -> "list[Image]":
        """The frames as RGB images."""
        return to_images(self.frames)

    def contact_sheet(self, *, columns: int | None = None, width: int | None = None) -> "Image":
        """The frames in a grid, each above its time and index.

        By default the grid has about the shape of a screen, and a tile's longer side is at most 480 pixels.
        `width` is each tile's.
        """
        from framewire.preview import contact_sheet

        columns, width = checked("columns", columns, Count | None), checked("width", width, Count | None)
        return contact_sheet(self.frames, self.timestamps, self.indices, columns, width)

    def _repr_jpeg_(self) -> bytes:
        from framewire.preview import notebook_sheet

        return notebook_sheet(self.frames, self.timestamps, self.indices)

    @property
    def form(self) -> Form:
        """How the frames go to the model so that their times stay true."""
        return form_of(self.preset, self.timestamps, self.indices, self.info.fps)

    @property
    def visual_tokens(self) -> int | None:
        """The tokens that the preset's model spends on the pictures. None where that is not known."""
        count, height, width, _ = self.frames.shape
        return rules_of(self.preset).tokens(count, width, height, self.form)

    def chat_content(self) -> list[dict[str, str]]:
        """The parts that stand for the clip in a message, for a chat template."""
        return handover_of(self).chat_content()

    def to_transformers(self) -> dict[str, Any]:
        """Keywords for a transformers processor, beside a text that was made from `chat_content`.

        If the preset is a bare video processor, they are keywords for that, and there is no text. The audio
        is among them if the preset's model takes it.
        """
        return handover_of(self).to_transformers()

    def to_vllm(self) -> dict[str, Any]:
        """The keys of a vLLM request, beside a "prompt" that was made from `chat_content`."""
        return handover_of(self).to_vllm()


def arrays_of(clip: Clip) -> dict[str, Any]:
    """What is stored of a clip, under the names that it has in a .npz and in a row."""
    arrays = {"frames": clip.frames, "timestamps": clip.timestamps, "indices": clip.indices}
    if (audio := clip.audio) is None:
        return arrays
    rate, start = np.int64(audio.sample_rate), np.float64(audio.start)
    return {**arrays, "audio": audio.samples, "sample_rate": rate, "audio_start": start}


class ReadSpan(NamedTuple):
    """The frames from `earliest` to `latest` stand for the video from `start` to `end`."""

    start: float
    end: float
    earliest: float
    latest: float


def span_of(clip: Clip) -> ReadSpan | None:
    """None for a batch, and for a copy that was given other frames."""
    span, times = clip._span, clip.timestamps
    is_own = span and len(times) and (span.earliest, span.latest) == (times.min(), times.max())
    return span if is_own and span and span.end > span.latest else None


def handover_of(clip: Clip) -> Handover:
    rules = rules_of(clip.preset)
    return Handover(clip.frames, clip.timestamps, clip.indices, clip.info, rules, clip.form, clip.audio)


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """What `load_video` would give, and what that would cost.

    Where the pictures choose the frames (by `select`), `exact` is false: `indices` and `timestamps`
    are None, the size is final, and the other figures are upper bounds. `audio_bytes` is the memory of the
    audio that `audio=True` would add, as far as the header tells.
    """

    num_frames: int
    width: int
    height: int
    indices: Indices | None
    timestamps: Seconds | None
    preset: AnyPreset | None
    form: Form
    visual_tokens: int | None
    frames_to_decode: int
    exact: bool
    info: VideoInfo
    report: Report
    dtype: str = "uint8"
    audio_bytes: int = 0

    @property
    def output_bytes(self) -> int:
        """The memory that the frames and the audio would take."""
        values = self.num_frames * self.height * self.width * 3
        return values * np.dtype(self.dtype).itemsize + self.audio_bytes

    def __repr__(self) -> str:
        tokens = "" if self.visual_tokens is None else f", {self.visual_tokens} visual tokens"
        return (
            f"<Plan of {'' if self.exact else 'at most '}{self.num_frames} frames, "
            f"{self.width}x{self.height}{tokens}, {self.frames_to_decode} to decode>"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Audio:
    """Float32 `samples` of shape (channels, n), nominally in -1..1. A notebook shows a player.

    `start` is the first sample's time in seconds, on the clock of the video's timestamps.
    """

    samples: NDArray[np.float32]
    sample_rate: int
    start: float = 0.0
    report: Report = field(default_factory=Report)

    @property
    def duration(self) -> float:
        """In seconds."""
        return float(self.samples.shape[1] / self.sample_rate)

    def __repr__(self) -> str:
        return f"<Audio of {self.duration:.2f} s, {len(self.samples)} channels at {self.sample_rate} Hz>"

    def _repr_html_(self) -> str:
        from framewire.preview import notebook_player

        return notebook_player(self.samples, self.sample_rate, repr(self))
