"""Opening a video track: its packets are listed, its first frame is decoded, and its facts are told."""

from contextlib import ExitStack, closing

import av

from framewire.decode.codec.inspection import check_packets, clock_of, decode_first_frame
from framewire.decode.codec.keyframes import Keyframes, KeyframeWatcher
from framewire.decode.codec.track import SEEKABLE, Track, bitstream_of
from framewire.decode.container.cropping import stated_crop
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.packet_listing import StopCondition, list_packets
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader
from framewire.decode.container.packet_table import JOINED, PacketTable
from framewire.decode.container.pieces import pieces_of
from framewire.decode.context import ReadContext
from framewire.errors import InvalidMedia
from framewire.media import VideoInfo
from framewire.sampling.timeline import Timeline
from framewire.sources.base import ByteSource

_CONTAINER_NAMES = {"mov": "mp4"}


class IndexedTrack:
    """What opening finds, which no later decoding changes. A scan of the file stops when it has `enough`."""

    def __init__(self, context: ReadContext, source: ByteSource, enough: StopCondition | None) -> None:
        self.source, self._is_exact = source, enough is None
        with ExitStack() as stack:
            with context.stage("open"):
                self._demuxer = demuxer = stack.enter_context(Demuxer(source, context.deadline))
                stream = demuxer.choose_video(context.decoding.stream)
                crop = stated_crop(source, demuxer.format, stream)
                self.track = track = Track(stream, context.limits, crop)
            with context.stage("index"):
                table = list_packets(
                    source,
                    demuxer,
                    stream,
                    enough,
                    in_place=track.codec in SEEKABLE,
                    new_watcher=lambda scanned: KeyframeWatcher(bitstream_of(scanned)),
                )
                if table.pieces and table.has(JOINED).any():
                    # Where an MPEG-TS changes its codec, FFmpeg may describe the stream by the last one.
                    piece = pieces_of(table, track.stream.index)[0]
                    first = stack.enter_context(Demuxer(piece.within(source), context.deadline))
                    self.track = track = Track(first.choose_video(piece.stream), context.limits, crop)
                self.packets = packets = PacketReader(source, table, track.stream.index, context.deadline)
                stack.enter_context(closing(packets))
                try:
                    self.first_frame = decode_first_frame(context, source.label, track, table, packets)
                    self.clock = clock_of(demuxer, track, self.first_frame)
                    table = check_packets(demuxer, track, table, packets, self.first_frame)
                except PacketMismatch as exc:
                    raise InvalidMedia(f"Cannot read {source.label}: it changed while it was read.") from exc
                self.keyframes = Keyframes(context, source, track.bitstream, table)
            self.close = stack.pop_all().close

    @property
    def table(self) -> PacketTable:
        return self.keyframes.table

    def info(self, timeline: Timeline) -> VideoInfo:
        stream, size = self.track.stream, self.first_frame.view.size
        count, duration = len(timeline), timeline.duration
        fps = count / duration
        for stated in (stream.average_rate, stream.guessed_rate):
            # Times are rounded to ticks, so a stated rate that explains them is the more exact.
            if stated and abs(count / stated - duration) <= min(2 * self.clock.tick, 0.002):
                fps = float(stated)
        if not self.table.complete:
            duration = max(duration, self._estimate_duration(duration))
            count = max(count, stream.frames or round(duration * fps))
        return VideoInfo(
            width=size.width,
            height=size.height,
            num_frames=count,
            duration=duration,
            fps=fps,
            codec=self.track.codec,
            hdr=self.first_frame.hdr,
            has_audio=bool(self._demuxer.container.streams.audio),
            exact=self._is_exact,
            container=_CONTAINER_NAMES.get(self._demuxer.format, self._demuxer.format),
            stream=stream.index,
            video_streams=tuple(stream.index for stream in self._demuxer.video_streams()),
        )

    def _estimate_duration(self, listed_seconds: float) -> float:
        stream, table = self.track.stream, self.table
        if stream.duration:
            return stream.duration * self.clock.tick
        if self._demuxer.container.duration:
            return self._demuxer.container.duration / av.time_base
        listed_bytes = max(int((table.pos + table.size).max()), int(table.size.sum()))
        return listed_seconds * self.source.size / listed_bytes
