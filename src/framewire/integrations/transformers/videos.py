"""What stands in for a video processor during one call.

The full processor is given a name in place of each video. It merges its defaults with the caller's keywords,
and calls its video processor with the result. Only then is it known which frames it wants, at what size.
"""

import copy
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest
from framewire.integrations.notes import log_notes
from framewire.integrations.transformers.matching import settings_of, write_as
from framewire.integrations.transformers.messages import Media
from framewire.integrations.transformers.overrides import pixel_overrides, reading_overrides
from framewire.integrations.transformers.reading import SourceReader
from framewire.media import Clip, Report
from framewire.presets.models import exact_seconds
from framewire.presets.processors.loading import load_preset
from framewire.presets.processors.rules import LONG_VIDEO, VideoRules
from framewire.sampling.size import Size

_log = logging.getLogger("framewire")
# The keywords that say how the frames arrive and leave, and nothing of which frames or what size.
_OF_THE_CALL = ("video_metadata", "input_data_format", "do_sample_frames", "device")
_OF_THE_RESULT = ("return_tensors", "return_metadata")
# Models print times in tenths of a second or less finely.
_NOTICEABLE_SECONDS = 0.1


class _Video(NamedTuple):
    """Frames that have been chosen, with channels last, and their `VideoMetadata`."""

    frames: Any
    metadata: Any


class VideoStandIn:
    """`reports` has one entry for each video, in the order of the result. A repeated call reads nothing."""

    def __init__(
        self, processor: Any, media: Sequence[Media], reader: SourceReader, dtype: Any, threads: int | None
    ) -> None:
        self._processor, self._reader, self.tensor_type, self._threads = processor, reader, dtype, threads
        self._read: dict[str, tuple[list[_Video], bool]] = {}
        self._utils = import_extra("transformers.video_utils", extra="models")
        self._named = {f"video {number}": each for number, each in enumerate(media)}
        for name, each in self._named.items():
            each.put(name)
        self._reports: dict[Media, Report] = {}

    @property
    def reports(self) -> list[Report]:
        return list(self._reports.values())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name)

    def media_of(self, videos: Any) -> Iterator[Media]:
        if isinstance(videos, list | tuple):
            for each in videos:
                yield from self.media_of(each)
        elif isinstance(videos, str) and videos in self._named:
            yield self._named[videos]
        else:
            raise InvalidRequest("The processor was given a video that is in no message. Put it in one.")

    def __call__(self, videos: Any, **keywords: Any) -> Any:
        # A subclass may call once for each video, or again with other settings.
        if (call := repr((videos, keywords))) not in self._read:
            self._read[call] = self._read_videos(list(self.media_of(videos)), keywords)
        chosen, is_sized = self._read[call]
        ours = {"do_sample_frames": False, "input_data_format": "channels_last"}
        return self._process(chosen, {**keywords, **ours, **({"do_resize": False} if is_sized else {})})

    preprocess = __call__

    def _read_videos(self, media: Sequence[Media], keywords: Mapping[str, Any]) -> tuple[list[_Video], bool]:
        """The videos, and whether they have their final sizes."""
        settings = settings_of(self._processor, keywords)
        # A processor resizes all the videos of a call or none.
        is_sized = all(each.is_file or self._has_final_size(each, keywords) for each in media)
        clips: dict[Media, Clip] = {}
        if files := [each for each in media if each.is_file]:
            preset = _preset(self._processor, keywords)
            if not settings.get("do_resize"):
                preset = dataclasses.replace(preset, size=None, unlearned=None)
            elif own := pixel_overrides(self._processor):
                preset = dataclasses.replace(preset, size=None, unlearned=f"it has its own {own[0]}")
            elif not is_sized:
                preset = dataclasses.replace(preset, size=None, unlearned="another video has to be resized")
            read = self._reader.videos(
                [it.source for it in files], preset=preset, **_sampling(keywords, settings)
            )
            clips, is_sized = dict(zip(files, read, strict=True)), preset.skips_resizing
        lists = [each for each in media if each.is_list_of_files]
        clips |= zip(lists, self._reader.videos([each.source for each in lists], stride=1), strict=True)
        stated = keywords.get("video_metadata")
        stated = self._utils.make_batched_metadata(media, stated) if stated else [None] * len(media)
        pairs = zip(media, stated, strict=True)
        return [self._video(each, clips.get(each), metadata, settings) for each, metadata in pairs], is_sized

    def _has_final_size(self, media: Media, keywords: Mapping[str, Any]) -> bool:
        """A clip may have been sized for another model, which nothing would notice until the model runs."""
        # With patches, a budget may make it any size, and the processor refuses one that is off its grid.
        if not media.is_sized or settings_of(self._processor, keywords).get("patch_size"):
            return media.is_sized
        count, height, width, _ = media.source.shape
        rule = _preset(self._processor, keywords).size
        return rule is not None and rule(Size(width, height), count) == (width, height)

    def _video(self, media: Media, clip: Clip | None, stated: Any, settings: Mapping[str, Any]) -> _Video:
        utils = self._utils
        if media.clip is not None:
            self._reports[media] = media.clip.report
            return _Video(media.source, utils.VideoMetadata(**media.settings["video_metadata"][0]))
        if clip is not None and media.is_file:
            self._reports[media] = _report_of(clip, self._processor)
            log_notes(self._reports[media])
            return _Video(clip.frames, utils.VideoMetadata(**_metadata_of(clip)))
        self._reports[media] = Report() if clip is None else dataclasses.replace(clip.report, repairs=[])
        frames = self._channels_last(media.source, settings) if clip is None else clip.frames
        metadata = copy.copy(stated) or utils.make_batched_metadata([frames], None)[0]
        # transformers refuses to sample a list of files, which are frames that were chosen already.
        if clip is None and settings.get("do_sample_frames"):
            asked = {name: value for name, value in settings.items() if name not in _OF_THE_CALL}
            metadata.frames_indices = self._processor.sample_frames(metadata=metadata, **asked)
            frames = frames[metadata.frames_indices]
        return _Video(frames, metadata)

    def _channels_last(self, given: Any, settings: Mapping[str, Any]) -> Any:
        videos = self._utils.make_batched_videos([given] if isinstance(given, list | tuple) else given)
        if len(videos) != 1:
            raise InvalidRequest("A video's frames are an array of four axes, or a list of pictures.")
        infer = import_extra("transformers.image_utils", extra="models").infer_channel_dimension_format
        if (settings.get("input_data_format") or infer(videos[0])) == "channels_last":
            return videos[0]
        return videos[0].swapaxes(1, 2).swapaxes(2, 3)

    def _process(self, videos: Sequence[_Video], keywords: Mapping[str, Any]) -> Any:
        frames, metadata = [it.frames for it in videos], [it.metadata for it in videos]
        settings = settings_of(self._processor, keywords)
        if not settings.get("do_resize"):
            values = sum(int(np.prod(each.shape)) for each in frames)
            self._reader.limits.check_output_bytes(values * self.tensor_type.itemsize)
        tensors = write_as(self._processor, frames, keywords, self.tensor_type, self._threads)
        if tensors is None:
            _log.debug("Normalising is left to %s", type(self._processor).__name__)
            return self._processor(frames, **{**keywords, "video_metadata": metadata})
        extra = {"video_metadata": metadata} if settings.get("return_metadata") else {}
        return import_extra("transformers", extra="models").BatchFeature({**tensors, **extra})


def _preset(processor: Any, keywords: Mapping[str, Any]) -> Any:
    """The processor's rules in a call with these keywords."""
    asked = {name: it for name, it in keywords.items() if name not in (*_OF_THE_CALL, *_OF_THE_RESULT)}
    # Whether its size can be learned may depend on them, but not on a count or a rate.
    configured = copy.copy(processor)
    vars(configured).update({name: asked[name] for name in asked.keys() - {"fps", "num_frames", "do_resize"}})
    preset = load_preset(configured)
    # Some go by an attribute and ignore the keyword of that name, so it is the original that is asked.
    rules = VideoRules(preset.name, processor, asked)
    if asked.get("fps") and asked.get("num_frames") and rules.sample(LONG_VIDEO, {}) is None:
        raise InvalidRequest(f"{preset.name} takes fps or num_frames, not both. Give only one.")
    size = rules.size if preset.size else None
    return dataclasses.replace(preset, frames=rules.frames, notes=rules.notes, size=size)


def _sampling(keywords: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    if not settings.get("do_sample_frames"):
        return {"stride": 1}
    given = {name: keywords[name] for name in ("fps", "num_frames") if keywords.get(name) is not None}
    # The rules have both. One that is also named here displaces the processor's default for the other.
    return given if len(given) == 1 else {}


def _metadata_of(clip: Clip) -> dict[str, Any]:
    """As transformers' own reader states it."""
    info = clip.info
    duration = exact_seconds(info.num_frames, info.fps, info.duration)
    return {
        "total_num_frames": info.num_frames,
        "fps": info.num_frames / duration if duration > 0 else info.fps,
        "width": info.width,
        "height": info.height,
        "duration": duration,
        "video_backend": "framewire",
        "frames_indices": clip.indices.tolist(),
    }


def _report_of(clip: Clip, processor: Any) -> Report:
    notes = [clip.report.fallback]
    if (error := np.abs(clip.timestamps - clip.indices / clip.info.fps).max()) >= _NOTICEABLE_SECONDS:
        notes.append(
            f"the frame rate varies, so the processor's times are up to {error:.1f} s off. "
            "Put a Clip in the message to give the true ones"
        )
    if unused := reading_overrides(processor):
        notes.append(f"framewire read the video, so {type(processor).__name__}'s own {unused[0]} did not run")
    return dataclasses.replace(clip.report, fallback="; ".join(filter(None, notes)) or None)
