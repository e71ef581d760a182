"""What the decoder needs from a source of bytes, wherever they live."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self


class ByteSource(ABC):
    """Bytes that can be read at any offset, from several threads at once.

    `label` names the source in errors and holds no payload, credentials or query string. `bytes_read`
    counts what came from the origin: the disk, the caller's object or the network.
    """

    label: str
    size: int
    bytes_read: int = 0

    @abstractmethod
    def read_at(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`; fewer only at the end of the source."""

    def will_read(self, ranges: Sequence[tuple[int, int]]) -> None:  # noqa: B027
        """Announce (start, stop) ranges in the order that they will be read. Returns at once."""

    def will_read_all(self) -> None:  # noqa: B027
        """Announce that the whole source will be read, from its start."""

    def recall(self, name: str) -> bytes | None:
        """What `remember` stored under `name` for this very content, if a cache still holds it."""
        return None

    def remember(self, name: str, data: bytes) -> None:  # noqa: B027
        """Offer the cache something worked out from this content, such as a frame index."""

    def close(self) -> None:  # noqa: B027
        """Release what the source holds. A caller's own file object stays open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
