"""A clip in the shapes that transformers and vLLM take. `Clip`'s methods are the way in."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from framewire.presets.inputs import MODEL_INPUTS, keeps_rate

if TYPE_CHECKING:
    from framewire.media import Clip, Pixels

_MILLISECONDS = 1000.0


def chat_content(clip: "Clip") -> list[dict[str, str]]:
    times = [f"{seconds:.2f} s" for seconds in clip.timestamps]
    video = {"type": "video"}
    if clip.form == "images":
        labelled = [(_text(f"\nFrame at {time}:"), {"type": "image"}) for time in times]
        return [*(part for pair in labelled for part in pair), _text("\n")]
    if clip.form == "listed":
        return [video, _text(f"The video's frames are at {', '.join(times)}.\n")]
    if times[0] != "0.00 s" and not MODEL_INPUTS[clip.preset].reads_times:
        return [video, _text(f"The video runs from {times[0]} to {times[-1]}.\n")]
    return [video]


def to_transformers(clip: "Clip") -> dict[str, Any]:
    # The settings are scoped to one modality, to leave the caller's other media alone where possible.
    if clip.form == "images":
        return {"images": clip.to_pil(), "images_kwargs": _no_resizing(clip)}
    frames, metadata = as_video(clip)
    settings = {"video_metadata": [metadata], "do_sample_frames": False, "input_data_format": "channels_last"}
    is_nested = (clip.preset or "").startswith("smolvlm") and _smolvlm_needs_nesting()
    videos = [[frames]] if is_nested else [frames]
    return {"videos": videos, "videos_kwargs": {**settings, **_no_resizing(clip)}}


def to_vllm(clip: "Clip") -> dict[str, Any]:
    if clip.form == "images":
        data, settings = {"image": clip.to_pil()}, {"images_kwargs": _no_resizing(clip)}
        return {"multi_modal_data": data, "mm_processor_kwargs": settings if _no_resizing(clip) else {}}
    frames, metadata = as_video(clip)
    return {
        "multi_modal_data": {"video": [(frames, {**metadata, "do_sample_frames": False})]},
        "mm_processor_kwargs": {"videos_kwargs": _no_resizing(clip)} if _no_resizing(clip) else {},
    }


def as_video(clip: "Clip") -> tuple["Pixels", dict[str, Any]]:
    """The frames, and the fields of transformers' `VideoMetadata` that give a model their true times."""
    info, frames = clip.info, clip.frames
    indices, fps, total = clip.indices, info.fps, info.num_frames
    if not keeps_rate(clip.timestamps, indices, fps):
        # Models take a time to be index / fps, so a variable rate is given as frames of a millisecond.
        fps, total = _MILLISECONDS, max(len(clip), round(info.duration * _MILLISECONDS))
        indices = np.rint(clip.timestamps * _MILLISECONDS).astype(np.int64)
    if clip.form == "doubled":
        frames, indices = frames.repeat(2, axis=0), indices.repeat(2)
    elif clip.form == "video" and len(clip) > 1 and _may_infer_gap(clip):
        total = _covered_frames(int(indices[-1] - indices[0]), len(clip), total)
    return frames, {
        "total_num_frames": total,
        "fps": fps,
        "width": info.width,
        "height": info.height,
        "duration": info.duration,
        "video_backend": "framewire",
        "frames_indices": indices.tolist(),
    }


@cache
def _smolvlm_needs_nesting() -> bool:
    """Before transformers 5.23, SmolVLM's processor takes only a list of videos for each prompt."""
    from importlib import metadata

    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version("transformers"))[:2])) < (5, 23)
    except metadata.PackageNotFoundError:
        return False


def _may_infer_gap(clip: "Clip") -> bool:
    """Whether the model may reckon times from the frame count. "vllm" gives a whole video as vLLM does."""
    is_whole = (clip.indices[0], clip.indices[-1]) == (0, clip.info.num_frames - 1)
    return not MODEL_INPUTS[clip.preset].reads_times and not (clip.preset == "vllm" and is_whole)


def _covered_frames(first_to_last: int, count: int, total: int) -> int:
    """Qwen2.5-VL takes the gap between frames to be total / count, which is wrong for part of a video."""
    gap = first_to_last / (count - 1)
    covers_all = abs(total / count - gap) * (count - 1) < 1
    return total if covers_all else max(1, round(gap * count))


def _no_resizing(clip: "Clip") -> dict[str, bool]:
    """A processor's own pixel limits would undo the size that was chosen, and with it the token count."""
    return {"do_resize": False} if MODEL_INPUTS[clip.preset].patch else {}


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
