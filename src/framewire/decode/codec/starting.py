"""Starting a decoder at a keyframe: a warm one or a new one, the sets it lacks, and what it may leave out."""

import itertools
import threading
from collections.abc import Iterator

from framewire.decode.codec.checking import SeekFailure
from framewire.decode.codec.concealment import output_delay
from framewire.decode.codec.cuda import NoContext
from framewire.decode.codec.headers import av1, hevc
from framewire.decode.codec.headers.bitstream import ParameterSets
from framewire.decode.codec.headers.common import Trimmed, Unsupported
from framewire.decode.codec.headers.nal import NalStream
from framewire.decode.codec.keyframes import TOO_MANY_CHANGES, Keyframes
from framewire.decode.codec.planning import PacketSpan
from framewire.decode.codec.spans import OpenCodec, Packets, SpanDecoder, keeps_header, sets_in
from framewire.decode.codec.track import Track
from framewire.decode.container.packet_reader import Stored
from framewire.decode.container.packet_table import MAX_REORDER
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import FrameIndex

_MAX_HELD_BYTES = 64 << 20
_PRUNED = ("hevc", "av1")


class DecoderStarter:
    """For one track, from several threads at once. `warm` has the idle decoders, which a flush makes new."""

    def __init__(self, context: ReadContext, track: Track, keyframes: Keyframes, *, look_ahead: bool) -> None:
        self.gpu: int | None = None
        self.prunes = track.codec in _PRUNED
        self.warm: list[OpenCodec] = []
        self._context, self._track, self._keyframes, self._look_ahead = context, track, keyframes, look_ahead
        self._latest_sets: tuple[ParameterSets, ParameterSets, bool] | None = None
        self._lock = threading.Lock()

    def start(
        self,
        index: FrameIndex,
        span: PacketSpan,
        threads: int,
        stored: Iterator[tuple[int, Stored]],
        thorough: bool,
    ) -> tuple[SpanDecoder, Packets]:
        """A decoder for the span, and the packets to feed it. `stored` begins with the keyframe."""
        _, key = next(stored)
        key, sets, is_reusable = self.with_inherited_sets(span.first, key)
        packets: Packets = itertools.chain([(span.first, key)], stored)
        is_whole = thorough or span.goes_on or not self.prunes or span.count <= 2
        packets, replaced = (packets, {}) if is_whole else self._prune(index, span, packets, sets)
        is_reusable = is_reusable and not thorough
        codec = (is_reusable and self.take_warm(threads)) or self._new_codec(index, threads, thorough)
        codec.is_reusable = is_reusable
        decoder = SpanDecoder(
            codec,
            self._track,
            index,
            span.first,
            sets,
            replaced,
            look_ahead=self._look_ahead,
            # Where all splices are known, no span crosses one.
            seeks_splices=not self._keyframes.is_complete,
            thorough=thorough,
            on_decode=self._count_frame,
        )
        return decoder, packets

    def keep_warm(self, codec: OpenCodec) -> None:
        if not codec.is_reusable:
            return
        with self._lock:
            if codec.threads == 1:
                self.warm.append(codec)
            elif self._context.is_lasting:
                self.warm = [*(other for other in self.warm if other.threads == 1), codec]

    def take_warm(self, threads: int) -> OpenCodec | None:
        with self._lock:
            for codec in reversed(self.warm):
                if codec.threads == threads:
                    self.warm.remove(codec)
                    break
            else:
                return None
        codec.context.flush_buffers()
        return codec

    def _count_frame(self) -> None:
        with self._lock:
            self._context.report.frames_decoded += 1

    def _must_see(self, span: PacketSpan, number: int) -> bool:
        return number in span.wanted or (self._look_ahead and number - 1 in span.wanted)

    def with_inherited_sets(self, number: int, key: Stored) -> tuple[Stored, ParameterSets, bool]:
        """A keyframe with the sets in front that a new decoder lacks, all that are then in force, and
        whether a decoder is still as good as new after them.
        """
        bitstream = self._track.bitstream
        own = sets_in(bitstream, memoryview(key))
        if (inherited := self._keyframes.inherited_by(number, own)) is None:
            raise SeekFailure(TOO_MANY_CHANGES)
        sets, latest = inherited | own, self._latest_sets
        if latest is None or latest[0] != sets:
            # A new set voids those that depend on it, so every one after it is sent again.
            lacking = dict(itertools.dropwhile(bitstream.header.items().__contains__, sorted(sets.items())))
            latest = self._latest_sets = sets, lacking, keeps_header(self._track, sets)
        _, lacking, is_reusable = latest
        if not lacking.keys() <= own.keys():
            key = bitstream.with_sets(list(lacking.values()), memoryview(key))
        return key, sets, is_reusable

    def _prune(
        self, index: FrameIndex, span: PacketSpan, packets: Packets, sets: ParameterSets
    ) -> tuple[Packets, dict[int, Trimmed]]:
        """The packets, and replacements by position in the span. To find those, all are read beforehand."""
        track = self._track
        if 2 * len(span.wanted) > span.count:
            return packets, {}
        if index.table.size[span.first : span.last + 1].sum() > _MAX_HELD_BYTES:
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

    def _new_codec(self, index: FrameIndex, threads: int, thorough: bool) -> OpenCodec:
        try:
            # Only the CPU tells damage from what NVDEC cannot do.
            decoder = self._track.new_decoder(threads, gpu=None if thorough else self.gpu)
        except NoContext as exc:
            raise SeekFailure(str(exc)) from exc
        if self._track.codec in ("hevc", "mjpeg"):
            # These have no concealment to mark a frame as corrupt, and by default pass over errors.
            decoder.options["err_detect"] = "explode"
        if self._track.codec == "mpeg4" and threads > 1:
            # Its threads lose the mark of a concealed frame.
            decoder.options["err_detect"] = "explode"
        if self._track.codec == "h264":
            # Left to guess the depth, the decoder drops the first frame that comes out of order.
            depth = MAX_REORDER if thorough else index.reorder_depth
            decoder.options["has_b_frames"] = str(output_delay(depth, threads))
        # The errors add up. Only for H.264 were they measured to stay below what counts as a change.
        if is_rough := self._context.is_scanning and self._track.codec == "h264" and self.gpu is None:
            decoder.options["skip_loop_filter"] = "all"
        return OpenCodec(decoder, threads, is_rough)
