"""Opening a video encoder: on which device, and with which settings."""

import os
import re
import warnings
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.video.reformatter import ColorRange

from framewire._core.cpus import keeping_priority, usable_cpus
from framewire._core.options import field_names, gpu_number, pick
from framewire._core.suggestions import refuse_unknown
from framewire.encode.options import EncodeKeywords, EncodeOptions, PixelOptions, Rate, frame_rate
from framewire.encode.video.codecs import CODECS, FORMATS, Codec, Format, choose
from framewire.encode.video.timing import FrameTiming
from framewire.errors import InvalidRequest, MissingExtra

# Any of these chooses the rate control, which the default quality would override.
_RATE_CONTROLS = {"b", "qp", "crf", "cq"}
# Each frame thread holds frames of its own, and little is gained beyond this many.
_MAX_THREADS = 16
# Its H.273 number as a matrix, as primaries and as a transfer.
_BT709 = 1
# Within the bounds of every generation of NVENC.
_TRIAL_SIZE = 320, 256


class PictureTags(NamedTuple):
    """How YUV samples are to be shown, in FFmpeg's numbers. The defaults are what RGB is converted to."""

    matrix: int = _BT709
    range: int = ColorRange.MPEG
    primaries: int = _BT709
    transfer: int = _BT709
    pixel_aspect: Fraction = Fraction(1)


@dataclass(frozen=True)
class EncoderSetup:
    """A request's codec, options and rate. Making one refuses what is bound to fail, before any frame.

    With a `timing`, each frame has a duration of its own.
    """

    codec: Codec
    options: EncodeOptions
    rate: Fraction
    live: bool = False
    timing: FrameTiming | None = None
    tags: PictureTags = field(default_factory=PictureTags)

    @property
    def time_base(self) -> Fraction:
        return self.timing.time_base if self.timing else 1 / self.rate

    def __post_init__(self) -> None:
        if self.rate > self.codec.max_fps and self.timing:
            raise InvalidRequest(
                f"{self.codec.encoder} is good for at most {self.codec.max_fps} frames a second, and the "
                f"clip has {float(self.rate):g}. Read it with a lower fps, or write H.264."
            )
        if self.rate > self.codec.max_fps:
            raise InvalidRequest(
                f"{self.codec.encoder} is good for at most {self.codec.max_fps} frames a second, "
                f"and fps is {float(self.rate):g}. Lower it, or write H.264."
            )
        self.settings(self.codec)
        if self.options.device.startswith("cuda"):
            self.codec_for(_TRIAL_SIZE)
        elif self.options.device == "cpu":
            _check_installed(self.codec)

    def codec_for(self, size: tuple[int, int]) -> Codec:
        """The encoder that will take frames of `size`. Only opening one tells whether a GPU can."""
        if self.options.device == "cpu":
            return self.codec
        gpu = self.codec.nvenc
        reason = self._why_no_gpu(gpu, size) if gpu else f"NVENC has no match for {self.codec.encoder}."
        if gpu and reason is None:
            return gpu
        if self.options.device.startswith("cuda"):
            raise InvalidRequest(f'{reason} Use device="cpu", or "auto" to fall back to it.')
        _check_installed(self.codec)
        warnings.warn(f"Encoding on the CPU. {reason}", RuntimeWarning, stacklevel=2)
        return self.codec

    def settings(self, codec: Codec) -> dict[str, str]:
        """FFmpeg's options for `codec`: its defaults, under the quality, under the caller's own."""
        given = {
            name: str(int(value) if isinstance(value, bool) else value)
            for name, value in (self.options.codec_options or {}).items()
        }
        if "pix_fmt" in given and not (codec.is_yuv and re.fullmatch(r"yuv4\d\dp(1\dle)?", given["pix_fmt"])):
            raise InvalidRequest(
                f"pix_fmt {given['pix_fmt']!r} cannot be written. It applies to video codecs, "
                "and is planar YUV, such as yuv444p or yuv420p10le."
            )
        settings = {"pix_fmt": codec.pixel_format, **codec.options}
        settings.update((codec.live_options or {}) if self.live else {})
        if codec is self.codec.nvenc and ":" in self.options.device:
            settings["gpu"] = str(gpu_number(self.options.device))
        if not _RATE_CONTROLS & given.keys():
            settings[codec.quality_option] = str(codec.quality_value(self.options.quality))
        for name, value in given.items():
            is_list = name.endswith("-params") and name in settings
            settings[name] = f"{settings[name]}:{value}" if is_list else value
        return settings

    def open(self, context: Any, codec: Codec, size: tuple[int, int]) -> None:
        """Set up and open `context`, a new encoder of `codec`."""
        if size[0] < codec.min_size[0] or size[1] < codec.min_size[1]:
            raise InvalidRequest(
                f"{codec.encoder} needs frames of at least {codec.min_size[0]}x{codec.min_size[1]}, "
                f"not {size[0]}x{size[1]}. Enlarge them, or write H.264."
            )
        for name, value in codec.environment.items():
            os.environ.setdefault(name, value)
        given = dict(self.options.codec_options or {})
        settings = self.settings(codec)
        settings.pop("max_colors", None)  # The palette filter takes that one.
        context.width, context.height = size
        context.framerate, context.time_base = self.rate, self.time_base
        if self.timing and not self.timing.is_steady:
            context.max_b_frames = 0
        # Frame threads are the faster kind, but each holds a frame back.
        context.thread_type = "SLICE" if self.live else "FRAME"
        threads = usable_cpus() if self.live else usable_cpus() * 3 // 2
        context.thread_count = self.options.threads or min(_MAX_THREADS, threads)
        if codec.is_yuv:
            context.colorspace, context.color_range, context.color_primaries, context.color_trc = self.tags[
                :4
            ]
        if self.tags.pixel_aspect != 1:
            context.sample_aspect_ratio = self.tags.pixel_aspect
        try:
            context.pix_fmt = settings.pop("pix_fmt")
            context.options = settings
            with keeping_priority():
                context.open()
        except (av.FFmpegError, ValueError) as exc:
            advice = f" with codec_options {given}. Check those and the size" if given else ". Check the size"
            raise InvalidRequest(f"{codec.encoder} refuses frames of {size[0]}x{size[1]}{advice}.") from exc
        if unknown := [name for name in context.options if name in given]:
            raise InvalidRequest(
                f"{codec.encoder} has no option {', '.join(map(repr, unknown))}. "
                f"`ffmpeg -h encoder={codec.encoder}` lists what codec_options may hold."
            )

    def _why_no_gpu(self, gpu: Codec, size: tuple[int, int]) -> str | None:
        if gpu.encoder not in av.codecs_available:
            return f"This FFmpeg has no {gpu.encoder}: install PyAV's wheel for Linux or Windows."
        try:
            self.open(av.CodecContext.create(gpu.encoder, "w"), gpu, size)
        except InvalidRequest as refusal:
            plain = EncoderSetup(gpu, EncodeOptions(), self.rate)
            try:
                plain.open(av.CodecContext.create(gpu.encoder, "w"), gpu, _TRIAL_SIZE)
            except InvalidRequest:
                return (
                    f"No GPU here can run {gpu.encoder}: it takes an NVIDIA card that has such an encoder, "
                    "a recent driver and a free session."
                )
            return str(refusal)
        return None


def set_up(
    keywords: EncodeKeywords, fps: Rate, *, suffix: str = "", live: bool = False
) -> tuple[PixelOptions, EncoderSetup, Format]:
    """How to read the frames, how to encode them and what to put them in, from a call's keywords."""
    refuse_unknown(keywords, field_names(PixelOptions, EncodeOptions), "fps", "sample_rate")
    pixel_options, options = pick(PixelOptions, keywords), pick(EncodeOptions, keywords)
    codec, format = choose(options, suffix)
    if live and (codec.live_options is None or format is not FORMATS["mp4"]):
        offered = ", ".join(name for name, row in CODECS.items() if row.live_options is not None)
        raise InvalidRequest(f"A live stream is {offered} in mp4. Leave codec and format out.")
    return pixel_options, EncoderSetup(codec, options, frame_rate(fps), live), format


def _check_installed(codec: Codec) -> None:
    if codec.encoder not in av.codecs_available:
        raise MissingExtra(
            f"This FFmpeg has no {codec.encoder} encoder. Install PyAV's wheel, or pick another codec."
        )
