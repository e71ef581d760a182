"""The fast path: decode a span from its keyframe, leave out what nothing needs, and check what comes out.

A frame is handed on only when every packet before it has given the frame that the index promised, in the
order that it promised. Anything else is a `SeekFailure`, which `diagnose` puts down to damage or to a
misleading index.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import av
import numpy as np
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from framewire._core import pyav
from framewire._core.cancellation import Cancellation
from framewire.decode.codec.bitstream import NalStream
from framewire.decode.codec.planning import PacketSpan, plan_spans
from framewire.decode.codec.references import av1, hevc
from framewire.decode.codec.references.common import Trimmed, Unsupported
from framewire.decode.codec.track import INTRA_ONLY, REORDERING, DecodedFrames, Track
from framewire.decode.container.demuxer import Packet
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader, Stored, as_packet
from framewire.decode.container.packet_table import CUT, KEY, MAX_REORDER
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import FrameIndex
from framewire.media import Indices

Packets = Iterable[tuple[int, Stored]]
_MAX_HELD_BYTES = 64 << 20
_INTRA = (PictureType.I, PictureType.SI, PictureType.NONE)


class SeekFailure(Exception):
    """`packet` is the one that the decoder objected to, or None if it gave the wrong frames in silence."""

    def __init__(self, reason: str, packet: int | None = None) -> None:
        self.reason, self.packet = reason, packet


class _OutputChecker:
    """Compares a decoder's output with the index, and holds each wanted frame until it is beyond doubt."""

    def __init__(self, index: FrameIndex, span: PacketSpan, look_ahead: bool, checks_corrupt: bool) -> None:
        self._checks_corrupt = checks_corrupt
        self._index, self._span, self._look_ahead = index, span, look_ahead
        self._awaited: dict[int, int] = {}
        self._held: deque[tuple[int, av.VideoFrame]] = deque()
        self._last_sent = -1

    def is_orphan(self, packet: int) -> bool:
        """Whether the packet needs a GOP before the span, so that it may fail without being damaged."""
        return bool(self._index.key_of[packet] < self._span.first)

    def sent(self, packet: int) -> None:
        self._last_sent = packet
        frame = int(self._index.frame_of[packet])
        if frame >= 0 and not self.is_orphan(packet):
            self._awaited[packet] = frame

    def received(self, frame: av.VideoFrame) -> None:
        packet = frame.pts
        if packet is None or not self._span.first <= packet <= self._span.last:
            raise SeekFailure("its frames do not match its packets")
        if self.is_orphan(packet):
            return
        if frame.is_corrupt and self._checks_corrupt and not self._index.table.flags[packet] & CUT:
            raise SeekFailure("a frame is corrupt", packet)
        if packet == self._span.first and frame.pict_type not in _INTRA:
            raise SeekFailure("a frame that is marked as a keyframe is not one")
        if self._index.frame_of[packet] < 0:
            return
        if self._awaited.get(packet, -1) != min(self._awaited.values(), default=None):
            raise SeekFailure("its frames do not come in the order of their times")
        del self._awaited[packet]
        if packet in self._span.wanted:
            self._held.append((packet, frame))

    def release(self, *, at_end: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        if at_end and self._awaited:
            first = next(iter(self._awaited))
            raise SeekFailure(
                "some packets hold no frame", first if self._index.table.flags[first] & CUT else None
            )
        doubtful = next(iter(self._awaited), self._last_sent + 1)
        while self._held and (at_end or self._held[0][0] + self._look_ahead < doubtful):
            packet, frame = self._held.popleft()
            yield int(self._index.frame_of[packet]), frame


class SeekingDecoder:
    """Decodes spans of one track, from several threads at once."""

    def __init__(
        self, context: ReadContext, track: Track, index: FrameIndex, reader: PacketReader, first_key: bytes
    ) -> None:
        self.index = index
        self.gpu: int | None = None
        # Times that show no reordering may really be decoding times. Decoding one more packet tells.
        self._look_ahead = track.codec in REORDERING and not index.reorder_depth
        self._context, self._track, self._reader = context, track, reader
        self._first_key = first_key
        self._parameters_in_band = track.bitstream.has_parameters(self._first_key)
        self._parameters: dict[int, bytes | None] = {}
        self._warm: list[VideoCodecContext] = []
        self._lock = threading.Lock()

    def plan(self, wanted: Indices, *, join: bool = False) -> list[PacketSpan]:
        return plan_spans(self.index, wanted, look_ahead=self._look_ahead, join=join)

    def prefetch(self, spans: Iterable[PacketSpan]) -> None:
        self._reader.prefetch([(span.first, span.last) for span in spans])

    def decode(
        self, span: PacketSpan, threads: int, *, thorough: bool = False, stop: Cancellation | None = None
    ) -> DecodedFrames:
        """The span's wanted frames, with their numbers, in the order that they are shown."""
        bitstream = self._track.bitstream
        decoder, reusable = None, not thorough
        try:
            with closing(self._reader.read(span.first, span.last)) as stored_packets:
                packets, replaced = (stored_packets, {}) if thorough else self._prune(span, stored_packets)
                # The HEVC decoder calls a frame corrupt if it misses a picture, even one it does not use.
                has_gaps = bool(replaced) and self._track.codec == "hevc"
                checker = _OutputChecker(self.index, span, self._look_ahead, checks_corrupt=not has_gaps)
                for number, stored in packets:
                    if stop and stop.cancelled:
                        return
                    self._context.deadline.check()
                    if decoder is None:
                        decoder = self._decoder(span.first, stored, threads, thorough)
                        # Never read, but needed: it lives as long as `decoder`, in a traceback too.
                        _fork_guard = pyav.LeakedAfterFork(decoder)
                        decoder.flags = (
                            decoder.flags & ~Flags.output_corrupt | Flags.output_corrupt * has_gaps
                        )
                    shows = True
                    if number - span.first in replaced:
                        stored, shows = replaced[number - span.first]
                    content, is_needed = memoryview(stored), thorough or self._must_see(span, number)
                    if not content or (not is_needed and bitstream.is_disposable(content)):
                        continue
                    if shows:
                        checker.sent(number)
                    # Parameter sets that replace the container's would stay in the decoder.
                    reusable = reusable and (
                        self._parameters_in_band or not bitstream.has_parameters(content)
                    )
                    with self._lock:
                        self._context.report.frames_decoded += 1
                    self._feed(decoder, as_packet(stored, number), number, checker)
                    yield from checker.release(at_end=False)
            assert decoder is not None
            self._feed(decoder, None, span.last, checker)
            yield from checker.release(at_end=True)
        except PacketMismatch as exc:
            raise SeekFailure("its container gives other packets after a seek") from exc
        if reusable and threads == 1:
            decoder.flush_buffers()
            self._warm.append(decoder)

    def diagnose(self, span: PacketSpan) -> SeekFailure:
        """Decode a failed span again, with one thread and every packet, and from a keyframe earlier.

        What fails even so is damage. What now decodes shows that the index misleads.
        """
        index = self.index
        earlier = int(index.key_of[span.first - 1]) if span.first else -1
        is_intact = earlier >= 0 and not any(earlier <= packet < span.first for packet in index.broken)
        first = earlier if is_intact and self._track.codec not in INTRA_ONLY else span.first
        try:
            deque(self.decode(PacketSpan(first, span.last, frozenset()), 1, thorough=True), maxlen=0)
        except SeekFailure as failure:
            # With no table of keyframes, an MP4 claims that every frame is one.
            if failure.packet == first and self._track.codec not in INTRA_ONLY and index.table.has(KEY).all():
                return SeekFailure("a frame that is marked as a keyframe is not one")
            # Without its traceback, which would keep the decoders until the next garbage collection.
            return SeekFailure(failure.reason, failure.packet)
        return SeekFailure("it does not decode from its keyframes")

    def close(self) -> None:
        self._warm.clear()

    def _must_see(self, span: PacketSpan, number: int) -> bool:
        return number in span.wanted or (self._look_ahead and number - 1 in span.wanted)

    def _prune(self, span: PacketSpan, packets: Packets) -> tuple[Packets, dict[int, Trimmed]]:
        """The packets, and replacements by position in the span. To find those, all are read beforehand."""
        track = self._track
        if track.codec not in ("hevc", "av1") or 2 * len(span.wanted) > span.count:
            return packets, {}
        if self.index.table.size[span.first : span.last + 1].sum() > _MAX_HELD_BYTES:
            return packets, {}
        held = list(packets)
        contents = [memoryview(stored) for _, stored in held]
        if self._parameters_in_band and not track.bitstream.has_parameters(contents[0]):
            return held, {}
        wanted = [at for at in range(span.count) if self._must_see(span, span.first + at)]
        try:
            if isinstance(track.bitstream, NalStream):
                return held, hevc.prune(track.bitstream, track.extradata, contents, wanted)
            return held, av1.prune(track.extradata, contents, wanted)
        except (Unsupported, IndexError, KeyError):
            # The stream is damaged, or uses a feature that the header readers do not follow.
            return held, {}

    def _feed(
        self, decoder: VideoCodecContext, packet: Packet | None, number: int, checker: _OutputChecker
    ) -> None:
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as exc:
            if packet is not None and checker.is_orphan(number):
                return
            raise SeekFailure("a frame does not decode", number) from exc
        for frame in frames:
            checker.received(frame)

    def _decoder(self, key: int, stored: Stored, threads: int, thorough: bool) -> VideoCodecContext:
        track = self._track
        primers = []
        with self._lock:
            decoder = self._warm.pop() if self._warm and threads == 1 and not thorough else None
        if decoder is None:
            decoder = track.new_decoder(threads, gpu=self.gpu)
            if track.codec == "hevc":
                # HEVC has no concealment to mark a frame as corrupt, and by default passes over errors.
                decoder.options["err_detect"] = "explode"
            if track.codec == "h264":
                # Left to guess the depth, the decoder drops the first frame that comes out of order.
                depth = MAX_REORDER if thorough else self.index.reorder_depth
                decoder.options["has_b_frames"] = str(min(depth, MAX_REORDER))
                # Only the first packet names the encoder, and the decoder must emulate its known bugs.
                primers = [self._first_key] if key else []
        if self._parameters_in_band and not track.bitstream.has_parameters(memoryview(stored)):
            primers.append(self._parameters_before(key))
        if primers:
            decoder.skip_frame = "ALL"
            for primer in primers:
                with suppress(av.FFmpegError):
                    decoder.decode(as_packet(primer, -1))
            with suppress(av.FFmpegError):
                decoder.decode(None)
            decoder.flush_buffers()
            decoder.skip_frame = "DEFAULT"
        return decoder

    def _parameters_before(self, key: int) -> bytes:
        """The latest keyframe before `key` that brings parameter sets."""
        for earlier in np.flatnonzero(self.index.table.flags[:key] & KEY)[::-1].tolist():
            if earlier not in self._parameters:
                stored = self._reader.one(earlier)
                brings = self._track.bitstream.has_parameters(memoryview(stored))
                self._parameters[earlier] = bytes(stored) if brings else None
            if found := self._parameters[earlier]:
                return found
        return self._first_key
