"""What is worth keeping between requests: downloaded ranges and frame indexes."""

import hashlib
import threading
from collections import OrderedDict


def cache_key(*parts: object) -> str:
    """A digest, so that no URL or credential is kept."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Cache:
    """A store bounded in bytes, which drops what was used longest ago."""

    def __init__(self, max_bytes: int = 256 << 20) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, bytes] = OrderedDict()
        self._held = 0

    def _get(self, key: str) -> bytes | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def _put(self, key: str, data: bytes) -> None:
        with self._lock:
            self._held += len(data) - len(self._entries.pop(key, b""))
            self._entries[key] = data
            while self._held > self.max_bytes:
                self._held -= len(self._entries.popitem(last=False)[1])
