"""Opening a URL: learn its version, check the cache against it, and choose ranges or one download."""

import dataclasses
import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import closing

from framewire.limits import Deadline, Limits
from framewire.sources.access import Access
from framewire.sources.base import ByteSource
from framewire.sources.cache.cache import CacheStore, cache_key
from framewire.sources.remote.blocks import POLL_SECONDS, Blocks, cut_into_blocks
from framewire.sources.remote.origin import BLOCK_BYTES, HEAD_BLOCKS, Origin, OriginReply, Version, blocks_of
from framewire.sources.remote.source import RemoteSource
from framewire.sources.remote.waiting import Waiter, waiting_for_network


@dataclasses.dataclass(frozen=True)
class _Record:
    """What the cache knows of a URL. `visit` is new each time the origin is asked, under `policy`."""

    version: Version
    content: str
    policy: str
    visit: str


@waiting_for_network()
def open_remote(
    url: str,
    headers: Mapping[str, str] | None,
    access: Access,
    limits: Limits,
    deadline: Deadline,
    cache: CacheStore | None,
) -> ByteSource:
    waiter = Waiter(deadline)
    origin: Origin
    if url.lower().startswith(("http://", "https://")):
        from framewire.sources.remote.http import WebOrigin

        origin = WebOrigin(url, headers, access, limits, waiter)
    else:
        from framewire.sources.remote.stores import store_origin

        origin = store_origin(url, access, limits, waiter)
    return RemoteSource(_Opening(origin, access, limits, waiter, cache).open())


class _Opening:
    def __init__(
        self, origin: Origin, access: Access, limits: Limits, waiter: Waiter, cache: CacheStore | None
    ) -> None:
        self._origin, self._limits, self._waiter, self._cache = origin, limits, waiter, cache
        self._policy = cache_key(access)
        self._visit = os.urandom(16).hex()

    def open(self) -> Blocks:
        try:
            before = self._load_record()
            record = self._await_turn(before)
            # A visit that ended while we waited is as fresh as our own would be. Under the same policy,
            # it has also passed the same checks at every redirect.
            if (
                record
                and record != before
                and record.policy == self._policy
                and (found := self._reuse(record))
            ):
                return found
            known = record if record and record.version.validator else None
            return self._waiter.retry(lambda: self._ask_origin(known))
        finally:
            self._end_turn()

    def _await_turn(self, before: _Record | None) -> _Record | None:
        """Let a request that is opening the same URL finish, for up to half of our time."""
        if self._cache is None:
            return None
        turn = cache_key("turn", self._origin.identity, self._policy)
        gives_up_at = time.monotonic() + self._waiter.at_most(math.inf) / 2
        while not self._cache.claim([turn], self._visit) and time.monotonic() < gives_up_at:
            self._waiter.sleep(POLL_SECONDS)
        record = self._load_record()
        if record != before:
            self._end_turn()
        return record

    def _end_turn(self) -> None:
        if self._cache is not None:
            self._cache.release(self._visit)

    def _ask_origin(self, known: _Record | None) -> Blocks:
        with closing(self._origin.open(known.version if known else None)) as reply:
            version = reply.version
            if version.size is not None:
                self._limits.check_source_bytes(version.size)
            if known and version.place == known.version.place and version.continues(known.version):
                if version.ranged:
                    # Reading the one byte keeps the connection.
                    next(cut_into_blocks(reply.chunks), None)
                current = dataclasses.replace(version, size=known.version.size)
                if found := self._reuse(dataclasses.replace(known, version=current)):
                    return self._recorded(found)
                if version is known.version:
                    # It has not changed, but part of it has left the cache and cannot be had by range.
                    return self._ask_origin(None)
            return self._recorded(self._begin(reply))

    def _reuse(self, record: _Record) -> Blocks | None:
        blocks = Blocks(self._origin, record.version, record.content, self._cache, self._waiter)
        self._limits.check_source_bytes(blocks.size)
        if record.version.ranged or all(map(blocks.restore, blocks_of(0, blocks.size))):
            return blocks
        blocks.close()
        return None

    def _begin(self, reply: OriginReply) -> Blocks:
        version = reply.version
        content = self._origin.content_key(version, self._visit)
        blocks = Blocks(self._origin, version, content, self._cache, self._waiter)
        try:
            if not version.storable:
                self._stop_sharing(blocks)
            if not version.ranged:
                self._download_whole(reply, blocks)
            elif reply.start == 0:
                blocks.absorb(reply.chunks, range(HEAD_BLOCKS))
        except BaseException:
            blocks.close()
            raise
        return blocks

    def _download_whole(self, reply: OriginReply, blocks: Blocks) -> None:
        size = 0
        for block, data in enumerate(cut_into_blocks(reply.chunks)):
            size = block * BLOCK_BYTES + len(data)
            self._limits.check_source_bytes(size)
            self._waiter.check()
            # Without ranges it is all or nothing, so one that cannot fit would only push the rest out.
            if blocks.cache is not None and max(size, blocks.size) > blocks.cache.capacity:
                self._stop_sharing(blocks)
            blocks.store(block, data)
        blocks.size = size
        blocks.version = dataclasses.replace(blocks.version, size=size)

    def _stop_sharing(self, blocks: Blocks) -> None:
        blocks.cache = None
        self._end_turn()

    def _recorded(self, blocks: Blocks) -> Blocks:
        if blocks.cache is not None:
            record = _Record(blocks.version, blocks.content, self._policy, self._visit)
            blocks.cache.put(
                self._origin.identity, json.dumps(dataclasses.asdict(record)).encode(), tally=False
            )
        return blocks

    def _load_record(self) -> _Record | None:
        data = None if self._cache is None else self._cache.get(self._origin.identity, tally=False)
        if data is None:
            return None
        fields = json.loads(data)
        return _Record(version=Version(**fields.pop("version")), **fields)
