"""How to read a model's output, and how to compress it. Importing this loads no encoder."""

import math
import numbers
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, TypedDict

from framewire._core.checks import Device, Percent, Whole
from framewire._core.options import Options, option
from framewire.errors import InvalidRequest

Layout = Literal["THWC", "TCHW", "CTHW", "THW", "HWC", "CHW"]
CodecName = Literal["h264", "hevc", "av1", "vp9", "gif", "webp"]
FormatName = Literal["mp4", "mov", "mkv", "webm", "gif", "webp"]
ImageFormat = Literal["png", "jpeg", "jpg", "webp"]
Rate = float | Fraction | str
SampleRate = Annotated[int, Whole(1000, 768_000)]

_NTSC_RATES = [Fraction(rate * 1000, 1001) for rate in (24, 30, 48, 60, 96, 120, 240)]


def _value_range(name: str, value: Any) -> tuple[float, float]:
    with suppress(TypeError, ValueError, OverflowError):
        low, high = map(float, value)
        if not isinstance(value, str) and low < high and math.isfinite(high - low):
            return low, high
    raise InvalidRequest(
        f"{name} must be two numbers, black then white, as in (-1, 1), not {reprlib.repr(value)}."
    )


def _codec_options(name: str, value: Any) -> Any:
    if isinstance(value, Mapping) and all(
        isinstance(key, str) and isinstance(setting, str | numbers.Real) for key, setting in value.items()
    ):
        return value
    raise InvalidRequest(
        f'{name} must map names to text or numbers, as in {{"crf": "18"}}, not {reprlib.repr(value)}.'
    )


ValueRange = Annotated[tuple[float, float], _value_range]
CodecOptions = Annotated[Mapping[str, str | float], _codec_options]
_Threads = Annotated[int, Whole(1, 128)]


@dataclass(frozen=True, kw_only=True)
class PixelOptions(Options):
    """What an array's axes and numbers mean."""

    layout: Layout | None = option(None, "Order of the axes, where the shape allows more than one reading.")
    value_range: ValueRange | None = option(None, "The floats that mean black and white, if not 0,1.")


class PixelKeywords(TypedDict, total=False):
    layout: Layout | None
    value_range: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class EncodeOptions(Options):
    """How a video is compressed. Codec and format follow from each other and from the file's suffix."""

    codec: CodecName | None = option(None, "Video codec, if not the format's usual one.")
    format: FormatName | None = option(None, "File format, if not the suffix's or the codec's usual one.")
    quality: Percent = option(80, "From 0 (smallest) to 100 (best).")
    codec_options: CodecOptions | None = option(None, "FFmpeg's own options for the encoder.")
    threads: _Threads | None = option(None, "Encoder threads, if not to suit the usable CPUs.")
    device: Device = option(
        "cpu", "Where to encode: cpu, cuda or cuda:N for NVENC, or auto to try that first."
    )

    def __post_init__(self) -> None:
        default_if_none(self, "quality", "device")
        super().__post_init__()


class CodecKeywords(TypedDict, total=False):
    codec: CodecName | None
    format: FormatName | None
    quality: int
    codec_options: Mapping[str, str | float] | None
    threads: int | None


class EncodeKeywords(PixelKeywords, CodecKeywords, total=False):
    device: str


@dataclass(frozen=True, kw_only=True)
class ImageOptions(Options):
    """How an image is compressed."""

    format: ImageFormat | None = option(None, "Image format. Default: the suffix's, or else png.")
    quality: Percent = option(90, "For JPEG and WebP: from 0 (smallest) to 100 (best; lossless in WebP).")
    compress_level: Annotated[int, Whole(0, 9)] = option(
        1, "For PNG: from 0 (fastest) to 9 (smallest). All are lossless."
    )

    @property
    def format_name(self) -> str:
        return (self.format or "png").replace("jpg", "jpeg")


class EncodeImageKeywords(PixelKeywords, total=False):
    format: ImageFormat | None
    quality: int
    compress_level: int


def default_if_none(options: Options, *names: str) -> None:
    for name in names:
        if getattr(options, name) is None:
            object.__setattr__(options, name, getattr(type(options), name))


def frame_rate(fps: Rate) -> Fraction:
    """`fps` as an exact fraction. 29.97 and the like mean the NTSC rates that they stand for."""
    rate = Fraction(0)
    if isinstance(fps, numbers.Real | str) and not isinstance(fps, bool):
        # Through float, because Fraction("1e999999999") would compute for minutes.
        with suppress(ValueError, OverflowError, ZeroDivisionError):
            rate = Fraction(fps) if isinstance(fps, str) and "/" in fps else Fraction(float(fps))
    if not 0.01 <= rate <= 1000:
        raise InvalidRequest(
            f'fps must be from 0.01 to 1000, as a number or as in "30000/1001", not {reprlib.repr(fps)}.'
        )
    return next((ntsc for ntsc in _NTSC_RATES if abs(rate - ntsc) < 0.001), rate.limit_denominator(1001))
