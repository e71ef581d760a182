"""The keywords of `cut`. Importing this loads no codec."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, SupportsFloat

from framewire._core.checks import Count, CountOrZero, Flag, NonNegative, OneOf, Percent, Positive
from framewire._core.options import Groups, Options, option, pick
from framewire.decode.options import CallKeywords, CallOptions
from framewire.encode.options import CodecOptions, EncodeOptions
from framewire.errors import InvalidRequest
from framewire.sampling.options import check_span

CutCodec = Literal["h264", "hevc", "av1", "vp9"]
CutFormat = Literal["mp4", "mov", "mkv", "webm"]
_Copy = Annotated[bool | Literal["auto"], OneOf((False, True, "auto"))]
# Above that of `save_video`, since these frames have been compressed once already.
_QUALITY = 85
_MAX_ENCODER_THREADS = 128


@dataclass(frozen=True, kw_only=True)
class CutOptions(Options):
    """Which part of a video to write, and how."""

    start: NonNegative | None = option(None, "Where the span begins, in seconds.")
    end: Positive | None = option(None, "Where the span ends, in seconds (exclusive).")
    copy: _Copy = option(
        False, 'Copy the frames without re-encoding, or refuse. "auto" re-encodes where it cannot copy.'
    )
    audio: Flag = option(True, "Write the span's audio, if the video has any.")
    codec: CutCodec | None = option(
        None, "Video codec. Default: the format's usual one, or one with 10 bits."
    )
    format: CutFormat | None = option(None, "File format, if not the suffix's.")
    quality: Percent | None = option(None, f"From 0 (smallest) to 100 (best). Default: {_QUALITY}.")
    codec_options: CodecOptions | None = option(None, "FFmpeg's own options for the encoder.")
    stream: CountOrZero | None = option(
        None, "The video stream to cut, by its number in the file. Default: the best one."
    )
    strict: Flag = option(False, "Fail on damage, instead of writing what decodes.")
    threads: Count | None = option(None, "The most threads for decoding, and as many for encoding.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_span(self.start, self.end)
        if self.copy is True and (self.quality is not None or self.codec_options):
            raise InvalidRequest(
                "copy=True encodes nothing, so quality and codec_options do not apply. Drop them."
            )

    def encoding(self) -> EncodeOptions:
        given = {
            "quality": _QUALITY if self.quality is None else self.quality,
            "threads": self.threads and min(self.threads, _MAX_ENCODER_THREADS),
        }
        return pick(EncodeOptions, vars(self) | given)


class CutKeywords(CallKeywords, total=False):
    start: SupportsFloat | None
    end: SupportsFloat | None
    copy: bool | Literal["auto"]
    audio: bool
    codec: CutCodec | None
    format: CutFormat | None
    quality: int | None
    codec_options: Mapping[str, str | float] | None
    stream: int | None
    strict: bool
    threads: int | None


# Ends a refusal to copy. The command has a flag for it.
AUTO = 'copy="auto"'
CUT: Groups = (CutOptions, CallOptions)
