"""What is worth keeping between requests: downloaded ranges, frame indexes and open readers."""

import functools
import hashlib
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from framewire._core.checks import CountOrZero, checked
from framewire._core.paths import checked_path
from framewire.sources.cache.disk import DiskStore
from framewire.sources.cache.readers import ReaderStore, Reusable

# What a key and its place in the table cost, so that tiny entries are bounded too.
_ENTRY_OVERHEAD = 256


class Cache:
    """Ranges and frame indexes, in `max_bytes` of memory and, with a `folder`, `max_disk_bytes` of disk.

    It also keeps the readers of local videos, with no file left open, so that the next call need not open
    them again. What was used longest ago is dropped first. Threads may share a cache, and processes a folder.
    """

    def __init__(
        self,
        max_bytes: int = 256 << 20,
        *,
        folder: str | os.PathLike[str] | None = None,
        max_disk_bytes: int = 4 << 30,
    ) -> None:
        self.max_bytes = checked("max_bytes", max_bytes, CountOrZero)
        self.max_disk_bytes = checked("max_disk_bytes", max_disk_bytes, CountOrZero)
        self.folder = None if folder is None else Path(checked_path("folder", folder)).absolute()
        self._store = CacheStore(self.max_bytes, self.folder, self.max_disk_bytes)

    def __repr__(self) -> str:
        disk = "" if self.folder is None else f" and {self.max_disk_bytes:,} in {self.folder}"
        return f"<Cache of {self.max_bytes:,} bytes in memory{disk}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process gets the settings, and through them the folder, but not what is in memory.
        settings = functools.partial(Cache, folder=self.folder, max_disk_bytes=self.max_disk_bytes)
        return settings, (self.max_bytes,)


def cache_key(*parts: object) -> str:
    """A digest, so that no URL or credential is kept."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class CacheStore:
    """`capacity` is the size of the largest object that can be kept whole."""

    def __init__(self, max_bytes: int, folder: Path | None = None, max_disk_bytes: int = 0) -> None:
        self.capacity = max(max_bytes, 0 if folder is None else max_disk_bytes)
        self._max_bytes = max_bytes
        self._disk = None if folder is None else DiskStore(folder, max_disk_bytes)
        self.readers = ReaderStore(max_bytes)
        self._start_empty()
        _stores.add(self)

    def _start_empty(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, bytes] = OrderedDict()
        self._held_bytes = 0
        self._claims: dict[str, str] = {}
        self._hits = self._misses = 0

    def counts(self) -> tuple[int, int, int]:
        """Entries served, entries that had to be fetched or worked out, and bytes in memory."""
        return self._hits, self._misses, self._held_bytes + self.readers.held_bytes

    def count_hit(self) -> None:
        self._hits += 1

    def keep_reader(self, key: Hashable, reader: Reusable) -> None:
        self.readers.keep(key, reader)
        with self._lock:
            self._make_room()

    def get(self, key: str, tally: bool = True) -> bytes | None:
        with self._lock:
            if key in self._entries:
                self._hits += tally
                self._entries.move_to_end(key)
                return self._entries[key]
        data = None if self._disk is None else self._disk.get(key)
        if data is not None:
            self._hits += tally
            self._keep(key, data)
        return data

    def put(self, key: str, data: bytes, tally: bool = True) -> None:
        """Store an entry, which ends any claim on it."""
        self._keep(key, data)
        if self._disk is not None:
            self._disk.put(key, data)
        with self._lock:
            self._misses += tally
            self._claims.pop(key, None)

    def claim(self, keys: Sequence[str], owner: str) -> int:
        """Undertake to fetch the leading `keys` that are neither stored nor claimed. Gives their number."""
        with self._lock:
            for count, key in enumerate(keys):
                if key in self._claims or key in self._entries or (self._disk and self._disk.has(key)):
                    return count
                self._claims[key] = owner
            return len(keys)

    def release(self, owner: str) -> None:
        with self._lock:
            self._claims = {key: holder for key, holder in self._claims.items() if holder != owner}

    def _keep(self, key: str, data: bytes) -> None:
        with self._lock:
            if key in self._entries:
                self._held_bytes -= len(self._entries.pop(key)) + _ENTRY_OVERHEAD
            if len(data) + _ENTRY_OVERHEAD > self._max_bytes:
                return
            self._entries[key] = data
            self._held_bytes += len(data) + _ENTRY_OVERHEAD
            self._make_room()

    def _make_room(self) -> None:
        while self._entries and self._held_bytes + self.readers.held_bytes > self._max_bytes:
            self._held_bytes -= len(self._entries.popitem(last=False)[1]) + _ENTRY_OVERHEAD


def store_of(cache: Cache) -> CacheStore:
    return cache._store


def cache_over(store: CacheStore) -> Cache:
    """A `Cache` to hand to a reading call, whose entries are in `store`."""
    cache = Cache(0)
    cache._store = store
    return cache


_stores: "weakref.WeakSet[CacheStore]" = weakref.WeakSet()


def _after_fork() -> None:
    # The threads that held locks and claims do not exist in the child.
    for store in _stores:
        store._start_empty()
        store.readers.after_fork()


os.register_at_fork(after_in_child=_after_fork)
