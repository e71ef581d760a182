"""What the decoder needs from a source of bytes, wherever they live, and how it is named in errors."""

import bisect
import itertools
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from framewire.limits import Limits
from framewire.sources.cache.cache import CacheStore, cache_key

_LONGEST_LABEL = 200
_SMALL_BYTES = 512 << 10


class ByteSource(AbstractContextManager["ByteSource"]):
    """Bytes that can be read at any offset, from several threads at once.

    `label` names the source in errors and holds no payload, credentials or query string. `bytes_read`
    counts what came from the origin: the disk, the caller's object or the network.
    """

    label: str
    size: int
    bytes_read: int = 0
    # Where a holder that may open the source again keeps what is remembered, with or without a cache.
    findings: dict[str, bytes] | None = None
    # Where redirects led, if a web server was asked.
    final_url: str | None = None
    # The bytes at which a playlist says that another recording begins, and those with a clock of their own.
    joins: Sequence[int] = ()
    restarts: Sequence[int] = ()
    # The length of the whole stream, where this is only its start.
    whole_seconds: float | None = None
    _cache: CacheStore | None = None
    # What names this very content in the cache.
    _identity: tuple[object, ...] = ()

    @abstractmethod
    def read_at(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`. Fewer come only at `self.size`; any other shortfall is an error."""

    @property
    def is_local(self) -> bool:
        """Whether thousands of tiny, scattered reads are cheap."""
        return self.size <= _SMALL_BYTES or self._is_at_hand()

    def _is_at_hand(self) -> bool:
        return True

    def opening(self) -> "ByteSource":
        """Enough of the start to tell the format and the streams, where `size` would be costly."""
        return self

    def recording_openings(self) -> Iterator["ByteSource"]:
        """The start of each recording, where a playlist has several. Any may be the first with audio."""
        return iter(())

    def separate_audio(self) -> "ByteSource | None":
        """The audio that a playlist keeps apart from this video."""
        return None

    def apply_limits(self, limits: Limits) -> None:
        """For a source that stays open while its reads have other limits."""
        limits.check_source_bytes(self.size)

    def will_read(self, ranges: Sequence[tuple[int, int]]) -> None:
        """Announce (start, stop) ranges in the order that they will be read. Returns at once."""

    def will_read_all(self) -> None:
        """Announce that the whole source will be read, from its start."""

    def recall(self, name: str) -> bytes | None:
        """What `remember` stored under `name` for this very content, if a cache still holds it."""
        if self.findings and (found := self.findings.get(self._key(name))):
            return found
        found = None if self._cache is None else self._cache.get(self._key(name))
        if found and self.findings is not None:
            self.findings[self._key(name)] = found
        return found

    def remember(self, name: str, data: bytes) -> None:
        """Offer the cache something worked out from this content, such as a frame index."""
        if self.findings is not None:
            self.findings[self._key(name)] = data
        if self._cache is not None:
            self._cache.put(self._key(name), data)

    @property
    def version(self) -> object:
        """Equal for two openings of a path or URL, unless its content is known to differ."""
        return None

    def _key(self, name: str) -> str:
        return cache_key(*self._identity, name)

    def report_fallbacks(self, note: Callable[[str], None]) -> None:
        """Have `note` told if the bytes have to be got in a slower way."""

    def reset_locks(self) -> None:
        """For a forked child, where no thread will release them."""

    def close(self) -> None:
        """Release what the source holds. A caller's own file object stays open."""

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class EndToEnd(ByteSource):
    """Runs as one file. Each is a range of what `read_at` reads, or bytes of its own."""

    def __init__(
        self, read_at: Callable[[int, int], bytes], runs: Sequence[range | bytes], label: str
    ) -> None:
        self._read_at, self._runs, self.label = read_at, runs, label
        self._starts = [0, *itertools.accumulate(map(len, runs))]
        self.size = self._starts[-1]

    def read_at(self, offset: int, size: int) -> bytes:
        chunks, stop = [], min(offset + size, self.size)
        while offset < stop:
            number = bisect.bisect_right(self._starts, offset) - 1
            run = self._runs[number][offset - self._starts[number] : stop - self._starts[number]]
            chunks.append(self._read_at(run.start, len(run)) if isinstance(run, range) else run)
            offset += len(run)
        return b"".join(chunks)


def store_label(url: str) -> str:
    """How a URL that cannot be parsed as a web URL is named in errors and logs."""
    # A secret key may hold slashes, so a password runs to the last @.
    bare = re.sub(r"(://)(?:[^/@:]*:.*|[^/]*)@", r"\1", url[:4096], flags=re.DOTALL)
    return ascii(re.split(r"[?#]", bare)[0][:_LONGEST_LABEL])[1:-1]


def path_label(path: str) -> str:
    """A URL that has lost its scheme, or gained a quote, arrives as a path with its secrets still in it."""
    bare = re.sub(r"\?[^/]*=.*", "", path[:4096], flags=re.DOTALL)
    bare = re.sub(r"(^|/)[^/:@]*:[^/@]+@", r"\1", bare)
    return bare if bare.isprintable() else ascii(bare)
