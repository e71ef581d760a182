"""Gathering the span that was asked for, from a file's track or from those of joined files in turn."""

import math
from collections.abc import Generator
from contextlib import closing
from typing import Any

from framewire.decode.audio.clock import VideoBeside
from framewire.decode.audio.notes import Notes
from framewire.decode.audio.output import REACH_SECONDS, SpanSamples
from framewire.decode.audio.track import TrackPass
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.index.timestamps import JITTER_SECONDS
from framewire.decode.options import AudioOptions
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Audio
from framewire.sources.base import ByteSource

# Audio of no stated length is measured once so many times more would exceed the limit.
_OUTLASTING = 32


class AudioSpan:
    """`ends_at` is where the audio that has been read ends, and `ran_out` whether the latest track did."""

    def __init__(self, context: ReadContext, options: AudioOptions) -> None:
        self._context, self.output = context, SpanSamples(options, context.limits)
        self.notes = Notes(self.output.start, self.output.end)
        self.ends_at, self.ran_out = 0.0, False

    def is_past(self, seconds: float) -> bool:
        """What follows the span closely may still overlap it."""
        return seconds >= self.output.end + JITTER_SECONDS and self.output.has_format

    def read(self, track: TrackPass, after: float, *, may_seek: bool) -> Generator[None, None, None]:
        """Add a track whose times count from `after`. It pauses whenever the output's `part` is complete."""
        output, notes, self.ran_out = self.output, self.notes, False
        stated, checked = after + track.stated_seconds, 0.0
        with closing(track.blocks(output.start - after, output.end - after, may_seek=may_seek)) as blocks:
            for block in blocks:
                block.position += round(after * block.rate)
                end = block.end
                if block.frame or not block.damage:
                    self.ends_at = max(self.ends_at, end)
                if block.frame and not output.has_format:
                    output.take_format(block.rate, block.frame.layout)
                guess = stated if end <= stated else output.start + _OUTLASTING * (end - output.start)
                if guess > checked and output.has_format:
                    checked = guess
                    if output.exceeds_limit(guess):
                        checked = math.inf
                        self._check_length(track, after)
                notes.see(block)
                output.add(block)
                if self.is_past(end) and block.start >= output.end:
                    return
                # Later blocks can neither overlap the part, nor does the resampler hold any of it back.
                while output.has_format and block.start >= output.part.end + JITTER_SECONDS + REACH_SECONDS:
                    yield
        if track.is_cut_short():
            notes.add_damage(self.ends_at, None, "the file is cut short")
        self.ran_out = True

    def result(self, source: ByteSource, stream: Any, picture: VideoBeside | None, *, is_last: bool) -> Audio:
        """The output's `part`. Unless `is_last`, the reading has only paused."""
        context, output, (start, end, _) = self._context, self.output, self.output.part
        ends_at = self.ends_at if is_last else end
        if picture and ends_at < (start if end == math.inf else end):
            # Audio that stops before the video does is followed by silence.
            ends_at = max(ends_at, picture.duration() or 0)
        if is_last and output.start >= ends_at and (output.start or output.has_format):
            if damage := self.notes.damage:
                raise InvalidMedia(f"start is {output.start} s, but {damage[-1]}. Send the whole file.")
            raise InvalidRequest(f"start is {output.start} s, but the audio ends before that.")
        output.take_format(stream.codec_context.sample_rate, stream.codec_context.layout)
        report = context.report
        report.repairs += [it for it in self.notes.repairs if it not in report.repairs]
        context.set_damage(source.label, self.notes.damage_within(start, end))
        samples = output.take(ends_at, is_last=is_last)
        return Audio(samples=samples, sample_rate=output.rate, start=output.first_sample_at(), report=report)

    def _check_length(self, track: TrackPass, after: float) -> None:
        """Refuse a result that is too large before it is decoded. Headers may lie, so the packets decide."""
        with Demuxer(track.source, self._context.deadline) as demuxer:
            stream = demuxer.container.streams[track.stream.index]
            demuxer.read_only(stream)
            seconds, tick = after - JITTER_SECONDS, float(stream.time_base or 0)
            for packet in demuxer.packets(stream):
                # The durations are rounded, so a close call is left to the decoding.
                seconds += 0 if packet.is_discard else 0.95 * (packet.duration or 0) * tick
                self.output.check_limit(seconds)
                if seconds > self.output.part.end:
                    break
