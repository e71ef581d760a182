"""Opening a video track: its packets are listed, its first frame is decoded, and its facts are told."""

from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from av.video.stream import VideoStream

from framewire.decode.codec.audio_format import AudioFormat, audio_format, separate_audio_format
from framewire.decode.codec.inspection import check_packets, clock_of, decode_first_frame
from framewire.decode.codec.keyframes import Keyframes, KeyframeWatcher
from framewire.decode.codec.track import SEEKABLE, FirstFrame, Track, bitstream_of
from framewire.decode.container import mp4
from framewire.decode.container.cropping import stated_crop
from framewire.decode.container.demuxer import BARE, BROADCAST, Demuxer
from framewire.decode.container.packet_listing import StopCondition, list_packets
from framewire.decode.container.packet_reader import PacketMismatch, PacketReader
from framewire.decode.container.packet_table import JOINED, KEY, PacketTable
from framewire.decode.container.pieces import Excerpt, Part, pieces_of
from framewire.decode.context import ReadContext
from framewire.decode.pixels.converter import Orientation
from framewire.errors import InvalidMedia
from framewire.media import VideoInfo
from framewire.sampling.timeline import Timeline
from framewire.sources.base import ByteSource

_CONTAINER_NAMES = {"mov": "mp4"}
# FFmpeg gives an MP4's samples of these as they are stored.
_NEVER_RECUT = ("h264", "hevc", "av1", "vp9")
# What the Python objects of a track take, beside the content of its arrays.
_OBJECT_BYTES = 10_000


class IndexedTrack:
    """What opening finds, which no later decoding changes. A scan of the file stops when it has `enough`.

    It holds no FFmpeg object, except the demuxers that reading `packets` leaves idle until `close`.
    Unless it `recalls`, the table of an earlier scan is not used.
    """

    def __init__(
        self, context: ReadContext, source: ByteSource, enough: StopCondition | None, *, recalls: bool = True
    ) -> None:
        self.source, self.is_exact = source, enough is None
        self._told: tuple[Timeline, VideoInfo] | None = None
        with ExitStack() as stack:
            with context.stage("open"):
                demuxer, stream = _open_video(context, source, stack)
                boxes = mp4.track_boxes(source, stream) if demuxer.format == "mov" else {}
                crop = stated_crop(source, demuxer.format, stream, boxes)
                self.track = track = Track(stream, context.limits, crop)
                self.format, container_seconds = demuxer.format, track.stream.container_seconds
                self.stream_id = stream.id
                self.video_streams = tuple(stream.index for stream in demuxer.video_streams())
                self._has_audio = bool(demuxer.container.streams.audio)
            with context.stage("index"):
                table = list_packets(
                    source,
                    demuxer,
                    stream,
                    enough,
                    in_place=track.codec in SEEKABLE,
                    new_watcher=lambda scanned: KeyframeWatcher(bitstream_of(scanned)),
                    boxes=boxes,
                    recalls=recalls,
                )
                if source.whole_seconds is not None:
                    table = replace(table, complete=False)
                if table.pieces and table.has_any(JOINED):
                    # Where an MPEG-TS changes its codec, FFmpeg may describe the stream by the last one.
                    piece = pieces_of(table, stream.index)[0]
                    first = stack.enter_context(Demuxer(piece.within(source), context.deadline))
                    stream = first.choose_video(piece.stream)
                    self.track = track = Track(stream, context.limits, crop)
                self.in_blocks = self.format == "matroska" and track.codec in SEEKABLE and not track.has_alpha
                # Another demuxer would read the header of every fragment again.
                in_place = self.format == "mov" and track.codec in _NEVER_RECUT and _is_flawless(table)
                self.packets = packets = PacketReader(
                    source, table, stream.index, context.deadline, in_blocks=self.in_blocks, in_place=in_place
                )
                stack.enter_context(closing(packets))
                try:
                    self.first_frame = decode_first_frame(
                        context, source.label, track, stream, table, packets
                    )
                    clock = clock_of(demuxer, track, self.first_frame)
                    self.clock = clock._replace(restarts=tuple(source.restarts))
                    table = check_packets(demuxer, track, table, packets, self.first_frame)
                except PacketMismatch as exc:
                    raise InvalidMedia(f"Cannot read {source.label}: it changed while it was read.") from exc
                self.keyframes = Keyframes(context, source, track.bitstream, table)
                self._audio = AudioFormat()
                if not source.joins:
                    self._audio = audio_format(source, demuxer, is_unread=table.in_place)
        if found := separate_audio_format(source, context.deadline) or _first_audio(context, source):
            self._has_audio, self._audio = True, found
        colorspace, color_range, primaries, transfer = self.first_frame.colors
        self.header = replace(
            track.stream,
            container_seconds=container_seconds,
            colorspace=colorspace,
            color_range=color_range,
            color_primaries=primaries,
            color_trc=transfer,
        )

    @property
    def table(self) -> PacketTable:
        return self.keyframes.table

    @property
    def nbytes(self) -> int:
        """The memory that this keeps once it is closed, with its table's."""
        return _OBJECT_BYTES + self.table.nbytes

    def close(self) -> None:
        """Release what reading has left open. The track can still be read."""
        self.packets.close()

    def info(self, timeline: Timeline, origin: float) -> VideoInfo:
        told = self._told
        if told is None or told[0] is not timeline:
            self._told = told = timeline, self._describe(timeline, origin)
        return told[1]

    def _describe(self, timeline: Timeline, origin: float) -> VideoInfo:
        header, first = self.header, self.first_frame
        count, duration = len(timeline), timeline.duration
        fps = count / duration
        for stated in (header.average_rate, header.guessed_rate):
            # Times are rounded to ticks, so a stated rate that explains them is the more exact.
            if stated and abs(count / float(stated) - duration) <= min(2 * self.clock.tick, 0.002):
                fps = float(stated)
        # A stream with no header of a container's states at most the rate that it will not exceed.
        bit_rate = None if self.format in BARE + BROADCAST else header.bit_rate
        bit_rate = bit_rate or round(8 * int(self.table.size.sum()) / duration)
        if not self.table.complete:
            duration = max(duration, self._estimate_duration(duration))
            count = max(count, header.frames or round(duration * fps))
        return replace(
            info_of(self.track, first, self.format),
            num_frames=count,
            duration=duration,
            fps=fps,
            has_audio=self._has_audio,
            exact=self.is_exact,
            video_streams=self.video_streams,
            bit_rate=bit_rate,
            audio_sample_rate=self._audio.sample_rate,
            audio_channels=self._audio.channels,
            start_time=round(origin, 9),
        )

    def _estimate_duration(self, listed_seconds: float) -> float:
        header, table = self.header, self.table
        if self.source.whole_seconds is not None:
            return self.source.whole_seconds
        if header.duration:
            return header.duration * self.clock.tick
        if header.container_seconds:
            return header.container_seconds
        listed_bytes = max(int((table.pos + table.size).max()), int(table.size.sum()))
        return listed_seconds * self.source.size / listed_bytes


def _open_video(context: ReadContext, source: ByteSource, stack: ExitStack) -> tuple[Demuxer, VideoStream]:
    """One demuxer for all recordings keeps the fast path, but their streams may contradict each other."""
    try:
        demuxer = stack.enter_context(Demuxer(source, context.deadline))
        return demuxer, demuxer.choose_video(context.decoding.stream)
    except InvalidMedia:
        if not source.joins:
            raise
    return _open_video(context, Excerpt(source, [Part(0, source.joins[0])]), stack)


def _first_audio(context: ReadContext, source: ByteSource) -> AudioFormat | None:
    for opening in source.recording_openings():
        with suppress(InvalidMedia), Demuxer(opening, context.deadline) as demuxer:
            if demuxer.container.streams.audio:
                return audio_format(opening, demuxer, is_unread=True)
    return None


def info_of(track: Track, first: FirstFrame, format: str) -> VideoInfo:
    """What a track's header and first frame tell, as if that frame were all."""
    fps = float(track.stream.average_rate or first.rate or 25)
    return VideoInfo(
        width=first.view.size.width,
        height=first.view.size.height,
        num_frames=1,
        duration=1 / fps,
        fps=fps,
        codec=track.codec,
        hdr=first.hdr,
        exact=False,
        container=_CONTAINER_NAMES.get(format, format),
        stream=track.stream.index,
        stored_width=first.stored.width,
        stored_height=first.stored.height,
        rotation=_degrees(first.view.orientation),
        pixel_format=first.pixel_format,
    )


def _is_flawless(table: PacketTable) -> bool:
    is_odd = table.pieces or table.distrust or table.truncated or table.has_any(0xFF ^ KEY)
    return not is_odd and bool((table.pos >= 0).all())


def _degrees(orientation: Orientation) -> int:
    """Counterclockwise. As in FFmpeg, a mirrored picture is judged by where its first row points."""
    if orientation.transpose:
        return 90 if orientation.flip_y else -90
    return 180 if orientation.flip_x else 0
