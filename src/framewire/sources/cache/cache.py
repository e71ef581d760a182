"""What is worth keeping between requests: downloaded ranges and frame indexes."""

import functools
import os
from pathlib import Path
from typing import Any

from framewire._core.checks import CountOrZero, checked
from framewire._core.paths import checked_path
from framewire.sources.cache.store import CacheStore


class Cache:
    """Ranges and frame indexes, in `max_bytes` of memory and, with a `folder`, `max_disk_bytes` of disk.

    What was used longest ago is dropped first. Threads may share a cache, and processes a folder.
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


def store_of(cache: Cache) -> CacheStore:
    return cache._store


def cache_over(store: CacheStore) -> Cache:
    """A `Cache` to hand to a reading call, whose entries are in `store`."""
    cache = Cache(0)
    cache._store = store
    return cache
