"""Which of our layouts is a video processor's, if any.

Nothing is known by a model's name. A layout is used only after it has given the processor's own result, bit
for bit, for a small batch with every byte value in every channel. Each class and setting is tried once.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from framewire._core.arrays import Pixels
from framewire._core.cpus import fair_threads, working
from framewire._core.extras import import_extra
from framewire.integrations.transformers.layouts import Normaliser, Patches, Planes, Shape, TensorLayout
from framewire.integrations.transformers.overrides import pixel_overrides
from framewire.integrations.transformers.reading import in_threads

# These differ from call to call, and say nothing once frames are chosen and sized.
_NOT_OF_PIXELS = ("video_metadata", "return_metadata", "fps", "num_frames")
_MOST_KEPT = 64
_matched: dict[tuple[type[Any], str], TensorLayout | None] = {}


def settings_of(processor: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """What a video processor goes by in a call with these keywords."""
    return {name: getattr(processor, name, None) for name in processor.valid_kwargs.__annotations__} | {
        **keywords
    }


def write_as(
    processor: Any, videos: Sequence[Any], keywords: Mapping[str, Any], dtype: Any, threads: int | None
) -> dict[str, Any] | None:
    """What the processor gives for frames that are chosen and sized. None where that is not known."""
    settings = settings_of(processor, keywords)
    is_on_cpu = str(settings.get("device") or "cpu") == "cpu"
    if (
        settings.get("do_resize")
        or not is_on_cpu
        or not all(map(_is_rgb, videos))
        or pixel_overrides(processor)
    ):
        return None
    layout = _layout_of(processor, {name: it for name, it in keywords.items() if name not in _NOT_OF_PIXELS})
    if layout is None or not layout.takes([video.shape[:3] for video in videos]):
        return None
    tensors, tasks = layout.prepare(videos, Normaliser.of(settings, dtype))
    with working():
        in_threads(tasks, fair_threads(threads))
    return tensors


def _is_rgb(video: Any) -> bool:
    return (
        isinstance(video, np.ndarray)
        and video.dtype == np.uint8
        and video.shape[3:] == (3,)
        and video.size > 0
    )


def _layout_of(processor: Any, keywords: Mapping[str, Any]) -> TensorLayout | None:
    settings = settings_of(processor, keywords)
    key = type(processor), repr((vars(processor), settings))
    try:
        return _matched[key]
    except KeyError:
        pass
    found = next((it for it in _candidates(settings) if _is_equal(it, processor, keywords)), None)
    if len(_matched) >= _MOST_KEPT:
        _matched.clear()
    _matched[key] = found
    return found


def _candidates(settings: Mapping[str, Any]) -> Iterator[TensorLayout]:
    grid = [settings.get(name) for name in ("patch_size", "merge_size", "temporal_patch_size")]
    if all(isinstance(each, int) for each in grid):
        yield Patches(*map(int, grid))  # type: ignore[arg-type]
        return
    crop = None
    if settings.get("do_center_crop"):
        size = import_extra("transformers.image_processing_utils", extra="models").get_size_dict
        with suppress(Exception):
            sides = size(settings["crop_size"])
            crop = sides["height"], sides["width"]
    yield Planes("pixel_values_videos", crop)
    yield Planes("pixel_values", crop, "pixel_attention_mask" if settings.get("do_pad") else None)


def _is_equal(layout: TensorLayout, processor: Any, keywords: Mapping[str, Any]) -> bool:
    torch = import_extra("torch", extra="models")
    # A processor may fail in any way on a batch that it was not written for.
    with suppress(Exception):
        videos = [_noise(shape) for shape in layout.trial_shapes()]
        metadata = [
            {"total_num_frames": len(it), "fps": 1.0, "frames_indices": list(range(len(it)))} for it in videos
        ]
        theirs = processor(videos, **keywords, video_metadata=metadata, return_metadata=False)
        ours, tasks = layout.prepare(videos, Normaliser.of(settings_of(processor, keywords), torch.float32))
        in_threads(tasks, 1)
        return list(ours) == list(theirs) and all(
            it.dtype == theirs[name].dtype and torch.equal(it, theirs[name]) for name, it in ours.items()
        )
    return False


def _noise(shape: Shape) -> Pixels:
    """Each channel goes through all the values many times, in an order of its own."""
    levels = np.arange(np.prod(shape)).astype(np.uint8)[:, None].repeat(3, axis=1)
    return np.random.default_rng(shape).permuted(levels, axis=0).reshape(*shape, 3)
