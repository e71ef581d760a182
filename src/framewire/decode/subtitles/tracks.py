"""A video's subtitle tracks, and which of them to read."""

import re
from dataclasses import dataclass
from typing import Any

from av.stream import Disposition

from framewire.decode.container import matroska, mp4
from framewire.decode.container.demuxer import Demuxer
from framewire.decode.context import ReadContext
from framewire.decode.subtitles.languages import language_distance, stated_language
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.sources.base import ByteSource

_TEXT = ("subrip", "srt", "text", "webvtt", "ass", "ssa", "mov_text", "wvtt")
_PICTURES = {"pgssub": "PGS", "dvdsub": "DVD", "dvbsub": "DVB", "xsub": "XSUB"}
_NAMES = {**_PICTURES, "cc_dec": "CEA-608"}
# What FFmpeg may not name, by the container's own name for it.
_UNNAMED = {"S_TEXT/WEBVTT": "webvtt", "wvtt": "wvtt", "stpp": "TTML"}
_NOT_DIALOGUE = (
    Disposition.comment | Disposition.descriptions | Disposition.metadata | Disposition.karaoke
)  # fmt: skip
# Many files say these only in a track's title.
_PARTIAL_TITLE = re.compile(r"(?<!non-)(?<!non )\b(forced|forcés?|signs?|songs?)\b", re.IGNORECASE)
_FULL_TITLE = re.compile(r"\b(full|dialog(ue)?)\b", re.IGNORECASE)
_ASIDE_TITLE = re.compile(r"\b(commentary|commentaries|chapters?|trivia)\b", re.IGNORECASE)
# Matroska's element IDs, and the type of a track of subtitles.
_TRACK_TYPE, _CODEC_ID, _LANGUAGE_BCP47, _SUBTITLE = 0x83, 0x86, 0x22B59D, "\x11"
# The most that are listed in a message, or looked up in an index.
_MAX_TRACKS = 64


@dataclass(frozen=True, kw_only=True)
class SubtitleTrack:
    index: int
    codec: str
    language: str | None
    title: str
    is_default: bool
    is_forced: bool
    is_aside: bool
    is_for_the_deaf: bool
    is_as_spoken: bool

    def __str__(self) -> str:
        facts = [
            self.language or "no language",
            self.title and repr(self.title[:40]),
            "forced" * self.is_forced,
            "" if self.codec in _TEXT else _NAMES.get(self.codec, self.codec),
        ]
        return f"{self.index} ({', '.join(filter(None, facts))})"


def tracks_of(source: ByteSource, demuxer: Demuxer) -> list[SubtitleTrack]:
    streams = demuxer.container.streams
    spoken = next((stated_language(audio.language) for audio in demuxer.ranked_audio()), None)
    stated = _stated_in_matroska(source, demuxer) if demuxer.format == "matroska" else {}
    tracks = []
    # FFmpeg takes some of an MP4's text tracks for data.
    for stream in (*streams.subtitles, *(streams.data if demuxer.format == "mov" else ())):
        demuxer.deadline.check()
        name, tag = stated.get(stream.index, ("", ""))
        is_known = stream.type == "subtitle" and stream.codec_context is not None
        if not is_known and demuxer.format == "mov" and stream.index < _MAX_TRACKS:
            name = bytes(mp4.track_boxes(source, stream).get(b"stsd", b"")[12:16]).decode("latin-1")
        if stream.type == "subtitle" or name in _UNNAMED:
            codec = stream.codec_context.name if is_known else _UNNAMED.get(name, "an unknown codec")
            tracks.append(_described(stream, codec, tag, spoken))
    return tracks


def _described(stream: Any, codec: str, tag: str, spoken: str | None) -> SubtitleTrack:
    flags, tags = stream.disposition, stream.metadata
    title = tags.get("title") or tags.get("name") or ""
    # An MP4's title is often its handler's name, which is otherwise only that of the program.
    words = f"{title} {tags.get('handler_name', '')}"[:200]
    is_all_forced = codec == "mov_text" and (stream.codec_context.extradata or b"\0")[0] & 0x80
    is_partial = _PARTIAL_TITLE.search(words) and not _FULL_TITLE.search(words)
    return SubtitleTrack(
        index=stream.index,
        codec=codec,
        language=stated_language(tag) or stated_language(stream.language),
        title=title,
        is_default=bool(flags & Disposition.default),
        is_forced=bool(
            (flags & Disposition.forced and not _FULL_TITLE.search(words)) or is_all_forced or is_partial
        ),
        is_aside=bool(flags & _NOT_DIALOGUE or _ASIDE_TITLE.search(words)),
        is_for_the_deaf=bool(flags & Disposition.hearing_impaired),
        is_as_spoken=spoken is not None and spoken == stream.language,
    )


def _stated_in_matroska(source: ByteSource, demuxer: Demuxer) -> dict[int, tuple[str, str]]:
    """Each stream's codec ID and full language tag, such as pt-BR, which FFmpeg does not pass on."""
    found = []
    for entry in matroska.track_entries(source):
        values = {
            kind: source.read_at(start, min(stop - start, 64)).rstrip(b"\0").decode("latin-1")
            for kind, start, stop in matroska.header_elements(source, *entry)
            if kind in (_TRACK_TYPE, _CODEC_ID, _LANGUAGE_BCP47)
        }
        if values.get(_TRACK_TYPE) == _SUBTITLE:
            found.append((values.get(_CODEC_ID, ""), values.get(_LANGUAGE_BCP47, "")))
    numbers = [stream.index for stream in demuxer.container.streams.subtitles]
    return dict(zip(numbers, found, strict=True)) if len(numbers) == len(found) else {}


def choose_track(
    context: ReadContext, label: str, tracks: list[SubtitleTrack], language: str | None
) -> SubtitleTrack | None:
    """None where there are no subtitles at all."""
    number, listed = context.decoding.stream, ", ".join(map(str, tracks[:_MAX_TRACKS]))
    there_are = f"The subtitle streams are {listed}." if tracks else "There are no subtitle streams."
    wanted = [track for track in tracks if number in (None, track.index)]
    if number is not None and not wanted:
        raise InvalidRequest(f"stream={number} is not subtitles. {there_are}")
    if not wanted:
        return None
    distances = {
        track.index: language_distance(language, track.language) if language else 0 for track in wanted
    }
    if number is None or wanted[0].language:
        wanted = [track for track in wanted if distances[track.index] is not None]
    if not wanted:
        where = label if number is None else f"stream {number} of {label}"
        raise InvalidRequest(
            f"There are no {language!r} subtitles in {where}. {there_are} Choose one by its language."
            + " load_subtitles also takes its stream."
        )
    if not (readable := [track for track in wanted if track.codec in _TEXT]):
        kind = wanted[0].codec
        what = (
            f"pictures ({_PICTURES[kind]}), which need OCR"
            if kind in _PICTURES
            else f"in {_NAMES.get(kind, kind)}"
        )
        raise InvalidMedia(
            f"Cannot read the subtitles of {label} as text: they are {what}. {there_are} "
            "Use an SRT, WebVTT or ASS file of them."
        )
    # Where the default track is forced or is pictures, it still tells the viewer's language.
    usual = {track.language for track in tracks if track.is_default}
    best = min(
        readable,
        key=lambda track: (
            track.is_aside,
            track.is_forced,
            distances[track.index] or 0,
            not track.is_default,
            track.language not in usual,
            not track.is_as_spoken,
            track.is_for_the_deaf,
        ),
    )
    if number is None and (best.is_forced or best.is_aside):
        context.note_fallback(
            f"read stream {best}, which may not hold the dialogue, since no text track does"
        )
    return best
