"""The encoders and file formats on offer. A new encoder is one more row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from framewire._core import pyav
from framewire.encode.options import EncodeOptions
from framewire.errors import InvalidRequest

_QUALITY_POINTS = (0, 50, 80, 100)


@dataclass(frozen=True, kw_only=True)
class Codec:
    encoder: str
    format: str
    pixel_format: str = "yuv420p"
    # The option that `quality` sets, and its values at each of the quality points.
    quality_option: str = "crf"
    quality_values: tuple[int, int, int, int]
    options: Mapping[str, str] = field(default_factory=dict)
    # What makes every frame come out as soon as it goes in. None where live streams are not offered.
    live_options: Mapping[str, str] | None = None
    mp4_tag: str | None = None
    # For encoders that log to standard error unless a variable tells them not to.
    environment: Mapping[str, str] = field(default_factory=dict)
    max_fps: int = 1000
    # Width and height. Some encoders accept a smaller frame, and then write past the end of their buffers.
    min_size: tuple[int, int] = (1, 1)
    nvenc: "Codec | None" = None

    @property
    def is_yuv(self) -> bool:
        return self.pixel_format.startswith("yuv")

    def quality_value(self, quality: int) -> int:
        return round(float(np.interp(quality, _QUALITY_POINTS, self.quality_values)))


@dataclass(frozen=True, kw_only=True)
class Format:
    muxer: str
    # The first is the default.
    codecs: tuple[str, ...]
    audio_encoder: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)


def _nvenc(encoder: str, quality_values: tuple[int, int, int, int], mp4_tag: str | None = None) -> Codec:
    return Codec(
        encoder=encoder,
        format="mp4",
        quality_option="cq",
        quality_values=quality_values,
        options={"preset": "p4"},
        live_options={"tune": "ll", "zerolatency": "1", "delay": "0", "bf": "0", "forced-idr": "1"},
        mp4_tag=mp4_tag,
    )


CODECS = {
    # CRF stops short of 0, because lossless H.264 needs a profile that few players have.
    "h264": Codec(
        encoder="libx264",
        format="mp4",
        quality_values=(45, 25, 18, 8),
        # Otherwise x264 can give other bytes for the same frames, and a seed would not repeat its file.
        options={"preset": "veryfast", "x264-params": "cpu-independent=1"},
        live_options={"tune": "zerolatency", "forced-idr": "1"},
        nvenc=_nvenc("h264_nvenc", (48, 30, 22, 10)),
    ),
    "hevc": Codec(
        encoder="libx265",
        format="mp4",
        quality_values=(46, 27, 20, 10),
        options={"preset": "veryfast", "x265-params": "log-level=none"},
        mp4_tag="hvc1",  # Apple's players refuse FFmpeg's default, hev1.
        min_size=(64, 16),
        nvenc=_nvenc("hevc_nvenc", (48, 31, 23, 11), mp4_tag="hvc1"),
    ),
    "av1": Codec(
        encoder="libsvtav1",
        format="mp4",
        quality_values=(63, 40, 28, 10),
        options={"preset": "9"},
        environment={"SVT_LOG": "1"},
        max_fps=240,
        min_size=(pyav.MIN_AV1_SIDE, pyav.MIN_AV1_SIDE),
        nvenc=_nvenc("av1_nvenc", (60, 38, 28, 12)),
    ),
    "vp9": Codec(
        encoder="libvpx-vp9",
        format="webm",
        quality_values=(63, 36, 24, 8),
        options={"deadline": "good", "cpu-used": "5", "row-mt": "1"},
    ),
    # Browsers slow any delay under 2/100 s down to 10/100 s.
    "gif": Codec(
        encoder="gif",
        format="gif",
        pixel_format="pal8",
        quality_option="max_colors",
        quality_values=(16, 128, 256, 256),
        max_fps=50,
    ),
    "webp": Codec(
        encoder="libwebp_anim",
        format="webp",
        pixel_format="bgra",
        quality_option="quality",
        quality_values=(0, 50, 80, 100),
        max_fps=90,
    ),
}

# An edit list counts in the movie's time scale, and the default of 1000 would cut a frame's end short.
_MP4_OPTIONS = {"movflags": "+faststart", "movie_timescale": "90000"}
_MATROSKA_OPTIONS = {"cues_to_front": "1"}

FORMATS = {
    "mp4": Format(
        muxer="mp4", codecs=("h264", "hevc", "av1", "vp9"), audio_encoder="aac", options=_MP4_OPTIONS
    ),
    "mov": Format(muxer="mov", codecs=("h264", "hevc"), audio_encoder="aac", options=_MP4_OPTIONS),
    "mkv": Format(
        muxer="matroska",
        codecs=("h264", "hevc", "av1", "vp9"),
        audio_encoder="libopus",
        options=_MATROSKA_OPTIONS,
    ),
    "webm": Format(muxer="webm", codecs=("vp9", "av1"), audio_encoder="libopus", options=_MATROSKA_OPTIONS),
    "gif": Format(muxer="gif", codecs=("gif",)),
    "webp": Format(muxer="webp", codecs=("webp",), options={"loop": "0"}),
}


def choose(options: EncodeOptions, suffix: str = "") -> tuple[Codec, Format]:
    """The encoder and format that `options` and a file's `suffix` ask for."""
    named = suffix.lower().removeprefix(".").replace("m4v", "mp4")
    if options.format is None and named and named not in FORMATS:
        raise InvalidRequest(
            f"The suffix {suffix!r} names no format that can be written. "
            f"Use one of {', '.join('.' + name for name in FORMATS)}, or state the format."
        )
    if options.format is not None and named in FORMATS and named != options.format:
        raise InvalidRequest(f"format={options.format!r} contradicts the suffix {suffix!r}. Give only one.")
    name = options.format or named or CODECS[options.codec or "h264"].format
    allowed = FORMATS[name].codecs
    if options.codec is not None and options.codec not in allowed:
        raise InvalidRequest(
            f"{name} cannot hold {options.codec}, only {', '.join(allowed)}. "
            f"Write a .{CODECS[options.codec].format} file instead."
        )
    return CODECS[options.codec or allowed[0]], FORMATS[name]
