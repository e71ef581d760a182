"""Placed frames become the samples of a span, at one rate and in one layout."""

import math
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.audio.placing import Block
from framewire.decode.options import AudioOptions
from framewire.errors import InvalidMedia
from framewire.limits import Limits

Samples = NDArray[np.float32]
_LAYOUTS = ("mono", "stereo", "2.1", "quad", "5.0", "5.1", "6.1", "7.1")
# The resampler's filter reaches less far than this, even at the lowest rate.
REACH_SECONDS = 0.25
# Frames are converted this many samples at a time, since each conversion costs as much as decoding one.
_BATCH = 1 << 14


class SpanPart(NamedTuple):
    start: float
    end: float
    beside_bytes: int = 0


class SpanSamples:
    """Keeps only the span. What is not asked for is taken from the track's first frame.

    The span is taken at once or in parts. `part` is the next, and its `beside_bytes` count against the limit.
    """

    def __init__(self, options: AudioOptions, limits: Limits) -> None:
        self.rate, self.channels = int(options.sample_rate or 0), int(options.channels or 0)
        self.start, self.end = float(options.start or 0), float(options.end or math.inf)
        self.part, self._limits = SpanPart(self.start, self.end), limits
        self.has_format, self._layout = False, ""
        self._piece: _Piece | None = None
        self._chunks: list[tuple[int, Samples]] = []

    def take_format(self, rate: int, layout: av.AudioLayout) -> None:
        if not self.has_format:
            self.has_format = True
            self.rate, self.channels = self.rate or rate, self.channels or layout.nb_channels
            self._layout = layout.name if layout.nb_channels == self.channels else _LAYOUTS[self.channels - 1]

    def exceeds_limit(self, ends_at: float) -> bool:
        return self._bytes(ends_at) > (self._limits.max_output_bytes or math.inf)

    def check_limit(self, ends_at: float) -> None:
        self._limits.check_output_bytes(self._bytes(ends_at))

    def add(self, block: Block) -> None:
        frame = block.frame
        if frame is None or block.end < self.start - REACH_SECONDS or block.start > self.end + REACH_SECONDS:
            return
        if self._piece and not self._piece.goes_on_with(frame, block.position):
            self._drain(last=True)
        if self._piece is None:
            self._piece = _Piece(frame, block.position, self.rate, self._layout, self.channels)
        self._piece.write(frame, block.samples)
        if self._piece.waiting >= _BATCH:
            self._drain(last=False)

    def take(self, ends_at: float, *, is_last: bool) -> Samples:
        """The part, or as much of it as lies before `ends_at`. Unless `is_last`, more blocks will come."""
        self._drain(last=is_last)
        self.check_limit(ends_at)
        first, stop = self._sample(self.part.start), self._sample(self.part.end)
        samples = np.zeros((self.channels, self._count(ends_at)), np.float32)
        # Each chunk is freed as it is copied, so the memory is not held twice.
        chunks, self._chunks = self._chunks, []
        chunks.reverse()
        while chunks:
            at, chunk = chunks.pop()
            place = samples[:, at - first : at - first + len(chunk)]
            place[:] = chunk[: place.shape[1]].T
            if len(rest := chunk[max(0, stop - at) :]):
                self._chunks.append((max(at, stop), rest))
        return samples

    def first_sample_at(self) -> float:
        return self._sample(self.part.start) / self.rate if self.rate else self.part.start

    def _bytes(self, ends_at: float) -> int:
        return self.part.beside_bytes + 4 * self.channels * self._count(ends_at)

    def _count(self, ends_at: float) -> int:
        return max(0, self._sample(min(ends_at, self.part.end)) - self._sample(self.part.start))

    def _sample(self, seconds: float) -> int:
        return round(min(seconds, 2.0**40) * self.rate)

    def _drain(self, *, last: bool) -> None:
        if (piece := self._piece) is None:
            return
        self.check_limit(piece.ends_at)
        first, stop = self._sample(self.part.start), self._sample(self.end)
        while piece.waiting or (last and self._piece):
            if last and not piece.waiting:
                self._piece = None
            for at, chunk in piece.convert():
                skipped = max(0, first - at)
                if len(kept := chunk[skipped : max(0, stop - at)]):
                    self._chunks.append((at + skipped, kept.copy()))


class _Piece:
    """Frames of one form that follow each other, on their way through one resampler.

    That starts at an instant which is a whole sample at both rates, with silence up to the first frame. So
    its filter is in the same phase at each sample, wherever the piece begins.
    """

    def __init__(self, like: av.AudioFrame, position: int, rate: int, layout: str, channels: int) -> None:
        self._form, self._stop = _form_of(like), position
        self._fifo, self.waiting = av.AudioFifo(), 0
        self._from_rate, self._channels = like.sample_rate, channels
        silence = position % (like.sample_rate // math.gcd(rate, like.sample_rate))
        self._at = (position - silence) * rate // like.sample_rate
        self._first = round(position * rate / like.sample_rate)
        self._batch = max(1, min(_BATCH, _BATCH * like.sample_rate // rate)) * 2
        self._converted = channels
        # Given no speakers, FFmpeg would guess at them, and drop what it takes for the subwoofer.
        if like.layout.nb_channels == channels or not _can_mix(like.layout.name, layout):
            layout, self._converted = like.layout.name, like.layout.nb_channels
        try:
            # Without `rematrix_maxval`, mixing stereo to mono would make it louder than full scale.
            self._resampler = pyav.Resampler(like, "flt", layout, rate, silence, rematrix_maxval="1")
        except av.FFmpegError as exc:
            raise self._refusal(exc) from exc

    @property
    def ends_at(self) -> float:
        return self._stop / self._from_rate

    def goes_on_with(self, frame: av.AudioFrame, position: int) -> bool:
        is_whole = self._fifo.samples == self.waiting
        return is_whole and position == self._stop and _form_of(frame) == self._form

    def write(self, frame: av.AudioFrame, samples: int) -> None:
        frame.pts = None
        self._fifo.write(frame)
        self._stop += samples
        self.waiting += samples

    def convert(self) -> list[tuple[int, Samples]]:
        """The next (samples, channels) arrays, each after its position. With none waiting, the last ones."""
        count = min(self.waiting, self._batch)
        self.waiting -= count
        try:
            frames = self._resampler.resample(self._fifo.read(count) if count else None)
        except av.FFmpegError as exc:
            raise self._refusal(exc) from exc
        chunks = []
        for frame in frames:
            samples = np.frombuffer(frame.planes[0], np.float32, frame.samples * self._converted)
            early = max(0, self._first - self._at)
            chunks.append(
                (self._at + early, _fold(samples.reshape(-1, self._converted)[early:], self._channels))
            )
            self._at += frame.samples
        return chunks

    def _refusal(self, exc: av.FFmpegError) -> InvalidMedia:
        format, layout, rate = self._form
        return InvalidMedia(
            f"Audio in {layout}, as {format} at {rate} Hz, cannot be converted: {exc.strerror}."
        )


def _form_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _can_mix(*layouts: str) -> bool:
    """Whether all of them name their speakers, in pairs. One or two channels need no names."""
    return all(
        name in ("1 channels", "2 channels")
        or not (name.endswith("channels") or "ambisonic" in name or _is_lopsided(name))
        for name in layouts
    )


def _is_lopsided(layout: str) -> bool:
    """With a speaker that lacks its twin, or with none in front."""
    names = {channel.name for channel in av.AudioLayout(layout).channels}
    pairs = (("FL", "FR"), ("SL", "SR"), ("BL", "BR"), ("FLC", "FRC"), ("TFL", "TFR"))
    is_uneven = any((left in names) != (right in names) for left, right in pairs)
    return len(names) > 1 and (is_uneven or names.isdisjoint(("FL", "FC", "DL")))


def _fold(samples: Samples, channels: int) -> Samples:
    """Deal the channels out in turn, and take the mean of each hand."""
    given = samples.shape[1]
    if given == channels:
        return samples
    mixed = np.zeros((len(samples), channels), np.float32)
    for target in range(min(given, channels)):
        hand = range(target, given, channels)
        # One at a time, since the order in which numpy sums depends on the array's shape.
        mixed[:, target] = sum(samples[:, source] for source in hand) / np.float32(len(hand))
    return mixed
