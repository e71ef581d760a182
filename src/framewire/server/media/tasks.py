"""What the routes have a Loader's workers do. The workers import this, so it needs no extra."""

import base64
import dataclasses
import io
import json
import math
import time
from typing import Any, Unpack

import numpy as np

from framewire.decode import calls as decode
from framewire.decode.context import start_read
from framewire.decode.options import PROBE, ProbeKeywords, VideoKeywords
from framewire.decode.video.opening import kind_of, opened
from framewire.encode.images import encode_image, png_of_uint16
from framewire.encode.options import ImageFormat, ImageOptions
from framewire.encode.text import to_data_url
from framewire.limits import Limits
from framewire.media import Audio, Clip
from framewire.preview import write_wav

_SHEET_COLUMNS = 5


def kind_of_source(source: Any, **options: Unpack[ProbeKeywords]) -> str:
    context = start_read(options, PROBE)
    with opened(context, source) as data:
        return str(kind_of(context, data))


def clip_facts(clip: Clip) -> dict[str, Any]:
    """Everything about a clip but its arrays, as JSON values."""
    preset = clip.preset and str(clip.preset)
    for_model = {"preset": preset, "form": clip.form, "visual_tokens": clip.visual_tokens}
    facts = {**for_model, "info": dataclasses.asdict(clip.info), "report": dataclasses.asdict(clip.report)}
    if audio := clip.audio:
        form = {"sample_rate": audio.sample_rate, "channels": len(audio.samples)}
        span = {"start": audio.start, "duration": audio.duration}
        facts["audio"] = {**form, **span, "report": dataclasses.asdict(audio.report)}
    return facts


def frames_as_json(
    source: Any, *, format: ImageFormat, quality: int | None, **options: Unpack[VideoKeywords]
) -> tuple[bytes, dict[str, float]]:
    """The whole reply and its time by stage. Compressing and quoting here keeps the event loop free."""
    clip = decode.load_video(source, **options)
    quality = ImageOptions.quality if quality is None else quality
    began = time.perf_counter()
    frames = [
        {
            "index": index,
            "timestamp": seconds,
            "url": to_data_url(
                png_of_uint16(frame)
                if frame.dtype == np.uint16
                else encode_image(frame, layout="HWC", format=format, quality=quality)
            ),
        }
        for frame, index, seconds in zip(
            clip.frames, clip.indices.tolist(), clip.timestamps.tolist(), strict=True
        )
    ]
    clip.report.stage_seconds["compress"] = time.perf_counter() - began
    height, width = clip.frames.shape[1:3]
    reply: dict[str, Any] = {
        "object": "media.frames",
        "width": width,
        "height": height,
        **clip_facts(clip),
        "frames": frames,
    }
    if clip.audio:
        reply["audio"]["url"] = _wav_url(clip.audio)
    elif options.get("audio"):
        reply["audio"] = None
    return json.dumps(reply).encode(), clip.report.stage_seconds


def _wav_url(audio: Audio) -> str:
    write_wav(file := io.BytesIO(), audio.samples, audio.sample_rate)
    return f"data:audio/wav;base64,{base64.b64encode(file.getbuffer()).decode()}"


def thumbnail(source: Any, **options: Unpack[ProbeKeywords]) -> bytes:
    """The middle frame, since many videos begin with a fade."""
    middle = decode.probe(source, **options).num_frames // 2
    clip = decode.load_video(source, indices=[middle], max_pixels=640 * 360, **options)
    return encode_image(clip.frames[0], layout="HWC", format="webp")


def spritesheet(source: Any, **options: Unpack[ProbeKeywords]) -> bytes:
    frames = decode.load_video(source, num_frames=_SHEET_COLUMNS**2, max_pixels=192 * 108, **options).frames
    count, height, width, _ = frames.shape
    columns = min(count, _SHEET_COLUMNS)
    cells = np.zeros((math.ceil(count / columns) * columns, height, width, 3), np.uint8)
    cells[:count] = frames
    sheet = cells.reshape(-1, columns, height, width, 3).swapaxes(1, 2).reshape(-1, columns * width, 3)
    return encode_image(sheet, layout="HWC", format="jpeg")


def frame_list(
    url: str, *, max_pixels: int, crop: list[int] | None, **options: Unpack[ProbeKeywords]
) -> Clip:
    """vLLM's `data:video/jpeg;base64,` followed by one JPEG after another, with commas between."""
    texts, limits = url.split(",")[1:], options["limits"] or Limits()
    limits.check_output_frames(len(texts))
    limits.check_output_bytes(len(texts) * max_pixels * 3)
    images = [
        decode.load_image(f"data:image/jpeg;base64,{text}", max_pixels=max_pixels, crop=crop, **options)
        for text in texts
    ]
    return decode.load_video(images, num_frames=len(images), **options)
