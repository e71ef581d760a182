"""The reading thread: packets from a live source, on one clock, through breaks."""

import random
import time
from contextlib import closing
from typing import Any

from framewire._core.logs import get_logger
from framewire.decode.codec.track import INTRA_ONLY, Track
from framewire.decode.container.demuxer import BARE, BROADCAST, Demuxer, Packet
from framewire.decode.live.backlog import Backlog
from framewire.decode.live.clock import StreamClock
from framewire.decode.live.demuxing import open_part, own_packets
from framewire.decode.live.options import WatchRequest
from framewire.decode.live.packets import AudioPacket, Ending, NextPart, Opening, PacketQueue, VideoPacket
from framewire.errors import InvalidMedia, SourceUnavailable
from framewire.sources.base import ByteSource
from framewire.sources.live.opening import LivePart, LiveSource

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2.0
# Formats with no times, for which FFmpeg makes some up, and one that has only the order of its packets.
_TIMELESS, _ORDERED = (*BARE, "mpjpeg"), ("avi",)
# A jump of the clock after a longer silence is a gap, as when a pipe's writer is started again.
_GAP_SECONDS = 0.5
# Audio that is further from the video is on the other side of a jump.
_AUDIO_REACH_SECONDS = 60.0
_MAX_EARLY_AUDIO = 4096

_log = get_logger("framewire")


class Receiver:
    def __init__(
        self, source: LiveSource, request: WatchRequest, packets: PacketQueue, backlog: Backlog
    ) -> None:
        self._source, self._request, self._packets, self._backlog = source, request, packets, backlog
        self._clock = StreamClock()
        self._count, self._gap, self._is_broken = 0, "", False
        self._idle_since = time.monotonic()
        self._audio_decoder: Any = None
        # Audio from before the first video packet on a clock.
        self._early: list[tuple[Packet, float | None, Any]] = []

    def run(self) -> None:
        try:
            self._read_through_breaks()
        except BaseException as exc:
            self._packets.put(Ending(exc))
        else:
            self._packets.put(Ending())

    def _read_through_breaks(self) -> None:
        source, pause = self._source, _FIRST_PAUSE_SECONDS
        while True:
            count = self._count
            may_retry = self._request.options.reconnect
            try:
                with closing(source.parts()) as parts:
                    for part in parts:
                        self._read(part)
                if source.marks_its_end or not may_retry or not self._count:
                    return
                reason = f"{source.label} closed the connection."
            except (SourceUnavailable, InvalidMedia) as exc:
                source.waiter.check()
                # A wrong URL or password is told at once.
                if not (may_retry and source.can_reconnect and self._count):
                    raise
                reason = str(exc)
            if self._count > count:
                _log.warning("%s Connecting again.", reason)
                pause = _FIRST_PAUSE_SECONDS
            self._is_broken, self._backlog.trouble = True, reason
            source.waiter.sleep(pause * random.uniform(0.75, 1.25))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _read(self, part: LivePart) -> None:
        wants_audio = self._request.sound.audio
        self._packets.put(NextPart())
        with open_part(part, audio=wants_audio) as demuxer:
            audio = next((it for it in demuxer.ranked_audio() if it.codec_context), None)
            video = None if part.is_audio else demuxer.choose_video(self._request.decoding.stream)
            if video and (part.starts_anew or not self._count):
                self._start(demuxer, video, part)
            elif video:
                self._is_broken = False
            if audio and wants_audio and (part.starts_anew or self._audio_decoder is None):
                self._audio_decoder = audio.codec_context
            streams = [it for it in (video, audio if wants_audio else None) if it]
            if len(streams) == 2 and isinstance(part.data, ByteSource):
                # A fragment may hold its audio after all of its video, which is too late for the clips.
                with open_part(part, audio=True) as again:
                    self._pass(part, again, [again.container.streams[streams.pop().index]])
            if streams:
                self._pass(part, demuxer, streams)

    def _pass(self, part: LivePart, demuxer: Demuxer, streams: list[Any]) -> None:
        tagged = part.start_seconds
        for packet in own_packets(part, demuxer, streams):
            self._source.waiter.check()
            if packet.stream.type == "video":
                packet.is_keyframe |= self._is_intra_only
                self._pass_video(packet, demuxer.format)
            else:
                stamp = _seconds(packet, packet.pts) if part.start_seconds is None else tagged
                self._pass_audio(packet, stamp, self._audio_decoder)
                tagged = None

    def _start(self, demuxer: Demuxer, video: Any, part: LivePart) -> None:
        missed = part.missed_seconds
        self._clock.restart(missed)
        if self._count and missed is None:
            self._gap = "the source was lost" if self._is_broken else "the source started again"
        elif self._count and missed:
            self._gap = "segments were missed"
        self._is_broken = False
        track = Track(video, self._request.limits)
        self._is_intra_only = track.codec in INTRA_ONLY
        if demuxer.format in _TIMELESS and not self._count:
            self._backlog.note(fallback="frames are timed by their arrival, because the stream has no times")
        opening = Opening(
            track=track,
            decoder=track.decoder_of(video, 1),
            container=demuxer.format,
            video_streams=tuple(it.index for it in demuxer.video_streams()),
            has_audio=bool(demuxer.container.streams.audio),
            is_timed=demuxer.format not in _TIMELESS + _ORDERED,
        )
        self._packets.put(opening)

    def _pass_video(self, packet: Packet, format: str) -> None:
        clock, now = self._clock, time.monotonic()
        stamp = self._stamp_of(packet, format, now)
        if stamp is not None:
            self._follow_jump(packet, stamp, format, now)
        elif clock.offset is None:
            # It cannot begin a clock.
            return
        seconds = clock.latest if stamp is None else clock.place(stamp, now)
        clock.arrived(now, now - self._idle_since, is_segment=self._source.is_playlist)
        packet.pts, packet.dts = None if stamp is None else round(seconds * 1e9), None
        assert clock.offset is not None
        early, self._early = self._early, []
        for waiting in early:
            self._pass_audio(*waiting)
        self._packets.put(
            VideoPacket(
                packet=packet,
                seconds=seconds,
                step=clock.step,
                due=clock.due,
                played=clock.played,
                offset=clock.offset,
                gap=self._gap,
            )
        )
        self._count, self._gap, self._idle_since = self._count + 1, "", time.monotonic()

    def _stamp_of(self, packet: Packet, format: str, now: float) -> float | None:
        if format in _TIMELESS:
            return now
        return _seconds(packet, packet.dts if format in _ORDERED else packet.pts)

    def _follow_jump(self, packet: Packet, stamp: float, format: str, now: float) -> None:
        clock, source = self._clock, self._source
        decoding_stamp = None if format in _TIMELESS else _seconds(packet, packet.dts)
        if not clock.jumps(
            stamp, decoding_stamp, packet.is_keyframe, now, may_leap=format in (*BROADCAST, "rtsp")
        ):
            return
        if not source.is_playlist and clock.pause(now) > _GAP_SECONDS:
            self._gap = "the source started again"
            clock.restart(None)
        else:
            self._backlog.note(
                repair="the timestamps jump, so the frames after that follow on from those before"
            )
            clock.restart(0.0)

    def _pass_audio(self, packet: Packet, stamp: float | None, decoder: Any) -> None:
        clock = self._clock
        if clock.offset is None:
            self._early = [*self._early[-_MAX_EARLY_AUDIO:], (packet, stamp, decoder)]
            return
        seconds = None if stamp is None else stamp + clock.offset
        is_near = seconds is not None and abs(seconds - clock.latest) < _AUDIO_REACH_SECONDS
        self._packets.put(AudioPacket(packet=packet, seconds=seconds if is_near else None, decoder=decoder))


def _seconds(packet: Packet, ticks: int | None) -> float | None:
    base = packet.time_base
    return None if ticks is None or not base else ticks * base.numerator / base.denominator
