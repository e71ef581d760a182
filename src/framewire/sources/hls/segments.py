"""The segments of a complete playlist, fetched once each into one spool, and runs of them as one file."""

import re
import threading
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from framewire.errors import InvalidMedia, LimitExceeded, SourceUnavailable
from framewire.sources.base import ByteSource, EndToEnd
from framewire.sources.cache.cache import Cache
from framewire.sources.hls.addresses import is_local, label_of
from framewire.sources.hls.fetcher import Fetcher
from framewire.sources.hls.playlist import Resource
from framewire.sources.local import CHUNK_BYTES
from framewire.sources.opening import open_source
from framewire.sources.remote.blocks import cut_into_blocks
from framewire.sources.remote.source import CONNECTIONS
from framewire.sources.remote.waiting import waiting_for_network
from framewire.sources.signatures import sniff
from framewire.sources.spool import Spool, ended_early

# Files that stay open because segments are ranges of them. Each may hold a spool of its own.
_MAX_OPEN_FILES = 8
_HEAD_BYTES = 4096
_PICTURES = ("png", "jpeg", "gif", "webp")
# RFC 8216, section 3.4.
_PACKED_TIME = re.compile(rb"com\.apple\.streaming\.transportStreamTimestamp\0(.{8})", re.DOTALL)
_TICKS_A_SECOND = 90_000
WRAP_SECONDS = (1 << 33) / _TICKS_A_SECOND


def tagged_time(head: bytes) -> float | None:
    """The second at which a segment of packed audio begins, by the ID3 tag that it starts with."""
    found = head.startswith(b"ID3") and _PACKED_TIME.search(head, 0, _HEAD_BYTES)
    return int.from_bytes(found[1]) % (1 << 33) / _TICKS_A_SECOND if found else None


class Extents(EndToEnd):
    """Ranges of a spool, end to end."""

    def __init__(self, spool: Spool, ranges: Sequence[range], label: str) -> None:
        super().__init__(spool.read_at, ranges, label)
        self.ranges = ranges


class SegmentStore:
    """`tagged_times` are the seconds that the ID3 tags of packed audio state. The tags are not kept."""

    def __init__(self, fetcher: Fetcher, cache: Cache | None) -> None:
        self.fetcher, self._cache = fetcher, cache
        self.spool = Spool()
        self.fetched: dict[Resource, list[range]] = {}
        self.tagged_times: dict[Resource, float] = {}
        self._files: dict[str, ByteSource] = {}
        # Files beyond the limit, whose ranges may be within it. Those are asked for one by one.
        self._too_large: set[str] = set()
        self._opening = threading.Lock()

    @property
    def bytes_read(self) -> int:
        return self.fetcher.bytes_read + sum(file.bytes_read for file in list(self._files.values()))

    def fetch(self, resources: Iterable[Resource]) -> None:
        """Returns when all have arrived, a few at a time."""
        queue = deque(it for it in dict.fromkeys(resources) if it not in self.fetched)
        while queue and is_local(queue[0].address):
            self._obtain(queue.popleft())
        if not queue:
            return
        failures: list[Exception] = []

        def work() -> None:
            try:
                while resource := _take(queue):
                    self._obtain(resource)
            except Exception as exc:
                failures.append(exc)
                queue.clear()

        count = min(CONNECTIONS, len(queue))
        threads = [threading.Thread(target=work, name="framewire-fetch", daemon=True) for _ in range(count)]
        try:
            for thread in threads:
                thread.start()
            with waiting_for_network():
                for thread in threads:
                    while thread.is_alive() and not failures:
                        thread.join(self.fetcher.waiter.at_most(0.1))
        finally:
            queue.clear()
        if failures:
            raise failures.pop(0)

    def close(self) -> None:
        self.fetcher.waiter.closed.cancel()
        for file in list(self._files.values()):
            file.close()
        self.spool.close()

    def _obtain(self, resource: Resource) -> None:
        label, limits = label_of(resource.address), self.fetcher.limits

        def attempt() -> list[range]:
            ranges: list[range] = []
            with closing(self._chunks(resource)) as chunks:
                for block in chunks if is_local(resource.address) else cut_into_blocks(chunks):
                    limits.check_source_bytes(self.spool.size + len(block))
                    at = self.spool.append(block)
                    follows = ranges and ranges[-1].stop == at
                    ranges.append(range(ranges.pop().start if follows else at, at + len(block)))
            return ranges

        data = Extents(self.spool, self.fetcher.waiter.retry(attempt), label)
        # The time that is missing could not be told from a jump of the clock, so no segment is passed over.
        if not data.size:
            raise SourceUnavailable(f"The segment {label} is empty. Package the stream again.")
        found = sniff(data.read_at(0, _HEAD_BYTES))
        if found and (found.kind in ("other", "subtitles") or found.name in _PICTURES):
            raise InvalidMedia(
                f"The segment {label} is {found.name}, not video or audio. Check the playlist."
            )
        self.fetched[resource] = self._untagged(resource, data)

    def _untagged(self, resource: Resource, data: Extents) -> list[range]:
        at = 0
        while re.match(rb"ID3[\x02-\x04]..[\0-\x7f]{4}", head := data.read_at(at, _HEAD_BYTES), re.DOTALL):
            self.fetcher.waiter.check()
            length = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
            if (seconds := tagged_time(head[:length])) is not None:
                self.tagged_times[resource] = seconds
            at += length + 10 * bool(head[5] & 0x10)
        kept = []
        for part in data.ranges:
            kept.append(part[at:])
            at = max(0, at - len(part))
        return [part for part in kept if part]

    def _chunks(self, resource: Resource) -> Generator[bytes, None, None]:
        """A `ByteSource` checks that a cached copy still holds, and copes where ranges are ignored."""
        address, span = resource
        if span and not is_local(address) and (file := self._shared(address)):
            yield from _chunks_of(file, span)
        elif self._cache is None or is_local(address) or address in self._too_large:
            yield from self.fetcher.chunks(resource)
        else:
            with self._open(address) as file:
                yield from _chunks_of(file, span or range(file.size))
                self.fetcher.count(file.bytes_read)

    def _shared(self, address: str) -> ByteSource | None:
        with self._opening:
            is_new = address not in self._files and address not in self._too_large
            if is_new and len(self._files) < _MAX_OPEN_FILES:
                try:
                    self._files[address] = self._open(address)
                except LimitExceeded:
                    if not self.fetcher.serves_ranges(address):
                        raise
                    self._too_large.add(address)
            return self._files.get(address)

    def _open(self, address: str) -> ByteSource:
        fetcher = self.fetcher
        return open_source(
            address,
            access=fetcher.access,
            limits=fetcher.limits,
            deadline=fetcher.waiter.deadline,
            headers=fetcher.headers_for(address),
            cache=self._cache,
        )


def _take(queue: deque[Resource]) -> Resource | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def _chunks_of(file: ByteSource, span: range) -> Generator[bytes, None, None]:
    if span.stop > file.size:
        raise ended_early(file.label)
    file.will_read([(span.start, span.stop)])
    for at in span[::CHUNK_BYTES]:
        yield file.read_at(at, min(CHUNK_BYTES, span.stop - at))
