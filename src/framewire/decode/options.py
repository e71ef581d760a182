"""The keywords of the reading calls. Importing this loads no decoder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, SupportsFloat, SupportsIndex, TypeAlias, TypedDict, TypeVar, cast

from framewire._core.checks import Count, CountOrZero, Device, Flag, NonNegative, Positive, Whole, check_class
from framewire._core.options import Groups, Options, field_names, option, pick
from framewire._core.progress import Progress, check_progress
from framewire._core.suggestions import refuse_unknown
from framewire.errors import InvalidRequest
from framewire.limits import Limits
from framewire.presets.models import Hearing
from framewire.presets.processors.loading import load_preset, needs_loading
from framewire.sampling.options import Sampling, SamplingKeywords, Sizing, SizingKeywords, check_span
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache

# An array, a tensor or a buffer to decode into, or a function from a shape to one.
Out: TypeAlias = Any
Keywords = TypeVar("Keywords", bound=Mapping[str, Any])
# What `scan_video` adds to the keywords of `iter_video`, which every reader passes on. It is not public.
SCAN_KEYWORD = "_scan"


@dataclass(frozen=True, kw_only=True)
class Decoding(Options):
    """How the source is decoded."""

    stream: CountOrZero | None = option(
        None, "The stream to read, by its number in the file. Default: the best one."
    )
    strict: Flag = option(False, "Fail on damage, instead of giving what decodes.")
    tone_map: Flag = option(True, "Map HDR, wide gamuts and colour profiles to SDR BT.709 or sRGB.")
    device: Device = option(
        "cpu", "Where to decode: cpu, cuda or cuda:N for NVDEC, or auto to try that first."
    )
    threads: Count | None = option(None, "The most threads to use. Default: a fair share of the usable CPUs.")


class DecodingKeywords(TypedDict, total=False):
    stream: int | None
    strict: bool
    tone_map: bool
    device: str
    threads: int | None


ColorMatrix = Literal["bt601", "bt709", "bt2020"]
Dtype = Literal["uint8", "uint16"]


@dataclass(frozen=True, kw_only=True)
class Colors(Options):
    """How a video's samples become RGB values."""

    color_matrix: ColorMatrix | None = option(
        None, "The matrix of a video that has no tag. Default: by its size, as in a player."
    )
    dtype: Dtype = option("uint8", "The type of the values. uint16 keeps more than 8 bits.")


class ColorsKeywords(TypedDict, total=False):
    color_matrix: ColorMatrix | None
    dtype: Dtype


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """What a call may reach and spend. These are Python objects, so they have no flag or JSON field."""

    access: Access | None = option(
        None, "Which files and hosts may be read. Default: all for a function, and a Loader's own policy."
    )
    limits: Limits | None = option(None, "What the call may cost. Default: Limits(), or a Loader's own.")
    headers: Mapping[str, str] | None = option(None, "HTTP headers to send with a URL, such as credentials.")
    cache: Cache | None = option(None, "Keeps downloaded ranges and frame indexes between calls.")
    progress: Progress[int] | None = option(None, "Called with (done, total), possibly from another thread.")

    def __post_init__(self) -> None:
        check_class("limits", self.limits, Limits)
        check_progress(self.progress)


class CallKeywords(TypedDict, total=False):
    access: Access | None
    limits: Limits | None
    headers: Mapping[str, str] | None
    cache: Cache | None
    progress: Progress[int] | None


@dataclass(frozen=True, kw_only=True)
class _AudioForm(Options):
    sample_rate: Annotated[int, Whole(100, 768_000)] | None = option(
        None, "Samples a second. Default: the source's own rate."
    )
    channels: Annotated[int, Whole(1, 8)] | None = option(
        None, "Mix to this many channels. Default: the source's own."
    )


@dataclass(frozen=True, kw_only=True)
class SoundOptions(_AudioForm):
    """Whether a clip gets its audio, and in what form."""

    audio: Flag = option(False, "Also read the audio of the same span.")


@dataclass(frozen=True, kw_only=True)
class AudioOptions(_AudioForm):
    """Which audio to take, and in what form."""

    start: NonNegative | None = option(None, "Where the span begins, in seconds.")
    end: Positive | None = option(None, "Where the span ends, in seconds (exclusive).")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_span(self.start, self.end)


class _AudioFormKeywords(TypedDict, total=False):
    sample_rate: SupportsIndex | None
    channels: SupportsIndex | None


class SoundKeywords(_AudioFormKeywords, total=False):
    audio: bool


# What each call takes: first as groups of options, and then for type checkers.
PROBE: Groups = (Decoding, CallOptions)
IMAGE: Groups = (Sizing, *PROBE)
VIDEO: Groups = (Sampling, Sizing, Colors, SoundOptions, *PROBE)
AUDIO: Groups = (AudioOptions, *PROBE)


class ProbeKeywords(DecodingKeywords, CallKeywords): ...


class ImageKeywords(SizingKeywords, ProbeKeywords): ...


class VideoKeywords(SamplingKeywords, ColorsKeywords, SoundKeywords, ImageKeywords): ...


class AudioKeywords(_AudioFormKeywords, ProbeKeywords, total=False):
    start: SupportsFloat | None
    end: SupportsFloat | None


def with_preset(keywords: Keywords, access: Access | None = None) -> Keywords:
    """The keywords, with a processor, hub id or folder read into rules. `access` holds if they have none."""
    if not needs_loading(preset := keywords.get("preset")):
        return keywords
    is_trusted = (keywords.get("access") or access) in (None, Access.trusted())
    return cast(Keywords, {**keywords, "preset": load_preset(preset, is_trusted=is_trusted)})


def sound_of(keywords: Mapping[str, Any]) -> SoundOptions:
    """For a call that reads only videos. A form with no `audio` would give what looks like a silent one."""
    sound = pick(SoundOptions, keywords)
    if "audio" not in keywords and (sound.sample_rate or sound.channels):
        name = "sample_rate" if sound.sample_rate else "channels"
        raise InvalidRequest(f"{name} is for the audio, which is not read. Add audio=True, or drop {name}.")
    return sound


def as_heard(sound: SoundOptions, hearing: Hearing, preset: object) -> SoundOptions:
    if sound.sample_rate not in (None, hearing.sample_rate) or sound.channels not in (None, 1):
        raise InvalidRequest(
            f"{preset} takes 1 channel at {hearing.sample_rate} Hz only. "
            "Drop sample_rate and channels, or the preset."
        )
    return replace(sound, sample_rate=hearing.sample_rate, channels=1)


def checked_video_keywords(keywords: Keywords, *named: str) -> Keywords:
    """Refuse the keywords that `load_video` would refuse whatever its source, and load their preset."""
    refuse_unknown(keywords, field_names(*VIDEO), *named)
    keywords = with_preset(keywords)
    for group in (CallOptions, Decoding, Colors, Sampling, Sizing):
        pick(group, keywords)
    sound_of(keywords)
    return keywords
