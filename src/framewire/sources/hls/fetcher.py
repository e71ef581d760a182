"""Getting playlists and segments, under the policy and with the headers of one call."""

import re
import threading
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import replace

from framewire.errors import InvalidMedia, LimitExceeded, SourceUnavailable
from framewire.limits import Limits
from framewire.sources.access import Access, check_path, check_store
from framewire.sources.hls.addresses import is_local, is_web, label_of, resolve
from framewire.sources.hls.playlist import (
    MAX_PLAYLIST_BYTES,
    MediaPlaylist,
    Resource,
    Variant,
    parse_playlist,
)
from framewire.sources.local import CHUNK_BYTES, open_path
from framewire.sources.remote.origin import Origin
from framewire.sources.remote.waiting import Waiter
from framewire.sources.spool import ended_early

_STORE_REQUEST_BYTES = 8 << 20


class Fetcher:
    """`headers` are meant for `root`, the address that the caller gave. Several threads may fetch at once."""

    def __init__(
        self,
        root: str,
        access: Access,
        limits: Limits,
        headers: Mapping[str, str] | None,
        waiter: Waiter,
    ) -> None:
        self.access, self.limits, self.waiter = access, limits, waiter
        self._root, self._headers = root, headers
        self.bytes_read = 0
        self._counting = threading.Lock()

    def playlist(self, address: str) -> MediaPlaylist | list[Variant]:
        data, base = self._read(Resource(address), MAX_PLAYLIST_BYTES)
        if not data:
            raise SourceUnavailable(f"{label_of(address)} is empty. Try again when it has been written.")
        return self.parse(data, base, label_of(address))

    def parse(self, data: bytes, base: str, label: str) -> MediaPlaylist | list[Variant]:
        """Every entry is judged now, so that a refusal does not depend on which segments a read needs."""
        hosts: set[str] = set()

        def checked(entry: str) -> str:
            address = resolve(entry, base, self.access, label)
            if is_local(address):
                check_path(self.access, address, label_of(address))
            elif not is_web(address):
                check_store(self.access, address, label_of(address))
            elif (host := re.split(r"(?<![:/])[/?#]", address, maxsplit=1)[0]) not in hosts:
                from framewire.sources.remote.http import web_label

                if web_label(address) is None:
                    raise InvalidMedia(f"{label} has an entry that is not a valid URL. Check the playlist.")
                # For its check of the host.
                self._origin(address)
                hosts.add(host)
            return address

        return parse_playlist(data, base, label, checked, self.waiter.deadline)

    def read(self, resource: Resource, most: int) -> bytes:
        return self._read(resource, most)[0]

    def chunks(self, resource: Resource) -> Generator[bytes, None, None]:
        """One attempt, for `waiter.retry`."""
        return self._chunks(resource, self._origin(resource.address))

    def serves_ranges(self, address: str) -> bool:
        if (origin := self._origin(address)) is None:
            return True
        with closing(origin.open(None)) as reply:
            return reply.version.ranged

    def headers_for(self, address: str) -> Mapping[str, str] | None:
        from framewire.sources.remote.http import WebOrigin, shares_headers

        if not shares_headers(self._root, address):
            return None
        return WebOrigin(self._root, self._headers, self.access, self.limits, self.waiter).headers

    def count(self, size: int) -> None:
        with self._counting:
            self.bytes_read += size

    def _origin(self, address: str) -> Origin | None:
        if is_local(address):
            return None
        from framewire.sources.remote.http import WebOrigin
        from framewire.sources.remote.stores import store_origin

        if is_web(address):
            return WebOrigin(address, self.headers_for(address), self.access, self.limits, self.waiter)
        return store_origin(address, self.access, self.limits, self.waiter)

    def _read(self, resource: Resource, most: int) -> tuple[bytes, str]:
        """The bytes, and where redirects led."""
        origin = self._origin(resource.address)

        def attempt() -> bytes:
            data = bytearray()
            with closing(self._chunks(resource, origin)) as chunks:
                for chunk in chunks:
                    data += chunk
                    check_size(len(data), most, label_of(resource.address))
                    self.limits.check_source_bytes(len(data))
            return bytes(data)

        data = self.waiter.retry(attempt)
        if origin and origin.final_url and is_web(resource.address):
            return data, origin.final_url
        return data, resource.address

    def _chunks(self, resource: Resource, origin: Origin | None) -> Generator[bytes, None, None]:
        size = 0
        with closing(_from_origin(origin, resource.span) if origin else self._from_disk(resource)) as chunks:
            for chunk in chunks:
                self.waiter.check()
                self.count(len(chunk))
                size += len(chunk)
                yield chunk
        if resource.span and size < len(resource.span):
            raise ended_early(label_of(resource.address))

    def _from_disk(self, resource: Resource) -> Generator[bytes, None, None]:
        # Of a range, only its own bytes count.
        limits = replace(self.limits, max_source_bytes=None) if resource.span else self.limits
        with open_path(resource.address, self.access, limits, self.waiter.deadline, None) as file:
            span = resource.span or range(file.size)
            for at in range(span.start, min(span.stop, file.size), CHUNK_BYTES):
                yield file.read_at(at, min(CHUNK_BYTES, span.stop - at))


def check_size(size: int, most: int, label: str) -> None:
    if size > most:
        raise LimitExceeded(f"{label} has over {most:,} bytes, which is too much for its part of a stream.")


def _from_origin(origin: Origin, span: range | None) -> Generator[bytes, None, None]:
    from framewire.sources.remote.http import WebOrigin

    if span is None and isinstance(origin, WebOrigin):
        with closing(origin.fetch_whole()) as reply:
            yield from reply.chunks
        return
    span = span or range(origin.open(None).version.size or 0)
    start = span.start
    while start < span.stop:
        asked_from = start
        stop = span.stop if isinstance(origin, WebOrigin) else min(span.stop, start + _STORE_REQUEST_BYTES)
        with closing(origin.fetch(start, stop)) as reply:
            position = reply.start
            for chunk in reply.chunks if position <= start else ():
                if position >= span.stop:
                    break
                useful = chunk[max(0, start - position) : span.stop - position]
                position, start = position + len(chunk), start + len(useful)
                yield useful
        if start == asked_from:
            return
