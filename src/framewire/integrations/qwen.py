"""`process_vision_info` of qwen-vl-utils 0.0.14, by that package's rules, which are not the processors'."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from framewire._core.checks import Count, NonNegative, Positive, checked
from framewire._core.cpus import working
from framewire._core.extras import import_extra
from framewire.decode.calls import load_image
from framewire.decode.context import start_read
from framewire.decode.options import PROBE
from framewire.decode.video.reading import open_reader
from framewire.decode.video.selection import select_frames
from framewire.errors import InvalidRequest
from framewire.integrations.notes import log_notes
from framewire.limits import Limits
from framewire.media import Indices, Pixels, VideoInfo
from framewire.presets.models import QWEN_FPS, QWEN_MAX_FRAMES, QWEN_MIN_FRAMES, patch_size
from framewire.sampling.options import Sampling
from framewire.sampling.size import Size
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache

__all__ = ["process_vision_info"]

Part = Mapping[str, Any]

_IMAGE_TOKENS, _FRAME_TOKENS = (4, 16384), (128, 768)
_MAX_ASPECT = 200
_MEDIA = ("image", "image_url", "video")
_POSITIVE = ("fps", "nframes", "max_frames", "sample_fps", "raw_fps", "max_pixels", "total_pixels")
_EXACT_SIZE = ("resized_width", "resized_height")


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
    image_patch_size = checked("image_patch_size", image_patch_size, Count)
    reader = _PartReader(
        2 * image_patch_size,
        Limits() if limits is None else limits,
        {"access": Access.untrusted() if access is None else access, "cache": cache, "threads": threads},
    )
    images, videos, rates = [], [], []
    for part in _visual_parts(conversations):
        if "image" in part or "image_url" in part:
            images.append(reader.image(part.get("image", part.get("image_url")), part, reader.patch))
        else:
            frames, metadata, rate = reader.video(part)
            videos.append((frames, metadata) if return_video_metadata else frames)
            rates.append(rate)
    if not return_video_kwargs:
        return images or None, videos or None
    keywords = {"do_sample_frames": False, **({} if return_video_metadata else {"fps": rates})}
    return images or None, videos or None, keywords


class _PartReader:
    def __init__(self, patch: int, limits: Limits, options: Mapping[str, Any]) -> None:
        self.patch, self._limits, self._options = patch, limits, {**options, "limits": limits}

    def image(self, source: Any, part: Part, patch: int) -> Image.Image:
        image = load_image(_source(source), **self._options)
        least, most = (tokens * patch**2 for tokens in _IMAGE_TOKENS)
        bounds = part.get("min_pixels", least), part.get("max_pixels", most)
        size = _size(Size(*image.size), part, patch, *bounds)
        self._limits.check_frame_size(*size)
        return image.resize(size, Image.Resampling.BICUBIC)

    def video(self, part: Part) -> tuple[Any, dict[str, Any], float]:
        """Float (T, 3, H, W) frames in 0..255, their metadata, and the rate at which they were sampled."""
        torch = import_extra("torch", extra="models")
        read = self._from_list if isinstance(part["video"], list | tuple) else self._from_file
        frames, metadata, rate = read(part)
        channels_first = torch.from_numpy(frames).permute(0, 3, 1, 2)
        return channels_first.to(torch.float32, memory_format=torch.contiguous_format), metadata, rate

    def _from_file(self, part: Part) -> tuple[Pixels, dict[str, Any], float]:
        context = start_read(self._options, PROBE)
        with working(), open_reader(context, _source(part["video"])) as reader:
            own, video = reader.info(), reader.video

            def choose() -> Indices:
                return select_frames(context, video, Sampling(indices=_indices(part, video.info())))

            size = self._frame_size(Size(own.width, own.height), part, len(choose()))
            clip = reader.read_chosen(choose, size)
        log_notes(clip.report)
        total, fps = len(_span(part, clip.info)), clip.info.fps
        metadata = {
            "fps": fps,
            "frames_indices": clip.indices.tolist(),
            "total_num_frames": total,
            "video_backend": "framewire",
        }
        return clip.frames, metadata, len(clip) / total * fps

    def _from_list(self, part: Part) -> tuple[Pixels, dict[str, Any], float]:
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
        return frames, metadata, rate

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


def _visual_parts(conversations: Sequence[Any]) -> Iterator[Part]:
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
