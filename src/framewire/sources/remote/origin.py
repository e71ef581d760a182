"""What web servers and object stores have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from framewire.errors import SourceChanged
from framewire.sources.cache.cache import cache_key

# The unit of fetching and caching. Larger blocks would waste more at both ends of each range.
BLOCK_BYTES = 64 << 10
# What the first request asks for. A demuxer reads a little past one block to learn what a file holds.
HEAD_BLOCKS = 2


def blocks_of(start: int, stop: int) -> range:
    return range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES)) if stop > start else range(0)


@dataclass(frozen=True, kw_only=True)
class Version:
    """What tells one state of an object from another. `size` is None until it has all arrived."""

    size: int | None
    ranged: bool
    etag: str = ""
    modified: str = ""
    # Digests of where redirects led: without the query, which signed links keep changing, and with it.
    place: str = ""
    link: str = field(default="", compare=False)
    storable: bool = field(default=True, compare=False)

    @property
    def validator(self) -> str:
        # Mirrors of one object agree on its ETag more often than on its date.
        return self.etag or self.modified

    def continues(self, earlier: "Version") -> bool:
        """Whether nothing says that the content differs from `earlier`."""
        return self.validator == earlier.validator and self.size in (None, earlier.size)


@dataclass
class OriginReply:
    """Bytes from `start` on. A version that is not `ranged` means the whole object."""

    version: Version
    start: int
    chunks: Iterable[bytes]
    close: Callable[[], None] = lambda: None


class Origin(ABC):
    """One remote object. `identity` is a digest of its URL and of the credentials that reach it."""

    identity: str
    # Where the latest request was led, which is what relative links count from.
    final_url: str | None = None

    def __init__(self, label: str) -> None:
        self.label = label
        self.bytes_read = 0
        self._counting = threading.Lock()

    @abstractmethod
    def open(self, known: Version | None) -> OriginReply:
        """Learn the object's version, with as little of it as can be if `known` may still hold."""

    @abstractmethod
    def fetch(self, start: int, stop: int) -> OriginReply:
        """Ask for a range. The reply may start earlier, and end earlier or later."""

    def fetch_whole(self) -> OriginReply:
        """All of the object in one reply, since a range came with another validator than the first did."""
        # A store has one validator for one content.
        raise self.changed()

    def count(self, data: bytes) -> bytes:
        with self._counting:
            self.bytes_read += len(data)
        return data

    def content_key(self, version: Version, visit: str) -> str:
        """What names a state of the object in the cache."""
        # With no validator, only the requests that share this very visit may trust what it brought.
        return cache_key(self.identity, version.place, version.validator or visit, version.size)

    def changed(self) -> SourceChanged:
        return SourceChanged(f"{self.label} changed while it was being read. Ask again.")
