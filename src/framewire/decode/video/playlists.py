"""What is particular to an HLS playlist: which variant a read needs, and how few of its segments."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from framewire.decode.container.demuxer import Demuxer, Packet
from framewire.decode.container.packet_listing import first_frames
from framewire.decode.container.packet_table import REORDER_MARGIN
from framewire.decode.container.seek_index.base import UnusableIndex
from framewire.decode.container.seek_index.segments import Segments
from framewire.decode.context import ReadContext
from framewire.decode.video.base import OpenedVideo
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.estimated import EstimatedVideo
from framewire.decode.video.indexing import IndexedTrack
from framewire.decode.video.stretches import why_irregular
from framewire.errors import InvalidMedia, InvalidRequest, LimitExceeded
from framewire.limits import Limits
from framewire.media import VideoInfo
from framewire.presets.recipe import follow_preset, pick_frames
from framewire.sampling.options import Sampling, Sizing
from framewire.sampling.size import Size, by_width_or_height, place
from framewire.sampling.timeline import Timeline
from framewire.sources.base import ByteSource
from framewire.sources.hls.source import PlaylistSource, SegmentRun, open_playlist
from framewire.sources.hls.variants import Needs, needs_of

# The two ends are fetched in any case.
_FEW_SEGMENTS = 3
_USUAL_RATE, _LONGEST_GUESS_SECONDS = 30, 36_000


def open_segments(
    context: ReadContext, source: Any, text: ByteSource, sampling: Sampling, sizing: Sizing
) -> PlaylistSource:
    """`text` is the `source`, opened."""
    call = context.call
    return open_playlist(
        source,
        text,
        _needs(sampling, sizing),
        access=context.access,
        limits=context.limits,
        deadline=context.deadline,
        headers=call.headers,
        cache=call.cache,
    )


def _needs(sampling: Sampling, sizing: Sizing) -> Needs:
    """A preset's size depends on the count of frames, so it is worked out for the stated length."""
    if sampling.preset is None or sizing.crop:
        return needs_of(sizing)

    def needs(largest: Size, length: Callable[[], float]) -> Size:
        count = max(1, round(min(length(), _LONGEST_GUESS_SECONDS) * _USUAL_RATE))
        timeline = Timeline(np.arange(count) / _USUAL_RATE, count / _USUAL_RATE, np.zeros(count, np.bool_))
        width, height = largest
        info = VideoInfo(
            width=width,
            height=height,
            num_frames=count,
            duration=timeline.duration,
            fps=_USUAL_RATE,
            codec="",
        )
        try:
            recipe = follow_preset(
                timeline,
                info,
                sampling,
                by_width_or_height(largest, sizing),
                lambda asked: pick_frames(timeline, asked, Limits(), _USUAL_RATE),
            )
        except (InvalidRequest, LimitExceeded):
            # The true timeline may allow what this one does not.
            return largest
        return place(largest, recipe.size, recipe.fit).size

    return needs


def open_first_segments(
    context: ReadContext, playlist: PlaylistSource, first: int, start: float
) -> CodedVideo | None:
    """A video with the `first` frames from `start` on. None if that takes all segments."""
    with Demuxer(playlist.opening(), context.deadline) as demuxer:
        # More segments would not mend a stream that has no video.
        demuxer.choose_video(context.decoding.stream)
    stop, step = playlist.number_at(start) + 1, 1
    while stop < len(playlist.segments):
        run, has_frames, is_enough = _opening(playlist, stop), first_frames(first, start), False

        def enough(packet: Packet, has_frames: Callable[[Packet], bool] = has_frames) -> bool:
            nonlocal is_enough
            return (is_enough := has_frames(packet))

        with suppress(InvalidMedia):
            video = CodedVideo(context, IndexedTrack(context, run, enough))
            # Joined recordings are listed in full, and on one clock.
            if (video.timeline.times >= start).sum() >= first + REORDER_MARGIN if run.joins else is_enough:
                return video
            video.close()
        stop, step = stop + step, 2 * step
    return None


def open_by_segments(context: ReadContext, playlist: PlaylistSource) -> OpenedVideo:
    """Raises `UnusableIndex` where all segments have to be fetched."""
    # A reader that has scanned them keeps its numbering, when it is opened again.
    if len(playlist.segments) <= _FEW_SEGMENTS or playlist.findings:
        return CodedVideo(context, IndexedTrack(context, playlist, None))
    if playlist.changes:
        raise UnusableIndex("the playlist has discontinuities")
    playlist.fetch((0, len(playlist.segments) - 1))
    if (opened := open_first_segments(context, playlist, 1, 0)) is None:
        return CodedVideo(context, IndexedTrack(context, playlist, None))
    opened.close()
    head = opened.indexed
    assert isinstance(head.source, SegmentRun)
    if head.format not in ("mpegts", "mov"):
        raise UnusableIndex("its segments are neither MPEG-TS nor fragmented MP4")
    if reason := why_irregular(head, head.table):
        raise UnusableIndex(reason)
    with context.stage("index"):
        index = Segments(playlist, head.source, head.stream_id, head.header, head.table, context.deadline)
        return EstimatedVideo(context, playlist, head, index)


def _opening(playlist: PlaylistSource, stop: int) -> SegmentRun:
    run = playlist.excerpt(0, stop)
    run.whole_seconds = round(playlist.starts[-1], 9)
    return run
