"""The audio that goes with a clip's frames, read from the source that is open for them.

Frames that are spread over a span get that span's audio. Frames that are named or counted off get the audio
from when the earliest appears until the latest leaves the screen. Batches share that out at their first
frames.
"""

import copy
import math
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from framewire.decode.audio.clock import VideoBeside
from framewire.decode.audio.reading import AudioReader
from framewire.decode.context import ReadContext
from framewire.decode.options import AudioOptions, SoundOptions, as_heard
from framewire.decode.video.reading import ClipReader
from framewire.decode.video.selection import leaves_screen
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Clip, Damage, Plan, Report, Seconds
from framewire.presets.models import rules_of
from framewire.sampling.options import Sampling

_SAMPLE_BYTES = 4


class Soundtrack:
    """Adds audio to what `clips` reads, if `sound` asks for it and `source` has some."""

    def __init__(
        self, context: ReadContext, source: Any, clips: ClipReader, sampling: Sampling, sound: SoundOptions
    ) -> None:
        self._context, self._source, self._clips, self._sampling = context, source, clips, sampling
        self._hearing = rules_of(sampling.preset).hearing if sound.audio else None
        self._sound = as_heard(sound, self._hearing, sampling.preset) if self._hearing else sound
        self._is_wanted = sound.audio and clips.video.info().has_audio

    def add_to(self, clip: Clip) -> Clip:
        if not self._is_wanted:
            return clip
        with closing(self._reader(self._start(clip.timestamps), self._end(clip.timestamps))) as reader:
            return self._with_audio(clip, reader, None)

    def add_to_batches(self, batches: Generator[Clip, None, None]) -> Generator[Clip, None, None]:
        return self._batches_with_audio(batches) if self._is_wanted else batches

    def _batches_with_audio(self, batches: Generator[Clip, None, None]) -> Generator[Clip, None, None]:
        """A batch's audio ends where the next one's frames begin, so the frames are read one batch ahead."""
        if (batch := next(batches, None)) is None:
            return
        with (
            closing(batches),
            closing(self._reader(self._start(batch.timestamps), self._sampling.end)) as reader,
        ):
            while batch is not None:
                following = next(batches, None)
                until = self._end(batch.timestamps) if following is None else following.timestamps.item(0)
                yield self._with_audio(batch, reader, until)
                batch = following

    def add_to_plan(self, plan: Plan) -> Plan:
        if not self._is_wanted:
            return plan
        info, times = plan.info, plan.timestamps
        seconds = min(self._end(times) or math.inf, info.duration) - self._start(times)
        rate = self._sound.sample_rate or info.audio_sample_rate or 0
        channels = self._sound.channels or info.audio_channels or 0
        return replace(plan, audio_bytes=round(seconds * rate) * channels * _SAMPLE_BYTES)

    def _with_audio(self, clip: Clip, reader: AudioReader, until: float | None) -> Clip:
        try:
            audio = reader.read(until, clip.frames.nbytes)
        except InvalidMedia as exc:
            raise InvalidMedia(f"{exc} Without audio=True, the frames can be read.") from exc
        # Later batches go on adding to the reader's report.
        report, most = copy.deepcopy(audio.report), self._hearing and self._hearing.most_seconds
        if most and audio.duration > most:
            cut = f"{self._sampling.preset} takes only the first {most:g} s, so read shorter spans"
            report.fallback = "; ".join(filter(None, [report.fallback, cut]))
        return replace(clip, audio=replace(audio, report=report))

    def _reader(self, start: float, end: float | None) -> AudioReader:
        context, sound = self._context, self._sound
        # `stream` names the video, and what is found out about the audio is not the video's to remember.
        own = replace(context, decoding=replace(context.decoding, stream=None), report=Report())
        options = AudioOptions(sample_rate=sound.sample_rate, channels=sound.channels, start=start, end=end)
        return AudioReader(own, self._source, options, VideoBeside(context, self._source, self._clips.video))

    def _start(self, times: Seconds | None) -> float:
        start = self._sampling.start or 0.0
        if times is None or self._sampling.is_spread:
            return start
        return max(start, float(times.min()))

    def _end(self, times: Seconds | None) -> float | None:
        if times is None or self._sampling.is_spread:
            return self._sampling.end
        video = self._clips.video
        leaves = leaves_screen(video, float(times.max()))
        if leaves <= (start := self._start(times)):
            leaves = start + 1 / video.info().fps
        return min(leaves, self._sampling.end or math.inf)


def check_order(sampling: Sampling, sound: SoundOptions) -> None:
    """For batches, whose audio runs on from one to the next."""
    named = sampling.indices or sampling.timestamps
    if sound.audio and named and (np.diff(named) < 0).any():
        raise InvalidRequest(
            f"With audio=True, batches follow each other in time, but the {sampling.rule} go back. "
            "Sort them, or use load_video."
        )


def add_audio_flaws(report: Report, damage: Iterable[Damage], repairs: Iterable[str]) -> None:
    report.damage = [*report.damage, *(replace(it, reason=f"audio: {it.reason}") for it in damage)]
    report.repairs = [*report.repairs, *(f"audio: {it}" for it in repairs)]


def with_audio_notes(clip: Clip) -> Clip:
    """Tell in the clip's report what its audio's tells. For when an open video has taken its own notes."""
    if clip.audio is None:
        return clip
    report, own = clip.report, clip.audio.report
    add_audio_flaws(report, own.damage, own.repairs)
    fallbacks = [report.fallback, own.fallback and f"audio: {own.fallback}"]
    report.fallback = "; ".join(filter(None, fallbacks)) or None
    report.stage_seconds["audio"] = own.stage_seconds["decode"]
    return clip
