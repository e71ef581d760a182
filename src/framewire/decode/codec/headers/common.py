"""What the header readers share."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple


class Trimmed(NamedTuple):
    """What to decode in place of a packet, and whether that still gives a frame."""

    data: bytes = b""
    shows: bool = False


class Unsupported(Exception):
    """The headers do not tell for certain what depends on what."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


class BitReader:
    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int = 1) -> int:
        require(0 <= count <= self._left)
        self._left -= count
        taken = self._value >> self._left
        self._value -= taken << self._left
        return taken

    def golomb(self, limit: int = 1 << 16) -> int:
        """An unsigned exponential-Golomb number, which a damaged header must not make huge."""
        value = self.take(2 * (self._left - self._value.bit_length()) + 1) - 1
        require(value <= limit)
        return value

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb(1 << 32)


def closure(needs: Sequence[Collection[int]], wanted: Iterable[int]) -> set[int]:
    """`wanted` and all that they need. Each item needs only earlier ones."""
    kept = set(wanted)
    for item in reversed(range(len(needs))):
        if item in kept:
            kept.update(needs[item])
    return kept
