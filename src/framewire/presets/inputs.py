"""How each model takes frames: what they cost it, and the form in which their times stay true."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

PresetName = Literal[
    "qwen2-vl", "qwen2.5-vl", "qwen3-vl", "smolvlm2", "smolvlm2-2.2b", "llava-next-video", "vllm"
]
Form = Literal["video", "doubled", "images", "listed"]

# Matroska and WebM store whole milliseconds.
_STORED_TIME_ERROR = 0.0015
# Qwen2.5-VL, which reads time from position, has two positions a second.
_UNNOTICED_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class ModelInput:
    """A model takes any size in steps of `patch` pixels, a token each, or one size at `frame_tokens`.

    `fused` neighbours share their tokens. `uneven` is the form for frames that are not evenly spaced.
    `reads_times` says that its processor writes each frame's time into the prompt.
    """

    patch: int | None = None
    frame_tokens: int | None = None
    fused: int = 1
    uneven: Form
    reads_times: bool = False

    def frames_a_group(self, form: Form) -> int:
        return self.fused if form == "video" else 1

    def tokens(self, count: int, width: int, height: int, form: Form) -> int | None:
        each = (width // self.patch) * (height // self.patch) if self.patch else self.frame_tokens
        return None if each is None else -(-count // self.frames_a_group(form)) * each


# Every chat model can read pictures with their times written between them.
_UNKNOWN = ModelInput(uneven="images")
_QWEN2 = ModelInput(patch=28, fused=2, uneven="images")
MODEL_INPUTS: dict[PresetName | None, ModelInput] = {
    "qwen2-vl": _QWEN2,
    "qwen2.5-vl": _QWEN2,
    "qwen3-vl": ModelInput(patch=32, fused=2, uneven="doubled", reads_times=True),
    "smolvlm2": ModelInput(frame_tokens=64, uneven="video", reads_times=True),
    "smolvlm2-2.2b": ModelInput(frame_tokens=81, uneven="video", reads_times=True),
    # It tiles an image, at eight times the tokens of a frame, so the times are listed after the video.
    "llava-next-video": ModelInput(frame_tokens=144, uneven="listed"),
    "vllm": _UNKNOWN,
    None: _UNKNOWN,
}


def keeps_rate(timestamps: NDArray[np.float64], indices: NDArray[np.int64], fps: float) -> bool:
    """Whether index / fps, which is how models reckon time, gives these frames' true times."""
    return bool(np.abs(timestamps - indices / fps).max() <= _STORED_TIME_ERROR)


def form_of(
    preset: PresetName | None, timestamps: NDArray[np.float64], indices: NDArray[np.int64], fps: float
) -> Form:
    if len(timestamps) == 1:
        return "video"
    grid, gap = np.linspace(timestamps[0], timestamps[-1], len(timestamps), retstep=True)
    allowed = min(float(gap) / 4, _UNNOTICED_SECONDS)
    if keeps_rate(timestamps, indices, fps):
        # Even sampling has to round to whole frames.
        allowed = max(allowed, 1 / fps + _STORED_TIME_ERROR)
    is_even = gap > 0 and np.abs(timestamps - grid).max() <= allowed
    return "video" if is_even else MODEL_INPUTS[preset].uneven
