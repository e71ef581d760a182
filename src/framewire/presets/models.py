"""What each model wants: its own processor's frames and size, their cost, and how it learns their times.

The arithmetic keeps each processor's order of operations and float types, since a different rounding is a
different frame. The pixel limits are those in the published checkpoints' processor files.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from framewire._core.arrays import Indices, Seconds
from framewire.sampling.frames import evenly
from framewire.sampling.options import PresetName, Sampling
from framewire.sampling.size import Size
from framewire.sampling.timeline import Timeline, is_evenly_spaced

Form = Literal["video", "doubled", "images", "listed"]
QWEN_FPS, QWEN_MIN_FRAMES, QWEN_MAX_FRAMES = 2.0, 4, 768


class Span(NamedTuple):
    """The part of a video that is sampled, as a processor sees it."""

    total: int
    fps: float
    seconds: float | None = None

    def frames_at(self, rate: float) -> float:
        return min(self.total / self.fps * rate, self.total)


class Hearing(NamedTuple):
    """A model takes one channel at `sample_rate`, and no more than `most_seconds` of it.

    One that `interleaves` puts a video's audio between its frames, and takes both to begin together.
    """

    sample_rate: int
    interleaves: bool
    most_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Preset:
    frames: Callable[[Span, Sampling], Indices]
    # What the report is to say of those frames.
    notes: Callable[[Span, Sampling], tuple[str, ...]] | None = None
    # From the displayed size and the number of frames sent. Without it, the size is left alone.
    size: Callable[[Size, int], Size] | None = None
    fit: str = "stretch"
    # Its processor takes the centre of `size`, and leaves alone frames that are this size already.
    crops_to: Size | None = None
    # A model takes any size in steps of `patch` pixels, a token each, or one size at `frame_tokens`.
    patch: int | None = None
    frame_tokens: int | None = None
    # A video costs so many more, whatever its length.
    extra_tokens: int = 0
    # So many neighbouring frames share their tokens.
    fused: int = 1
    # The form for frames that are not evenly spaced. Any chat model reads images with times between them.
    uneven: Form = "images"
    # Its processor writes each frame's time into the prompt.
    reads_times: bool = False
    # It may take the gap between frames from the video's length, which must then be fitted to the frames.
    infers_gap: bool = False
    # It takes the gap from its `fps` keyword instead.
    takes_rate: bool = False
    # Before this version of transformers, its processor takes only a list of videos for each prompt.
    nests_videos_before: tuple[int, ...] = ()
    # Its processor takes videos and no text.
    is_bare: bool = False
    # None for a model that takes no audio.
    hearing: Hearing | None = None
    # Why its size and tokens could not be learned from its processor.
    unlearned: str | None = None
    # The clip holds the frames that its processor chose, of the whole video or of a part.
    own_frames: Literal["whole", "part"] | None = None

    @property
    def skips_resizing(self) -> bool:
        """A processor's own pixel limits would undo the size that was chosen, and with it the token count."""
        return bool(self.patch)

    def frames_a_group(self, form: Form) -> int:
        return self.fused if form in ("video", "listed") else 1

    def tokens(self, count: int, width: int, height: int, form: Form) -> int | None:
        each = (width // self.patch) * (height // self.patch) if self.patch else self.frame_tokens
        return None if each is None else -(-count // self.frames_a_group(form)) * each + self.extra_tokens


def rules_of(preset: Any) -> Preset:
    """The row for a `Sampling`'s or a `Clip`'s preset."""
    return preset if isinstance(preset, Preset) else PRESETS[preset]


def form_of(preset: object, timestamps: Seconds, indices: Indices, fps: float) -> Form:
    rules = rules_of(preset)
    is_even = rules.own_frames or len(timestamps) == 1 or is_evenly_spaced(timestamps, indices, fps)
    return "video" if is_even else rules.uneven


def preset_frames(timeline: Timeline, sampling: Sampling, fps: float) -> Indices:
    first, span = _span_of(timeline, sampling, fps)
    return first + rules_of(sampling.preset).frames(span, sampling)


def preset_notes(timeline: Timeline, sampling: Sampling, fps: float) -> tuple[str, ...]:
    notes = rules_of(sampling.preset).notes
    return notes(_span_of(timeline, sampling, fps)[1], sampling) if notes else ()


def exact_seconds(total: int, fps: float, seconds: float) -> float:
    """The duration as transformers' reader has it, to the last bit: processors round what they derive."""
    rate = Fraction(fps).limit_denominator(100_000)
    return float(total / rate) if rate and abs(total / rate - seconds) < 1e-6 else seconds


def _span_of(timeline: Timeline, sampling: Sampling, fps: float) -> tuple[int, Span]:
    span = timeline.span(sampling.start, sampling.end)
    end = timeline.times[span.stop] if span.stop < len(timeline) else timeline.duration
    seconds = float(end - timeline.times[span.start])
    # Where the rate varies, a part of the video has a rate of its own.
    if seconds > 0 and abs(len(span) / fps - seconds) > 0.002 + timeline.slack:
        fps = len(span) / seconds
    return span.start, Span(len(span), fps, exact_seconds(len(span), fps, seconds))


def _qwen2_frames(span: Span, asked: Sampling) -> Indices:
    if asked.num_frames:
        wanted, ceiling = max(2, round(asked.num_frames / 2) * 2), asked.max_frames or span.total
    else:
        wanted = max(int(span.frames_at(asked.fps or QWEN_FPS)), QWEN_MIN_FRAMES)
        ceiling = asked.max_frames or QWEN_MAX_FRAMES
    count = max(1, min(wanted, ceiling, span.total) // 2 * 2)
    return np.minimum(_torch_arange(count, span.total / count), span.total - 1)


def _torch_arange(count: int, step: float) -> Indices:
    """torch.arange(0, count * step, step).int(), as on x86.

    It fills pairs of 8-lane vectors, each from a start that was rounded to float32, and the rest singly. So a
    multiple of the step that is a whole number sometimes comes out just under it.
    """
    positions = np.arange(count)
    lanes = np.where(positions < count // 16 * 16, positions % 8, 0)
    starts = ((positions - lanes) * step).astype(np.float32)
    values: Indices = (starts + lanes * step).astype(np.float32).astype(np.int64)
    return values


def _qwen3_frames(span: Span, asked: Sampling) -> Indices:
    at_rate = max(int(span.frames_at(asked.fps or QWEN_FPS)), QWEN_MIN_FRAMES)
    ceiling = asked.max_frames or asked.num_frames or QWEN_MAX_FRAMES
    count = min(asked.num_frames or at_rate, ceiling, span.total)
    return np.linspace(0, span.total - 1, count).round().astype(np.int64)


def _smolvlm_frames(span: Span, asked: Sampling) -> Indices:
    """To this processor num_frames is a ceiling, and a long video loses its first and last second."""
    rate, ceiling, seconds = asked.fps or 1, _count_or(64, asked), span.total / span.fps
    count = max(1, round(min(rate * seconds, ceiling, span.total)))
    first, last = 0, span.total - 1
    if seconds - 2 > ceiling * rate:
        inner = int(span.fps), min(int(span.total - span.fps), last)
        first, last = inner if inner[0] < inner[1] else (first, last)
    return np.unique(np.linspace(first, last, count).astype(np.int64))


def _llava_frames(span: Span, asked: Sampling) -> Indices:
    at_rate = max(1, int(span.frames_at(asked.fps))) if asked.fps else None
    count = min(_count_or(at_rate or 8, asked), at_rate or span.total)
    return np.arange(count) * span.total // count


def _vllm_frames(span: Span, asked: Sampling) -> Indices:
    available = max(1, int(span.frames_at(asked.fps))) if asked.fps else span.total
    return evenly(span.total, min(_count_or(32, asked), available))


def _count_or(default: int, asked: Sampling) -> int:
    return asked.budget if asked.num_frames or asked.max_frames else default


def patch_size(
    displayed: Size, patch: int, least: float, most: float, *, frames: int = 1, fewest_patches: int = 0
) -> Size:
    """Qwen's rule: the nearest size in whole patches, scaled if `frames` of them pass a limit in pixels."""
    width, height = (max(fewest_patches, round(side / patch)) * patch for side in displayed)
    pixels = frames * displayed.height * displayed.width
    if frames * width * height > most:
        shrink = math.sqrt(pixels / most)
        return Size(*(max(1, math.floor(side / shrink / patch)) * patch for side in displayed))
    if frames * width * height < least:
        grow = math.sqrt(least / pixels)
        return Size(*(math.ceil(side * grow / patch) * patch for side in displayed))
    return Size(width, height)


def _qwen2_size(displayed: Size, count: int) -> Size:
    return patch_size(displayed, 28, 3136, 12_845_056)


def _qwen3_size(displayed: Size, count: int) -> Size:
    """Its limits are for the whole clip, so that more frames are smaller frames."""
    if min(displayed) < 32:
        displayed = Size(*(int(side * (32 / min(displayed))) for side in displayed))
    return patch_size(displayed, 32, 4096, 25_165_824, frames=math.ceil(count / 2) * 2)


_QWEN2 = Preset(frames=_qwen2_frames, size=_qwen2_size, patch=28, fused=2, infers_gap=True)
_SMOLVLM = Preset(frames=_smolvlm_frames, uneven="video", reads_times=True, nests_videos_before=(5, 23))
_ANY_MODEL = Preset(frames=_vllm_frames)
PRESETS: dict[PresetName | None, Preset] = {
    "qwen2-vl": _QWEN2,
    "qwen2.5-vl": _QWEN2,
    "qwen3-vl": Preset(
        frames=_qwen3_frames, size=_qwen3_size, patch=32, fused=2, uneven="doubled", reads_times=True
    ),
    "smolvlm2": replace(_SMOLVLM, size=lambda *_: Size(512, 512), frame_tokens=64),
    "smolvlm2-2.2b": replace(_SMOLVLM, size=lambda *_: Size(384, 384), frame_tokens=81),
    # It tiles an image, at eight times the tokens of a frame, so the times are listed after the video.
    "llava-next-video": Preset(
        frames=_llava_frames, size=lambda *_: Size(336, 336), fit="crop", frame_tokens=144, uneven="listed"
    ),
    "vllm": _ANY_MODEL,
    None: _ANY_MODEL,
}


class VideoFacts(Protocol):
    """What presets read of a `VideoInfo`, whose module imports this one."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def num_frames(self) -> int: ...
    @property
    def duration(self) -> float: ...
    @property
    def fps(self) -> float: ...
