"""A video that FFmpeg decodes: by the fast path while its index can be trusted, and plainly otherwise."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

import av
import numpy as np

from framewire._core import pyav
from framewire._core.cpus import usable_cpus
from framewire._core.options import gpu_number
from framewire.decode.codec import inspection
from framewire.decode.codec.planning import PacketSpan, plan_spans, schedule
from framewire.decode.codec.seeking import SeekFailure, SeekingDecoder
from framewire.decode.codec.sequential import SequentialDecoder
from framewire.decode.codec.track import SEEKABLE, Track
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.packet_listing import StopCondition, list_packets, remember
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader
from framewire.decode.container.packet_table import KEY, PacketTable
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import UNDECODABLE, FrameIndex, build_index
from framewire.decode.video.base import DecodedFrames, OnFrame, Revised, Video
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Indices, VideoInfo
from framewire.sampling.timeline import Timeline
from framewire.sampling.tolerance import Costs
from framewire.sources.base import ByteSource

# FFmpeg advises against more.
_MAX_FRAME_THREADS = 16
_CONTAINER_NAMES = {"mov": "mp4"}


class CodedVideo(Video):
    """With `enough`, a container that has no index is listed only so far."""

    index: FrameIndex

    def __init__(self, context: ReadContext, source: ByteSource, enough: StopCondition | None = None) -> None:
        self._context, self._source, self._partial = context, source, enough is not None
        self._seeker: SeekingDecoder | None = None
        with ExitStack() as stack:
            with context.stage("open"):
                self._demuxer = demuxer = stack.enter_context(Demuxer(source, context.deadline))
                self._track = track = Track(demuxer.choose_video(context.decoding.stream), context.limits)
            with context.stage("index"):
                table = list_packets(source, demuxer, track.stream, enough, in_place=track.codec in SEEKABLE)
                self._reader = PacketReader(source, table, track.stream.index, context.deadline)
                stack.callback(self._reader.close)
                try:
                    self._begin(table)
                except PacketMismatch as exc:
                    raise InvalidMedia(f"Cannot read {source.label}: it changed while it was read.") from exc
            self._resources = stack.pop_all()

    def _begin(self, table: PacketTable) -> None:
        context, track = self._context, self._track
        self._first_frame = first = inspection.decode_first_frame(
            context, self._source.label, track, table, self._reader
        )
        self.view = first.view
        self._clock = inspection.clock_of(self._demuxer, track, first)
        table = inspection.hide_cut_packet(track, table, self._reader)
        distrust = inspection.why_not_seekable(self._demuxer.format, track, table, first)
        if not distrust:
            table = inspection.hide_orphans(track, table, self._reader)
        if distrust := distrust or table.distrust:
            self._fall_back(table, distrust)
            return
        self._adopt(build_index(table, self._clock))
        key = int(table.has(KEY).argmax())
        self._seeker = SeekingDecoder(context, track, self.index, self._reader, self._reader.one(key))
        if self.timeline.lost.all():
            self._fall_back(table, "no frame is free of damage")
        elif context.decoding.device != "cpu":
            self._try_gpu(self._seeker, key)

    @property
    def timeline(self) -> Timeline:
        return self.index.timeline

    def info(self) -> VideoInfo:
        stream, timeline = self._track.stream, self.timeline
        count, duration = len(timeline), timeline.duration
        fps = count / duration
        for stated in (stream.average_rate, stream.guessed_rate):
            # Times are rounded to ticks, so a stated rate that explains them is the more exact.
            if stated and abs(count / stated - duration) <= min(2 * self._clock.tick, 0.002):
                fps = float(stated)
        if not self.index.table.complete:
            duration = max(duration, self._estimate_duration())
            count = max(count, stream.frames or round(duration * fps))
        return VideoInfo(
            width=self.view.size.width,
            height=self.view.size.height,
            num_frames=count,
            duration=duration,
            fps=fps,
            codec=self._track.codec,
            hdr=self._first_frame.hdr,
            has_audio=bool(self._demuxer.container.streams.audio),
            exact=not self._partial,
            container=_CONTAINER_NAMES.get(self._demuxer.format, self._demuxer.format),
            stream=stream.index,
            video_streams=tuple(stream.index for stream in self._demuxer.video_streams()),
        )

    def _estimate_duration(self) -> float:
        stream, table = self._track.stream, self.index.table
        if stream.duration:
            return stream.duration * self._clock.tick
        if self._demuxer.container.duration:
            return self._demuxer.container.duration / av.time_base
        listed = max(int((table.pos + table.size).max()), int(table.size.sum()))
        return self.timeline.duration * self._source.size / listed

    def costs(self) -> Costs | None:
        if self._seeker is None:
            return None
        return Costs(self.index.key_of[self.index.packet_of], self.index.packet_of)

    def frames_to_decode(self, wanted: Indices) -> int:
        if self._seeker is None:
            return len(self.timeline)
        return sum(span.last - span.first + 1 for span in self._plan(self._seeker, wanted))

    def settle(self) -> None:
        if self._seeker is None and self.index.table.shown is None:
            with self._context.stage("index"):
                plain = self._plain()
                deque(plain.frames(), maxlen=0)
                self._adopt_observed(plain)

    def stream(self, wanted: Indices) -> DecodedFrames:
        if self._seeker is None:
            yield from self._stream_plainly(wanted)
            return
        spans = self._plan(self._seeker, wanted, join=True)
        self._reader.announce([(span.first, span.last) for span in spans])
        reached = -1
        for span in spans:
            try:
                threads = self._frame_threads(self._context.threads()) if span.last > span.first else 1
                with closing(self._seeker.decode(span, threads)) as frames:
                    for reached, frame in frames:
                        yield reached, frame
            except SeekFailure:
                # A joined span can be the whole file, so only the part that has not come out is examined.
                key = max(span.first, int(self.index.key_of[self.index.packet_of[max(reached, 0)]]))
                raise self._revise(self._seeker, [replace(span, first=key)]) from None

    def deliver(self, wanted: Indices, take: OnFrame) -> None:
        seeker = self._seeker
        if seeker is None:
            super().deliver(wanted, take)
            return
        cores = self._context.threads()
        pixels = self.view.size.width * self.view.size.height
        queue = deque(schedule(self._plan(seeker, wanted), self.index, pixels, cores))
        self._reader.announce([(span.first, span.last) for span, _ in queue])
        failed: list[PacketSpan] = []

        def work(rank: int) -> None:
            # A thread bows out when calls that began later need its core.
            while rank < self._context.threads() and not seeker.stopped:
                try:
                    span, share = queue.popleft()
                except IndexError:
                    return
                try:
                    threads = self._frame_threads(min(share, self._context.threads()))
                    with closing(seeker.decode(span, threads)) as frames:
                        for number, frame in frames:
                            take(number, frame)
                except SeekFailure:
                    failed.append(span)

        _in_threads(work, min(cores, len(queue)), seeker)
        if failed:
            raise self._revise(seeker, failed)

    def close(self) -> None:
        if self._seeker:
            self._seeker.close()
        self._resources.close()

    def _frame_threads(self, cores: int) -> int:
        if cores == 1 or (self._seeker and self._seeker.gpu is not None):
            return 1
        # Frame threads often wait for each other. Where every CPU is ours, two spare ones keep them busy.
        return min(cores + 2 * (cores == usable_cpus()), _MAX_FRAME_THREADS)

    def _plan(self, seeker: SeekingDecoder, wanted: Indices, *, join: bool = False) -> list[PacketSpan]:
        return plan_spans(self.index, wanted, look_ahead=seeker.look_ahead, join=join)

    def _revise(self, seeker: SeekingDecoder, failed: list[PacketSpan]) -> Revised:
        index = self.index
        for span in sorted(failed, key=lambda span: span.first):
            failure = seeker.diagnose(span)
            # Damage that was known already does not explain this, and would be found again for ever.
            if failure.packet is None or failure.packet in index.broken:
                self._fall_back(index.table, failure.reason)
                return Revised(renumbered=True)
            index = index.with_broken({failure.packet: UNDECODABLE})
        if index.timeline.lost.all():
            self._fall_back(index.table, "no frame is free of damage")
            return Revised(renumbered=True)
        self._adopt(index)
        return Revised()

    def _adopt(self, index: FrameIndex | None) -> None:
        if index is None:
            raise InvalidMedia(f"There is no frame to show in {self._source.label}. Send an intact file.")
        self.index = index
        if self._seeker:
            self._seeker.index = index
        self._context.report.repairs = list(index.repairs)
        self._context.set_damage(self._source.label, index.damage())

    def _fall_back(self, table: PacketTable, reason: str) -> None:
        if self._context.decoding.device.startswith("cuda"):
            raise InvalidRequest(f'This video has to be decoded on the CPU: {reason}. Use device="auto".')
        self._seeker = None
        where = " on the CPU" if self._context.decoding.device == "auto" else ""
        self._context.note_fallback(f"decoded from the start{where}, because {reason}")
        self._adopt_plain(replace(table, distrust=reason))

    def _adopt_plain(self, table: PacketTable) -> None:
        index = build_index(table, self._clock)
        # Where damage has touched every frame, the concealed ones that a player shows are better than none.
        self._adopt(index.with_none_lost() if index and index.timeline.lost.all() else index)

    def _adopt_observed(self, plain: SequentialDecoder) -> None:
        table = plain.observed_table()
        remember(self._source, self._track.stream, table)
        self._adopt_plain(table)

    def _plain(self) -> SequentialDecoder:
        return SequentialDecoder(self._context, self._source, self._track, self.index.table)

    def _stream_plainly(self, wanted: Indices) -> DecodedFrames:
        plain, left = self._plain(), set(wanted.tolist())
        with closing(plain.frames()) as frames:
            if self.index.table.shown is None:
                # The packets usually do count the frames, and then this one pass is all that it takes.
                yield from ((number, frame) for number, (_, frame) in enumerate(frames) if number in left)
                self._adopt_observed(plain)
                raise Revised
            numbers: dict[int, deque[int]] = defaultdict(deque)
            for number, packet in enumerate(self.index.packet_of[: wanted[-1] + 1].tolist()):
                numbers[packet].append(number)
            for packet, frame in frames:
                if numbers[packet] and (number := numbers[packet].popleft()) in left:
                    left.remove(number)
                    yield number, frame
                    if not left:
                        return
        missing = self.index.packet_of[np.array(list(left))].tolist()
        self._adopt(self.index.with_broken(dict.fromkeys(missing, UNDECODABLE)))
        raise Revised

    def _try_gpu(self, seeker: SeekingDecoder, key: int) -> None:
        device = self._context.decoding.device
        if not pyav.CAN_USE_NVDEC:
            self._do_without_gpu(f"NVDEC needs PyAV 18 or later, and this is {pyav.NAME}")
            return
        seeker.gpu = gpu_number(device)
        try:
            if not self._track.new_decoder(1, gpu=seeker.gpu).is_hwaccel:
                raise SeekFailure("the codec has no NVDEC decoder")
            deque(seeker.decode(PacketSpan(key, key, frozenset()), 1), maxlen=0)
        except (SeekFailure, av.FFmpegError, RuntimeError, ValueError) as exc:
            seeker.gpu = None
            unfit = f"NVDEC cannot decode this {self._track.codec} stream"
            absent = f"no CUDA device{' of that number' * (':' in device)} could be opened"
            self._do_without_gpu(unfit if isinstance(exc, SeekFailure) else absent)

    def _do_without_gpu(self, reason: str) -> None:
        if (device := self._context.decoding.device) != "auto":
            raise InvalidRequest(f'device="{device}" failed: {reason}. Use device="auto" or "cpu".')
        self._context.note_fallback(f"decoded on the CPU, because {reason}")


def _in_threads(work: Callable[[int], None], count: int, seeker: SeekingDecoder) -> None:
    """Run `work(rank)` on `count` threads, this one included. The first error stops the others."""
    errors: list[BaseException] = []

    def guarded(rank: int) -> None:
        try:
            work(rank)
        except BaseException as exc:
            errors.append(exc)
            seeker.stopped = True

    helpers = [
        threading.Thread(target=guarded, args=(rank,), name="framewire-decode") for rank in range(1, count)
    ]
    try:
        for helper in helpers:
            helper.start()
        guarded(0)
        for helper in helpers:
            helper.join()
    except BaseException:
        seeker.stopped = True
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
        raise
    try:
        if errors:
            raise errors[0]
    finally:
        # The traceback leads back to this list, and that cycle would keep decoders and their threads alive.
        errors.clear()
