"""`process_vision_info` of qwen-vl-utils 0.0.14, and `process_mm_info` of qwen-omni-utils 0.0.9.

They follow those packages' rules, which are not the processors'.
"""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framewire._core.checks import Count, NonNegative, Positive, checked
from framewire._core.cpus import working
from framewire._core.extras import import_extra
from framewire.decode.audio.soundtrack import Soundtrack
from framewire.decode.calls import load_audio, load_image
from framewire.decode.context import start_read
from framewire.decode.options import PROBE, SoundOptions
from framewire.decode.video.opening import opened
from framewire.decode.video.reading import open_reader
from framewire.decode.video.selection import select_frames
from framewire.errors import InvalidRequest
from framewire.integrations.notes import log_notes
from framewire.limits import Limits
from framewire.media import Audio, Indices, VideoInfo
from framewire.presets.models import QWEN_FPS, QWEN_MAX_FRAMES, QWEN_MIN_FRAMES, patch_size
from framewire.sampling.options import Sampling
from framewire.sampling.size import Size
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache

__all__ = ["process_mm_info", "process_vision_info"]

Part = Mapping[str, Any]

_IMAGE_TOKENS, _FRAME_TOKENS = (4, 16384), (128, 768)
_MAX_ASPECT = 200
_MEDIA = ("image", "image_url", "video")
_POSITIVE = ("fps", "nframes", "max_frames", "sample_fps", "raw_fps", "max_pixels", "total_pixels")
_EXACT_SIZE = ("resized_width", "resized_height")
_SAMPLE_RATE = 16_000
_AUDIO = ("audio", "audio_url")
_NO_AUDIO = "use_audio_in_video is true, but {} has no audio. Give False, or a video that has some."


class _SampledVideo(NamedTuple):
    """`rate` is that at which the frames were sampled."""

    frames: Any
    metadata: dict[str, Any]
    rate: float
    audio: NDArray[np.float32] | None = None


def process_vision_info(
    conversations: Sequence[Any],
    return_video_kwargs: bool = False,
    return_video_metadata: bool = False,
    image_patch_size: int = 14,
    *,
    access: Access | None = None,
    limits: Limits | None = None,
    cache: Cache | None = None,
    threads: int | None = None,
) -> tuple[Any, ...]:
    """The images and videos in one conversation or a list of them, ready for a Qwen processor.

    Gives (images, videos), and the processor's video keywords too on request. `access` is
    `Access.untrusted()` by default, so local paths need `Access.trusted()` or `allow_folders`.
    """
    reader = _PartReader(image_patch_size, access, limits, cache, threads)
    parts = list(_media_parts(conversations, with_audio=False))
    return _read(reader, parts, False, return_video_kwargs, return_video_metadata)[1:]


def process_mm_info(
    conversations: Sequence[Any],
    use_audio_in_video: bool,
    return_video_kwargs: bool = False,
    return_video_metadata: bool = False,
    image_patch_size: int = 14,
    *,
    access: Access | None = None,
    limits: Limits | None = None,
    cache: Cache | None = None,
    threads: int | None = None,
) -> tuple[Any, ...]:
    """The audio, images and videos in one conversation or a list of them, ready for a Qwen Omni processor.

    Gives (audios, images, videos), and the processor's video keywords too on request. Each audio is one
    channel at 16 kHz. With `use_audio_in_video`, each video's is among them, from the same download as its
    frames. `access` is `Access.untrusted()` by default, so local paths need `Access.trusted()` or
    `allow_folders`.
    """
    reader = _PartReader(image_patch_size, access, limits, cache, threads)
    parts = list(_media_parts(conversations, with_audio=True))
    return _read(reader, parts, bool(use_audio_in_video), return_video_kwargs, return_video_metadata)


def _read(
    reader: "_PartReader", parts: list[Part], video_audio: bool, with_keywords: bool, with_metadata: bool
) -> tuple[Any, ...]:
    audios, images, videos, rates = [], [], [], []
    for part in parts:
        if "image" in part or "image_url" in part:
            images.append(reader.image(part.get("image", part.get("image_url")), part, reader.patch))
        elif "video" in part:
            video = reader.video(part, with_audio=video_audio)
            videos.append((video.frames, video.metadata) if with_metadata else video.frames)
            rates.append(video.rate)
            if video.audio is not None:
                audios.append(video.audio)
        else:
            audios.append(reader.audio(part["audio"], part["start"], part["end"]))
    keywords = {"do_sample_frames": False, **({} if with_metadata else {"fps": rates})}
    return audios or None, images or None, videos or None, *([keywords] if with_keywords else [])


class _PartReader:
    def __init__(
        self,
        patch: int,
        access: Access | None,
        limits: Limits | None,
        cache: Cache | None,
        threads: int | None,
    ) -> None:
        self.patch: int = 2 * checked("image_patch_size", patch, Count)
        self._limits = Limits() if limits is None else limits
        self._options: dict[str, Any] = {
            "access": Access.untrusted() if access is None else access,
            "limits": self._limits,
            "cache": cache,
            "threads": threads,
        }

    def audio(self, source: Any, start: float, end: float | None) -> NDArray[Any]:
        # An array of uint8 holds a file's bytes.
        if isinstance(source, np.ndarray) and source.dtype != np.uint8:
            if source.ndim != 1:
                raise InvalidRequest(
                    f"An array of audio is one channel at 16 kHz, not of shape {source.shape}."
                )
            return source[int(_SAMPLE_RATE * start) : None if end is None else int(_SAMPLE_RATE * end)]
        return _mono(
            load_audio(_source(source), sample_rate=_SAMPLE_RATE, start=start, end=end, **self._options)
        )

    def image(self, source: Any, part: Part, patch: int) -> Image.Image:
        image = load_image(_source(source), **self._options)
        least, most = (tokens * patch**2 for tokens in _IMAGE_TOKENS)
        bounds = part.get("min_pixels", least), part.get("max_pixels", most)
        size = _size(Size(*image.size), part, patch, *bounds)
        self._limits.check_frame_size(*size)
        return image.resize(size, Image.Resampling.BICUBIC)

    def video(self, part: Part, *, with_audio: bool) -> _SampledVideo:
        """Its frames are floats in 0..255, as (T, 3, H, W)."""
        torch = import_extra("torch", extra="models")
        is_list = isinstance(part["video"], list | tuple)
        if is_list and with_audio:
            raise InvalidRequest(_NO_AUDIO.format("a list of frames"))
        video = self._from_list(part) if is_list else self._from_file(part, with_audio)
        channels_first = torch.from_numpy(video.frames).permute(0, 3, 1, 2)
        return video._replace(frames=channels_first.to(torch.float32, memory_format=torch.contiguous_format))

    def _from_file(self, part: Part, with_audio: bool) -> _SampledVideo:
        context = start_read(self._options, PROBE)
        with working(), opened(context, _source(part["video"])) as data, open_reader(context, data) as reader:
            own, video = reader.info(), reader.video
            if with_audio and not own.has_audio:
                raise InvalidRequest(_NO_AUDIO.format(getattr(data, "label", "the video")))

            def choose() -> Indices:
                return select_frames(context, video, Sampling(indices=_indices(part, video.info())))

            size = self._frame_size(Size(own.width, own.height), part, len(choose()))
            clip = reader.read_chosen(choose, size)
            if with_audio:
                span = Sampling(start=max(0.0, part.get("video_start", 0.0)), end=part.get("video_end"))
                sound = SoundOptions(audio=True, sample_rate=_SAMPLE_RATE)
                clip = Soundtrack(context, data, reader, span, sound).add_to(clip)
        log_notes(clip.report)
        audio = None if clip.audio is None else _mono(clip.audio)
        if audio is not None:
            self._limits.check_output_bytes(clip.frames.size * np.float32().nbytes + audio.nbytes)
        total, fps = len(_span(part, clip.info)), clip.info.fps
        metadata = {
            "fps": fps,
            "frames_indices": clip.indices.tolist(),
            "total_num_frames": total,
            "video_backend": "framewire",
        }
        return _SampledVideo(clip.frames, metadata, len(clip) / total * fps, audio)

    def _from_list(self, part: Part) -> _SampledVideo:
        sources = part["video"]
        if not sources:
            raise InvalidRequest("The video's list of frames is empty. Give at least one.")
        count = len(sources) + len(sources) % 2
        for number, source in enumerate(sources):
            # The original sizes each frame as an image first, with patches twice as large.
            image = self.image(source, part, 2 * self.patch)
            if number == 0:
                size = self._frame_size(Size(*image.size), part, count)
                frames = np.empty((count, size.height, size.width, 3), np.uint8)
            frames[number] = np.asarray(image.resize(size, Image.Resampling.BICUBIC))
        frames[len(sources) :] = frames[len(sources) - 1]
        rate = part.get("sample_fps", QWEN_FPS)
        fps = part.get("raw_fps", rate)
        metadata = {"fps": fps, "frames_indices": list(range(count)), "total_num_frames": count / rate * fps}
        return _SampledVideo(frames, metadata, rate)

    def _frame_size(self, own: Size, part: Part, count: int) -> Size:
        least, most = (tokens * self.patch**2 for tokens in _FRAME_TOKENS)
        least = part.get("min_pixels", least)
        context = int(float(os.environ.get("MODEL_SEQ_LEN", 128_000)))
        share = part.get("total_pixels", context * self.patch * self.patch * 0.9) / count * 2
        most = min(part.get("max_pixels", math.inf), max(min(most, share), int(least * 1.05)))
        size = _size(own, part, self.patch, least, most)
        self._limits.check_frame_size(*size)
        self._limits.check_output_frames(count)
        self._limits.check_output_bytes(count * size.width * size.height * 3 * np.float32().nbytes)
        return size


def _mono(audio: Audio) -> NDArray[np.float32]:
    """The original takes the mean, where FFmpeg would weigh the channels by their speakers."""
    log_notes(audio.report, "The audio")
    mean: NDArray[np.float32] = audio.samples.mean(axis=0)
    return mean


def _media_parts(conversations: Sequence[Any], *, with_audio: bool) -> Iterator[Part]:
    if not isinstance(conversations, list | tuple):
        raise InvalidRequest(f"conversations is a list of messages, not {type(conversations).__name__}.")
    for entry in conversations:
        for message in entry if isinstance(entry, list | tuple) else [entry]:
            content = _mapping(message, "message").get("content")
            for part in content if isinstance(content, list) else []:
                if _mapping(part, "part of a message").keys() & set(_MEDIA):
                    yield _checked(part)
                elif part.get("type") in _MEDIA:
                    raise InvalidRequest(f'A part of type "{part["type"]}" needs a key of that name.')
                elif with_audio and part.get("type") in _AUDIO:
                    yield _checked_audio(part)


def _mapping(value: Any, what: str) -> Part:
    if not isinstance(value, Mapping):
        raise InvalidRequest(f"A {what} is a dict, not {type(value).__name__}.")
    return value


def _checked(part: Part) -> Part:
    part = {key: value for key, value in part.items() if value is not None or key in _MEDIA}
    for key in (*_POSITIVE, *_EXACT_SIZE):
        checked(key, part.get(key), Positive | None)
    for key in ("min_pixels", "min_frames"):
        checked(key, part.get(key), NonNegative | None)
    for key in ("video_start", "video_end"):
        # The original reads a negative time as 0.
        is_negative = isinstance(part.get(key), int | float) and part[key] < 0
        checked(key, 0 if is_negative else part.get(key), NonNegative | None)
    return part


def _checked_audio(part: Part) -> Part:
    source = next((part[key] for key in _AUDIO if part.get(key) is not None), None)
    if source is None:
        raise InvalidRequest(f'A part of type "{part["type"]}" needs a key of that name.')
    start = checked("audio_start", part.get("audio_start"), NonNegative | None) or 0.0
    end = checked("audio_end", part.get("audio_end"), Positive | None)
    if end is not None and end <= start:
        raise InvalidRequest(f"audio_end ({end}) must come after audio_start ({start}).")
    return {"audio": source, "start": start, "end": end}


def _source(source: Any) -> Any:
    source = source.get("url") if isinstance(source, Mapping) else source
    # To the original this is a prefix, not a URL: the path may be relative, and nothing in it is escaped.
    return Path(source[7:]) if isinstance(source, str) and source.startswith("file://") else source


def _size(own: Size, part: Part, patch: int, least: float, most: float) -> Size:
    if all(key in part for key in _EXACT_SIZE):
        own = Size(*(part[key] for key in _EXACT_SIZE))
        if min(own) < 1:
            raise InvalidRequest("resized_width and resized_height are in pixels, so each is at least 1.")
        least, most = (tokens * patch**2 for tokens in _IMAGE_TOKENS)
    if most < least:
        raise InvalidRequest(f"max_pixels ({most}) is less than min_pixels ({least}). Lower min_pixels too.")
    if max(own) / min(own) > _MAX_ASPECT:
        raise InvalidRequest(f"Qwen takes shapes of up to {_MAX_ASPECT} to 1, not {own.width}x{own.height}.")
    return patch_size(own, patch, least, most, fewest_patches=1)


def _span(part: Part, info: VideoInfo) -> range:
    if "video_start" not in part and "video_end" not in part:
        return range(info.num_frames)
    duration = info.num_frames / info.fps
    start, end = (
        max(0.0, min(part[key], duration)) * info.fps if key in part else default
        for key, default in (("video_start", 0), ("video_end", info.num_frames))
    )
    span = range(math.ceil(start), min(math.floor(end) + 1, info.num_frames))
    if len(span) < 2:
        raise InvalidRequest(
            f"video_start and video_end leave under 2 frames of this {duration:.2f} s video."
        )
    return span


def _indices(part: Part, info: VideoInfo) -> list[int]:
    span = _span(part, info)
    if "nframes" in part:
        if "fps" in part:
            raise InvalidRequest("fps and nframes each choose the frames; give only one.")
        count = round(part["nframes"] / 2) * 2
    else:
        fewest = math.ceil(part.get("min_frames", QWEN_MIN_FRAMES) / 2) * 2
        at_rate = len(span) / info.fps * part.get("fps", QWEN_FPS)
        count = int(min(max(at_rate, fewest), part.get("max_frames", QWEN_MAX_FRAMES), len(span))) // 2 * 2
    if not 2 <= count <= len(span):
        raise InvalidRequest(f"Qwen takes from 2 frames to the video's {len(span)}, not {count}.")
    # torch's float32 rounds some halves differently from numpy.
    positions = import_extra("torch", extra="models").linspace(span[0], span[-1], count)
    return [min(index, span[-1]) for index in positions.round().long().tolist()]
