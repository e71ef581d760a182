"""The cues of one track of a video, counted from its first frame."""

import codecs
import math
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from framewire.decode.audio.clock import VideoBeside
from framewire.decode.container import mp4
from framewire.decode.container.boxes import children
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.matroska import MatroskaHoles
from framewire.decode.context import ReadContext
from framewire.decode.subtitles import markup
from framewire.decode.subtitles.charsets import charset_of
from framewire.decode.subtitles.cues import Cue, Subtitles
from framewire.decode.subtitles.losses import LostCues, check_amount
from framewire.decode.subtitles.options import SubtitleOptions
from framewire.decode.subtitles.repeats import merged
from framewire.decode.subtitles.tracks import SubtitleTrack
from framewire.sources.base import ByteSource

# Read on both sides of a span, since rolling captions and pieces show only beside their neighbours.
_MARGIN_SECONDS = 15.0
# A packet may be shown this much later than the ones that follow it in the file.
_REORDER_SECONDS = 0.5
# A sample of timed text that holds only its length clears the screen.
_EMPTY_BYTES = 2
_PROGRESS_BYTES = 1 << 22
_ASS = ("ass", "ssa")


class _Sample(NamedTuple):
    start: float
    end: float
    data: bytes


def read_track(
    context: ReadContext,
    source: ByteSource,
    demuxer: Demuxer,
    track: SubtitleTrack,
    options: SubtitleOptions,
    lost: LostCues,
) -> Subtitles:
    reader = _SampleReader(context, source, demuxer, options, lost)
    texts: list[_Sample] = []
    size = 0
    for sample in reader.samples(track):
        context.deadline.check()
        size += len(sample.data)
        check_amount(source.label, size, "bytes")
        check_amount(source.label, len(sample.data), "bytes in one cue")
        if (parts := _texts_in(sample.data, track.codec)) is None:
            lost.add(sample.start, sample.end, "a cue is damaged")
        texts += (sample._replace(data=part) for part in parts or ())
        check_amount(source.label, len(texts), "cues")
    # One encoding holds for the whole track, and a single cue is too short to tell it.
    whole = b"".join(b"\n\n" + text.data for text in texts)
    charset = charset_of(context, source.label, whole, options.encoding)
    plain = markup.from_ass if track.codec in _ASS else markup.from_tags
    cues = []
    for start, end, data in texts:
        context.deadline.check()
        # Adding zero turns -0.0 into 0.0.
        cues.append(Cue(round(start, 6) + 0.0, round(end, 6) + 0.0, plain(data.decode(charset, "replace"))))
    lost.check_letters(cues, whole, charset)
    if track.codec == "wvtt":
        # A cue is split wherever another one or a segment begins.
        cues = merged(cues, are_pieces=True)
    return Subtitles(
        cues, language=track.language, stream=track.index, partial=track.is_forced or track.is_aside
    )


def _texts_in(data: bytes, codec: str) -> list[bytes] | None:
    """None if it is damaged. FFmpeg's decoders would give ASS, in which a text's own braces are lost."""
    if codec == "wvtt":
        cues = (box for kind, box in children(memoryview(data)) if kind == b"vttc")
        return [bytes(text) for cue in cues for kind, text in children(cue) if kind == b"payl"]
    if codec != "mov_text":
        return [data.rstrip(b"\0")]
    length = int.from_bytes(data[:2])
    text = data[2 : 2 + length]
    # A sample that was overwritten with zeros has no text, and no style after it either.
    if len(text) < length or (len(data) > 2 * _EMPTY_BYTES and not any(data)):
        return None
    is_utf16 = text.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    return [text.decode("utf-16", "replace").encode() if is_utf16 else text]


def _with_ends(samples: Iterator[_Sample]) -> Iterator[_Sample]:
    """A packet with no duration is shown until the next one."""
    for sample, following in pairwise(chain(samples, [None])):
        assert sample is not None
        is_open = following is not None and sample.end == sample.start < following.start
        yield sample._replace(end=following.start) if following and is_open else sample


class _SampleReader:
    """Gives at least the samples that overlap the span."""

    def __init__(
        self,
        context: ReadContext,
        source: ByteSource,
        demuxer: Demuxer,
        options: SubtitleOptions,
        lost: LostCues,
    ) -> None:
        self._context, self._source, self._demuxer, self._lost = context, source, demuxer, lost
        self._from = (options.start or 0) - _MARGIN_SECONDS
        self._until = (options.end or math.inf) + _MARGIN_SECONDS
        self._origin = self._find_origin()

    def _find_origin(self) -> float:
        """With no video, time counts from the first sound, as in `load_audio`."""
        if self._demuxer.video_streams():
            if video := VideoBeside(self._context, self._source).times(whole=False):
                return video.origin
            self._context.note_fallback("counted from the stated start, because the video does not decode")
        for stream in (*self._demuxer.video_streams(), *self._demuxer.ranked_audio()):
            if stream.start_time is not None and stream.time_base:
                return float(stream.start_time * stream.time_base)
        return 0.0

    def samples(self, track: SubtitleTrack) -> Iterator[_Sample]:
        source, stream = self._source, self._demuxer.container.streams[track.index]
        if track.codec in _ASS:
            # An event of no length is how scripts keep a line from being shown.
            return (sample for sample in self._scanned(stream) if sample.end > sample.start)
        is_mp4 = self._demuxer.format == "mov"
        shown = mp4.shown_samples(mp4.track_boxes(source, stream), source.size) if is_mp4 else None
        return self._listed(shown) if shown else _with_ends(self._scanned(stream))

    def _listed(self, shown: mp4.ShownSamples) -> Iterator[_Sample]:
        """From an MP4's index, which tells where each one lies."""
        source, starts, ends = self._source, shown.starts - self._origin, shown.ends - self._origin
        (wanted,) = np.nonzero((shown.sizes > _EMPTY_BYTES) & (ends > self._from) & (starts < self._until))
        positions, sizes = shown.positions[wanted], shown.sizes[wanted]
        is_there = (positions >= 0) & (positions <= source.size - sizes)
        if len(missing := wanted[~is_there]):
            self._lost.add(starts[missing].min().item(), ends[missing].max().item(), "the file is cut short")
        wanted, positions, sizes = wanted[is_there], positions[is_there], sizes[is_there]
        check_amount(source.label, len(wanted), "cues")
        check_amount(source.label, int(sizes.sum()), "bytes")
        ranges = list(zip(positions.tolist(), (positions + sizes).tolist(), strict=True))
        source.will_read(ranges)
        for number, (at, stop) in zip(wanted.tolist(), ranges, strict=True):
            yield _Sample(starts.item(number), ends.item(number), source.read_at(at, stop - at))

    def _scanned(self, stream: Any) -> Iterator[_Sample]:
        """The other streams' packets tell how far the scan is, and where a hole may have taken a cue."""
        source, demuxer, progress = self._source, self._demuxer, self._context.call.progress
        holes = MatroskaHoles(source) if demuxer.format == "matroska" else None
        if demuxer.format == "mov":
            demuxer.read_only(stream)
        elif self._until == math.inf:
            source.will_read_all()
        ticks = [float(each.time_base or 0) for each in demuxer.container.streams]
        index, origin, reached, errors, told = stream.index, self._origin, 0.0, 0, 0
        for packet in demuxer.packets():
            is_after_hole = holes is not None and holes.follows_hole(packet)
            if holes and holes.joins:
                self._lost.add(reached, None, "the subtitles of a second, joined recording were not read")
                return
            number, pts = packet.stream_index, packet.pts
            seconds = reached if pts is None or number >= len(ticks) else pts * ticks[number] - origin
            if is_after_hole or demuxer.errors > errors:
                errors = demuxer.errors
                self._lost.add(
                    reached - _REORDER_SECONDS, seconds, "the file is damaged, so cues may be missing"
                )
            if number == index and not packet.is_discard:
                yield _Sample(seconds, seconds + max(0, packet.duration or 0) * ticks[index], bytes(packet))
            # A muxer may store cues long after their frames, and damage can give a packet a wild time.
            if number == index and min(seconds, reached) > self._until:
                return
            reached = seconds
            if progress and (at := packet.pos or 0) > told + _PROGRESS_BYTES:
                progress(told := at, source.size)
        is_cut = holes.ends_in_hole() if holes else demuxer.format == "mov" and mp4.is_truncated(source)
        if is_cut or demuxer.errors > errors:
            self._lost.add(reached - _REORDER_SECONDS, None, "the file is cut short")
