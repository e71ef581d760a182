"""From a track's packets to blocks of samples, with their times and without the encoder's padding."""

import itertools
import math
import re
from collections.abc import Generator, Iterator
from typing import Any

import av

from framewire._core import pyav
from framewire.decode.audio import bare
from framewire.decode.audio.clock import AudioClock
from framewire.decode.audio.loss import MISSING, Losses
from framewire.decode.audio.placing import RUN, Block
from framewire.decode.container.demuxer import Demuxer, Packet
from framewire.limits import Deadline
from framewire.sources.base import ByteSource

# Codecs whose packets all have one length, until the stream's parameters change.
EVEN = ("aac", "mp3", "mp2", "ac3", "eac3")
_UNDECODABLE = "some audio does not decode"
# Vorbis is stamped this far off where its block size changes.
_WOBBLE_SECONDS = 0.015


class SeekFailed(Exception):
    """The count of samples could not be found again. The track has to be read from its start."""


class Decoder:
    """Packets before `passes_until` seconds are only counted, where their length is known.

    `seconds` is where the latest block ends, and `first_places` are the first packets' bytes in the file.
    """

    def __init__(
        self, source: ByteSource, demuxer: Demuxer, stream: Any, clock: AudioClock, deadline: Deadline
    ) -> None:
        self._demuxer, self._stream, self._clock, self._deadline = demuxer, stream, clock, deadline
        self._format, self._tick = demuxer.format, float(stream.time_base)
        self.codec: str = stream.codec_context.codec.canonical_name
        self.is_bare = demuxer.format in bare.FORMATS
        self.losses, self._holes = Losses(source, demuxer, stream), bare.Holes(source, self.codec)
        self.seconds: float | None = None
        self.passes_until, self.may_seek = -math.inf, False
        self.first_places: list[int] = []
        self._padding_at = self._stated_by_itunes()
        # Of the latest packet, except the first, which priming may shorten.
        self.samples, self._rate = 0, 0
        self._began = 0.0
        self._kind: object = None
        self._stamp: int | None = None
        if self.codec == "flac":
            stream.codec_context.options["err_detect"] = "crccheck+explode"

    def restart(self, seconds: float | None = None, padding_at: float | None = None) -> None:
        """After a seek. A stream with no times is told where it has landed."""
        self._stream.codec_context.flush_buffers()
        self.losses.forget()
        self._holes.forget()
        self.seconds, self._padding_at = seconds, padding_at or self._stated_by_itunes()

    def blocks(self, packets: Iterator[Packet]) -> Iterator[Block]:
        following = next(packets, None)
        while (packet := following) is not None:
            self._deadline.check()
            following = next(packets, None)
            if len(self.first_places) < RUN:
                self.first_places.append(packet.pos or 0)
            missing = self._holes.frames_before(packet, is_last=following is None) if self.is_bare else 0
            if missing is None:
                continue
            if (lost := self.losses.see(packet)) and self._rate:
                self._clock.skip(lost)
                yield self._stand_in(None, round(lost * self._rate), MISSING)
            if missing and self._rate:
                yield self._stand_in(None, missing * self.samples, MISSING)
            if (
                self.seconds is None
                or self.seconds >= self.passes_until
                or self._kind_of(packet) != self._kind
            ):
                yield from self._decode(packet, is_last=following is None)
            elif self.may_seek and (later := (yield from self._pass_by_index(packet))):
                packets = later
                following = next(packets, None)
            elif not packet.is_discard:
                yield self._stand_in(packet.pts, self.samples)
        try:
            frames = self._stream.codec_context.decode(None)
        except av.FFmpegError:
            return
        for frame in frames:
            yield from self._block(frame, self._time_of(None if self.seconds else frame.pts))

    def _decode(self, packet: Packet, *, is_last: bool) -> Iterator[Block]:
        decoder = self._stream.codec_context
        # Where one page holds all of a Vorbis stream, FFmpeg misjudges the padding by a packet's length.
        ends_only_page = is_last and (self._format, self.codec) == ("ogg", "vorbis") and self._stream.duration
        if ends_only_page := ends_only_page and packet.pos == self.first_places[0]:
            packet = _without_side_data(packet)
        try:
            # Opus would take zeros for a frame of silence.
            is_blank = self.codec == "opus" and packet.size > 8 and not any(memoryview(packet))
            frames = None if is_blank else decoder.decode(packet)
        except av.FFmpegError:
            frames = None
        # FFmpeg drops the blocks of an ADPCM packet from a faulty one on, and raises no error.
        is_adpcm = self.is_bare and self.codec in ("adpcm_ms", "adpcm_ima_wav") and not is_last
        if frames is None or (is_adpcm and sum(frame.samples for frame in frames) < self.samples):
            self._rate = self._rate or decoder.sample_rate or 48_000
            if self.losses.is_lost(packet, has_begun=self.seconds is not None):
                stated = round((packet.duration or 0) * self._tick * self._rate)
                yield self._stand_in(packet.pts, self.samples or stated, _UNDECODABLE)
            return
        if not frames:
            return
        first, expected = frames[0], self.seconds
        if self.codec in ("mp2", "mp3"):
            # Their decoders give a frame the rate of the one before.
            first.sample_rate = decoder.sample_rate
        if expected is not None:
            self.samples, self._rate = sum(frame.samples for frame in frames), first.sample_rate
            self._kind = self._kind_of(packet) if len(frames) == 1 and self.passes_until > expected else None
        seconds = self._time_of(first.pts)
        times_skip = expected is not None and seconds - expected > _WOBBLE_SECONDS
        if expected is None:
            self._began = seconds
        if ends_only_page:
            self._padding_at = self._began + self._stream.duration * self._tick
        if is_last and self._format == "mov" and first.pts is not None and packet.pts is not None:
            self._padding_at = min(self._padding_at, seconds + self._stated_rest(packet, first.pts))
        yield from self._block(first, seconds, MISSING if times_skip and self.losses.follows_hole() else "")
        for frame in frames[1:]:
            yield from self._block(frame, self._time_of(None))

    def _block(self, frame: av.AudioFrame, seconds: float, damage: str = "") -> tuple[Block, ...]:
        samples, rate = frame.samples, frame.sample_rate
        self.seconds = seconds + samples / rate
        if self.seconds > self._padding_at:
            samples = round((self._padding_at - seconds) * rate)
        return (Block(seconds, samples, rate, frame, damage),) if samples > 0 else ()

    def _stand_in(self, stamp: int | None, samples: int, damage: str = "") -> Block:
        seconds = self._time_of(stamp)
        self.seconds = seconds + samples / self._rate
        return Block(seconds, samples, self._rate, None, damage)

    def _time_of(self, stamp: int | None) -> float:
        # Some writers give a run of packets one stamp.
        is_repeated, self._stamp = stamp == self._stamp, self._stamp if stamp is None else stamp
        if self.seconds is not None and (stamp is None or is_repeated or self.is_bare):
            return self.seconds
        return self._clock.seconds((stamp or 0) * self._tick, self.seconds)

    def _kind_of(self, packet: Packet) -> object:
        """Packets of one kind decode to as many samples, at the same rate."""
        if self.codec not in EVEN or (pyav.HAS_PACKET_SIDE_DATA and packet.has_sidedata("new_extradata")):
            return object()
        if self._format in ("mov", "matroska"):
            return ()
        if self.codec != "aac":
            return packet.duration
        # An ADTS header states the rate, and how many blocks follow.
        head = bytes(memoryview(packet)[:7]).ljust(7)
        if head >= b"\xff\xf0":
            return head[2] & 0x3C, head[6] & 3
        return () if pyav.HAS_PACKET_SIDE_DATA else object()

    def _pass_by_index(self, packet: Packet) -> Generator[Block, None, Iterator[Packet] | None]:
        """Count an MP4's packets from this one on by its index, if they are many, and return those after."""
        self.may_seek = False
        stamps: list[int] = []
        stop = (packet.pts or 0) + (self.passes_until - (self.seconds or 0)) / self._tick
        for entry in self._stream.index_entries:
            if not stamps and (entry.pos, entry.timestamp) != (packet.pos, packet.pts):
                continue
            # Edits make the index uneven, and so do fragments that have not been read.
            if entry.is_discard or (stamps and not 0 < (entry.timestamp - stamps[-1]) * self._tick < 1):
                break
            stamps.append(entry.timestamp)
            if entry.timestamp >= stop:
                break
        if len(stamps) < RUN:
            return None
        self._demuxer.seek(self._stream, ticks=(wanted := stamps.pop()))
        # With an edit list, a seek may land a little early.
        packets = self._demuxer.packets(self._stream)
        if (first := next((it for it in itertools.islice(packets, RUN) if it.pts == wanted), None)) is None:
            raise SeekFailed
        yield from (self._stand_in(stamp, self.samples) for stamp in stamps)
        return itertools.chain([first], packets)

    def _stated_rest(self, last: Packet, stamp: int) -> float:
        """The seconds from `stamp` to an MP4's stated end. Before FFmpeg 9, the last packet comes whole."""
        if self.codec.startswith("pcm_"):
            return math.inf
        stream = self._stream
        ends = ((last.pts or 0) + (last.duration or 0), (stream.start_time or 0) + (stream.duration or 0))
        return float(min((end for end in ends if end > stamp), default=math.inf) - stamp) * self._tick

    def _stated_by_itunes(self) -> float:
        """Apple's encoder gives the true length in a tag, of which FFmpeg uses only the priming."""
        tag = self._demuxer.container.metadata.get("iTunSMPB", "")
        found = re.match(r"(?i)\s*(?:[\da-f]{8} ){3}([\da-f]{16})", tag)
        if not found or self._format != "mov" or self._demuxer.video_streams():
            return math.inf
        ticks = int(found[1], 16)
        # A file that was converted may still carry its source's tag.
        is_own = self.codec == "aac" and 0 < ((self._stream.duration or 0) - ticks) * self._tick < 0.3
        return ticks * self._tick if is_own else math.inf


def _without_side_data(packet: Packet) -> Packet:
    copy = Packet(bytes(packet))
    copy.pts = packet.pts
    return copy
