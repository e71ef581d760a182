"""The blocks of one remote object that have arrived, and how more of them arrive."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from framewire.sources.cache.cache import CacheStore, cache_key
from framewire.sources.remote.origin import BLOCK_BYTES, Origin, OriginReply, Version, blocks_of
from framewire.sources.remote.waiting import TransientError, Waiter
from framewire.sources.spool import Spool

POLL_SECONDS = 0.005
# How long to wait for a block that another request has undertaken to fetch.
_SHARING_SECONDS = 5.0


class Blocks:
    """`content` names this state of the object in the cache. `arrived` is signalled for each new block."""

    def __init__(
        self, origin: Origin, version: Version, content: str, cache: CacheStore | None, waiter: Waiter
    ) -> None:
        self.origin = origin
        self.version = version
        self.content = content
        self.cache = cache
        self.waiter = waiter
        self.size = version.size or 0
        self.arrived = threading.Condition()
        # Whether something worked out from all of `content`, such as an index, came from the cache.
        self.recalled = False
        self.note_fallback: Callable[[str], None] = lambda what: None
        self._changed = False
        self._spool = Spool()
        self._offsets: dict[int, int] = {}
        self._whole_download = threading.Lock()

    def __contains__(self, block: int) -> bool:
        return block in self._offsets

    @property
    def complete(self) -> bool:
        return len(self._offsets) == len(blocks_of(0, self.size))

    def read(self, start: int, stop: int) -> bytes:
        """Bytes whose blocks have all arrived."""
        parts = []
        for block in blocks_of(start, stop):
            base = block * BLOCK_BYTES
            low, high = max(start, base), min(stop, base + BLOCK_BYTES)
            parts.append(self._spool.read_at(self._offsets[block] + low - base, high - low))
        return b"".join(parts)

    def obtain(self, run: range) -> None:
        """Get each block from the cache, from a request that is already fetching it, or from the origin."""
        if self.cache is None:
            self._download(run)
            return
        owner = os.urandom(8).hex()
        keys = [self._key(block) for block in run]
        for position, block in enumerate(run):
            gives_up_at = time.monotonic() + self.waiter.at_most(2 * _SHARING_SECONDS) / 2
            while not self.restore(block):
                try:
                    claimed = self.cache.claim(keys[position:], owner)
                    if claimed or time.monotonic() > gives_up_at:
                        self._download(range(block, block + claimed if claimed else run.stop))
                    else:
                        self.waiter.sleep(POLL_SECONDS)
                finally:
                    self.cache.release(owner)

    def restore(self, block: int) -> bool:
        """Whether the block is here, after a look in the cache."""
        if block not in self and self.cache is not None:
            data = self.cache.get(self._key(block))
            if data is not None:
                self._add(block, data)
        return block in self

    def store(self, block: int, data: bytes) -> None:
        # Before the test, because `_take_one_copy` gives every block a place and only then renames them.
        key = self._key(block)
        if block not in self:
            # The cache comes first, because a reader may finish and go away as soon as it has its block.
            if self.cache is not None:
                self.cache.put(key, data)
            self._add(block, data)

    def absorb(self, chunks: Iterable[bytes], run: range) -> None:
        """Keep the complete blocks of a stream that starts where `run` does."""
        for block, data in enumerate(cut_into_blocks(chunks), run.start):
            if block not in run or len(data) != min(BLOCK_BYTES, self.size - block * BLOCK_BYTES):
                return
            self.store(block, data)

    def close(self) -> None:
        self._spool.close()

    def _key(self, block: int) -> str:
        return cache_key(self.content, block)

    def _add(self, block: int, data: bytes) -> None:
        offset = self._spool.append(data)
        with self.arrived:
            self._offsets.setdefault(block, offset)
            self.arrived.notify_all()

    def _download(self, run: range) -> None:
        def attempt() -> None:
            missing = [block for block in run if block not in self]
            if missing:
                stop = min(self.size, run.stop * BLOCK_BYTES)
                with closing(self._stream(missing[0] * BLOCK_BYTES, stop)) as chunks:
                    self.absorb(chunks, range(missing[0], run.stop))
            if not all(block in self for block in run):
                raise TransientError(f"{self.origin.label} did not send the range that was asked for.")

        self.waiter.retry(attempt, progress=lambda: sum(block in self for block in run))

    def _stream(self, start: int, stop: int) -> Generator[bytes, None, None]:
        """The bytes from `start` to `stop`, over as many replies as the server cares to split them into."""
        while start < stop:
            with closing(self.origin.fetch(start, stop)) as reply:
                if not reply.version.continues(self.version):
                    if reply.version.size not in (None, self.size):
                        raise self.origin.changed()
                    reply.close()
                    self._take_one_copy()
                    return
                if not reply.version.ranged:
                    self._take_whole(reply, start)
                    return
                asked_from, position = start, reply.start
                for chunk in reply.chunks if position <= start else ():
                    if position >= stop:
                        break
                    useful = chunk[max(0, start - position) : stop - position]
                    position += len(chunk)
                    start += len(useful)
                    yield useful
                if start == asked_from:
                    return

    def _take_whole(self, reply: OriginReply, needed: int) -> None:
        # The server has stopped honouring ranges. One download now serves every thread.
        with self._whole_download:
            if needed // BLOCK_BYTES not in self:
                self.absorb(reply.chunks, blocks_of(0, self.size))

    def _take_one_copy(self) -> None:
        """Replicas of one file may each have their own validator, but so has a file that was replaced.

        One download is of one piece either way. No reader sees it until all that was given out matches it.
        """
        with self._whole_download:
            if self._changed:
                raise self.origin.changed()
            if self.complete:
                return
            content, offsets = self._download_aside()
            with self.arrived:
                # An index from the cache rests on every block, so each must still be there to compare.
                self._changed = not (
                    offsets
                    and (not self.recalled or all(map(self.restore, offsets)))
                    and all(
                        self._at(offsets, block) == self._at(self._offsets, block) for block in self._offsets
                    )
                )
                if self._changed:
                    raise self.origin.changed()
                self.note_fallback(
                    "downloaded the whole file, because its ranges came with differing validators"
                )
                self._offsets = offsets
                self.content = content
                self.arrived.notify_all()

    def _download_aside(self) -> tuple[str, dict[int, int]]:
        """A whole copy's name in the cache, and its blocks' places in the spool: none if its size differs."""
        offsets, size = {}, 0
        with closing(self.origin.fetch_whole()) as reply:
            content = self.origin.content_key(reply.version, os.urandom(16).hex())
            for block, data in enumerate(cut_into_blocks(reply.chunks)):
                size += len(data)
                if size > self.size:
                    break
                offsets[block] = self._spool.append(data)
                if self.cache is not None and reply.version.storable and self.size <= self.cache.capacity:
                    self.cache.put(cache_key(content, block), data)
        return content, offsets if size == self.size else {}

    def _at(self, offsets: dict[int, int], block: int) -> bytes:
        return self._spool.read_at(offsets[block], min(BLOCK_BYTES, self.size - block * BLOCK_BYTES))


def cut_into_blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup a stream. Only the last block may be short."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= BLOCK_BYTES:
            yield bytes(pending[:BLOCK_BYTES])
            del pending[:BLOCK_BYTES]
    if pending:
        yield bytes(pending)
