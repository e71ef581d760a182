"""The fast path: decode a span from its keyframe, leave out what nothing needs, and check what comes out.

A `SeekFailure` is put down by `diagnose` to damage or to a misleading index. Where the video stays open, one
decoder is left standing after each read, and the next read goes on with it if that is cheaper than a seek.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress

import av
import numpy as np

from framewire._core.cancellation import Cancellation
from framewire.decode.codec import short_spans
from framewire.decode.codec.checking import SeekFailure
from framewire.decode.codec.concealment import MAX_THREADS
from framewire.decode.codec.keyframes import Keyframes
from framewire.decode.codec.planning import PacketSpan, ReadPattern, plan_one, plan_spans
from framewire.decode.codec.spans import Packets, SpanDecoder, sets_in
from framewire.decode.codec.starting import DecoderStarter
from framewire.decode.codec.track import INTRA_ONLY, REORDERING, DecodedFrames, Track
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader
from framewire.decode.container.packet_table import KEY, MAX_REORDER, REORDER_MARGIN, SPLICE
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import FrameIndex
from framewire.media import Indices

NO_FAULT_FOUND = "it does not decode from its keyframes"
# A pruned span decodes about one packet in so many.
_PRUNING_GAIN = 6
_LONG_STREAK = 16
_MIN_AHEAD = 4
# How far a remote file is fetched ahead of reads that follow each other, in packets.
_MAX_READ_AHEAD = 512


class SeekingDecoder:
    """Decodes spans of one track, from several threads at once."""

    def __init__(
        self,
        context: ReadContext,
        track: Track,
        index: FrameIndex,
        reader: PacketReader,
        keyframes: Keyframes,
        *,
        is_local: bool,
    ) -> None:
        self.index = index
        # Times that show no reordering may really be decoding times. Decoding one more packet tells.
        self._look_ahead = track.codec in REORDERING and not index.reorder_depth
        self._context, self._track, self._reader = context, track, reader
        self._keyframes, self.is_local = keyframes, is_local
        self.starter = DecoderStarter(context, track, keyframes, look_ahead=self._look_ahead)
        self._pruning_gain = _PRUNING_GAIN if self.starter.prunes else 1
        self._pattern, self._announced = ReadPattern(self._pruning_gain), range(0)
        self._standing: SpanDecoder | None = None
        self._lock = threading.Lock()
        self._is_plain = context.is_lasting and short_spans.is_plain(index)
        self._ahead: dict[int, av.VideoFrame] = {}

    @property
    def is_streaming(self) -> bool:
        """Whether reads have followed each other for so long that they are likely to go on."""
        return self._pattern.streak >= _LONG_STREAK

    @property
    def frames_ahead(self) -> int:
        return len(self._ahead)

    def idle_threads(self) -> list[int]:
        """The threads of each decoder that is kept."""
        standing = [self._standing.codec] if self._standing else []
        return [codec.threads for codec in self.starter.warm + standing]

    def plan(self, wanted: Indices, *, join: bool = False) -> list[PacketSpan]:
        return plan_spans(self.index, wanted, look_ahead=self._look_ahead, join=join)

    def begin_read(self, wanted: Indices) -> list[PacketSpan]:
        """The spans for a read that is about to be made."""
        spans = self.plan(wanted)
        self._begin(wanted.item(0), wanted.item(-1), len(wanted), spans)
        return spans

    def begin_read_of(self, frame: int) -> PacketSpan:
        spans = [plan_one(self.index, frame, self._look_ahead)]
        self._begin(frame, frame, 1, spans)
        return spans[0]

    def after_short_jump(self, frame: int) -> av.VideoFrame | None:
        """The frame, if it can be had as `short_spans` describes."""
        key_of, most = self.index.key_of, short_spans.MAX_PACKETS
        if not self._is_plain or frame - (first := key_of.item(frame)) >= most:
            return None
        if self.starter.gpu is not None:
            return None
        if not (self._pattern.is_lone_jump(frame, most) and (self.starter.warm or self._standing)):
            return None
        last = frame + (self._look_ahead and frame + 1 < len(key_of) and key_of.item(frame + 1) == first)
        bitstream = self._track.bitstream
        try:
            packets = [stored for _, stored in self._reader.read(first, last)]
            packets[0], _, is_reusable = self.starter.with_inherited_sets(first, packets[0])
        except (PacketMismatch, SeekFailure):
            return None
        if first == frame < last and short_spans.is_shown_after_keyframe(bitstream, packets[1]):
            del packets[1]
        for stored in packets[1:]:
            is_reusable = is_reusable and not sets_in(bitstream, memoryview(stored))
        self._stand(None)
        if not is_reusable or (codec := self.starter.take_warm(1)) is None:
            return None
        self._context.deadline.check()
        self._context.report.frames_decoded += len(packets)
        if (frames := short_spans.decode_all(codec.context, packets)) is None:
            return None
        self.starter.warm.append(codec)
        self._pattern.note_lone_jump(frame)
        return frames[frame - first]

    def decoded_ahead(self, frame: int, most: int, threads: Callable[[], int]) -> av.VideoFrame | None:
        """In a long loop over every frame, up to `most` are decoded at a time.

        The decoder and the code around it then each run from the processor's caches.
        """
        if (found := self._ahead.get(frame)) is not None:
            return found
        stop = min(frame + min(most, self._pattern.in_a_row_before(frame) // 4), len(self.index.packet_of))
        if stop - frame < _MIN_AHEAD or self.index.timeline.lost[frame:stop].any():
            return None
        spans = self.plan(np.arange(frame, stop), join=True)
        if len(spans) > 1:
            return None
        self._begin(frame, stop - 1, stop - frame, spans)
        count = self._allowed(threads())
        # Whatever is wrong there is for the reads of those frames to meet.
        with suppress(SeekFailure):
            self._ahead = dict(self._decode(spans[0], count, self._take_standing(spans[0], count), None))
        if not self._ahead:
            self._pattern.forget()
        return self._ahead.get(frame)

    def _begin(self, first: int, last: int, count: int, spans: list[PacketSpan]) -> None:
        self._ahead = {}
        if self._context.is_lasting and self._pattern.goes_on(first, last, count, spans):
            spans[-1] = PacketSpan(*spans[-1][:3], True)
        if self._standing and not self._standing.can_give(spans[0]):
            self._stand(None)

    def prefetch(self, spans: list[PacketSpan]) -> None:
        if self.is_local:
            return
        stretches = [(span.first, span.last) for span in spans]
        ahead = min(2 * self._pattern.streak + REORDER_MARGIN, _MAX_READ_AHEAD)
        for span in spans:
            if span.goes_on and span.last + ahead // 2 not in self._announced:
                ahead = ahead if self._pattern.streak else MAX_REORDER // 2
                self._announced = range(span.last, span.last + ahead)
                stretches.append((span.last, min(span.last + ahead, len(self.index.table) - 1)))
        self._reader.prefetch(stretches)

    def decode(self, span: PacketSpan, threads: int, *, stop: Cancellation | None = None) -> DecodedFrames:
        """The span's wanted frames, with their numbers, in the order that they are shown."""
        threads = self._allowed(threads)
        standing = self._standing and self._take_standing(span, threads)
        if standing is None and not span.goes_on:
            return self._decode(span, threads, None, stop)
        return self._decode_or_seek(span, threads, standing, stop)

    def decode_plainly(self, span: PacketSpan) -> DecodedFrames:
        """On the CPU, with a new decoder, one thread and every packet."""
        return self._decode(span, 1, None, None, thorough=True)

    def diagnose(self, span: PacketSpan) -> SeekFailure:
        """Decode a failed span again, plainly and from a keyframe earlier.

        What fails even so is damage. What now decodes shows that the index misleads.
        """
        index = self.index
        earlier = int(index.key_of[span.first - 1]) if span.first else -1
        is_intact = earlier >= 0 and not any(earlier <= packet < span.first for packet in index.broken)
        starts_afresh = self._track.codec in INTRA_ONLY or index.table.flags[span.first] & SPLICE
        first = earlier if is_intact and not starts_afresh else span.first
        try:
            deque(self.decode_plainly(PacketSpan(first, span.last, frozenset())), maxlen=0)
        except SeekFailure as failure:
            # With no table of keyframes, an MP4 claims that every frame is one.
            if failure.packet == first and self._track.codec not in INTRA_ONLY and index.table.has(KEY).all():
                return SeekFailure("a frame that is marked as a keyframe is not one")
            # Without its traceback, which would keep the decoders until the next garbage collection.
            return SeekFailure(failure.reason, failure.packet)
        return SeekFailure(NO_FAULT_FOUND)

    def use_index(self, index: FrameIndex) -> None:
        self.index, self._standing, self._ahead = index, None, {}
        self._is_plain = self._is_plain and short_spans.is_plain(index)

    def release(self) -> None:
        self._standing, self._ahead = None, {}
        self.starter.warm.clear()

    def _allowed(self, threads: int) -> int:
        if threads == 1 or not self._keyframes.allow_frame_threads():
            return 1
        return min(threads, MAX_THREADS) if self._track.codec == "h264" else threads

    def _decode_or_seek(
        self, span: PacketSpan, threads: int, standing: SpanDecoder | None, stop: Cancellation | None
    ) -> DecodedFrames:
        """Going on meets packets outside the span. Only what fails without them tells of the span."""
        left = set(span.wanted)
        try:
            with closing(self._decode(span, threads, standing, stop)) as frames:
                for number, frame in frames:
                    left.discard(self.index.packet_of.item(number))
                    yield number, frame
        except SeekFailure:
            standing = None
        else:
            return
        yield from self._decode(PacketSpan(span.first, span.last, frozenset(left)), threads, None, stop)

    def _decode(
        self,
        span: PacketSpan,
        threads: int,
        decoder: SpanDecoder | None,
        stop: Cancellation | None,
        *,
        thorough: bool = False,
    ) -> DecodedFrames:
        first, last = decoder.next if decoder else span.first, span.last
        if span.goes_on:
            last = min(last + 2 * REORDER_MARGIN, len(self.index.table) - 1)
        stored = self._reader.read(first, last)
        try:
            packets: Packets = stored if first <= last else ()
            if decoder is None:
                decoder, packets = self.starter.start(self.index, span, threads, stored, thorough)
            yield from decoder.decode(span, packets, self._context.deadline, stop)
        except PacketMismatch as exc:
            raise SeekFailure("its container gives other packets after a seek") from exc
        finally:
            stored.close()
        if thorough or decoder.codec.is_rough or (stop and stop.cancelled):
            return
        with self._lock:
            if span.goes_on or (self._context.is_lasting and self._standing is None):
                self._stand(decoder)
            else:
                self.starter.keep_warm(decoder.codec)

    def _take_standing(self, span: PacketSpan, threads: int) -> SpanDecoder | None:
        with self._lock:
            decoder = self._standing
            if decoder is None or not span.wanted or not decoder.can_give(span):
                return None
            gain = 1 if span.goes_on else self._pruning_gain
            if threads > decoder.codec.threads:
                # A long loop gets frame threads once few packets have to be decoded again for that.
                repeated = decoder.next - span.first
                if self.is_streaming and repeated <= max(2 * threads, self._pattern.streak // 8):
                    return None
                gain *= 2
            if (span.last - decoder.next) * gain > span.count:
                return None
            self._standing = None
            return decoder

    def _stand(self, decoder: SpanDecoder | None) -> None:
        if self._standing:
            self.starter.keep_warm(self._standing.codec)
        self._standing = decoder
