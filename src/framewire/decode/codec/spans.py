"""One decoder on its way from a keyframe: it is fed a span, and may later go on into the next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import av
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext

from framewire._core import pyav
from framewire._core.cancellation import Cancellation
from framewire.decode.codec.checking import OutputChecker, SeekFailure
from framewire.decode.codec.concealment import draining
from framewire.decode.codec.cuda import Downloader
from framewire.decode.codec.headers.bitstream import Bitstream, ParameterSets
from framewire.decode.codec.headers.common import Trimmed
from framewire.decode.codec.headers.nal import NalStream
from framewire.decode.codec.headers.splices import RECENT, Seen, is_splice
from framewire.decode.codec.planning import PacketSpan
from framewire.decode.codec.short_spans import is_shown_after_keyframe
from framewire.decode.codec.track import REORDERING, DecodedFrames, Track
from framewire.decode.container.demuxer import Packet
from framewire.decode.container.packet_reader import Stored, as_packet
from framewire.decode.container.packet_table import CUT, KEY, SPLICE
from framewire.decode.index.frame_index import FrameIndex
from framewire.limits import Deadline

Packets = Iterable[tuple[int, Stored]]
_OUTPUT_CORRUPT = int(Flags.output_corrupt)


class OpenCodec:
    """FFmpeg's decoder, and whether a flush would make it as good as a new one.

    One that `is_rough` skips the loop filter, so it must serve no other span than the one it was made for.
    """

    def __init__(self, context: VideoCodecContext, threads: int, is_rough: bool = False) -> None:
        self.context, self.threads, self.is_reusable, self.is_rough = context, threads, True, is_rough
        self.downloader = Downloader() if context.is_hwaccel else None
        # Never read, but needed: it lives as long as the decoder, in a traceback too.
        self._fork_guard = pyav.LeakedAfterFork(context)


class SpanDecoder:
    """`codec` starts at the keyframe `first`, where `sets` are in force. `next` is the packet that it is at.

    `replaced` has what to decode in place of some packets, by their distance from `first`. A `thorough`
    decoder leaves nothing out.
    """

    def __init__(
        self,
        codec: OpenCodec,
        track: Track,
        index: FrameIndex,
        first: int,
        sets: ParameterSets,
        replaced: dict[int, Trimmed],
        *,
        look_ahead: bool,
        seeks_splices: bool,
        thorough: bool,
        on_decode: Callable[[], None],
    ) -> None:
        self.codec, self.first, self.next, self._on_decode = codec, first, first, on_decode
        self._track, self._index, self._sets, self._replaced = track, index, sets, replaced
        self._look_ahead, self._thorough = look_ahead, thorough
        self._recent = deque[Seen](maxlen=RECENT) if seeks_splices else None
        self._last: Stored = b""
        self._is_drained = self._has_shown = self._must_drain = self._is_spoilt = False
        # The HEVC decoder calls a frame corrupt if it misses a picture, even one it does not use.
        has_gaps = bool(replaced) and track.codec == "hevc"
        codec.context.flags = codec.context.flags & ~_OUTPUT_CORRUPT | _OUTPUT_CORRUPT * has_gaps
        self._checker = OutputChecker(index, first, look_ahead=look_ahead, checks_corrupt=not has_gaps)

    def can_give(self, span: PacketSpan) -> bool:
        """Whether the span's frames are still to come, without passing a keyframe that is nearer to them."""
        if self._replaced or span.first > self.next or span.last < self.first:
            return False
        if self._is_spoilt and span.first != self.first:
            return False
        passed = [packet for packet in span.wanted if packet < self.next]
        if not all(map(self._checker.has, passed)):
            return False
        return len(passed) == len(span.wanted) or (
            self.first <= span.first and not self._is_drained and not self._ends_at(self.next)
        )

    def decode(
        self, span: PacketSpan, packets: Packets, deadline: Deadline, stop: Cancellation | None
    ) -> DecodedFrames:
        """The span's wanted frames, in the order that they are shown. `packets` begin with `next`.

        A decoder holds frames back until later packets come. It is drained for them, which is the end of it,
        unless the span `goes_on`: then it takes as many more `packets` as it needs.
        """
        checker, frame_of = self._checker, self._index.frame_of
        keep_from = max(map(frame_of.item, span.wanted)) + 1 if span.goes_on else len(frame_of) << 1
        checker.want(span.wanted, keep_from)
        may_cross = span.goes_on or self.next > self.first
        if self.next > self.first:
            yield from self._release(at_end=self._is_drained)
        if self._is_drained or (span.goes_on and checker.is_done):
            return
        for number, stored in packets:
            if stop and stop.cancelled:
                return
            # Those of the first packet are in force already.
            own = number != self.first and sets_in(self._track.bitstream, memoryview(stored))
            begins_anew = own and may_cross and self._begins_anew(number, own)
            if number > span.last and (begins_anew or self._ends_at(number)):
                break
            if begins_anew:
                raise SeekFailure("its parameter sets change")
            if number == span.last == self.first + 1 and self._is_needless_look_ahead(span, stored):
                break
            deadline.check()
            self.next, frame = number + 1, frame_of.item(number)
            if own:
                self._sets = self._sets | own
                self.codec.is_reusable &= keeps_header(self._track, own)
            is_needed = frame >= keep_from or number in span.wanted or number == self.first or bool(own)
            if self._send(
                number, stored, frame, is_needed or (self._look_ahead and number - 1 in span.wanted)
            ):
                yield from self._release(at_end=False)
            if span.goes_on and checker.is_done and not self._must_drain:
                return
        must_drain = self._must_drain or self._thorough or self.codec.threads > 1
        # If a packet holds several frames, dav1d keeps the later ones until it is fed or drained.
        if checker.is_waiting or must_drain or (self._track.codec == "av1" and self._is_past_gop()):
            self._is_drained = True
            for packet in draining(self.codec.context, self._last):
                self._feed(packet, self.next - 1)
        yield from self._release(at_end=True)

    def _release(self, *, at_end: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        frames, gpu = self._checker.release(at_end=at_end), self.codec.downloader
        return ((number, gpu.download(frame)) for number, frame in frames) if gpu else frames

    def _is_past_gop(self) -> bool:
        flags = self._index.table.flags
        return self.next == len(flags) or bool(flags.item(self.next) & KEY)

    def _is_needless_look_ahead(self, span: PacketSpan, after_key: Stored) -> bool:
        is_needed = span.goes_on or self._thorough or span.last in span.wanted
        return not is_needed and is_shown_after_keyframe(self._track.bitstream, after_key)

    def _begins_anew(self, number: int, own: ParameterSets) -> bool:
        """Whether a keyframe brings other sets. A decoder mixes their colour tags with those before."""
        return bool(self._index.table.flags.item(number) & KEY) and not own.items() <= self._sets.items()

    def _ends_at(self, number: int) -> bool:
        """Whether a decoder should stop before this packet, unless it starts there or has to see it."""
        return bool(self._index.table.flags.item(number) & (SPLICE | CUT)) or number in self._index.broken

    def _send(self, number: int, stored: Stored, frame: int, is_needed: bool) -> bool:
        """Decode a packet, unless nothing needs it."""
        bitstream, content = self._track.bitstream, memoryview(stored)
        flags = self._index.table.flags.item(number)
        if self._recent is not None:
            is_key = bool(flags & KEY)
            if is_key and self._recent and is_splice(bitstream, self._sets, content, self._recent):
                raise SeekFailure("it is spliced")
            self._recent.append((content, self._index.table.pts.item(number), is_key))
        shows = True
        if number - self.first in self._replaced:
            stored, shows = self._replaced[number - self.first]
            content = memoryview(stored)
        if not content or (
            not is_needed and not self._thorough and bitstream.is_disposable(content, self._sets)
        ):
            return False
        if shows:
            self._checker.sent(number, frame)
        if frame >= 0:
            self._has_shown = True
        elif self._has_shown and self._track.codec in REORDERING and not self._checker.is_orphan(number):
            # It lies past the edit list's end, so no frame waits for it, and only it can tell of its damage.
            self._must_drain = True
        if flags & CUT:
            self._note_unfinished_picture()
        self._on_decode()
        self._last = packet = as_packet(stored, number)
        self._feed(packet, number)
        return True

    def _note_unfinished_picture(self) -> None:
        """After one, H.264's decoder may garble the next keyframe in silence, even across a flush."""
        self.codec.is_reusable, self._is_spoilt = False, True

    def _feed(self, packet: Packet | None, number: int) -> None:
        try:
            frames = self.codec.context.decode(packet)
        except av.FFmpegError as exc:
            if packet is not None and self._checker.is_orphan(number):
                self._note_unfinished_picture()
                return
            raise SeekFailure("a frame does not decode", number) from exc
        for frame in frames:
            if self.codec.downloader:
                self.codec.downloader.check(frame)
            self._checker.received(frame, self.next - 1)


def sets_in(bitstream: Bitstream, content: memoryview) -> ParameterSets:
    is_plain = isinstance(bitstream, NalStream) and bitstream.is_only_picture(content)
    return {} if is_plain else bitstream.sets_in(content)


def keeps_header(track: Track, sets: ParameterSets) -> bool:
    """Whether a decoder is still as good as a new one after these. Even their colour tags would stay."""
    header = track.bitstream.header
    if not header:
        return track.codec not in REORDERING
    return all(header.get(name, unit) == unit for name, unit in sets.items())
