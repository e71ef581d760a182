"""The sound of a live source, from where the last clip's ended."""

import math
from collections import deque

import av

from framewire.decode.audio.output import SpanPart, SpanSamples
from framewire.decode.audio.placing import Block
from framewire.decode.live.packets import AudioPacket
from framewire.decode.options import AudioOptions, SoundOptions
from framewire.limits import Limits
from framewire.media import Audio, Damage, Report

# Samples are counted until their timestamps are so far off, which is a gap, an overlap or drift.
_JITTER_SECONDS = 0.1
# The resampler holds back fewer samples than this.
_FILTER_SAMPLES = 128
_MAX_EARLY_PACKETS, _MAX_NOTES = 4096, 16


class LiveAudio:
    """Keeps at most the newest `most_seconds`. Where audio is missing there is silence, which is reported."""

    def __init__(self, sound: SoundOptions, limits: Limits, most_seconds: float) -> None:
        self._samples = SpanSamples(
            AudioOptions(sample_rate=sound.sample_rate, channels=sound.channels), limits
        )
        self._most_seconds = most_seconds
        self._origin: float | None = None
        self._early: deque[AudioPacket] = deque(maxlen=_MAX_EARLY_PACKETS)
        self._last: Block | None = None
        self._taken_to, self._report = 0.0, Report()

    def start(self, origin: float) -> None:
        self._origin = origin
        while self._early:
            self.add(self._early.popleft())

    def add(self, item: AudioPacket) -> None:
        if item.seconds is None and self._last is None and not self._early:
            return
        if self._origin is None:
            self._early.append(item)
            return
        seconds = None if item.seconds is None else item.seconds - self._origin
        try:
            frames = item.decoder.decode(item.packet)
        except av.FFmpegError:
            # The next packet's time shows the gap.
            return
        for frame in frames:
            # A decoder leaves out the samples that prime it, and moves the frame's time on by them.
            if seconds is not None and frame.pts is not None and item.packet.pts is not None:
                self._place(frame, seconds + float((frame.pts - item.packet.pts) * item.packet.time_base))
            else:
                self._place(frame, seconds)
            seconds = None

    def take(self, until: float, *, is_last: bool) -> Audio | None:
        """Up to `until`, as far as it has arrived. None until some has."""
        if self._last is None:
            return None
        delay = 0 if is_last else _FILTER_SAMPLES / min(self._last.rate, self._samples.rate)
        start, self._taken_to = self._taken_to, max(self._taken_to, min(until, self._last.end - delay))
        self._samples.part = SpanPart(start, self._taken_to)
        samples, report, self._report = (
            self._samples.take(self._taken_to, is_last=is_last),
            self._report,
            Report(),
        )
        return Audio(
            samples=samples,
            sample_rate=self._samples.rate,
            start=self._samples.first_sample_at(),
            report=report,
        )

    def _place(self, frame: av.AudioFrame, seconds: float | None) -> None:
        last, rate = self._last, frame.sample_rate
        follows = last.end if last else 0.0
        if seconds is None or (last and abs(seconds - follows) <= _JITTER_SECONDS):
            seconds = follows
        elif last and seconds < follows:
            return
        elif last and seconds > 0:
            self._note(Damage(start=max(0.0, follows), end=seconds, reason="a stretch is missing"))
        self._last = block = Block(seconds, frame.samples, rate, frame, position=round(seconds * rate))
        self._samples.take_format(rate, frame.layout)
        if block.end - self._taken_to > self._most_seconds + 1:
            self._forget_before(block.end - self._most_seconds)
        self._samples.add(block)

    def _forget_before(self, seconds: float) -> None:
        self._samples.part = SpanPart(self._taken_to, seconds)
        self._samples.take(self._taken_to, is_last=False)
        self._note(
            Damage(start=self._taken_to, end=seconds, reason="dropped, because no clip took it in time")
        )
        self._taken_to, self._samples.part = seconds, SpanPart(seconds, math.inf)

    def _note(self, damage: Damage) -> None:
        noted = self._report.damage
        if (
            noted
            and noted[-1].reason == damage.reason
            and (noted[-1].end == damage.start or len(noted) > _MAX_NOTES)
        ):
            damage = Damage(start=noted.pop().start, end=damage.end, reason=damage.reason)
        noted.append(damage)
        del noted[: -2 * _MAX_NOTES]
