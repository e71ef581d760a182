"""A complete playlist as a `ByteSource`: its segments end to end.

Their sizes are unknown until they have arrived, so asking for `size` fetches them all. A read that needs
only some takes an `excerpt`.
"""

import bisect
import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from framewire.errors import InvalidMedia, SourceUnavailable
from framewire.limits import Deadline, Limits
from framewire.sources.access import Access
from framewire.sources.base import ByteSource
from framewire.sources.cache.cache import Cache, cache_key, store_of
from framewire.sources.hls.addresses import address_of, is_web
from framewire.sources.hls.fetcher import Fetcher, check_size
from framewire.sources.hls.playlist import MAX_PLAYLIST_BYTES, MediaPlaylist, Resource
from framewire.sources.hls.segments import Extents, SegmentStore
from framewire.sources.hls.variants import Needs, choose_stream, media_only
from framewire.sources.local import CHUNK_BYTES, MemorySource
from framewire.sources.remote.waiting import Waiter, waiting_for_network


class SegmentRun(Extents):
    """Some segments as one file. `places` are where they begin, and `tagged_time` is the first's ID3 time."""

    def __init__(self, playlist: "PlaylistSource", store: SegmentStore, numbers: range) -> None:
        ranges: list[range] = []
        self.places: list[int] = []
        joins, size = [], 0
        for number in numbers:
            segment = playlist.segments[number]
            is_join = number in playlist.changes and number != numbers.start
            joins += [size] * is_join
            header = segment.header if is_join or number == numbers.start else None
            before, own = store.fetched[header] if header else [], store.fetched[segment.resource]
            self.places.append(size := size + sum(map(len, before)))
            size += sum(map(len, own))
            ranges += before + own
            # A segment that is listed many times is fetched once, but is read each time.
            store.fetcher.limits.check_source_bytes(size)
        super().__init__(store.spool, ranges, playlist.label)
        self.joins, self.numbers, self._playlist = joins, numbers, playlist
        self.restarts = [at for at, it in zip(joins, playlist.changes_in(numbers), strict=True) if it]
        self.tagged_time = store.tagged_times.get(playlist.segments[numbers.start].resource)

    def recording_openings(self) -> Iterator[ByteSource]:
        return self._playlist.recording_openings()

    def separate_audio(self) -> ByteSource | None:
        return self._playlist.separate_audio()


class PlaylistSource(ByteSource):
    """`starts` are the seconds at which the segments begin and the last ends, by their rounded lengths.

    `changes` tells, for each segment that starts another recording, whether its clock starts anew.
    `portable` is a string by which any process can open the playlist again.
    `slack` is how many seconds a segment's own time may be from `starts`, once the video's clock has passed.
    """

    portable = note = ""
    slack: float | None = None

    def __init__(self, store: SegmentStore, media: MediaPlaylist, audio: str | None, label: str) -> None:
        if not media.is_complete:
            raise InvalidMedia(
                f"{label} is a live HLS playlist: it has no EXT-X-ENDLIST. "
                "Follow it with watch, or read it once it has ended."
            )
        kept = [at for at, segment in enumerate(media.segments) if not segment.is_gap]
        if not kept:
            raise InvalidMedia(f"Cannot read {label}: the playlist lists no segments.")
        self._store, self._audio_address, self.label = store, audio, label
        self.segments = media.segments[kept[0] : kept[-1] + 1]
        self.starts = [0.0, *itertools.accumulate(it.seconds for it in self.segments)]
        self.changes = {
            at: segment.is_discontinuous
            for at, (before, segment) in enumerate(itertools.pairwise(self.segments), 1)
            if segment.is_discontinuous or segment.header != before.header
        }
        self._whole: SegmentRun | None = None
        self._audio: PlaylistSource | None = None

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.whole().size

    @property
    def joins(self) -> list[int]:  # type: ignore[override]
        return list(self.whole().joins)

    @property
    def restarts(self) -> list[int]:  # type: ignore[override]
        return list(self.whole().restarts)

    @property
    def bytes_read(self) -> int:  # type: ignore[override]
        return self._store.bytes_read

    @property
    def is_local(self) -> bool:
        return self._whole is not None

    @property
    def version(self) -> object:
        return tuple(self.starts)

    def read_at(self, offset: int, size: int) -> bytes:
        return self.whole().read_at(offset, size)

    def whole(self) -> SegmentRun:
        self._whole = self._whole or self.excerpt(0, len(self.segments))
        return self._whole

    def opening(self) -> SegmentRun:
        return self.excerpt(0, 1)

    def recording_openings(self) -> Iterator[ByteSource]:
        for number in (0, *self.changes) if self.changes else ():
            # That is an error only for a read that needs the segment.
            with suppress(InvalidMedia, SourceUnavailable):
                yield self.excerpt(number, number + 1)

    def excerpt(self, first: int, stop: int) -> SegmentRun:
        numbers = range(len(self.segments))[first:stop]
        self.fetch(numbers)
        return SegmentRun(self, self._store, numbers)

    def fetch(self, numbers: Iterable[int]) -> None:
        resources: list[Resource] = []
        for number in numbers:
            segment = self.segments[number]
            if segment.is_gap:
                start, end = self.starts[number : number + 2]
                beside = "" if self.changes else ", and exact=False may read a span beside it"
                raise SourceUnavailable(
                    f"{self.label} has no segment from {start:g} to {end:g} s (EXT-X-GAP), which this read "
                    f"needs. With first=, the frames before it can be read{beside}."
                )
            resources += filter(None, (segment.header, segment.resource))
        self._store.fetch(resources)

    def number_at(self, seconds: float) -> int:
        return min(max(0, bisect.bisect_right(self.starts, seconds) - 1), len(self.segments) - 1)

    def changes_in(self, numbers: range) -> list[bool]:
        return [self.changes[at] for at in numbers[1:] if at in self.changes]

    def separate_audio(self) -> "PlaylistSource | None":
        if self._audio is None and self._audio_address:
            with waiting_for_network():
                media = media_only(self._store.fetcher.playlist(self._audio_address), self.label)
            self._audio = PlaylistSource(self._store, media, None, self.label)
        return self._audio

    def apply_limits(self, limits: Limits) -> None:
        limits.check_source_bytes(self._store.spool.size)
        self._store.fetcher.limits = limits

    def close(self) -> None:
        self._store.close()
        self._whole = None

    def _key(self, name: str) -> str:
        return cache_key("segments", self._digest, name)

    @cached_property
    def _digest(self) -> str:
        """Of the content, since a playlist may stay as it is while its segments are replaced."""
        digest = hashlib.sha256(repr((self.joins, self.restarts)).encode())
        for at in range(0, self.size, CHUNK_BYTES):
            self._store.fetcher.waiter.check()
            digest.update(self.read_at(at, CHUNK_BYTES))
        return digest.hexdigest()


def open_playlist(
    source: Any,
    text: ByteSource,
    needs: Needs,
    *,
    access: Access,
    limits: Limits,
    deadline: Deadline,
    headers: Mapping[str, str] | None,
    cache: Cache | None,
) -> PlaylistSource:
    """`text` is the caller's `source`, opened."""
    # Whoever passes on a stranger's bytes does not expect them to make requests.
    if not isinstance(source, str | os.PathLike) or isinstance(text, MemorySource):
        raise InvalidMedia(f"Cannot read {text.label}: it is an HLS playlist. Give its URL or its path.")
    root = address_of(os.fsdecode(source), is_path=not isinstance(source, str))
    check_size(text.size, MAX_PLAYLIST_BYTES, text.label)
    fetcher = Fetcher(root, access, limits, headers, Waiter(deadline))
    store, data = SegmentStore(fetcher, cache), text.read_at(0, text.size)
    fetcher.count(text.bytes_read)
    with ExitStack() as on_failure, waiting_for_network():
        on_failure.callback(store.close)
        if is_web(root) and text.final_url is None:
            # It came from the cache, which does not keep where redirects led.
            found = fetcher.playlist(root)
        else:
            found = fetcher.parse(data, (is_web(root) and text.final_url) or root, text.label)
        choice = choose_stream(fetcher, found, needs, text.label)
        playlist = PlaylistSource(store, choice.media, choice.audio, text.label)
        on_failure.pop_all()
    playlist.note, playlist.portable = choice.note, root
    playlist._cache = None if cache is None else store_of(cache)
    return playlist
