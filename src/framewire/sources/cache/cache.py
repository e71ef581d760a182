"""What is worth keeping between requests: downloaded ranges and frame indexes."""

import functools
import hashlib
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from framewire._core.options import check_int
from framewire._core.paths import checked_path
from framewire.errors import InvalidRequest
from framewire.sources.cache.disk import DiskStore

# What a key and its place in the table cost, so that tiny entries are bounded too.
_ENTRY_OVERHEAD = 256


def cache_key(*parts: object) -> str:
    """A digest, so that no URL or credential is kept."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Cache:
    """Ranges and frame indexes, in `max_bytes` of memory and, with a `folder`, `max_disk_bytes` of disk.

    What was used longest ago is dropped first. Threads may share a cache, and processes a folder.
    The underscored methods are for the rest of the package.
    """

    def __init__(
        self,
        max_bytes: int = 256 << 20,
        *,
        folder: str | os.PathLike[str] | None = None,
        max_disk_bytes: int = 4 << 30,
    ) -> None:
        for name, value in (("max_bytes", max_bytes), ("max_disk_bytes", max_disk_bytes)):
            if value is None:
                raise InvalidRequest(f"A cache is always bounded: {name} must be a number of bytes.")
            check_int(name, value, minimum=0)
        self.max_bytes = max_bytes
        self.max_disk_bytes = max_disk_bytes
        self.folder = None if folder is None else Path(checked_path("folder", folder)).absolute()
        self._disk = None if self.folder is None else DiskStore(self.folder, max_disk_bytes)
        self._capacity = max(max_bytes, 0 if folder is None else max_disk_bytes)
        self._start_empty()
        _caches.add(self)

    def __repr__(self) -> str:
        disk = "" if self.folder is None else f" and {self.max_disk_bytes:,} in {self.folder}"
        return f"<Cache of {self.max_bytes:,} bytes in memory{disk}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process gets the settings, and through them the folder, but not what is in memory.
        settings = functools.partial(Cache, folder=self.folder, max_disk_bytes=self.max_disk_bytes)
        return settings, (self.max_bytes,)

    def _start_empty(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, bytes] = OrderedDict()
        self._held_bytes = 0
        self._claims: dict[str, str] = {}
        self._hits = self._misses = 0

    def _counts(self) -> tuple[int, int, int]:
        """Entries served, entries that had to be fetched or worked out, and bytes in memory."""
        return self._hits, self._misses, self._held_bytes

    def _get(self, key: str, tally: bool = True) -> bytes | None:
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

    def _put(self, key: str, data: bytes, tally: bool = True) -> None:
        """Store an entry, which ends any claim on it."""
        self._keep(key, data)
        if self._disk is not None:
            self._disk.put(key, data)
        with self._lock:
            self._misses += tally
            self._claims.pop(key, None)

    def _claim(self, keys: Sequence[str], owner: str) -> int:
        """Undertake to fetch the leading `keys` that are neither stored nor claimed. Gives their number."""
        with self._lock:
            for count, key in enumerate(keys):
                if key in self._claims or key in self._entries or (self._disk and self._disk.has(key)):
                    return count
                self._claims[key] = owner
            return len(keys)

    def _release(self, owner: str) -> None:
        with self._lock:
            self._claims = {key: holder for key, holder in self._claims.items() if holder != owner}

    def _keep(self, key: str, data: bytes) -> None:
        with self._lock:
            if key in self._entries:
                self._held_bytes -= len(self._entries.pop(key)) + _ENTRY_OVERHEAD
            if len(data) + _ENTRY_OVERHEAD > self.max_bytes:
                return
            self._entries[key] = data
            self._held_bytes += len(data) + _ENTRY_OVERHEAD
            while self._held_bytes > self.max_bytes:
                self._held_bytes -= len(self._entries.popitem(last=False)[1]) + _ENTRY_OVERHEAD


_caches: "weakref.WeakSet[Cache]" = weakref.WeakSet()


def _after_fork() -> None:
    # The threads that held locks and claims do not exist in the child.
    for cache in _caches:
        cache._start_empty()


os.register_at_fork(after_in_child=_after_fork)
