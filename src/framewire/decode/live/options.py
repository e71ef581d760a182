"""The keywords of `watch`. Importing this loads no decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, SupportsFloat, SupportsIndex

from framewire._core.checks import Count, Flag, Positive
from framewire._core.options import Groups, Options, field_names, option, pick
from framewire._core.suggestions import refuse_unknown
from framewire.changes.finder import SCAN_FPS
from framewire.decode.options import (
    CallOptions,
    Colors,
    ColorsKeywords,
    Decoding,
    SoundKeywords,
    SoundOptions,
    as_heard,
    sound_of,
    with_preset,
)
from framewire.errors import InvalidRequest
from framewire.limits import Limits
from framewire.presets.models import rules_of
from framewire.presets.recipe import Recipe, size_for
from framewire.sampling.options import AnyPreset, Sampling, Sizing, SizingKeywords
from framewire.sampling.size import Size, by_width_or_height, output_size
from framewire.sources.access import Access

LiveSelect = Literal["even", "changes"]


@dataclass(frozen=True, kw_only=True)
class WatchOptions(Options):
    """Which frames of a live source to take, and what to do when it or the caller falters."""

    batch_size: Count = option(1, "Frames in each clip.")
    fps: Positive | None = option(None, "Take the frame on screen at each tick of this rate.")
    select: LiveSelect = option("even", "Take all of those frames, or only where the picture has changed.")
    end: Positive | None = option(None, "Stop after so many seconds of the stream.")
    preset: AnyPreset | None = option(None, "Size the frames by a model's rules.")
    drop: Flag = option(True, "Drop old frames for a slow caller. Otherwise hold the source back.")
    reconnect: Flag = option(True, "Connect again after a break.")
    timeout: Positive | None = option(30.0, "Seconds to wait for video from a silent or broken source.")


WATCH: Groups = (WatchOptions, Sizing, Colors, SoundOptions, Decoding, CallOptions)
NOT_FOR_WATCH = ("strict", "device", "threads", "cache", "progress")


class WatchKeywords(SizingKeywords, ColorsKeywords, SoundKeywords, total=False):
    batch_size: SupportsIndex
    fps: SupportsFloat | None
    select: LiveSelect
    end: SupportsFloat | None
    preset: AnyPreset | None
    drop: bool
    reconnect: bool
    timeout: SupportsFloat | None
    stream: int | None
    tone_map: bool
    access: Access | None
    limits: Limits | None
    headers: Mapping[str, str] | None


@dataclass(frozen=True, kw_only=True)
class WatchRequest:
    """All the keywords of one call, checked."""

    options: WatchOptions
    sizing: Sizing
    colors: Colors
    sound: SoundOptions
    decoding: Decoding
    access: Access
    limits: Limits
    headers: Mapping[str, str] | None

    @property
    def rate(self) -> float | None:
        """How often a frame is taken, or looked at for a change."""
        return self.options.fps or (SCAN_FPS if self.options.select == "changes" else None)

    def recipe(self, region: Size) -> Recipe:
        sampling, sizing = Sampling(preset=self.options.preset), self.sizing
        if sampling.preset is None:
            return Recipe(sampling, output_size(region, sizing), sizing.fit)
        return size_for(region, sampling, by_width_or_height(region, sizing), self.options.batch_size)

    @property
    def silence_seconds(self) -> float | None:
        return min(filter(None, [self.options.timeout, self.limits.deadline_seconds]), default=None)


def watch_request(keywords: Mapping[str, Any]) -> WatchRequest:
    known = [name for name in field_names(*WATCH) if name not in NOT_FOR_WATCH]
    for name in keywords.keys() & set(field_names(Sampling)) - set(known):
        raise InvalidRequest(f"{name} does not apply to a live source. Use fps, select, batch_size and end.")
    refuse_unknown(keywords, known)
    keywords = with_preset(keywords)
    Sampling(preset=keywords.get("preset"))
    options, call = pick(WatchOptions, keywords), pick(CallOptions, keywords)
    limits = call.limits or Limits()
    limits.check_output_frames(options.batch_size)
    sound, hearing = sound_of(keywords), rules_of(options.preset).hearing
    return WatchRequest(
        options=options,
        sizing=pick(Sizing, keywords),
        colors=pick(Colors, keywords),
        sound=as_heard(sound, hearing, options.preset) if hearing and sound.audio else sound,
        decoding=pick(Decoding, keywords),
        access=Access.trusted() if call.access is None else call.access,
        limits=limits,
        headers=call.headers,
    )
