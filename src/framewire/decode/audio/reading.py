"""One read of audio: which stream, and by which way through the file."""

import itertools
import math
from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import Any

from framewire._core import pyav
from framewire.decode.audio.clock import VideoBeside
from framewire.decode.audio.decoding import SeekFailed
from framewire.decode.audio.joins import find_joins, seems_joined
from framewire.decode.audio.output import SpanPart
from framewire.decode.audio.playlists import ClockedAudio, has_audio, recordings_of
from framewire.decode.audio.span import AudioSpan
from framewire.decode.audio.track import TrackPass
from framewire.decode.container.demuxer import Demuxer, identify
from framewire.decode.container.pieces import Excerpt, Part
from framewire.decode.container.structure.mending import mended_fragments
from framewire.decode.context import ReadContext
from framewire.decode.options import AudioOptions
from framewire.errors import InvalidMedia
from framewire.media import Audio
from framewire.sources.base import ByteSource
from framewire.sources.hls.source import PlaylistSource

_JUMPS = "the clock jumps, and was made to run on"


def read_audio(context: ReadContext, source: ByteSource, options: AudioOptions) -> Audio:
    signature = identify(source)
    if signature and signature.kind == "image":
        raise InvalidMedia(f"There is no audio in {source.label}: it is a {signature.name} image.")
    with closing(AudioReader(context, source, options, VideoBeside(context, source))) as reader:
        return reader.read()


class _OtherLayout(Exception):
    """The file has turned out to be joined, or to go on after a hole."""


class AudioReader:
    """Reads a span, at once or in parts that follow each other.

    An attempt that fails learns something, which the next one heeds. An ordinary file takes one.
    """

    def __init__(
        self, context: ReadContext, source: ByteSource, options: AudioOptions, picture: VideoBeside
    ) -> None:
        self._context, self._source, self._options, self._picture = context, source, options, picture
        self._reached, self._fallback = float(options.start or 0), context.report.fallback
        self._may_seek = self._trusts_lattice = True
        self._undecodable: list[int] = []
        # None until they have been looked for.
        self._joins: list[int] | None = None
        self._mended: ByteSource | None = None
        self._recordings: list[ClockedAudio] = []
        if isinstance(source, PlaylistSource):
            with context.stage("open"):
                self._recordings = recordings_of(context, source, options, picture)
                *others, last = [it.source for it in self._recordings] or [source]
                self._source = next((it for it in others if has_audio(context, it)), last)
            self._joins = [] if self._recordings else None
        self._begin_attempt()

    def read(self, until: float | None = None, beside_bytes: int = 0) -> Audio:
        """From where the last part ended. The output limit counts `beside_bytes` too."""
        end = min(math.inf if until is None else until, self._span.output.end)
        part = SpanPart(self._reached, max(self._reached, end), beside_bytes)
        with self._context.stage("decode"):
            while True:
                self._span.output.part = part
                if audio := next(self._parts, None):
                    self._reached = part.end
                    return audio
                self._begin_attempt()

    def close(self) -> None:
        self._parts.close()

    def _begin_attempt(self) -> None:
        self._context.report.fallback = self._fallback
        self._span = AudioSpan(self._context, self._options)
        self._parts = self._attempt(self._span)

    def _attempt(self, span: AudioSpan) -> Generator[Audio, None, None]:
        """Each part that is asked for. It ends only if it fails."""
        context = self._context
        with Demuxer(self._mended or self._source, context.deadline) as demuxer:
            stream = self._choose(demuxer)
            picture = self._picture if demuxer.video_streams() else None
            if self._recordings:
                picture = self._picture if self._recordings[0].picture else None
            if demuxer.format == "mov" and demuxer.video_streams() and not pyav.CAN_SKIP_STREAMS:
                context.note_fallback(
                    f"read the video's bytes too, because {pyav.NAME} cannot pass over a stream"
                )
            is_walked = demuxer.format == "ogg" and not span.output.start and span.output.end == math.inf
            if self._joins is None and (is_walked or seems_joined(self._source, demuxer)):
                self._joins = find_joins(self._source, demuxer, picture)
            if self._recordings:
                pauses = self._read_recordings(span, stream.index)
            elif self._joins:
                pauses = self._read_joined(span, self._joins, picture)
            else:
                pauses = self._read_one(span, demuxer, stream, picture)
            try:
                with closing(pauses):
                    for _ in pauses:
                        yield span.result(self._source, stream, picture, is_last=False)
            except _OtherLayout:
                return
            except SeekFailed:
                # Where the lattice ends midway, as in a joined MP4, the index can still spare the way there.
                self._may_seek, self._trusts_lattice = self._trusts_lattice, False
                return
            if not span.output.has_format and (
                span.notes.has_failures or not stream.codec_context.sample_rate
            ):
                self._undecodable.append(stream.index)
                return
            while True:
                yield span.result(self._source, stream, picture, is_last=True)

    def _choose(self, demuxer: Demuxer) -> Any:
        """The stream that was asked for, or the best one that may decode."""
        ranked, asked = self._picture.ranked_audio(demuxer), self._context.decoding.stream
        usable = [it for it in ranked if it.codec_context and it.index not in self._undecodable]
        if self._undecodable and (asked is not None or not usable):
            raise InvalidMedia(f"No audio of {demuxer.label} decodes: it is damaged or encrypted.")
        if asked is not None or not usable:
            return demuxer.choose_audio(asked)
        if usable[0] is not ranked[0]:
            self._context.note_fallback(
                f"read stream {usable[0].index}, because stream {ranked[0].index} does not decode"
            )
        return usable[0]

    def _read_one(
        self, span: AudioSpan, demuxer: Demuxer, stream: Any, picture: VideoBeside | None
    ) -> Generator[None, None, None]:
        track = TrackPass(self._context, self._source, demuxer, stream, picture)
        track.trusts_lattice = self._trusts_lattice
        with closing(span.read(track, 0.0, may_seek=self._may_seek)) as pauses:
            for _ in pauses:
                self._check_layout(span, track, demuxer, picture)
                yield
        self._check_layout(span, track, demuxer, picture)

    def _check_layout(
        self, span: AudioSpan, track: TrackPass, demuxer: Demuxer, picture: VideoBeside | None
    ) -> None:
        ran_out, losses = span.ran_out, track.decoder.losses
        is_odd = track.clock.jumps or span.notes.has_failures or (ran_out and losses.may_go_on())
        if is_odd and self._joins is None:
            self._joins = find_joins(self._source, demuxer, picture)
            if demuxer.format == "mov" and ran_out and not self._joins:
                self._mended = mended_fragments(self._source, self._context.deadline)
            if self._joins or self._mended:
                raise _OtherLayout
        if track.clock.jumps:
            span.notes.add_repair(_JUMPS)

    def _read_recordings(self, span: AudioSpan, number: int) -> Generator[None, None, None]:
        """Those of a playlist, whose advert may have no audio."""
        for source, stated, picture in self._recordings:
            if span.is_past(after := span.ends_at if stated is None else stated):
                break
            with Demuxer(source, self._context.deadline) as demuxer:
                if numbers := [stream.index for stream in demuxer.container.streams.audio]:
                    stream = demuxer.choose_audio(number if number in numbers else None)
                    track = TrackPass(self._context, source, demuxer, stream, picture)
                    track.trusts_lattice = self._trusts_lattice
                    yield from span.read(track, after, may_seek=self._may_seek)
                    if track.clock.jumps:
                        span.notes.add_repair(_JUMPS)

    def _read_joined(
        self, span: AudioSpan, joins: list[int], picture: VideoBeside | None
    ) -> Generator[None, None, None]:
        context, asked = self._context, self._context.decoding.stream
        span.notes.add_repair("the audio is joined from several recordings")
        video = picture and picture.times(whole=True)
        for start, stop in itertools.pairwise([0, *joins, self._source.size]):
            firsts = (seconds for at, seconds in (video.firsts if video else ()) if start <= at < stop)
            after, part = next(firsts, span.ends_at), Excerpt(self._source, [Part(start, stop)])
            if span.is_past(after):
                break
            with ExitStack() as stack:
                try:
                    demuxer = stack.enter_context(Demuxer(part, context.deadline))
                    if not (numbers := [stream.index for stream in demuxer.container.streams.audio]):
                        continue
                    stream = demuxer.choose_audio(asked if asked in numbers else None)
                except InvalidMedia:
                    span.notes.add_damage(after, after, "one of the joined recordings cannot be read")
                    continue
                own_picture = VideoBeside(context, part) if demuxer.video_streams() else None
                yield from span.read(
                    TrackPass(context, part, demuxer, stream, own_picture), after, may_seek=self._may_seek
                )
