"""A video that is read by its container's seek index, for `exact=False`.

Only its two ends are listed when it is opened. Its timeline is an estimate: frames at an even rate, from the
true first one to the true last. `time_selection` lists the stretches that a read needs, and `number` puts the
frames that it chose into that timeline, with their true times. Whatever proves irregular on the way has the
file scanned, and from then on a `CodedVideo` does the work.
"""

import math
from contextlib import closing, suppress
from dataclasses import replace

import av
import numpy as np

from framewire.decode.codec.gpu import try_gpu
from framewire.decode.codec.headers.bitstream import ParameterSets
from framewire.decode.codec.keyframes import UnscannedKeyframes
from framewire.decode.codec.seeking import SeekingDecoder
from framewire.decode.codec.threads import decode_in_order, decode_in_parallel
from framewire.decode.codec.track import DecodedFrames, OnFrame
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader, StretchReader
from framewire.decode.container.packet_table import PacketTable
from framewire.decode.container.seek_index.base import MISLEADS, SeekIndex, UnusableIndex
from framewire.decode.context import ReadContext
from framewire.decode.video.base import OpenedVideo, Revised
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.indexing import IndexedTrack
from framewire.decode.video.stretches import Stretches
from framewire.media import Indices, Seconds, VideoInfo
from framewire.sampling.frames import make_distinct
from framewire.sampling.timeline import Timeline, keeps_rate
from framewire.sampling.tolerance import Costs
from framewire.sources.base import ByteSource

# Six days at 30 frames a second. A last time may be anything, and each estimated frame takes memory.
_MAX_FRAMES = 1 << 24
# No container stores a frame in fewer bytes.
_MIN_FRAME_BYTES = 4
# Up to so many keyframes are searched for new parameter sets, in a local file and in a remote one.
_FEW_LOCAL, _FEW_REMOTE = 128, 16
_NO_RATE = "its two ends do not tell its frame rate"
_LACKS_SETS = "its keyframes do not repeat its parameter sets"
_UNDECODABLE = "its frames do not decode from its seek index alone"


class EstimatedVideo(OpenedVideo):
    """`grid` is the estimated timeline alone, at `rate`. `head` has listed the start of `source`."""

    def __init__(
        self, context: ReadContext, source: ByteSource, head: IndexedTrack, index: SeekIndex
    ) -> None:
        self._context, self._source, self._head = context, source, head
        self._index, self._size = index, index.guessed_size or source.size
        self.view, self.header = head.first_frame.view, head.header
        self.stretches = Stretches(head, index)
        self._scanned: CodedVideo | None = None
        self._seeker: SeekingDecoder | None = None
        self._reader: StretchReader | None = None
        self._gpu: int | None = None
        self._has_tried_gpu = context.decoding.device == "cpu"
        self._keyframes = UnscannedKeyframes(
            head.track.bitstream, self._sets_in(head.packets, head.table.first_key), self._indexed_sets
        )
        times, self.rate = self._estimate()
        listed = self.stretches.index.timeline
        self.grid = replace(listed, times=times, lost=np.zeros(len(times), np.bool_))
        self._timeline = replace(self.grid, times=times.copy())
        self._info = replace(
            head.info(listed, self.stretches.index.origin),
            num_frames=len(times),
            duration=listed.duration,
            fps=self.rate,
            exact=False,
            bit_rate=round(8 * self._size / listed.duration),
        )
        # The latest selection: the frames' numbers in `timeline`, and among the listed ones.
        self._numbers = self._listed = np.zeros(0, np.int64)

    @property
    def is_estimated(self) -> bool:  # type: ignore[override]
        return self._scanned is None

    @property
    def timeline(self) -> Timeline:  # type: ignore[override]
        return self._scanned.timeline if self._scanned else self._timeline

    def nearest(self, times: Seconds) -> Indices:
        """The frames of `grid` that stand for these true times."""
        return np.searchsorted(self.grid.times, times - 0.5 / self.rate).clip(max=len(self.grid) - 1)

    def number(self, listed: Indices) -> Indices:
        """Give these listed frames numbers in `timeline`, which hold until others are given theirs."""
        self._timeline.times[self._numbers] = self.grid.times[self._numbers]
        self._listed, positions = np.unique(listed, return_inverse=True)
        if len(self._listed) > len(self.grid):
            raise UnusableIndex("it has more frames than its two ends suggest")
        times = self.stretches.index.timeline.times[self._listed]
        self._numbers = make_distinct(self.nearest(times), len(self.grid))
        self._timeline.times[self._numbers] = times
        return self._numbers[positions]

    def scan(self, reason: str) -> None:
        if self._scanned is None:
            self.release()
            self._context.note_fallback(f"scanned the whole file, because {reason}")
            self._scanned = CodedVideo(self._context, IndexedTrack(self._context, self._source, None))

    def info(self) -> VideoInfo:
        return self._scanned.info() if self._scanned else self._info

    def stream(self, wanted: Indices) -> DecodedFrames:
        if self._scanned:
            yield from self._scanned.stream(wanted)
            return
        numbers = self._numbers_of(wanted)
        with closing(decode_in_order(self._context, self._decoder(), np.array(list(numbers)))) as frames:
            for listed, frame in frames:
                yield numbers.pop(listed), frame
        if numbers:
            self._give_up()

    def deliver(self, wanted: Indices, take: OnFrame) -> None:
        if self._scanned:
            self._scanned.deliver(wanted, take)
            return
        numbers, pixels = self._numbers_of(wanted), self.view.size.width * self.view.size.height
        listed = np.array(list(numbers))
        if decode_in_parallel(
            self._context, self._decoder(), listed, pixels, lambda at, it: take(numbers[at], it)
        ):
            self._give_up()

    def frame(self, number: int) -> av.VideoFrame:
        return self._scanned.frame(number) if self._scanned else super().frame(number)

    def costs(self) -> Costs | None:
        return self._scanned.costs() if self._scanned else None

    def frames_to_decode(self, wanted: Indices) -> int:
        if self._scanned:
            return self._scanned.frames_to_decode(wanted)
        return sum(span.count for span in self._decoder().plan(np.array(list(self._numbers_of(wanted)))))

    def keyframes(self) -> Indices:
        self.scan("its keyframes were asked for")
        assert self._scanned
        return self._scanned.keyframes()

    def settle(self) -> None:
        if self._scanned:
            self._scanned.settle()

    def release(self) -> None:
        if self._scanned:
            self._scanned.release()
        self._drop_decoder()
        self.stretches.close()

    def close(self) -> None:
        self.release()

    def _estimate(self) -> tuple[Seconds, float]:
        """The times of all frames, and their rate."""
        stretches, header = self.stretches, self._head.header
        # Muxers lengthen the first frame, to make up for the audio's delay.
        ends = first, _ = stretches.first_times[1:], stretches.last_times[1:]
        if len(first) < 2 or not (seconds := sum(float(np.ptp(times)) for times in ends if len(times))):
            raise UnusableIndex(_NO_RATE)
        stated = (float(rate) for rate in (header.guessed_rate, header.average_rate) if rate)
        rate = next((it for it in stated if keeps_rate(first - first[0], np.arange(len(first)), it)), None)
        length = stretches.last_time - first.item(0)
        steps = max(1.0, length * (rate or sum(len(times[1:]) for times in ends) / seconds))
        if length <= 0 or steps > min(_MAX_FRAMES, self._size / _MIN_FRAME_BYTES):
            raise UnusableIndex(_NO_RATE)
        times = np.linspace(first[0], stretches.last_time, round(steps) + 1).round(9)
        return np.append(0.0, times), rate or round(steps) / length

    def _numbers_of(self, wanted: Indices) -> dict[int, int]:
        """By the frames' numbers among the listed ones."""
        listed = self._listed[np.searchsorted(self._numbers, wanted)]
        return dict(zip(listed.tolist(), wanted.tolist(), strict=True))

    def _give_up(self) -> None:
        self.scan(_LACKS_SETS if self._keyframes.are_in_doubt else _UNDECODABLE)
        raise Revised(renumbered=True)

    def _reader_of(self, table: PacketTable) -> StretchReader:
        head, deadline = self._head, self._context.deadline
        if own := self._index.reader(table):
            return own
        return StretchReader(self._source, table, head.header.index, deadline, in_blocks=head.in_blocks)

    def _decoder(self) -> SeekingDecoder:
        context, track, index = self._context, self._head.track, self.stretches.index
        if self._seeker is None or self._seeker.index is not index:
            self._drop_decoder()
            self._reader = self._reader_of(index.table)
            seeker = SeekingDecoder(
                context, track, index, self._reader, self._keyframes, is_local=self._source.is_local
            )
            self._keyframes.first_key, seeker.starter.gpu = index.table.first_key, self._gpu
            if not self._has_tried_gpu:
                try_gpu(context, track, seeker)
            self._seeker, self._gpu, self._has_tried_gpu = seeker, seeker.starter.gpu, True
        return self._seeker

    def _drop_decoder(self) -> None:
        if self._seeker:
            self._seeker.release()
        if self._reader:
            self._reader.close()
        self._seeker = self._reader = None

    def _sets_in(self, reader: PacketReader, key: int) -> ParameterSets:
        try:
            with closing(reader):
                return self._head.track.bitstream.sets_in(memoryview(reader.one(key)))
        except PacketMismatch as exc:
            raise UnusableIndex(MISLEADS) from exc

    def _indexed_sets(self) -> list[ParameterSets] | None:
        """What the keyframes in the index bring, if it is cheap enough to look."""
        few = _FEW_LOCAL if self._source.is_local else _FEW_REMOTE
        with suppress(UnusableIndex):
            keys = self.stretches.keyframes_at_points(math.inf if self._context.decoding.strict else few)
            return None if keys is None else [self._sets_in(self._reader_of(key), 0) for key in keys]
        return None
