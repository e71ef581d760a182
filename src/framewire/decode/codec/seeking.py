"""The fast path: decode a span from its keyframe, leave out what nothing needs, and check what comes out.

A frame is handed on only when every packet before it has given the frame that the index promised, in the
order that it promised. Anything else is a `SeekFailure`, which `diagnose` puts down to damage or to a
misleading index.
"""

import itertools
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing

import av
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from framewire._core import pyav
from framewire._core.cancellation import Cancellation
from framewire.decode.codec.concealment import MAX_THREADS, draining, output_delay
from framewire.decode.codec.headers import av1, hevc
from framewire.decode.codec.headers.bitstream import ParameterSets
from framewire.decode.codec.headers.common import Trimmed, Unsupported
from framewire.decode.codec.headers.nal import NalStream
from framewire.decode.codec.headers.splices import RECENT, Seen, is_splice
from framewire.decode.codec.keyframes import TOO_MANY_CHANGES, Keyframes
from framewire.decode.codec.planning import PacketSpan, plan_spans
from framewire.decode.codec.track import INTRA_ONLY, REORDERING, DecodedFrames, Track
from framewire.decode.container.demuxer import Packet
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader, Stored, as_packet
from framewire.decode.container.packet_table import CUT, KEY, MAX_REORDER, SPLICE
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
        self,
        context: ReadContext,
        track: Track,
        index: FrameIndex,
        reader: PacketReader,
        keyframes: Keyframes,
    ) -> None:
        self.index = index
        self.gpu: int | None = None
        # Times that show no reordering may really be decoding times. Decoding one more packet tells.
        self._look_ahead = track.codec in REORDERING and not index.reorder_depth
        self._context, self._track, self._reader = context, track, reader
        self._keyframes = keyframes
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
        bitstream, table = self._track.bitstream, self.index.table
        if not self._keyframes.allow_frame_threads():
            threads = 1
        elif self._track.codec == "h264":
            threads = min(threads, MAX_THREADS)
        # Where all splices are known, no span crosses one.
        recent = None if self._keyframes.is_complete else deque[Seen](maxlen=RECENT)
        try:
            with closing(self._reader.read(span.first, span.last)) as stored_packets:
                _, key = next(stored_packets)
                key, sets = self._with_inherited_sets(span.first, key)
                packets: Packets = itertools.chain([(span.first, key)], stored_packets)
                packets, replaced = (packets, {}) if thorough else self._prune(span, packets, sets)
                # The HEVC decoder calls a frame corrupt if it misses a picture, even one it does not use.
                has_gaps = bool(replaced) and self._track.codec == "hevc"
                checker = _OutputChecker(self.index, span, self._look_ahead, checks_corrupt=not has_gaps)
                reusable = threads == 1 and not thorough and self._keeps_header(sets)
                decoder = self._decoder(threads, thorough, may_be_warm=reusable)
                # Never read, but needed: it lives as long as `decoder`, in a traceback too.
                _fork_guard = pyav.LeakedAfterFork(decoder)
                decoder.flags = decoder.flags & ~Flags.output_corrupt | Flags.output_corrupt * has_gaps
                for number, stored in packets:
                    if stop and stop.cancelled:
                        return
                    self._context.deadline.check()
                    content = memoryview(stored)
                    if own := bitstream.sets_in(content):
                        sets, reusable = sets | own, reusable and self._keeps_header(own)
                    if recent is not None:
                        is_key = bool(table.flags[number] & KEY)
                        if is_key and is_splice(bitstream, sets, content, recent):
                            raise SeekFailure("it is spliced")
                        recent.append((content, table.pts[number], is_key))
                    shows = True
                    if number - span.first in replaced:
                        stored, shows = replaced[number - span.first]
                        content = memoryview(stored)
                    is_needed = own or thorough or self._must_see(span, number)
                    if not content or (not is_needed and bitstream.is_disposable(content, sets)):
                        continue
                    if shows:
                        checker.sent(number)
                    with self._lock:
                        self._context.report.frames_decoded += 1
                    self._feed(decoder, sent := as_packet(stored, number), number, checker)
                    yield from checker.release(at_end=False)
            for packet in draining(decoder, sent):
                self._feed(decoder, packet, span.last, checker)
            yield from checker.release(at_end=True)
        except PacketMismatch as exc:
            raise SeekFailure("its container gives other packets after a seek") from exc
        if reusable:
            decoder.flush_buffers()
            self._warm.append(decoder)

    def diagnose(self, span: PacketSpan) -> SeekFailure:
        """Decode a failed span again, with one thread and every packet, and from a keyframe earlier.

        What fails even so is damage. What now decodes shows that the index misleads.
        """
        index = self.index
        earlier = int(index.key_of[span.first - 1]) if span.first else -1
        is_intact = earlier >= 0 and not any(earlier <= packet < span.first for packet in index.broken)
        starts_afresh = self._track.codec in INTRA_ONLY or index.table.flags[span.first] & SPLICE
        first = earlier if is_intact and not starts_afresh else span.first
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

    def _with_inherited_sets(self, number: int, key: Stored) -> tuple[Stored, ParameterSets]:
        """A keyframe with the sets in front that a new decoder would lack, and all that are then in force."""
        bitstream = self._track.bitstream
        own = bitstream.sets_in(memoryview(key))
        if (inherited := self._keyframes.inherited_by(number, own)) is None:
            raise SeekFailure(TOO_MANY_CHANGES)
        sets = inherited | own
        # A new set voids those that depend on it, so every one after it is sent again.
        lacking = dict(itertools.dropwhile(bitstream.header.items().__contains__, sorted(sets.items())))
        if lacking.keys() <= own.keys():
            return key, sets
        return bitstream.with_sets(list(lacking.values()), memoryview(key)), sets

    def _keeps_header(self, sets: ParameterSets) -> bool:
        """Whether a decoder is still as good as a new one after these. Even their colour tags would stay."""
        header = self._track.bitstream.header
        if not header:
            return self._track.codec not in REORDERING
        return all(header.get(name, unit) == unit for name, unit in sets.items())

    def _prune(
        self, span: PacketSpan, packets: Packets, sets: ParameterSets
    ) -> tuple[Packets, dict[int, Trimmed]]:
        """The packets, and replacements by position in the span. To find those, all are read beforehand."""
        track = self._track
        if track.codec not in ("hevc", "av1") or 2 * len(span.wanted) > span.count:
            return packets, {}
        if self.index.table.size[span.first : span.last + 1].sum() > _MAX_HELD_BYTES:
            return packets, {}
        held = list(packets)
        contents = [memoryview(stored) for _, stored in held]
        wanted = [at for at in range(span.count) if self._must_see(span, span.first + at)]
        try:
            if isinstance(track.bitstream, NalStream):
                return held, hevc.prune(track.bitstream, sets, contents, wanted)
            return held, av1.prune(contents, wanted)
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

    def _decoder(self, threads: int, thorough: bool, *, may_be_warm: bool) -> VideoCodecContext:
        with self._lock:
            if may_be_warm and self._warm:
                return self._warm.pop()
        decoder = self._track.new_decoder(threads, gpu=self.gpu)
        if self._track.codec in ("hevc", "mjpeg"):
            # These have no concealment to mark a frame as corrupt, and by default pass over errors.
            decoder.options["err_detect"] = "explode"
        if self._track.codec == "mpeg4" and threads > 1:
            # Its threads lose the mark of a concealed frame.
            decoder.options["err_detect"] = "explode"
        if self._track.codec == "h264":
            # Left to guess the depth, the decoder drops the first frame that comes out of order.
            depth = MAX_REORDER if thorough else self.index.reorder_depth
            decoder.options["has_b_frames"] = str(output_delay(depth, threads))
        return decoder
