"""A clip in the shapes that transformers and vLLM take. `Clip`'s methods are the way in."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from framewire._core.arrays import Indices, Pixels, Seconds, to_images, to_uint8
from framewire.errors import InvalidRequest
from framewire.presets.models import Form, Preset, VideoFacts, exact_seconds
from framewire.presets.processors.preset import ProcessorPreset, transformers_version
from framewire.sampling.labels import seconds_label
from framewire.sampling.timeline import keeps_rate

_MILLISECONDS = 1000.0
# From this version of transformers on, a processor is told which video each audio belongs to.
_AUDIO_BY_INDEX = (5, 23)
# The processors make no token of much less, and then fail.
_LEAST_AUDIO_SECONDS = 0.1


class AudioFacts(Protocol):
    """What is read of an `Audio`, whose module imports this one."""

    @property
    def samples(self) -> NDArray[np.float32]: ...
    @property
    def sample_rate(self) -> int: ...
    @property
    def start(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Handover:
    """`audio` is left out unless the preset's model takes it."""

    frames: Pixels
    timestamps: Seconds
    indices: Indices
    info: VideoFacts
    preset: Preset
    form: Form
    audio: AudioFacts | None = None

    @property
    def interleaves(self) -> bool:
        """Whether the audio goes between the frames. Otherwise any that the model takes follows them."""
        hearing = self.preset.hearing
        return self.audio is not None and hearing is not None and hearing.interleaves and self.form == "video"

    def chat_content(self) -> list[dict[str, str]]:
        if self.audio is None or self.preset.hearing is None or self.interleaves:
            return self._picture_content()
        start = self.audio.start
        end = start + self.audio.samples.shape[1] / self.audio.sample_rate
        span = _text(f"The audio runs from {seconds_label(start)} s to {seconds_label(end)} s.\n")
        return [*self._picture_content(), {"type": "audio"}, *([span] if start else [])]

    def to_transformers(self) -> dict[str, Any]:
        keywords = self._pictures_for_transformers()
        if (samples := self.samples()) is None:
            return keywords
        keywords["audio"] = [samples]
        if self.interleaves and () < transformers_version() < _AUDIO_BY_INDEX:
            keywords["videos_kwargs"]["use_audio_in_video"] = True
        elif self.interleaves:
            keywords |= {"load_audio_from_video": True, "audio_from_video_indices": [0]}
        return keywords

    def to_vllm(self) -> dict[str, Any]:
        request = self._pictures_for_vllm()
        if self.audio is None or (samples := self.samples()) is None:
            return request
        request["multi_modal_data"]["audio"] = [(samples, self.audio.sample_rate)]
        if self.interleaves:
            request["mm_processor_kwargs"]["use_audio_in_video"] = True
        if self.interleaves and (rate := self._rate()):
            # For Qwen2.5-Omni, an older vLLM orders the tokens by this, and takes their positions from fps.
            request["mm_processor_kwargs"]["second_per_grid_ts"] = [self.preset.fused / rate]
        return request

    def samples(self) -> NDArray[np.float32] | None:
        """The audio as the model takes it. Between the frames, it begins at the first one's instant."""
        audio, hearing = self.audio, self.preset.hearing
        if audio is None or hearing is None:
            return None
        if (len(audio.samples), audio.sample_rate) != (1, hearing.sample_rate):
            raise InvalidRequest(
                f"{self.preset} takes 1 channel at {hearing.sample_rate} Hz, not {len(audio.samples)} at "
                f"{audio.sample_rate} Hz. Read the clip with it as the preset."
            )
        early = round((self.timestamps[0] - audio.start) * audio.sample_rate) if self.interleaves else 0
        samples: NDArray[np.float32] = audio.samples[0, max(0, early) :]
        before = max(0, -early)
        after = max(0, round(_LEAST_AUDIO_SECONDS * audio.sample_rate) - before - len(samples))
        return np.pad(samples, (before, after)) if before or after else samples

    def _rate(self) -> float | None:
        """For a processor that takes the gap between frames from its `fps` keyword."""
        seconds = float(self.timestamps[-1] - self.timestamps[0])
        return (len(self.frames) - 1) / seconds if self.preset.takes_rate and seconds > 0 else None

    def _picture_content(self) -> list[dict[str, str]]:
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

    def _pictures_for_transformers(self) -> dict[str, Any]:
        # The settings are scoped to one modality, to leave the caller's other media alone where possible.
        if self.form == "images":
            return {"images": to_images(self.frames), "images_kwargs": self._no_resizing()}
        frames, metadata = self.as_video()
        settings = {
            "video_metadata": [metadata],
            "do_sample_frames": False,
            "input_data_format": "channels_last",
        }
        if rate := self._rate():
            settings["fps"] = rate
        if self.preset.is_bare:
            return {"videos": [frames], **settings, **self._no_resizing()}
        version = self.preset.nests_videos_before
        videos = [[frames]] if version and () < transformers_version() < version else [frames]
        return {"videos": videos, "videos_kwargs": {**settings, **self._no_resizing()}}

    def _pictures_for_vllm(self) -> dict[str, Any]:
        if self.form == "images":
            data, settings = {"image": to_images(self.frames)}, {"images_kwargs": self._no_resizing()}
            return {"multi_modal_data": data, "mm_processor_kwargs": settings if self._no_resizing() else {}}
        frames, metadata = self.as_video()
        scoped = {**self._no_resizing(), **({"fps": rate} if (rate := self._rate()) else {})}
        return {
            "multi_modal_data": {"video": [(frames, {**metadata, "do_sample_frames": False})]},
            "mm_processor_kwargs": {"videos_kwargs": scoped} if scoped else {},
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
