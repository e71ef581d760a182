"""Bytes in the order that they arrive, with no way back."""

import io
import select
from collections.abc import Iterable, Iterator
from typing import Any

from framewire.errors import LimitExceeded
from framewire.limits import Limits
from framewire.sources.local import callers_errors, read_bytes
from framewire.sources.remote.waiting import Waiter

# Of a frame, a fragment or a header, which have to be held whole.
MAX_UNIT_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 16
# A `read` may wait until it has all that it was asked for.
_BLOCKING_BYTES = 1 << 10


class ByteStream:
    """Bounds the bytes since the last `end_unit`, because the whole has no size to bound."""

    def __init__(self, chunks: Iterable[bytes], label: str, limits: Limits) -> None:
        self.label, self.position = label, 0
        self._chunks, self._limits = iter(chunks), limits
        self._pending, self._unit_start = bytearray(), 0

    def peek(self, size: int) -> bytes:
        """Fewer come only at the end."""
        self._check_unit(size)
        while len(self._pending) < size and (chunk := next(self._chunks, None)) is not None:
            self._pending += chunk
        return bytes(self._pending[:size])

    def read(self, size: int) -> bytes:
        """Whatever has arrived, up to `size`. Empty only at the end."""
        self.peek(1)
        return self.read_exactly(min(size, len(self._pending)))

    def read_exactly(self, size: int) -> bytes:
        data = self.peek(size)
        del self._pending[:size]
        self.position += len(data)
        return data

    def end_unit(self) -> None:
        self._unit_start = self.position

    def _check_unit(self, more: int) -> None:
        size = self.position + more - self._unit_start
        self._limits.check_source_bytes(size)
        if size > MAX_UNIT_BYTES:
            raise LimitExceeded(
                f"{self.label} has over {MAX_UNIT_BYTES:,} bytes in one frame or fragment. Send smaller ones."
            )


def chunks_as_they_come(file: Any, label: str, waiter: Waiter) -> Iterator[bytes]:
    """A pipe or a socket is read only when it has something, so that nothing holds its lock at an exit."""
    poll = None
    with callers_errors(label):
        if isinstance(file.raw if type(file) is io.BufferedReader else file, io.FileIO):
            poll = select.poll()
            poll.register(file, select.POLLIN)
        is_prompt = hasattr(file, "read1") and not isinstance(file, io.RawIOBase)
        while True:
            waiter.check()
            if poll and not poll.poll(50):
                continue
            if is_prompt:
                chunk = file.read1(_CHUNK_BYTES)
            else:
                chunk = read_bytes(file, _CHUNK_BYTES if isinstance(file, io.RawIOBase) else _BLOCKING_BYTES)
            if not chunk:
                return
            yield chunk
