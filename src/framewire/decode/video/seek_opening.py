"""Opening a video by its container's seek index, for `exact=False`."""

from contextlib import ExitStack, closing, suppress

from framewire.decode.container import mp4
from framewire.decode.container.demuxer import Packet
from framewire.decode.container.packet_listing import first_frames
from framewire.decode.container.pieces import Excerpt, Part
from framewire.decode.container.seek_index.base import SeekIndex, UnusableIndex
from framewire.decode.container.seek_index.bisection import Bisection
from framewire.decode.container.seek_index.cues import Cues
from framewire.decode.container.seek_index.fragments import FragmentedFile, Fragments
from framewire.decode.container.structure.layouts import layout_of
from framewire.decode.context import ReadContext
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.estimated import EstimatedVideo
from framewire.decode.video.indexing import IndexedTrack
from framewire.decode.video.stretches import why_irregular
from framewire.errors import InvalidMedia
from framewire.sources.base import ByteSource


def open_by_seek_index(context: ReadContext, source: ByteSource) -> OpenedVideo:
    """Raises `UnusableIndex` where the file has to be scanned."""
    layout = layout_of(source, "mov")
    fragmented = FragmentedFile(source, layout, context.deadline) if layout else None
    try:
        # A reader that has scanned the file keeps its numbering, when it is opened again.
        head = _first_packets(context, source) if source.findings or not fragmented else None
        if head is None or (fragmented and not head.table.complete):
            assert fragmented
            head = _first_fragments(context, fragmented)
    except InvalidMedia as exc:
        raise UnusableIndex("its first frames do not decode") from exc
    if head.source is source and head.table.complete:
        # It is very short, has a table of all its packets, or was scanned by this reader.
        head.is_exact = True
        return CodedVideo(context, head)
    with context.stage("index"), ExitStack() as stack:
        index = stack.enter_context(closing(_seek_index(context, source, head, fragmented)))
        video = EstimatedVideo(context, source, head, index)
        stack.pop_all()
    return video


def _first_packets(context: ReadContext, source: ByteSource, past: int = -1) -> IndexedTrack:
    has_frames = first_frames(1, 0)

    def enough(packet: Packet) -> bool:
        return has_frames(packet) and (packet.pos or 0) > past

    # A scan numbers frames differently, and what a cache happens to hold must not change a result.
    return IndexedTrack(context, source, enough, recalls=bool(source.findings))


def _first_fragments(context: ReadContext, file: FragmentedFile) -> IndexedTrack:
    """FFmpeg is shown no more than it needs, or it would read the header of every fragment."""
    source, first, count = file.source, file.start_of(0), 1
    while (stop := file.start_of(count)) < source.size:
        # The first fragments may be of another track.
        with suppress(InvalidMedia):
            head = _first_packets(context, Excerpt(source, [Part(0, stop)]), first)
            if not head.table.complete:
                return head
        count *= 4
    return _first_packets(context, source, first)


def _seek_index(
    context: ReadContext, source: ByteSource, head: IndexedTrack, fragmented: FragmentedFile | None
) -> SeekIndex:
    header, table = head.header, head.table
    if head.format not in ("matroska", "mpegts") and not (fragmented and head.format == "mov"):
        raise UnusableIndex("a seek index is used only in Matroska, WebM, fragmented MP4 and MPEG-TS")
    if reason := why_irregular(head, table):
        raise UnusableIndex(reason)
    if fragmented:
        return Fragments(fragmented, mp4.movie_box(source), head.stream_id, header, table)
    if head.format == "matroska":
        return Cues(source, header, table, context.deadline)
    is_alone = len(head.video_streams) == 1
    return Bisection(source, header.index, head.stream_id, table, context.deadline, is_alone=is_alone)
