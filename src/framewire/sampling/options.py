"""The options that say which frames to take, and at what size."""

import difflib
import math
import os
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, SupportsFloat, SupportsIndex, TypedDict, get_args

from framewire._core.checks import LARGEST, Flag, NonNegative, Positive, Whole
from framewire._core.options import Options, option
from framewire.errors import InvalidRequest
from framewire.sampling.conflicts import RULES, UNSPREAD_RULES, check_conflicts
from framewire.sampling.timeline import FLOAT_SLACK

DEFAULT_NUM_FRAMES = 32
_Count = Annotated[int, Whole(1, LARGEST)]
_Index = Annotated[int, Whole(0, LARGEST, takes_floats=True)]
# Each has a row in presets/models.py.
PresetName = Literal[
    "qwen2-vl", "qwen2.5-vl", "qwen3-vl", "smolvlm2", "smolvlm2-2.2b", "llava-next-video", "vllm"
]
PRESET_NAMES: tuple[str, ...] = get_args(PresetName)
Spacing = Literal["index", "time"]
Select = Literal["even", "changes", "shots"]
Fit = Literal["stretch", "crop", "pad"]
Match = Literal["on_screen", "nearest"]


class Processor(Protocol):
    """A transformers processor or video processor, or the rules that were read from one."""

    def to_dict(self) -> dict[str, Any]: ...


class LoadedPreset:
    """The base of those rules, which presets/processors/ makes."""


def _preset(name: str, value: Any) -> Any:
    """Checking loads nothing. So a caller that does not ask for a model to be loaded cannot be made to."""
    if isinstance(value, LoadedPreset) or (isinstance(value, str) and value in PRESET_NAMES):
        return value
    meant = (
        difflib.get_close_matches(value[:100].lower(), PRESET_NAMES, n=1) if isinstance(value, str) else []
    )
    raise InvalidRequest(
        f"{name} must be one of {', '.join(map(repr, PRESET_NAMES))}, not {reprlib.repr(value)}. "
        + "".join(f"Did you mean {each}? " for each in meant)
        + "A program or a command may also give a transformers processor, its hub id or its folder."
    )


AnyPreset = PresetName | str | os.PathLike[str] | Processor


@dataclass(frozen=True, kw_only=True)
class Sampling(Options):
    """Which frames to take."""

    num_frames: _Count | None = option(None, "Take this many evenly spaced frames.")
    fps: Positive | None = option(None, "Take the frame on screen at each tick of this rate.")
    max_frames: _Count | None = option(
        None, "A ceiling on num_frames, fps or stride, met by thinning the whole span."
    )
    indices: Sequence[_Index] | None = option(None, "Take exactly these frames, in this order.")
    timestamps: Sequence[NonNegative] | None = option(None, "Take the frames on screen at these seconds.")
    first: _Count | None = option(None, "Take the first so many frames.")
    last: _Count | None = option(None, "Take the last so many frames.")
    stride: _Count | None = option(None, "Take every n-th frame; with first or last, so many of those.")
    start: NonNegative | None = option(None, "Where the span begins, in seconds.")
    end: Positive | None = option(None, "Where the span ends, in seconds (exclusive).")
    spacing: Spacing = option("index", "Space num_frames evenly by position or by time.")
    repeat: Flag = option(False, "With fps, give one frame for every tick, even if it repeats.")
    pad: Flag = option(False, "Repeat the last frame up to the count that was asked for.")
    match: Match = option("on_screen", "With timestamps, take the frame on screen or the nearest one.")
    tolerance: NonNegative | Literal["auto"] = option(0.0, "Seconds that a frame may move to a cheaper one.")
    exact: Flag = option(
        True, "Count every frame. Otherwise go by the seek index: count and indices are then estimates."
    )
    select: Select = option("even", "Spend the frames evenly, where the picture changes, or over the shots.")
    preset: Annotated[AnyPreset, _preset] | None = option(
        None,
        "Follow a model's rules for frames and size: a preset's name, a processor, a hub id or a folder.",
    )
    max_visual_tokens: _Count | None = option(
        None, "Fit the count and size to this many of the preset's tokens."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_span(self.start, self.end)
        check_conflicts(vars(self))

    @property
    def rule(self) -> str | None:
        """The name of the option that chooses the frames, if one was given."""
        return next((name for name in RULES if getattr(self, name) is not None), None)

    @property
    def is_spread(self) -> bool:
        """Whether the frames stand for the whole span."""
        return self.rule not in UNSPREAD_RULES

    @property
    def budget(self) -> int:
        """The most frames to take, where they are chosen by count."""
        count = self.num_frames or self.max_frames or DEFAULT_NUM_FRAMES
        return min(count, self.max_frames or count)

    @property
    def frames_from_start(self) -> int | None:
        """How many frames from `start` on must be listed. None where the choice depends on all of them."""
        return (self.first - 1) * (self.stride or 1) + 1 if self.first else None

    @property
    def padded_count(self) -> int:
        """The count that `pad` fills. It is 0 without `pad`, and where each frame is named."""
        rule = self.rule
        if not self.pad or rule in ("indices", "timestamps"):
            return 0
        if rule in (None, "num_frames"):
            return self.budget
        if self.fps and self.end:
            ticks = min((self.end - FLOAT_SLACK - (self.start or 0)) * self.fps, self.max_frames or LARGEST)
            return max(1, math.ceil(ticks))
        return self.first or self.last or self.max_frames or 0


# Wider than the fields, because numpy and torch values and fractions are taken too.
class SamplingKeywords(TypedDict, total=False):
    num_frames: SupportsIndex | None
    fps: SupportsFloat | None
    max_frames: SupportsIndex | None
    indices: Iterable[SupportsIndex | SupportsFloat] | None
    timestamps: Iterable[SupportsFloat] | None
    first: SupportsIndex | None
    last: SupportsIndex | None
    stride: SupportsIndex | None
    start: SupportsFloat | None
    end: SupportsFloat | None
    spacing: Spacing
    repeat: bool
    pad: bool
    match: Match
    tolerance: SupportsFloat | Literal["auto"]
    exact: bool
    select: Select
    preset: AnyPreset | None
    max_visual_tokens: SupportsIndex | None


@dataclass(frozen=True, kw_only=True)
class Sizing(Options):
    """What size the frames have. With no option, it is their displayed size."""

    crop: Sequence[_Index] | None = option(
        None, "The region (x, y, width, height) of the displayed picture, taken before resizing."
    )
    width: _Count | None = option(None, "Width in pixels; alone, it keeps the shape.")
    height: _Count | None = option(None, "Height in pixels; alone, it keeps the shape.")
    short_side: _Count | None = option(None, "The shorter side in pixels; it keeps the shape.")
    fit: Fit = option("stretch", "How a picture meets a size of another shape.")
    max_pixels: _Count | None = option(None, "Shrink to at most this many pixels a frame, keeping the shape.")
    multiple_of: _Count | None = option(None, "Round both sides to a multiple of this patch size.")

    def __post_init__(self) -> None:
        if isinstance(self.crop, str | int):
            raise InvalidRequest(
                f"crop must be four numbers, (x, y, width, height), not {reprlib.repr(self.crop)}. "
                'For the middle of the picture, give width, height and fit="crop".'
            )
        super().__post_init__()
        check_conflicts(vars(self))
        if self.crop is not None and (len(self.crop) != 4 or 0 in self.crop[2:]):
            raise InvalidRequest(
                "crop must be four numbers, (x, y, width, height), with a width and a height of at least 1, "
                f"not {reprlib.repr(self.crop)}."
            )
        step = self.multiple_of or 1
        smallest = (step, step)
        if self.width and self.height:
            smallest = (self.width, self.height)
            if self.width % step or self.height % step:
                raise InvalidRequest(
                    f"width and height ask for exactly {self.width}x{self.height}, which is not a multiple "
                    f"of {step}. Give only one of them, or drop multiple_of."
                )
        if self.max_pixels and smallest[0] * smallest[1] > self.max_pixels:
            raise InvalidRequest(
                f"max_pixels={self.max_pixels} is less than the {smallest[0]}x{smallest[1]} that the other "
                "size options need. Raise it, or drop one of them."
            )


class SizingKeywords(TypedDict, total=False):
    crop: Iterable[SupportsIndex] | None
    width: SupportsIndex | None
    height: SupportsIndex | None
    short_side: SupportsIndex | None
    fit: Fit
    max_pixels: SupportsIndex | None
    multiple_of: SupportsIndex | None


@dataclass(frozen=True, kw_only=True)
class ShotOptions(Options):
    """Where to look for cuts."""

    start: NonNegative | None = option(None, "Where the span begins, in seconds.")
    end: Positive | None = option(None, "Where the span ends, in seconds (exclusive).")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_span(self.start, self.end)


def check_span(start: float | None, end: float | None) -> None:
    if start is not None and end is not None and end <= start:
        raise InvalidRequest(f"end ({end}) must come after start ({start}).")
