"""What a processor does with any video, found by trying it on a few small ones.

A size is kept only if frames of that size, with resizing off, give what the processor gives by itself. A
token rule is kept only if it predicts every trial. Otherwise the processor gets frames at their own size.
"""

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from framewire._core.arrays import Pixels, to_images
from framewire.presets.models import Form
from framewire.presets.processors.hearing import hearing_of
from framewire.presets.processors.preset import ProcessorPreset, transformers_version
from framewire.presets.processors.rules import VideoRules
from framewire.sampling.size import Size

# No side is a multiple of a usual patch. Only the small ones are tried with pixels.
_WIDE, _TALL, _LARGE = Size(150, 101), Size(87, 205), Size(1917, 1083)
_COUNT = 4
_MOST_FUSED = 4
# Of the values' range. Two ways to resize a gradient differ by far less.
_SAME_PIXELS = 0.02
_OUR_SETTINGS = ("do_sample_frames", "video_metadata", "input_data_format", "return_tensors")


class _Unlearned(Exception):
    """Says why, as the end of a sentence."""


def video_processor_of(processor: Any) -> Any:
    """None if it has none."""
    videos = getattr(processor, "video_processor", processor)
    return videos if hasattr(videos, "sample_frames") else None


def learn(processor: Any, name: str, key: str) -> ProcessorPreset:
    trials = _Trials(processor)
    rules = VideoRules(name, copy.deepcopy(video_processor_of(processor)), trials.settings)
    preset = ProcessorPreset(
        name=name,
        key=key,
        frames=rules.frames,
        notes=rules.notes,
        fused=rules.setting("temporal_patch_size") or 1,
        is_bare=trials.is_bare,
        hearing=None if trials.is_bare else hearing_of(processor),
        nests_videos_before=_next_version() if trials.nests else (),
    )
    try:
        _check_size(rules, trials)
        sized = replace(preset, size=rules.size, crops_to=_crop_size(rules))
        preset = sized if trials.is_bare else _with_tokens(sized, rules, trials)
    except _Unlearned as reason:
        preset = replace(preset, unlearned=str(reason))
    except Exception as exc:
        # A processor may fail in any way on what it was not written for, such as a tensor with no data.
        preset = replace(preset, unlearned=f"a trial of it ended in {type(exc).__name__}")
    if trials.is_bare:
        return replace(preset, uneven="video")
    with suppress(Exception):
        preset = _with_times(preset, rules, trials)
    return replace(preset, uneven=_uneven_form(preset, rules, trials))


def _next_version() -> tuple[int, ...]:
    major, minor = transformers_version()
    return major, minor + 1


class _Trials:
    """Runs a processor on made-up clips."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self.is_bare = not isinstance(getattr(processor, "video_token", None), str)
        self.settings: Mapping[str, Any] = {}
        self.nests = False
        if not self.is_bare:
            self._find_settings()

    def _find_settings(self) -> None:
        """A full processor has defaults of its own for its video processor, which show in a call."""

        def record(videos: Any, **keywords: Any) -> Any:
            self.settings = {name: it for name, it in keywords.items() if name not in _OUR_SETTINGS}
            return original.video_processor.preprocess(videos, **keywords)

        original = self._processor
        self._processor = copy.copy(original)
        self._processor.video_processor = copy.copy(original.video_processor)
        self._processor.video_processor.preprocess = record
        if not self._runs():
            self.nests = True
            self.nests = self._runs()
        self._processor = original

    def _runs(self) -> bool:
        with suppress(Exception):
            return bool(self.run(_gradient(_WIDE, 2), resizes=True))
        return False

    def run(
        self,
        frames: Pixels,
        *,
        resizes: bool = False,
        gap: int = 1,
        total: int = 100,
        fps: float | None = None,
    ) -> dict[str, Any]:
        indices = [gap * (number + 1) for number in range(len(frames))]
        metadata = {"total_num_frames": total, "fps": 1.0, "duration": 100.0, "frames_indices": indices}
        settings = {
            "video_metadata": [metadata],
            "do_sample_frames": False,
            "input_data_format": "channels_last",
            **({} if resizes else {"do_resize": False}),
            **({"fps": fps} if fps else {}),
        }
        if self.is_bare:
            return _arrays(video_processor_of(self._processor)([frames], return_tensors="pt", **settings))
        videos, text = [[frames]] if self.nests else [frames], self._processor.video_token
        return _arrays(self._processor(text=text, videos=videos, videos_kwargs=settings, return_tensors="pt"))

    def video_tokens(self, frames: Pixels) -> int:
        return self._visual_tokens(self.run(frames)["input_ids"][0])

    def image_tokens(self, frames: Pixels) -> int:
        text, settings = self._processor.image_token * len(frames), {"do_resize": False}
        inputs = self._processor(text=text, images=to_images(frames), images_kwargs=settings)
        return self._visual_tokens(np.asarray(inputs["input_ids"][0]))

    def _visual_tokens(self, ids: Any) -> int:
        marks = [getattr(self._processor, f"{kind}_token_id", None) for kind in ("video", "image")]
        if count := int(np.isin(ids, [mark for mark in marks if mark is not None]).sum()):
            return count
        # It writes another token for its patches, and nothing else repeats so often.
        return int((ids == np.bincount(ids[1:][ids[1:] == ids[:-1]]).argmax()).sum())


def _check_size(rules: VideoRules, trials: _Trials) -> None:
    for displayed, count in ((_WIDE, _COUNT), (_TALL, 2), (_LARGE, 64)):
        steps, shape = rules.trace(displayed, count)
        if any(after != before for (_, after), (before, _) in pairwise([(displayed, displayed), *steps])):
            raise _Unlearned("it takes a frame at several sizes")
        if rules.trace(rules.size(displayed, count), count, resizes=False)[1] != shape:
            raise _Unlearned("it does more than resize")
    theirs = trials.run(_gradient(_WIDE, _COUNT), resizes=True)
    if not _agree(theirs, trials.run(_gradient(rules.size(_WIDE, _COUNT), _COUNT))):
        raise _Unlearned("it does more than resize")


def _crop_size(rules: VideoRules) -> Size | None:
    shape = rules.trace(_WIDE, _COUNT)[1]
    size = Size(shape[-1], shape[-2])
    is_fixed = rules.trace(_TALL, _COUNT)[1] == shape and size != rules.size(_WIDE, _COUNT)
    return size if is_fixed and rules.trace(size, _COUNT, resizes=False)[1] == shape else None


def _with_tokens(preset: ProcessorPreset, rules: VideoRules, trials: _Trials) -> ProcessorPreset:
    wide, tall = rules.size(_WIDE, _COUNT), rules.size(_TALL, 2)
    # Still and moving pictures, since some drop the patches that do not change.
    clips = [_gradient(wide, _COUNT), _noise(wide, _COUNT + 1), _noise(tall, 2)]
    seen = {(len(clip), Size(*clip.shape[2:0:-1])): trials.video_tokens(clip) for clip in clips}
    fewer, more, _ = seen.values()

    def predicts(guess: ProcessorPreset) -> bool:
        return all(guess.tokens(count, *size, "video") == tokens for (count, size), tokens in seen.items())

    for fused in range(1, _MOST_FUSED + 1):
        # One more frame begins a new group, if the groups are of this many.
        each = more - fewer
        extra = fewer - _COUNT // fused * each
        if _COUNT % fused or not 0 <= extra < each:
            continue
        guess = replace(preset, fused=fused, extra_tokens=extra)
        patch = math.isqrt(wide.width * wide.height // each)
        if wide != tall and predicts(on_grid := replace(guess, patch=patch)):
            other = Size(5 * patch, 3 * patch)
            is_whole = not any(side % patch for side in (*wide, *tall, *rules.size(_LARGE, 64)))
            if is_whole and trials.video_tokens(_noise(other, 2)) == on_grid.tokens(2, *other, "video"):
                return on_grid
        shapes = {rules.trace(displayed, _COUNT)[1] for displayed in (_WIDE, _TALL, _LARGE)}
        if len(shapes) == 1 and predicts(fixed := replace(guess, frame_tokens=each)):
            return fixed
    raise _Unlearned("its tokens do not follow from the count and size of the frames")


def _with_times(preset: ProcessorPreset, rules: VideoRules, trials: _Trials) -> ProcessorPreset:
    is_sized = preset.size is not None
    frames = _gradient(rules.size(_WIDE, _COUNT) if is_sized else _WIDE, _COUNT)
    run = partial(trials.run, frames, resizes=not is_sized)
    usual = run()
    return replace(
        preset,
        reads_times=not _agree(usual, run(gap=15)),
        infers_gap=not _agree(usual, run(total=400)),
        takes_rate=not _agree(usual, run(fps=7.0)),
    )


def _uneven_form(preset: ProcessorPreset, rules: VideoRules, trials: _Trials) -> Form:
    if preset.reads_times and preset.fused <= 2:
        return "video" if preset.fused == 1 else "doubled"
    # Most tile an image, at many times the tokens of a frame.
    with suppress(Exception):
        size = rules.size(_WIDE, _COUNT)
        if preset.patch and trials.image_tokens(_noise(size, 2)) == preset.tokens(2, *size, "images"):
            return "images"
    return "listed"


def _gradient(size: Size, count: int) -> Pixels:
    """The same picture at any size."""
    across, down = np.meshgrid(*((np.arange(side) + 0.5) / side * 255 for side in size))
    picture = np.stack([across, down, 255 - across], axis=-1).astype(np.uint8)
    return np.repeat(picture[None], count, axis=0)


def _noise(size: Size, count: int) -> Pixels:
    return np.random.default_rng(0).integers(0, 256, (count, size.height, size.width, 3), np.uint8)


def _arrays(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.cpu().numpy() for name, value in inputs.items() if hasattr(value, "numpy")}


def _agree(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    def is_same(name: str, one: Any, other: Any) -> bool:
        if one.shape == other.shape and name.startswith("pixel_values"):
            return bool(np.abs(one.astype(np.float32) - other).mean() <= _SAME_PIXELS * np.ptp(one))
        return np.array_equal(one, other)

    return first.keys() == second.keys() and all(is_same(name, first[name], second[name]) for name in first)
