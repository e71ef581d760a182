"""The frames and sizes that each model's own processor takes.

The arithmetic keeps each processor's order of operations and float types, since a different rounding is a
different frame. The pixel limits are those in the published checkpoints' processor files.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from framewire.media import Indices
from framewire.presets.inputs import PresetName
from framewire.sampling.options import Sampling
from framewire.sampling.size import Size, patch_size
from framewire.sampling.timeline import Timeline

_QWEN_FPS, _QWEN_MIN_FRAMES, _QWEN_MAX_FRAMES = 2, 4, 768


class Stretch(NamedTuple):
    """The part of a video that is sampled, as a processor sees it."""

    total: int
    fps: float

    def frames_at(self, rate: float) -> float:
        return min(self.total / self.fps * rate, self.total)


@dataclass(frozen=True)
class Preset:
    """`size` takes the displayed size and the number of frames sent. Without it, the size is left alone."""

    frames: Callable[[Stretch, Sampling], Indices]
    size: Callable[[Size, int], Size] | None = None
    fit: str = "stretch"


def follows_preset(sampling: Sampling) -> bool:
    """Whether the preset places the frames. Options that no processor has keep their own meaning."""
    is_plain = sampling.select == "even" and sampling.spacing == "index" and not sampling.repeat
    return sampling.preset is not None and sampling.rule in (None, "num_frames", "fps") and is_plain


def preset_frames(timeline: Timeline, sampling: Sampling, fps: float) -> Indices:
    assert sampling.preset is not None
    span = timeline.span(sampling.start, sampling.end)
    end = timeline.times[span.stop] if span.stop < len(timeline) else timeline.duration
    seconds = float(end - timeline.times[span.start])
    # Where the rate varies, a part of the video has a rate of its own.
    if seconds > 0 and abs(len(span) / fps - seconds) > 0.002 + timeline.slack:
        fps = len(span) / seconds
    return span.start + PRESETS[sampling.preset].frames(Stretch(len(span), fps), sampling)


def _qwen2_frames(stretch: Stretch, asked: Sampling) -> Indices:
    if asked.num_frames:
        wanted, ceiling = max(2, round(asked.num_frames / 2) * 2), asked.max_frames or stretch.total
    else:
        wanted = max(int(stretch.frames_at(asked.fps or _QWEN_FPS)), _QWEN_MIN_FRAMES)
        ceiling = asked.max_frames or _QWEN_MAX_FRAMES
    count = max(1, min(wanted, ceiling, stretch.total) // 2 * 2)
    return np.minimum(_torch_arange(count, stretch.total / count), stretch.total - 1)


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


def _qwen3_frames(stretch: Stretch, asked: Sampling) -> Indices:
    at_rate = max(int(stretch.frames_at(asked.fps or _QWEN_FPS)), _QWEN_MIN_FRAMES)
    ceiling = asked.max_frames or asked.num_frames or _QWEN_MAX_FRAMES
    count = min(asked.num_frames or at_rate, ceiling, stretch.total)
    return np.linspace(0, stretch.total - 1, count).round().astype(np.int64)


def _smolvlm_frames(stretch: Stretch, asked: Sampling) -> Indices:
    """To this processor num_frames is a ceiling, and a long video loses its first and last second."""
    rate, ceiling, seconds = asked.fps or 1, _count_or(64, asked), stretch.total / stretch.fps
    count = max(1, round(min(rate * seconds, ceiling, stretch.total)))
    first, last = 0, stretch.total - 1
    if seconds - 2 > ceiling * rate:
        inner = int(stretch.fps), min(int(stretch.total - stretch.fps), last)
        first, last = inner if inner[0] < inner[1] else (first, last)
    return np.unique(np.linspace(first, last, count).astype(np.int64))


def _llava_frames(stretch: Stretch, asked: Sampling) -> Indices:
    at_rate = max(1, int(stretch.frames_at(asked.fps))) if asked.fps else None
    count = min(_count_or(at_rate or 8, asked), at_rate or stretch.total)
    return np.arange(count) * stretch.total // count


def _vllm_frames(stretch: Stretch, asked: Sampling) -> Indices:
    available = max(1, int(stretch.frames_at(asked.fps))) if asked.fps else stretch.total
    return np.linspace(0, stretch.total - 1, min(_count_or(32, asked), available)).astype(np.int64)


def _count_or(default: int, asked: Sampling) -> int:
    return asked.budget if asked.num_frames or asked.max_frames else default


def _qwen2_size(displayed: Size, count: int) -> Size:
    return patch_size(displayed, 28, 3136, 12_845_056)


def _qwen3_size(displayed: Size, count: int) -> Size:
    """Its limits are for the whole clip, so that more frames are smaller frames."""
    if min(displayed) < 32:
        displayed = Size(*(int(side * (32 / min(displayed))) for side in displayed))
    return patch_size(displayed, 32, 4096, 25_165_824, frames=math.ceil(count / 2) * 2)


PRESETS: dict[PresetName, Preset] = {
    "qwen2-vl": Preset(_qwen2_frames, _qwen2_size),
    "qwen2.5-vl": Preset(_qwen2_frames, _qwen2_size),
    "qwen3-vl": Preset(_qwen3_frames, _qwen3_size),
    "smolvlm2": Preset(_smolvlm_frames, lambda *_: Size(512, 512)),
    "smolvlm2-2.2b": Preset(_smolvlm_frames, lambda *_: Size(384, 384)),
    "llava-next-video": Preset(_llava_frames, lambda *_: Size(336, 336), fit="crop"),
    "vllm": Preset(_vllm_frames),
}
