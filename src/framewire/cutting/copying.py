"""A cut that takes the source's packets as they are.

A span needs the packets from its first frame's keyframe to the last one that it shows. Some of those may be
frames outside it. An MP4's edit list hides them, so nearly any span can be copied to one. Matroska has no
such list, so there the packets have to be the span's own.
"""

from collections import deque
from contextlib import closing
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from framewire._core import pyav
from framewire.cutting.options import CutOptions
from framewire.cutting.output import CutFile, CutTarget
from framewire.cutting.span import CutSpan
from framewire.decode.codec.headers.nal import NalStream, has_start_codes
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.packet_reader import PacketMismatch
from framewire.decode.container.packet_table import JOINED, KEY, MISSING, SPLICE
from framewire.decode.context import ReadContext
from framewire.decode.index.frame_index import FrameIndex
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.indexing import IndexedTrack
from framewire.encode.destination import writing
from framewire.encode.video.codecs import CODECS
from framewire.errors import InvalidMedia
from framewire.media import Indices
from framewire.sampling.labels import seconds_label

_MATROSKA_CODECS = ("h264", "hevc", "av1", "vp8", "vp9")
_HELD_CODECS = {
    "mp4": ("h264", "hevc", "av1", "vp9"),
    "mov": ("h264", "hevc"),
    "matroska": _MATROSKA_CODECS,
    "webm": ("av1", "vp8", "vp9"),
}
# With dav1d, FFmpeg 5 shows the AV1 frames that an edit list hides.
_HIDDEN_BY_EDITS = ("h264", "hevc", "vp9")
# What the reader keeps of x264's note of its version, among the parameter sets.
_ENCODER_NOTE = 9
# The muxer refuses a longer frame, or a longer delay before a frame is shown.
_MAX_TICKS = 2**31 - 1


class NotCopyable(Exception):
    """The message is the reason. `advice` says what would work, beside re-encoding."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


class _Stamps(NamedTuple):
    """For each packet from `first` on, in the source's ticks from the cut's start."""

    first: int
    pts: Indices
    dts: Indices
    durations: Indices


def copy_span(
    context: ReadContext,
    indexed: IndexedTrack,
    video: CodedVideo,
    span: CutSpan,
    options: CutOptions,
    target: CutTarget,
    file: CutFile,
) -> list[str]:
    """Write the file, and tell what is not routine. Raises `NotCopyable` before it writes, or `Revised`."""
    _check_track(indexed, video, options, target)
    stamps = _stamps(indexed, video.index, span, target)
    last = stamps.first + len(stamps.pts) - 1
    context.limits.check_output_bytes(int(video.index.table.size[stamps.first : last + 1].sum()))
    indexed.packets.prefetch([(stamps.first, last)])
    # This proves that decoding can start there, and gives the size, which may have changed since the header.
    picture = video.frame(span.frames.item(0))
    if options.strict:
        deque(video.stream(span.frames), maxlen=0)
    video.release()

    try:
        key, extradata, keeps_header = _opening(indexed, stamps.first)
        with Demuxer(indexed.source, context.deadline) as demuxer, writing(target.label):
            stream: Any = file.container.add_stream_from_template(
                demuxer.container.streams[indexed.header.index], opaque=True
            )
        _describe(stream, indexed, video, picture, extradata)
        if target.is_mp4 and keeps_header and (tag := CODECS[indexed.track.codec].mp4_tag):
            stream.codec_context.codec_tag = tag
        file.begin(span, copy=True)
        with context.stage("copy"), closing(indexed.packets.read(stamps.first, last)) as packets:
            for at, (number, stored) in enumerate(packets):
                packet = pyav.new_packet(bytes(stored) if at else key, stream, indexed.track.time_base)
                packet.pts, packet.dts = stamps.pts.item(at), stamps.dts.item(at)
                packet.duration = stamps.durations.item(at)
                packet.is_keyframe = bool(video.index.table.flags[number] & KEY)
                file.write(packet)
                target.advance((at + 1) * len(span.frames) // len(stamps.pts), len(span.frames))
    except PacketMismatch as exc:
        raise InvalidMedia(f"Cannot read {indexed.source.label}: it changed while it was read.") from exc
    file.finish(span.end - span.start, video.view.orientation, picture.width * float(video.view.pixel_aspect))
    hidden = len(stamps.pts) - len(span.frames) if target.is_mp4 else 0
    frames = "1 frame" if hidden == 1 else f"{hidden} frames"
    return [f"the file also holds {frames} from outside the span, which its edit list hides"] * (hidden > 0)


def _check_track(indexed: IndexedTrack, video: CodedVideo, options: CutOptions, target: CutTarget) -> None:
    codec, view, table, muxer = indexed.track.codec, video.view, video.index.table, target.format.muxer
    if options.codec not in (None, codec):
        raise NotCopyable(f"the video is {codec}, and {options.codec} was asked for")
    if codec not in _HELD_CODECS[muxer]:
        suffix = ".webm" if codec == "vp8" else ".mp4"
        advice = f"Write a {suffix} file" * (codec in _MATROSKA_CODECS)
        raise NotCopyable(f"{codec} is not copied to a {muxer} file", advice)
    if table.distrust:
        raise NotCopyable(f"the video decodes only from its start, since {table.distrust}")
    if table.pieces:
        raise NotCopyable("the file is joined from recordings of different kinds")
    if view.crop or indexed.track.has_alpha:
        raise NotCopyable(f"a copy would lose the container's {'crop' if view.crop else 'transparency'}")
    if not target.is_mp4 and (any(view.orientation) or view.pixel_aspect != 1):
        what = "rotation" if any(view.orientation) else "pixels' shape"
        raise NotCopyable(f"a {muxer} file would lose the {what}", "Write a .mp4 file")


def _stamps(indexed: IndexedTrack, index: FrameIndex, span: CutSpan, target: CutTarget) -> _Stamps:
    table, tick, own = index.table, float(indexed.track.time_base), index.packet_of[span.frames]
    first, last = int(index.key_of[own].min()), int(own.max())
    taken = slice(first, last + 1)
    if first < 0 or index.timeline.lost[index.timeline.span(span.start, span.end)].any():
        raise NotCopyable("the span is damaged")
    if any(first <= packet <= last for packet in index.broken):
        raise NotCopyable("the span needs frames that are damaged")
    if table.has(SPLICE | JOINED)[first + 1 : last + 1].any():
        raise NotCopyable("the span crosses a place where two videos were joined")
    pts = table.pts[taken] - table.pts[own[0]]
    times = index.timeline.times[span.frames]
    if (table.pts[taken] == MISSING).any() or np.abs(pts[own - first] * tick - times + times[0]).max() > 1e-6:
        raise NotCopyable("the frames' times had to be repaired")
    # A frame that was on screen before the span begins with it.
    pts = pts - round((span.start - times[0]) / tick)
    pts[own[0] - first] = 0
    end = max(round((span.end - span.start) / tick), int(pts[own - first].max()) + 1)

    others = np.setdiff1d(np.arange(first, last + 1), own)
    _check_others(indexed.track.codec, index, others, span, target)
    is_inside = (pts[others - first] >= 0) & (pts[others - first] < end)
    if target.is_mp4 and (is_inside.any() or len(np.unique(pts)) < len(pts)):
        raise NotCopyable("some frames have the same time, or none of their own")

    # Decoding runs a constant time ahead, so the steps between its times are the frames' own durations.
    in_order = np.sort(pts)
    dts = in_order - (in_order - pts).max()
    following = np.append(in_order[1:], max(end, in_order[-1] + 1))[
        np.searchsorted(in_order, pts, "right") - 1
    ]
    durations = np.where(pts < end, np.minimum(following, end), following) - pts
    if target.is_mp4:
        # The one duration that the file keeps counts for the frame that is shown last.
        durations[-1] = durations[own[-1] - first]
    if max(durations.max(), (pts - dts).max()) > _MAX_TICKS:
        raise NotCopyable("a frame lasts longer than the file could tell on the source's clock")
    return _Stamps(first, pts, dts, durations)


def _check_others(codec: str, index: FrameIndex, others: Indices, span: CutSpan, target: CutTarget) -> None:
    """`others` are the packets that the span needs and does not show."""
    # Only VP8 has packets that show nothing by their nature.
    if not len(others) or (codec == "vp8" and (index.frame_of[others] < 0).all()):
        return
    if codec in _HIDDEN_BY_EDITS and target.is_mp4:
        return
    advice, why = _nearest_span(index, span), f"a {target.format.muxer} file cannot hide"
    if target.is_mp4:
        why = f"not every player hides in {codec}"
    elif codec in _HIDDEN_BY_EDITS:
        advice = f"{advice}. Or write a .mp4 file" if advice else "Write a .mp4 file"
    raise NotCopyable(f"the span needs frames from outside it, which {why}", advice)


def _nearest_span(index: FrameIndex, span: CutSpan) -> str:
    """The times around the span's two ends at which the packets divide as the frames do."""
    stored, timeline = index.packet_of, index.timeline
    onward = np.minimum.accumulate(stored[::-1])[::-1]
    is_clean = np.append(True, np.maximum.accumulate(stored)[:-1] + 1 == onward[1:])
    is_clean[1:] &= np.diff(timeline.times) > 0
    is_clean |= (np.diff(stored, prepend=-1) > 1) & (onward == stored) & (index.reorder_depth == 0)
    starts = timeline.times[is_clean & (onward == stored) & index.table.has(KEY)[stored]]
    ends = np.append(timeline.times[is_clean][1:], timeline.duration)

    def around(name: str, times: Any, wanted: float) -> str:
        nearest = {*times[times <= wanted][-1:].tolist(), *times[times >= wanted][:1].tolist()}
        return " or ".join(f"{name}={seconds_label(seconds, 0)}" for seconds in sorted(nearest))

    starts = starts[starts < span.end]
    if not len(starts):
        return ""
    return f"Use {around('start', starts, span.start)}, with {around('end', ends, span.end)}"


def _opening(indexed: IndexedTrack, number: int) -> tuple[bytes, bytes | None, bool]:
    """The first packet with the sets that it inherits, a header for it if the source's will not do, and
    whether the header's sets are all that the packets need.
    """
    bitstream, key = indexed.track.bitstream, bytes(indexed.packets.one(number))
    if not isinstance(bitstream, NalStream):
        return key, None, True
    own = bitstream.sets_in(key)
    if (inherited := indexed.keyframes.inherited_by(number, own)) is None:
        raise NotCopyable("its parameter sets change too often")
    sets = dict(sorted((inherited | own).items()))
    header = {name: unit for name, unit in sets.items() if name[0] != _ENCODER_NOTE}
    is_new = not header.items() <= bitstream.header.items()
    if lacking := [unit for name, unit in sets.items() if name not in own and (is_new or name not in header)]:
        key = bitstream.with_sets(list(sets.values()) if is_new else lacking, key)
    is_steady = not indexed.table.changes_parameters
    if has_start_codes(bitstream.with_sets([b"\0\0"], key)):
        # The muxer gives the units lengths in place of start codes only if the header has start codes too.
        return key, b"".join(b"\0\0\0\1" + unit for unit in header.values()), is_steady
    return key, None, is_steady and not is_new


def _describe(
    stream: Any, indexed: IndexedTrack, video: CodedVideo, picture: Any, header: bytes | None
) -> None:
    """The demuxer decodes nothing, so it may not know what only the frames tell."""
    codec = stream.codec_context
    stream.time_base = indexed.track.time_base
    codec.width, codec.height, codec.pix_fmt = picture.width, picture.height, picture.format.name
    codec.colorspace, codec.color_range = picture.colorspace, picture.color_range
    codec.color_primaries, codec.color_trc = pyav.color_tags(picture)
    codec.sample_aspect_ratio = video.view.pixel_aspect
    codec.framerate = Fraction(video.info().fps).limit_denominator(1001)
    if header:
        codec.extradata = header
