"""Audio, on the same clock as the video's frames."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.container.demuxer import BROADCAST, BROADCAST_JUMP_SECONDS, Demuxer, identify
from framewire.decode.context import ReadContext
from framewire.decode.index.timestamps import JITTER_SECONDS
from framewire.decode.options import AudioOptions, Decoding
from framewire.decode.video.opening import open_coded
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Audio, Damage, Report
from framewire.sources.base import ByteSource

Samples = NDArray[np.float32]
# Decoders and the resampler need this much audio before the span to be exact at its start.
_LEAD_SECONDS = 0.5
# Recorders stamp packets with this much jitter. A larger step is a real gap or overlap.
_STAMP_JITTER_SECONDS = 0.04
_LAYOUTS = ("mono", "stereo", "2.1", "quad", "5.0", "5.1", "6.1", "7.1")


class _VideoClock(NamedTuple):
    """The first frame's time on the file's clock, the duration, and what was added after each jump."""

    origin: float
    duration: float
    shifts: tuple[float, ...]


# Asked with whether the whole video has to be listed, or only its start.
Clocks = Callable[[bool], _VideoClock | None]


def read_audio(context: ReadContext, source: ByteSource, options: AudioOptions) -> Audio:
    signature = identify(source)
    if signature and signature.kind == "image":
        raise InvalidMedia(f"There is no audio in {source.label}: it is a {signature.name} image.")
    start, end = float(options.start or 0), float(options.end or math.inf)
    with Demuxer(source, context.deadline) as demuxer, context.stage("decode"):
        stream = demuxer.choose_audio(context.decoding.stream)
        clocks: Clocks = (
            cache(partial(_video_clock, context, source)) if demuxer.video_streams() else lambda _: None
        )
        buffer = _SampleBuffer(context, options)
        damage: list[Damage] = []
        for seconds, frame in _timed_frames(context, source, demuxer, stream, clocks, start, damage):
            buffer.add(seconds, frame)
            if seconds >= end + _LEAD_SECONDS:
                break
    buffer.finish()
    if buffer.ends_at < (start if end == math.inf else end) and (video := clocks(True)):
        # Audio that stops before the video does is followed by silence.
        buffer.ends_at = max(buffer.ends_at, video.duration)
    if start >= buffer.ends_at and (start or buffer.rate):
        raise InvalidRequest(f"start is {start} s, but the audio ends before that.")
    buffer.take_format_of(stream.codec_context)
    if not buffer.rate or (damage and not buffer.pieces):
        raise InvalidMedia(f"No audio of {source.label} decodes: it is damaged or encrypted.")
    context.set_damage(source.label, damage)
    return Audio(
        samples=buffer.cut(start, min(end, buffer.ends_at)), sample_rate=buffer.rate, report=context.report
    )


def _video_clock(context: ReadContext, source: ByteSource, whole: bool) -> _VideoClock | None:
    """None where the video is unreadable."""
    quiet = replace(context, decoding=Decoding(threads=context.decoding.threads), report=Report())
    try:
        with closing(open_coded(quiet, source, None if whole else 1)) as video:
            if not whole:
                video.settle()
            return _VideoClock(video.index.origin, video.timeline.duration, video.index.shifts)
    except InvalidMedia:
        return None


def _timed_frames(
    context: ReadContext,
    source: ByteSource,
    demuxer: Demuxer,
    stream: Any,
    clocks: Clocks,
    start: float,
    damage: list[Damage],
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Decoded frames from shortly before `start`, with their seconds from the video's first frame."""
    demuxer.read_only(stream)
    if demuxer.format == "mov" and demuxer.video_streams() and not pyav.CAN_SKIP_STREAMS:
        context.note_fallback(f"read the video's bytes too, because {pyav.NAME} cannot pass over a stream")
    tick, decoder = float(stream.time_base), stream.codec_context
    # With no video, time counts from the first sample, which comes after the encoder's delay.
    origin = video.origin if (video := clocks(False)) else (stream.start_time or 0) * tick
    # Other formats seek by an estimate from the bit rate, and then make up the times.
    if start > _LEAD_SECONDS and demuxer.format in ("mov", "matroska"):
        demuxer.seek(stream, ticks=int(min((origin + start - _LEAD_SECONDS) / tick, 2**62)))
    elif demuxer.format != "mov":
        source.will_read_all()
    expected: float | None = None
    for packet in itertools.chain(demuxer.packets(stream), [None]):
        context.deadline.check()
        if packet is not None and packet.pts is not None:
            seconds = packet.pts * tick - origin
            longest = BROADCAST_JUMP_SECONDS if demuxer.format in BROADCAST else math.inf
            if expected is not None and not -JITTER_SECONDS <= seconds - expected <= longest:
                resumed = _after_jump(packet.pts * tick, expected, clocks(True))
                origin, seconds = origin + seconds - resumed, resumed
            expected = seconds + (packet.duration or 0) * tick
            if packet.duration and expected < start - _LEAD_SECONDS and not decoder.is_open:
                continue
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            at = max(0.0, expected or 0.0)
            if damage and at - (damage[-1].end or 0) < _LEAD_SECONDS:
                damage[-1] = replace(damage[-1], end=at)
            elif at > start:
                damage.append(Damage(start=at, end=at, reason="some audio does not decode"))
            continue
        for frame in frames:
            yield (math.nan if frame.pts is None else frame.pts * tick - origin), frame


def _after_jump(stamp: float, expected: float, video: _VideoClock | None) -> float:
    """When audio resumes whose clock has jumped to `stamp`: with its video if it can, or else at once.

    The audio of a piece is seldom as long as its video, so running on by itself would drift at each join.
    """
    if video is None:
        return expected
    shifts = video.shifts if stamp - video.origin < expected else (0.0, *video.shifts)
    places = (stamp + shift - video.origin for shift in shifts)
    possible = [place for place in places if expected - BROADCAST_JUMP_SECONDS < place < video.duration]
    return min(possible, key=lambda place: abs(place - expected), default=expected)


class _SampleBuffer:
    """Resampled audio, in pieces that each have their own place in time."""

    def __init__(self, context: ReadContext, options: AudioOptions) -> None:
        self._context = context
        self.rate, self.channels = int(options.sample_rate or 0), int(options.channels or 0)
        self.pieces: list[tuple[float, list[Samples]]] = []
        self.ends_at = 0.0
        self._resampler: pyav.Resampler | None = None
        self._form: tuple[str, str, int] | None = None
        self._layout = _LAYOUTS[self.channels - 1] if self.channels else ""
        self._bytes = 0

    def take_format_of(self, audio: Any) -> None:
        self.rate, self.channels = self.rate or audio.sample_rate, self.channels or audio.layout.nb_channels

    def add(self, seconds: float, frame: av.AudioFrame) -> None:
        form = (frame.format.name, frame.layout.name, frame.sample_rate)
        follows = math.isnan(seconds) or (
            self.pieces and abs(seconds - self.ends_at) <= _STAMP_JITTER_SECONDS
        )
        if form != self._form or not follows:
            self.finish()
            self.take_format_of(frame)
            if not self._layout or frame.layout.nb_channels == self.channels:
                self._layout = frame.layout.name
            self._form, self.ends_at = form, self.ends_at if follows else seconds
            self.pieces.append((self.ends_at, []))
        self.ends_at += frame.samples / frame.sample_rate
        frame.pts = None
        self._resample(frame)

    def finish(self) -> None:
        if self._resampler:
            self._resample(None)
            self._resampler = None

    def _resample(self, frame: av.AudioFrame | None) -> None:
        try:
            if self._resampler is None:
                assert frame is not None
                # Without `rematrix_maxval`, mixing stereo to mono would make it louder than full scale.
                self._resampler = pyav.Resampler(frame, "flt", self._layout, self.rate, rematrix_maxval="1")
            resampled = self._resampler.resample(frame)
        except av.FFmpegError as exc:
            raise InvalidMedia(
                f"Audio of the form {self._form} cannot be converted: {exc.strerror}."
            ) from exc
        for out in resampled:
            samples = np.array(out.to_ndarray(), np.float32)
            self._bytes += samples.nbytes
            self._context.limits.check_output_bytes(self._bytes)
            self.pieces[-1][1].append(samples.reshape(-1, self.channels).T)

    def cut(self, start: float, end: float) -> Samples:
        count = max(0, round((end - start) * self.rate))
        self._context.limits.check_output_bytes(4 * count * self.channels)
        samples = np.zeros((self.channels, count), np.float32)
        for seconds, chunks in self.pieces:
            at = round((seconds - start) * self.rate)
            for chunk in chunks:
                low, high = max(at, 0), min(at + chunk.shape[1], count)
                if low < high:
                    samples[:, low:high] = chunk[:, low - at : high - at]
                at += chunk.shape[1]
        return samples
