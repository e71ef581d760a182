"""A video that FFmpeg decodes: by seeking while its index can be trusted, and from the start otherwise."""

from collections import deque
from dataclasses import replace

import av
import numpy as np

from framewire.decode.codec.gpu import leave_gpu, try_gpu
from framewire.decode.codec.planning import PacketSpan
from framewire.decode.codec.seeking import NO_FAULT_FOUND, SeekingDecoder
from framewire.decode.codec.sequential import SequentialDecoder
from framewire.decode.codec.threads import decode_in_order, decode_in_parallel, decode_one
from framewire.decode.codec.track import DecodedFrames, OnFrame
from framewire.decode.container.packet_listing import remember
from framewire.decode.container.packet_table import KEY, PacketTable
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import UNDECODABLE, FrameIndex, build_index
from framewire.decode.video.base import OpenedVideo, Revised
from framewire.decode.video.indexing import IndexedTrack
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Indices, VideoInfo
from framewire.sampling.tolerance import Costs

_ALL_DAMAGED = "no frame is free of damage"
# A decoder's references, the frames that it holds back and the scalers' buffers, and its tables per thread.
_PICTURES_HELD, _DECODER_BYTES = 8, 1 << 19


class CodedVideo(OpenedVideo):
    """Holds the frame index, and corrects it by what decoding finds. `_seeker` is None after a fallback."""

    index: FrameIndex

    def __init__(self, context: ReadContext, indexed: IndexedTrack) -> None:
        self._context, self._indexed = context, indexed
        self._seeker: SeekingDecoder | None = None
        # After a fallback, the decoder that a read has left standing.
        self._pass: SequentialDecoder | None = None
        self.is_revised = False
        self._one_thread, self.header = False, self._indexed.header
        self.view, self.is_partial = self._indexed.first_frame.view, not self._indexed.table.complete
        try:
            with context.stage("index"):
                self._choose_decoder(self._indexed)
        except BaseException:
            self.close()
            raise

    @property
    def indexed(self) -> IndexedTrack:
        return self._indexed

    def _choose_decoder(self, indexed: IndexedTrack) -> None:
        context, track, table = self._context, indexed.track, indexed.table
        if not table.distrust:
            self._adopt(build_index(table, indexed.clock))
        if table.distrust or self.timeline.lost.all():
            self._fall_back(table.distrust or _ALL_DAMAGED)
            return
        self._seeker = SeekingDecoder(
            context, track, self.index, indexed.packets, indexed.keyframes, is_local=indexed.source.is_local
        )
        if context.decoding.device != "cpu":
            try_gpu(context, track, self._seeker)

    def info(self) -> VideoInfo:
        return self._indexed.info(self.timeline, self.index.origin)

    def costs(self) -> Costs | None:
        if self._seeker is None:
            return None
        return Costs(self.index.key_of[self.index.packet_of], self.index.packet_of)

    def frames_to_decode(self, wanted: Indices) -> int:
        if self._seeker is None:
            return len(self.timeline)
        return sum(span.count for span in self._seeker.plan(wanted))

    def keyframes(self) -> Indices:
        return np.flatnonzero(self.index.table.has(KEY)[self.index.packet_of])

    def settle(self) -> None:
        while self._seeker is None and self.index.table.shown is None:
            with self._context.stage("index"):
                decoder = self._sequential_decoder()
                deque(decoder.frames(), maxlen=0)
                self._adopt_observed(decoder)

    def stream(self, wanted: Indices) -> DecodedFrames:
        if self._seeker is None:
            yield from self._stream_from_start(wanted)
        elif failed := (yield from decode_in_order(self._context, self._seeker, wanted)):
            raise self._revise(self._seeker, [failed])

    def deliver(self, wanted: Indices, take: OnFrame) -> None:
        pixels = self.view.size.width * self.view.size.height
        if self._seeker is None:
            super().deliver(wanted, take)
            return
        with self._indexed.keyframes.guessing():
            failed = decode_in_parallel(self._context, self._seeker, wanted, pixels, take)
        if self._indexed.keyframes.guessed_wrong():
            self._seeker.release()
            raise Revised(renumbered=True)
        if failed:
            raise self._revise(self._seeker, failed)

    def frame(self, number: int) -> av.VideoFrame:
        seeker = self._seeker
        if seeker is None or not seeker.is_local:
            return super().frame(number)
        outcome = decode_one(self._context, seeker, number, self.view.size.width * self.view.size.height)
        if isinstance(outcome, PacketSpan):
            raise self._revise(seeker, [outcome])
        return outcome

    def index_bytes(self) -> int:
        return self._indexed.nbytes + self.index.nbytes

    def decoder_bytes(self) -> int:
        """An estimate of what `release` frees."""
        threads = self._seeker.idle_threads() if self._seeker else [self._pass.threads] if self._pass else []
        first = self._indexed.first_frame
        sample_bytes = 2 if first.pixel_format.endswith(("le", "be")) else 1
        picture = 2 * sample_bytes * first.stored.width * first.stored.height
        pictures = sum(_PICTURES_HELD + 2 * count for count in threads)
        pictures += self._seeker.frames_ahead if self._seeker else 0
        return _DECODER_BYTES * sum(threads) + picture * pictures

    def release(self) -> None:
        if self._seeker:
            self._seeker.release()
        self._end_pass()
        self._indexed.packets.close()

    def close(self) -> None:
        self.release()
        self._indexed.close()

    def _sequential_decoder(self) -> SequentialDecoder:
        indexed = self._indexed
        return SequentialDecoder(self._context, indexed.source, indexed.track, self.index, self._one_thread)

    def _stream_from_start(self, wanted: Indices) -> DecodedFrames:
        if self._pass is None or not self._pass.can_give(wanted):
            self._end_pass()
            self._pass = self._sequential_decoder()
        decoder = self._pass
        try:
            missing = yield from decoder.stream(wanted)
        except BaseException:
            self._end_pass()
            raise
        if self.index.table.shown is None:
            self._adopt_observed(decoder)
            raise Revised(renumbered=decoder.needs_one_thread)
        if missing:
            self.is_revised = True
            self._adopt(self.index.with_broken(dict.fromkeys(missing, UNDECODABLE)))
            raise Revised

    def _end_pass(self) -> None:
        if self._pass:
            self._pass.close()
        self._pass = None

    def _revise(self, seeker: SeekingDecoder, failed: list[PacketSpan]) -> Revised:
        """Mark the damage that made these spans fail, or fall back if it was the index that misled."""
        index, self.is_revised = self.index, True
        for span in sorted(failed, key=lambda span: span.first):
            failure = seeker.diagnose(span)
            # For a remote file, damage is no reason to fetch all of it.
            if (
                failure.packet is None or self._indexed.source.is_local
            ) and self._indexed.keyframes.see_all():
                self._choose_decoder(self._indexed)
                return Revised(renumbered=True)
            if failure.reason == NO_FAULT_FOUND and seeker.starter.gpu is not None:
                leave_gpu(self._context, self._indexed.track, seeker)
                return Revised()
            # Damage that was known already does not explain this, and would be found again for ever.
            # Damage that another of these spans has just shown is new: the next try starts after it.
            if failure.packet is None or failure.packet in self.index.broken:
                self._fall_back(failure.reason)
                return Revised(renumbered=True)
            index = index.with_broken({failure.packet: UNDECODABLE})
        if index.timeline.lost.all():
            self._fall_back(_ALL_DAMAGED)
            return Revised(renumbered=True)
        self._adopt(index)
        return Revised()

    def _fall_back(self, reason: str) -> None:
        if self._context.decoding.device.startswith("cuda"):
            raise InvalidRequest(f'This video has to be decoded on the CPU: {reason}. Use device="auto".')
        self._seeker = None
        self._indexed.keyframes.see_all()
        where = " on the CPU" if self._context.decoding.device == "auto" else ""
        self._context.note_fallback(f"decoded from the start{where}, because {reason}")
        self._adopt_unseekable(replace(self._indexed.table, distrust=reason))

    def _adopt_observed(self, decoder: SequentialDecoder) -> None:
        if decoder.needs_one_thread:
            self._one_thread = True
            return
        table = decoder.observed_table()
        remember(self._indexed.source, self._indexed.track.stream, table)
        self._adopt_unseekable(table)

    def _adopt_unseekable(self, table: PacketTable) -> None:
        index = build_index(table, self._indexed.clock)
        # Where damage has touched every frame, the concealed ones that a player shows are better than none.
        self._adopt(index.with_none_lost() if index and index.timeline.lost.all() else index)

    def _adopt(self, index: FrameIndex | None) -> None:
        label = self._indexed.source.label
        if index is None:
            raise InvalidMedia(f"There is no frame to show in {label}. Send an intact file.")
        self.index, self.timeline = index, index.timeline
        self._end_pass()
        if self._seeker:
            self._seeker.use_index(index)
        self._context.report.repairs = list(index.repairs)
        self._context.set_damage(label, index.damage())
