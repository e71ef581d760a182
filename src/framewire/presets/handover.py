"""A clip in the shapes that transformers and vLLM take. `Clip`'s methods are the way in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from framewire._core.arrays import Indices, Pixels, Seconds, to_images, to_uint8
from framewire.presets.models import Form, Preset, VideoFacts, exact_seconds
from framewire.presets.processors.preset import ProcessorPreset, transformers_version
from framewire.sampling.labels import seconds_label
from framewire.sampling.timeline import keeps_rate

_MILLISECONDS = 1000.0


@dataclass(frozen=True, eq=False)
class Handover:
    frames: Pixels
    timestamps: Seconds
    indices: Indices
    info: VideoFacts
    preset: Preset
    form: Form

    def chat_content(self) -> list[dict[str, str]]:
        times = [f"{seconds_label(seconds)} s" for seconds in self.timestamps]
        video = {"type": "video"}
        if self.form == "images":
            labelled = [(_text(f"\nFrame at {time}:"), {"type": "image"}) for time in times]
            return [*(part for pair in labelled for part in pair), _text("\n")]
        if self.form == "listed":
            return [video, _text(f"The video's frames are at {', '.join(times)}.\n")]
        if times[0] != "0.00 s" and not self.preset.reads_times and self.preset.own_frames != "whole":
            return [video, _text(f"The video runs from {times[0]} to {times[-1]}.\n")]
        return [video]

    def to_transformers(self) -> dict[str, Any]:
        # The settings are scoped to one modality, to leave the caller's other media alone where possible.
        if self.form == "images":
            return {"images": to_images(self.frames), "images_kwargs": self._no_resizing()}
        frames, metadata = self.as_video()
        settings = {
            "video_metadata": [metadata],
            "do_sample_frames": False,
            "input_data_format": "channels_last",
        }
        if self.preset.takes_rate and (seconds := float(self.timestamps[-1] - self.timestamps[0])) > 0:
            settings["fps"] = (len(frames) - 1) / seconds
        if self.preset.is_bare:
            return {"videos": [frames], **settings, **self._no_resizing()}
        version = self.preset.nests_videos_before
        videos = [[frames]] if version and () < transformers_version() < version else [frames]
        return {"videos": videos, "videos_kwargs": {**settings, **self._no_resizing()}}

    def to_vllm(self) -> dict[str, Any]:
        if self.form == "images":
            data, settings = {"image": to_images(self.frames)}, {"images_kwargs": self._no_resizing()}
            return {"multi_modal_data": data, "mm_processor_kwargs": settings if self._no_resizing() else {}}
        frames, metadata = self.as_video()
        return {
            "multi_modal_data": {"video": [(frames, {**metadata, "do_sample_frames": False})]},
            "mm_processor_kwargs": {"videos_kwargs": self._no_resizing()} if self._no_resizing() else {},
        }

    def as_video(self) -> tuple[Pixels, dict[str, Any]]:
        """The frames, and the fields of transformers' `VideoMetadata` that give a model their true times."""
        info, frames = self.info, to_uint8(self.frames)
        indices, fps, total = self.indices, info.fps, info.num_frames
        duration = info.duration
        if isinstance(self.preset, ProcessorPreset) and duration > 0:
            # As transformers' reader has them, for the processors that cut a time to whole seconds.
            duration = exact_seconds(total, fps, duration)
            fps = total / duration if keeps_rate(self.timestamps, indices, total / duration) else fps
        if not keeps_rate(self.timestamps, indices, fps):
            # Models take a time to be index / fps, so a variable rate is given as frames of a millisecond.
            fps, total = _MILLISECONDS, max(len(self.frames), round(info.duration * _MILLISECONDS))
            indices = np.rint(self.timestamps * _MILLISECONDS).astype(np.int64)
        if self.form == "doubled":
            frames, indices = frames.repeat(2, axis=0), indices.repeat(2)
        elif self.form == "video" and len(self.frames) > 1 and not self.preset.reads_times:
            covered = _covered_frames(int(indices[-1] - indices[0]), len(self.frames), total)
            # An unnamed model may be one that infers the gap, but is never told of frames that do not exist.
            total = covered if self.preset.infers_gap else min(covered, total)
        return frames, {
            "total_num_frames": total,
            "fps": fps,
            "width": info.width,
            "height": info.height,
            "duration": duration,
            "video_backend": "framewire",
            "frames_indices": indices.tolist(),
        }

    def _no_resizing(self) -> dict[str, bool]:
        return {"do_resize": False} if self.preset.skips_resizing else {}


def _covered_frames(first_to_last: int, count: int, total: int) -> int:
    """Qwen2.5-VL takes the gap between frames to be total / count, which is wrong for part of a video."""
    gap = first_to_last / (count - 1)
    covers_all = abs(total / count - gap) * (count - 1) < 1
    return total if covers_all else max(1, round(gap * count))


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
