"""From a preset, a token budget and the other options to one count and one size."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from framewire._core.arrays import Indices
from framewire.errors import InvalidRequest
from framewire.limits import Limits
from framewire.presets.models import (
    Form,
    VideoFacts,
    form_of,
    patch_size,
    preset_frames,
    preset_notes,
    rules_of,
)
from framewire.presets.processors.preset import ProcessorPreset
from framewire.sampling.frames import choose_frames
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.size import Size, output_size
from framewire.sampling.timeline import Timeline, keeps_rate

# A budget shrinks frames to this many tokens before it drops any. It is the least that qwen-vl-utils allows.
_LEGIBLE_TOKENS = 128
# A budget too small for this many legible frames shrinks them further: fewer would hardly be a video.
_FEWEST_FRAMES = 4


class Recipe(NamedTuple):
    """A request in which nothing is left to work out."""

    sampling: Sampling
    size: Size
    fit: str


def pick_frames(timeline: Timeline, sampling: Sampling, limits: Limits, fps: float | None = None) -> Indices:
    """The frames that `sampling` names, by its preset's rule and the stated `fps` if that applies."""
    if _is_for_preset(sampling):
        return preset_frames(timeline, sampling, fps or len(timeline) / timeline.duration)
    return choose_frames(timeline, sampling, limits)


def _is_for_preset(sampling: Sampling) -> bool:
    # Options that no processor has keep their own meaning.
    is_plain = sampling.select == "even" and sampling.spacing == "index" and not sampling.repeat
    return sampling.preset is not None and sampling.rule in (None, "num_frames", "fps") and is_plain


def notes_of(timeline: Timeline, sampling: Sampling, fps: float) -> list[str]:
    """What the report is to say of a recipe's preset."""
    notes = list(preset_notes(timeline, sampling, fps)) if _is_for_preset(sampling) else []
    if reason := rules_of(sampling.preset).unlearned:
        notes.append(f"Resizing is left to {sampling.preset}, with no token count, since {reason}")
    return notes


def follow_preset(
    timeline: Timeline,
    info: VideoFacts,
    sampling: Sampling,
    sizing: Sizing,
    choose: Callable[[Sampling], Indices],
) -> Recipe:
    """`choose` gives the frames that a sampling means. It is never asked to look at the pictures.

    `info` has the size of the cropped region, and `sizing` has neither `crop` nor `short_side`.
    """
    fitter = _Fitter(Size(info.width, info.height), sampling, sizing)
    if (
        sampling.rule is None
        and not sampling.pad
        and (sampling.select != "even" or sampling.spacing == "time")
    ):
        sampling = replace(sampling, num_frames=len(preset_frames(timeline, sampling, info.fps)))
    uneven = rules_of(sampling.preset).uneven
    if sampling.select != "even":
        count = min(sampling.budget, len(timeline.span(sampling.start, sampling.end)))
        return fitter.fit(sampling, max(count, sampling.padded_count), uneven)

    def as_plain_video(asked: Sampling, picks: Indices) -> Sampling | None:
        times = timeline.times[picks]
        # A processor's own choice goes to it as it is, even if that ends in a repeated or an extra frame.
        if (
            isinstance(asked.preset, ProcessorPreset)
            and _is_for_preset(asked)
            and keeps_rate(times, picks, info.fps)
            and np.array_equal(picks, preset_frames(timeline, asked, info.fps))
        ):
            is_whole = len(timeline.span(asked.start, asked.end)) == len(timeline)
            return replace(asked, preset=replace(asked.preset, own_frames="whole" if is_whole else "part"))
        return asked if form_of(asked.preset, times, picks, info.fps) == "video" else None

    picks = choose(sampling)
    if plain := as_plain_video(sampling, picks):
        recipe = fitter.fit(sampling, len(picks), "video")
        if recipe.sampling != sampling:
            plain = as_plain_video(recipe.sampling, choose(recipe.sampling))
        if plain:
            return recipe._replace(sampling=plain)
    # No form costs more than the uneven one, so this fits however the frames then fall.
    return fitter.fit(sampling, len(picks), uneven)


def size_for(displayed: Size, sampling: Sampling, sizing: Sizing, count: int) -> Recipe:
    """For `count` frames whose times are not known yet. `sizing` is as in `follow_preset`."""
    return _Fitter(displayed, sampling, sizing).fit(sampling, count, rules_of(sampling.preset).uneven)


class _Fitter:
    def __init__(self, displayed: Size, sampling: Sampling, sizing: Sizing) -> None:
        self._displayed, self._sizing, self._name = displayed, sizing, sampling.preset
        self._preset = rules_of(sampling.preset)
        self._budget = sampling.max_visual_tokens
        if self._budget and not (self._preset.patch or self._preset.frame_tokens):
            raise InvalidRequest(
                f"max_visual_tokens cannot be met with {self._name}, since "
                f"{self._preset.unlearned or 'it has no tokenizer'}. Give max_frames instead."
            )
        self._may_thin = sampling.rule in (None, "fps", "stride") and not sampling.pad
        self._may_shrink = bool(self._preset.patch) and not (sizing.width or sizing.height)

    def fit(self, sampling: Sampling, count: int, form: Form) -> Recipe:
        size = self._size(count, form)
        if self._budget and self._tokens(count, size, form) > self._budget:
            affordable = self._affordable_count(self._budget, count, form) if self._may_thin else count
            if affordable < count:
                sampling, count = replace(sampling, max_frames=affordable), affordable
            size = self._affordable_size(self._budget, count, form)
        usual = "crop" if size == self._preset.crops_to else self._preset.fit
        return Recipe(sampling, size, usual if self._sizing.fit == "stretch" else self._sizing.fit)

    def _affordable_count(self, budget: int, count: int, form: Form) -> int:
        group = self._preset.frames_a_group(form)
        extra = self._preset.extra_tokens
        each, budget = self._tokens(1, self._size(count, form), form) - extra, max(1, budget - extra)
        if not self._may_shrink:
            return min(count, max(1, budget // each) * group)
        legible = budget // min(each, _LEGIBLE_TOKENS) * group
        return min(count, max(legible, _FEWEST_FRAMES), budget * group)

    def _affordable_size(self, budget: int, count: int, form: Form) -> Size:
        size = self._size(count, form)
        if self._may_shrink and self._preset.patch:
            groups = -(-count // self._preset.frames_a_group(form))
            size = self._within(
                size, max(1, (budget - self._preset.extra_tokens) // groups) * self._preset.patch**2
            )
        needed = self._tokens(count, size, form)
        if needed > budget:
            advice = ", or ask for fewer frames" if count > 1 and not self._may_thin else ""
            raise InvalidRequest(
                f"max_visual_tokens is {budget}, but {self._name} spends {needed} on {count} "
                f"frame{'s' * (count > 1)} of {size.width}x{size.height}. Raise it{advice}."
            )
        return size

    def _tokens(self, count: int, size: Size, form: Form) -> int:
        return self._preset.tokens(count, *size, form) or 0

    def _size(self, count: int, form: Form) -> Size:
        """The size before any budget."""
        sizing, patch = self._sizing, self._preset.patch
        if self._preset.size is None:
            return output_size(self._displayed, sizing)
        size = self._preset.size(self._displayed, count * 2 if form == "doubled" else count)
        if patch is None:
            if self._preset.crops_to and (sizing.fit != "stretch" or output_size(size, sizing) != size):
                # The caller has a say only if the processor is left nothing to crop.
                size = self._preset.crops_to
            if output_size(size, sizing) != size:
                raise InvalidRequest(
                    f"{self._name} takes frames of {size.width}x{size.height} only. "
                    "Drop the size options, or the preset."
                )
            return size
        self._check_patches(patch)
        if sizing.width or sizing.height:
            return output_size(self._displayed, replace(sizing, multiple_of=patch))
        return self._within(size, sizing.max_pixels) if sizing.max_pixels else size

    def _check_patches(self, patch: int) -> None:
        sizing = self._sizing
        is_off_grid = sizing.width and sizing.height and (sizing.width % patch or sizing.height % patch)
        if (
            is_off_grid
            or sizing.multiple_of not in (None, patch)
            or (sizing.max_pixels or patch**2) < patch**2
        ):
            raise InvalidRequest(
                f"{self._name} takes frames in whole patches of {patch}x{patch}, which the size options "
                "rule out. Give only one of width and height, or no size."
            )

    def _within(self, size: Size, max_pixels: int) -> Size:
        patch = self._preset.patch or 1
        if size.width * size.height > max_pixels:
            size = patch_size(self._displayed, patch, 1, max_pixels)
        if size.width * size.height > max_pixels:
            # Qwen's rule overshoots where the short side is held at one patch.
            size = output_size(self._displayed, Sizing(max_pixels=max_pixels, multiple_of=patch))
        return size
