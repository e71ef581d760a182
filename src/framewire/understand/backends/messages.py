"""Messages in the form that OpenAI-compatible servers take."""

import logging
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from PIL.Image import Image

from framewire.encode.images import compress
from framewire.encode.options import ImageOptions
from framewire.encode.text import to_base64, to_data_url
from framewire.encode.video.files import encode_video
from framewire.media import Clip
from framewire.sampling.timeline import is_evenly_spaced
from framewire.understand.backends.base import Part, Transport, expand_clips

# From this quality up, JPEG keeps full chroma. Halved chroma would smear small coloured text.
_JPEG = ImageOptions(format="jpeg", quality=90)
_MAX_SHIFT_SECONDS = 0.5

_log = logging.getLogger("framewire.understand.wire")


def to_wire(parts: Sequence[Part], transport: Transport) -> tuple[list[list[dict[str, Any]]], dict[str, Any]]:
    """The content parts that stand for each of `parts`, and the keys that they add to the request's body.

    Give all of a request's parts at once: a frame list's timing holds for the whole request.
    """
    clips = [part for part in parts if isinstance(part, Clip)]
    contents, extra = [], {}
    for part in parts:
        if isinstance(part, Clip) and transport != "images":
            if reason := _needs_labels(part, transport, len(clips)):
                _log.warning("Frames are sent as time-labelled images, because %s.", reason)
            elif transport == "frames":
                frames = ",".join(to_base64(_jpeg(image)) for image in part.to_pil())
                contents.append([_video_part(f"data:video/jpeg;base64,{frames}")])
                extra = {"media_io_kwargs": {"video": _timing(part)}}
                continue
            else:
                contents.append([_video_part(_mp4(part))])
                continue
        contents.append([_plain_part(piece) for piece in expand_clips([part])])
    return contents, extra


def _needs_labels(clip: Clip, transport: Transport, clip_count: int) -> str | None:
    """A model's own video input assumes one even rate from the start to the end."""
    if transport == "frames" and clip_count > 1:
        return "a request has one timing for all of its frame lists"
    gaps = np.diff(clip.timestamps)
    if not is_evenly_spaced(clip.timestamps, clip.indices, clip.info.fps, may_drift=True):
        return "they are not evenly spaced"
    if clip.timestamps[0] > gaps.mean() or clip.info.duration - clip.timestamps[-1] > 2 * gaps.mean():
        return "they cover only part of the video"
    # The MP4 starts at 0 and keeps one rate, so a late start and small differences in the gaps add up.
    shift = np.abs(clip.timestamps - np.arange(len(clip)) * gaps.mean()).max()
    if transport == "video" and shift > max(_MAX_SHIFT_SECONDS, 1.01 / clip.info.fps):
        return f"an MP4 of them would show one {shift:.1f} s from its time"
    return None


def _timing(clip: Clip) -> dict[str, Any]:
    # Models take a frame's time to be index / fps, so milliseconds are right at a varying rate too.
    indices = [round(seconds * 1000) for seconds in clip.timestamps.tolist()]
    total = max(round(clip.info.duration * 1000), indices[-1] + 1, len(indices))
    return {
        # Without this, vLLM keeps the first 32 frames and drops the rest.
        "num_frames": len(indices),
        "fps": 1000,
        "frames_indices": indices,
        "total_num_frames": total,
        "duration": total / 1000,
        "do_sample_frames": False,
    }


def _mp4(clip: Clip) -> str:
    rate = Fraction(1 / np.diff(clip.timestamps).mean()).limit_denominator(10_000)
    # Qwen's samplers round an odd count down, and would then take other frames.
    frames = [*clip.frames, *clip.frames[-1:][: len(clip) % 2]]
    return to_data_url(encode_video(np.stack(frames), fps=rate, layout="THWC"))


def _video_part(url: str) -> dict[str, Any]:
    return {"type": "video_url", "video_url": {"url": url}}


def _plain_part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": to_data_url(_jpeg(part))}}


def _jpeg(image: Image) -> bytes:
    return compress(np.asarray(image.convert("RGB")), _JPEG)
