"""Following a playlist as it grows."""

import re
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from framewire.errors import SourceUnavailable
from framewire.limits import Limits
from framewire.sampling.options import Sizing
from framewire.sources.access import Access
from framewire.sources.hls.addresses import address_of, label_of
from framewire.sources.hls.fetcher import Fetcher
from framewire.sources.hls.playlist import MediaPlaylist, Resource, Segment
from framewire.sources.hls.variants import choose_stream, media_only, needs_of
from framewire.sources.remote.waiting import Waiter

# A segment is held in memory.
_MAX_SEGMENT_BYTES = 256 << 20
# Shares of the newest segment's length, to wait after a reload that brought something, or nothing.
_AFTER_NEWS, _AFTER_NONE = 0.75, 0.2
_LEAST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 10.0
# A cache in front of the server may give a copy that is so many segments old.
_STALE_SEGMENTS = 2
# How much more than the time that has passed a stream may skip, and still be the same one.
_SKIP_SLACK_SECONDS = 60.0
# Audio is cut between its own frames, so it may end this much before the video.
_AUDIO_SLACK_SECONDS = 0.15


class LiveSegment(NamedTuple):
    # A whole file for a `Demuxer`: any EXT-X-MAP section is in front.
    data: bytes
    # From a separate audio rendition.
    is_audio: bool
    # A discontinuity, another EXT-X-MAP, or missed segments precede it.
    starts_anew: bool
    # Of segments that left the playlist, were gaps, or were lost, just before it.
    missed_seconds: float
    # The stream was started again before it, after a pause that no playlist tells.
    follows_restart: bool


class PlaylistFollower:
    """`is_live` is known after the first segment, and is false for a playlist that was complete at once."""

    def __init__(
        self,
        source: str,
        *,
        access: Access,
        limits: Limits,
        headers: Mapping[str, str] | None,
        waiter: Waiter,
        sizing: Sizing,
        audio: bool,
    ) -> None:
        self._address, self._sizing, self._wants_audio = address_of(source), sizing, audio
        self.label, self.is_live = label_of(self._address), True
        self._fetcher = Fetcher(self._address, access, limits, headers, waiter)
        self._video = _Rendition(self._fetcher, self.label, is_audio=False)
        self._audio = _Rendition(self._fetcher, self.label, is_audio=True)
        # How far the audio that was given reaches past the video, in seconds.
        self._lead = 0.0

    def segments(self) -> Iterator[LiveSegment]:
        """After a `SourceUnavailable` this can be called again, and goes on where it was if it can."""
        fetcher, video, audio = self._fetcher, self._video, self._audio
        # From the top, since the addresses below may belong to a session that has ended.
        choice = choose_stream(fetcher, fetcher.playlist(self._address), needs_of(self._sizing), self.label)
        if video.last is None:
            self.is_live = not choice.media.is_complete
        video.resume(choice.media)
        if has_audio := bool(self._wants_audio and choice.audio):
            audio.resume(media_only(fetcher.playlist(choice.audio or ""), self.label))
        while True:
            if video.next is None and (listed := video.playlist.segments):
                newest = next((it for it in reversed(listed) if not it.is_gap), listed[-1])
                video.next = (newest if self.is_live else listed[0]).number
                if has_audio and audio.next is not None:
                    # What we hold may be from before the restart.
                    audio.reload()
                audio.restart()
            if segment := video.upcoming():
                if has_audio:
                    yield from self._audio_for(segment)
                if video.upcoming() is segment and (found := video.take(segment)):
                    self._lead -= segment.seconds + found.missed_seconds
                    yield found
            elif video.playlist.is_complete:
                break
            else:
                fetcher.waiter.sleep(max(0.0, video.reloads_at - time.monotonic()))
                video.reload()
        if video.last is None and video.failure:
            raise video.failure

    def _audio_for(self, segment: Segment) -> Iterator[LiveSegment]:
        """The audio up to the end of `segment`. That may be published a moment later, so it is waited for."""
        video, audio = self._video, self._audio
        needed = segment.seconds + video.missed_before(segment)
        gives_up_at = time.monotonic() + min(segment.seconds / 2, _LONGEST_PAUSE_SECONDS)
        # At the live edge all that there is goes out, so that rounded lengths never add up to a delay.
        is_newest, has_reloaded = segment is video.playlist.segments[-1], False
        while self._lead < needed or is_newest:
            if audio.next is None:
                audio.next, self._lead = self._first_audio(segment), 0.0
            if upcoming := audio.upcoming():
                if found := audio.take(upcoming):
                    self._lead += upcoming.seconds + found.missed_seconds
                    yield found
                continue
            if audio.playlist.is_complete or (has_reloaded and self._lead > needed - _AUDIO_SLACK_SECONDS):
                break
            if time.monotonic() > gives_up_at and has_reloaded:
                break
            if has_reloaded:
                self._fetcher.waiter.sleep(max(_LEAST_PAUSE_SECONDS, segment.seconds / 10))
            audio.reload()
            has_reloaded = True
        if is_newest:
            self._lead = min(max(self._lead, needed), needed + audio.usual_seconds())

    def _first_audio(self, segment: Segment) -> int | None:
        """The number of the audio segment that plays when `segment` begins."""
        listed = self._audio.playlist.segments
        if not listed or not self.is_live:
            return listed[0].number if listed else None
        is_cut_alike = abs(self._audio.usual_seconds() - self._video.usual_seconds()) < segment.seconds / 4
        if is_cut_alike and abs(segment.number - listed[-1].number) <= 1:
            return max(segment.number, listed[0].number)
        # Otherwise all that is known is that both playlists end at about the same time.
        left = sum(it.seconds for it in self._video.playlist.segments if it.number >= segment.number)
        for each in reversed(listed):
            if (left := left - each.seconds) < _AUDIO_SLACK_SECONDS:
                break
        return each.number


class _Rendition:
    """One media playlist, and our place in it. `next` is None until a place is chosen."""

    def __init__(self, fetcher: Fetcher, label: str, *, is_audio: bool) -> None:
        self._fetcher, self._label, self._is_audio = fetcher, label, is_audio
        self.playlist = MediaPlaylist(None, [], False)
        self.next: int | None = None
        self.last: Segment | None = None
        self.failure: SourceUnavailable | None = None
        self.reloads_at = self._loaded_at = 0.0
        self._checksum, self._missed, self._starts_anew = 0, 0.0, False
        self._failed: int | None = None
        self._has_restarted = False
        self._header: tuple[Resource | None, bytes] = None, b""

    def resume(self, playlist: MediaPlaylist) -> None:
        self._adopt(playlist)
        # A server that was restarted unseen may have come to the same names again.
        if self.next is not None and self.last and (again := _numbered(playlist, self.last.number)):
            with suppress(SourceUnavailable):
                if zlib.crc32(self._fetcher.read(again.resource, _MAX_SEGMENT_BYTES)) != self._checksum:
                    self.restart()

    def reload(self) -> None:
        self._adopt(media_only(self._fetcher.playlist(self.playlist.address or ""), self._label))

    def restart(self) -> None:
        self.next, self._missed, self._starts_anew = None, 0.0, self.last is not None
        self._failed, self._header, self._has_restarted = None, (None, self._header[1]), self._starts_anew

    def usual_seconds(self) -> float:
        listed = self.playlist.segments[-16:]
        return sum(it.seconds for it in listed) / len(listed) if listed else 1.0

    def upcoming(self) -> Segment | None:
        if self.next is None or not self.playlist.segments:
            return None
        return _numbered(self.playlist, max(self.next, self.playlist.segments[0].number))

    def missed_before(self, segment: Segment) -> float:
        return self._missed + (segment.number - (self.next or 0)) * self.usual_seconds()

    def take(self, segment: Segment) -> LiveSegment | None:
        """None if it is a gap or is lost, or is to be tried again."""
        data = None
        if not segment.is_gap:
            try:
                header = self._header_of(segment)
                data = self._fetcher.read(segment.resource, _MAX_SEGMENT_BYTES)
            except SourceUnavailable as exc:
                self.failure = exc
                # This fails too if it is the server that has gone, and not the segment.
                before = self.next
                self.reload()
                if self._failed != segment.number or self.next != before:
                    self._failed = segment.number
                    return None
        self._missed, self.next = self.missed_before(segment), segment.number + 1
        self._starts_anew |= segment.is_discontinuous
        if not data:
            self._missed += segment.seconds
            return None
        missed = self._missed if self.last else 0.0
        is_new = bool(self.last and (self._starts_anew or missed or header != self._header[1]))
        self.last, self._checksum, self._header = segment, zlib.crc32(data), (segment.header, header)
        found = LiveSegment(header + data, self._is_audio, is_new, missed, self._has_restarted)
        self._missed, self._starts_anew, self._has_restarted = 0.0, False, False
        return found

    def _header_of(self, segment: Segment) -> bytes:
        if segment.header is None:
            return b""
        if segment.header == self._header[0] and not segment.is_discontinuous:
            return self._header[1]
        return self._fetcher.read(segment.header, _MAX_SEGMENT_BYTES)

    def _adopt(self, playlist: MediaPlaylist) -> None:
        now, old, new = time.monotonic(), self.playlist.segments, playlist.segments
        if old and new and not self._continues(old, new, now - self._loaded_at):
            self.restart()
        has_news = bool(new) and (not old or new[-1].number != old[-1].number)
        # An empty one would make us forget the names that tell a restart.
        self.playlist = playlist._replace(segments=new or old)
        pause = (new[-1].seconds if new else 1.0) * (_AFTER_NEWS if has_news and old else _AFTER_NONE)
        self._loaded_at = now
        self.reloads_at = now + min(max(pause, _LEAST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    def _continues(self, old: list[Segment], new: list[Segment], seconds: float) -> bool:
        """Whether two states of a playlist, so many seconds apart, are of one stream."""
        shared = min(old[-1].number, new[-1].number)
        if shared >= max(old[0].number, new[0].number):
            one, other = (it[shared - it[0].number] for it in (old, new))
            behind = old[-1].number - shared
            is_stale = behind <= _STALE_SEGMENTS and new[0].number > 0
            is_same = one.is_gap or other.is_gap or (_name(one), one.seconds) == (_name(other), other.seconds)
            return is_same and (not behind or is_stale)
        skipped = (new[0].number - old[-1].number - 1) * self.usual_seconds()
        patterns = {re.sub(r"\d+", "", _name(it[-1])) for it in (old, new)}
        return len(patterns) == 1 and 0 <= skipped <= 2 * seconds + _SKIP_SLACK_SECONDS


def _numbered(playlist: MediaPlaylist, number: int) -> Segment | None:
    listed = playlist.segments
    at = number - listed[0].number if listed else -1
    return listed[at] if 0 <= at < len(listed) else None


def _name(segment: Segment) -> str:
    """Without the host, the folder and the query, where tokens change from one request to the next."""
    return segment.resource.address.partition("?")[0].rpartition("/")[2]
