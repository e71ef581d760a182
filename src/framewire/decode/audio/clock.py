"""From an audio packet's timestamp to seconds from the video's first frame."""

import copy
import itertools
import math
import statistics
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import av
import numpy as np

from framewire.decode.audio.fragment_delay import added_ticks
from framewire.decode.container.demuxer import BROADCAST, BROADCAST_JUMP_SECONDS, Demuxer
from framewire.decode.container.packet_table import JOINED, MISSING
from framewire.decode.container.pieces import pieces_of
from framewire.decode.context import ReadContext
from framewire.decode.index.timestamps import JITTER_SECONDS
from framewire.decode.options import Decoding
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.opening import open_coded
from framewire.errors import InvalidMedia
from framewire.media import Report
from framewire.sources.base import ByteSource

# Enough for a few frames to come out, however deeply they are reordered.
_TIMED_PACKETS = 12


class VideoTimes(NamedTuple):
    """The first frame's time on the file's clock, the duration, and what was added after each jump.

    `pieces` are the bytes at which recordings begin that need a demuxer of their own. `firsts` has the byte
    and the time of each joined recording's first frame.
    """

    origin: float
    duration: float
    shifts: tuple[float, ...]
    pieces: tuple[int, ...] = ()
    firsts: tuple[tuple[int, float], ...] = ()


class VideoBeside:
    """The video beside the audio, listed only as far as it is asked about.

    `opened` is the video of the `context`'s stream, where a read of frames has it open. It saves a listing.
    """

    def __init__(self, context: ReadContext, source: ByteSource, opened: OpenedVideo | None = None) -> None:
        self._stream = context.decoding.stream if opened else None
        decoding = Decoding(stream=self._stream, threads=context.decoding.threads)
        self._context = replace(context, decoding=decoding, report=Report())
        self._source, self._opened = source, opened
        self._moved = 0.0
        self._known: dict[bool, VideoTimes | None] = {}

    @property
    def is_estimated(self) -> bool:
        return self._opened is not None and self._opened.is_estimated

    def times(self, *, whole: bool) -> VideoTimes | None:
        """None where the video is unreadable."""
        if whole not in self._known:
            try:
                with self._listed(whole) as video:
                    self._known[whole] = self._times_of(video, whole)
            except InvalidMedia:
                self._known[whole] = None
        known = self._known[whole]
        return known._replace(origin=known.origin + self._moved) if known and self._moved else known

    def moved(self, seconds: float) -> "VideoBeside":
        """For audio whose clock is so far ahead of the video's."""
        other = copy.copy(self)
        other._moved += seconds
        return other

    def ranked_audio(self, demuxer: Demuxer) -> list[Any]:
        """The best stream first. In a broadcast with several programmes, that is the opened video's own."""
        ranked, streams = demuxer.ranked_audio(), demuxer.container.streams
        if self._opened and demuxer.format in BROADCAST and len(demuxer.video_streams()) > 1:
            own = streams.best("audio", streams[self._opened.info().stream])
            ranked.sort(key=lambda it: own is None or it.index != own.index)
        return ranked

    def duration(self) -> float | None:
        if self._opened and not self._opened.is_partial:
            return self._opened.timeline.duration
        video = self.times(whole=True)
        return video.duration if video else None

    def _listed(self, whole: bool) -> AbstractContextManager[CodedVideo]:
        video = self._opened
        if isinstance(video, CodedVideo) and not (video.is_revised or (whole and video.is_partial)):
            return nullcontext(video)
        return closing(open_coded(self._context, self._source, None if whole else 1))

    def _times_of(self, video: CodedVideo, whole: bool) -> VideoTimes:
        if whole and self.times(whole=False) and (first := self._known[False]):
            index, table = video.index, video.index.table
            pieces = tuple(piece.parts[0].start for piece in pieces_of(table, 0) if piece.parts)
            # Of each packet and those after it, the earliest that is shown.
            times = np.where(
                index.frame_of < 0, video.timeline.duration, video.timeline.times[index.frame_of]
            )
            onward, joined = np.minimum.accumulate(times[::-1])[::-1], table.has(JOINED)
            firsts = tuple(zip(table.pos[joined].tolist(), onward[joined].tolist(), strict=True))
            return VideoTimes(first.origin, video.timeline.duration, index.shifts, pieces, firsts)
        video.settle()
        index = video.index
        goes_by_dts = (index.table.pts == MISSING).sum() > (index.table.dts == MISSING).sum()
        origin = self._shown_origin(video) if goes_by_dts and index.table.distrust else None
        if ticks := added_ticks(video.indexed.source, index.table):
            with Demuxer(video.indexed.source, self._context.deadline) as demuxer:
                origin = index.origin - float(ticks * (demuxer.choose_video(self._stream).time_base or 0))
        return VideoTimes(index.origin if origin is None else origin, video.timeline.duration, index.shifts)

    def _shown_origin(self, video: CodedVideo) -> float | None:
        """Frames that go by their decoding times are shown later, since the decoder holds them back."""
        with Demuxer(video.indexed.source, self._context.deadline) as demuxer:
            # Others, such as AVI, start both streams at once, whatever the decoder does.
            if demuxer.format not in (*BROADCAST, "asf"):
                return None
            stream = demuxer.choose_video(self._stream)
            stream.codec_context.thread_count = 1
            stamps: list[int | None] = []
            for packet in itertools.islice(demuxer.packets(stream), _TIMED_PACKETS):
                with suppress(av.FFmpegError):
                    stamps += [
                        frame.dts if frame.pts is None else frame.pts for frame in stream.decode(packet)
                    ]
            tick = float(stream.time_base or 0)
        pairs = zip(stamps, video.timeline.times.tolist(), strict=False)
        origins = [stamp * tick - seconds for stamp, seconds in pairs if stamp is not None]
        return statistics.median_low(origins) if origins else None


class AudioClock:
    """Follows the packets in order, and closes the jumps that the video's clock closes."""

    def __init__(self, format: str, picture: VideoBeside | None) -> None:
        video = picture and picture.times(whole=False)
        # With no video, time counts from the first sample, which is known once it has been decoded.
        self.origin = video.origin if video else None
        self.jumps = 0
        self._picture = picture
        self._longest_gap = BROADCAST_JUMP_SECONDS if format in BROADCAST else math.inf

    def seconds(self, stamp: float, expected: float | None) -> float:
        """`expected` is where the audio before has ended, unless it was passed over."""
        if self.origin is None:
            self.origin = stamp
        seconds = stamp - self.origin
        if expected is not None and not -JITTER_SECONDS <= seconds - expected <= self._longest_gap:
            resumed = self._after_jump(stamp, expected)
            self.jumps += not math.isclose(resumed, seconds)
            self.origin, seconds = stamp - resumed, resumed
        return seconds

    def skip(self, seconds: float) -> None:
        """So much was lost, and the stamps that follow do not show it."""
        self.origin = (self.origin or 0) - seconds

    def _after_jump(self, stamp: float, expected: float) -> float:
        """When audio resumes whose clock has jumped to `stamp`: with its video if it can, or else at once.

        A piece's audio is seldom as long as its video, so running on by itself would drift at each join.
        """
        if not (video := self._picture and self._picture.times(whole=True)):
            return expected
        shifts = video.shifts if stamp - video.origin < expected else (0.0, *video.shifts)
        places = (stamp + shift - video.origin for shift in shifts)
        possible = [place for place in places if expected - BROADCAST_JUMP_SECONDS < place < video.duration]
        return min(possible, key=lambda place: abs(place - expected), default=expected)
