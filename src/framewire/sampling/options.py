"""The options that say which frames to take, and at what size."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from framewire._core.options import (
    check_choice,
    check_int,
    check_number,
    option,
    plain_number,
    use_plain_numbers,
)
from framewire.errors import InvalidRequest
from framewire.presets.inputs import PresetName

DEFAULT_NUM_FRAMES = 32
_RULES = ("num_frames", "fps", "indices", "timestamps", "first", "last")
_LARGEST = 2**53


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Which frames to take."""

    num_frames: int | None = option(
        None, "Take this many evenly spaced frames (32 if nothing else is given)."
    )
    fps: float | None = option(None, "Take the frame on screen at each tick of this rate.")
    max_frames: int | None = option(None, "A ceiling on num_frames or fps, met by thinning the whole span.")
    indices: Sequence[int] | None = option(None, "Take exactly these frames, in this order.")
    timestamps: Sequence[float] | None = option(None, "Take the frames on screen at these seconds.")
    first: int | None = option(None, "Take the first so many frames.")
    last: int | None = option(None, "Take the last so many frames.")
    start: float | None = option(None, "Where the span begins, in seconds.")
    end: float | None = option(None, "Where the span ends, in seconds (exclusive).")
    spacing: Literal["index", "time"] = option("index", "Space num_frames evenly by position or by time.")
    repeat: bool = option(False, "With fps, give one frame for every tick, even if it repeats.")
    tolerance: float | Literal["auto"] = option(0.0, "Seconds that a frame may move to a cheaper one.")
    select: Literal["even", "changes"] = option(
        "even", "Spend the frames evenly, or where the picture changes."
    )
    preset: PresetName | None = option(None, "Follow the frame and size rules of this model's processor.")
    max_visual_tokens: int | None = option(
        None, "Fit the count and size to this many of the preset's tokens."
    )

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        for name in ("num_frames", "max_frames", "first", "last", "max_visual_tokens"):
            check_int(name, getattr(self, name), maximum=_LARGEST)
        check_number("fps", self.fps)
        check_span(self.start, self.end)
        check_choice("spacing", self.spacing, ("index", "time"))
        check_choice("select", self.select, ("even", "changes"))
        check_choice("repeat", self.repeat, (False, True))
        if self.preset is not None:
            check_choice("preset", self.preset, get_args(PresetName))
        if self.tolerance is None or isinstance(self.tolerance, str):
            check_choice("tolerance, if not a number of seconds,", self.tolerance, ("auto",))
        else:
            check_number("tolerance", self.tolerance, allow_zero=True)
        for index in self._freeze("indices"):
            check_int("Each of indices", index, minimum=0, maximum=_LARGEST)
        for seconds in self._freeze("timestamps"):
            check_number("Each of timestamps", seconds, allow_zero=True)
        self._check_conflicts()

    @property
    def rule(self) -> str | None:
        """The name of the option that chooses the frames, if one was given."""
        return next((name for name in _RULES if getattr(self, name) is not None), None)

    @property
    def budget(self) -> int:
        """The most frames to take, where they are chosen by count."""
        count = self.num_frames or self.max_frames or DEFAULT_NUM_FRAMES
        return min(count, self.max_frames or count)

    def _freeze(self, name: str) -> tuple[Any, ...]:
        """Store a list, range, array or tensor as a tuple of plain numbers."""
        given = getattr(self, name)
        if given is None:
            return ()
        try:
            values = tuple(map(plain_number, given.tolist() if hasattr(given, "tolist") else given))
        except TypeError:
            values = ()
        if not values or isinstance(given, str | bytes) or any(value is None for value in values):
            raise InvalidRequest(f"{name} must be a list of at least one number, not {reprlib.repr(given)}.")
        object.__setattr__(self, name, values)
        return values

    def _check_conflicts(self) -> None:
        rules = [name for name in _RULES if getattr(self, name) is not None]
        if len(rules) > 1:
            advice = " To cap fps, use max_frames." if rules == ["num_frames", "fps"] else ""
            raise InvalidRequest(f"{' and '.join(rules)} each choose the frames; give only one.{advice}")
        rule = self.rule or "num_frames"
        spans = ("num_frames", "fps", "first", "last")
        for name, is_given, goes_with in (
            ("max_frames", self.max_frames is not None, ("num_frames", "fps")),
            ("spacing", self.spacing != "index", ("num_frames",)),
            ("select", self.select != "even", ("num_frames",)),
            ("repeat", self.repeat, ("fps",)),
            ("start", self.start is not None, spans),
            ("end", self.end is not None, spans),
            ("tolerance", self.tolerance != 0, ("num_frames", "fps", "indices", "timestamps")),
        ):
            if is_given and rule not in goes_with:
                raise InvalidRequest(f"{name} goes with {' or '.join(goes_with)}, not with {rule}.")
        if self.select == "changes" and (self.tolerance != 0 or self.spacing != "index"):
            raise InvalidRequest('select="changes" places the frames itself. Drop tolerance and spacing.')
        if self.max_visual_tokens and self.preset in (None, "vllm"):
            raise InvalidRequest(
                "max_visual_tokens needs a preset that names a model, such as qwen3-vl, to count tokens by."
            )


@dataclass(frozen=True, kw_only=True)
class Sizing:
    """What size the frames have. With no option, it is their displayed size."""

    width: int | None = option(None, "Width in pixels; alone, it keeps the shape.")
    height: int | None = option(None, "Height in pixels; alone, it keeps the shape.")
    fit: Literal["stretch", "crop", "pad"] = option("stretch", "How a picture meets a size of another shape.")
    max_pixels: int | None = option(None, "Shrink to at most this many pixels a frame, keeping the shape.")
    multiple_of: int | None = option(None, "Round both sides to a multiple of this patch size.")

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        for name in ("width", "height", "max_pixels", "multiple_of"):
            check_int(name, getattr(self, name), maximum=_LARGEST)
        check_choice("fit", self.fit, ("stretch", "crop", "pad"))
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


def check_span(start: float | None, end: float | None) -> None:
    check_number("start", start, allow_zero=True)
    check_number("end", end)
    if start is not None and end is not None and end <= start:
        raise InvalidRequest(f"end ({end}) must come after start ({start}).")
