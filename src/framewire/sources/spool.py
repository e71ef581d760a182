"""Scratch space for bytes that cannot be asked for again, or should not be."""

import os
import tempfile
import threading
from typing import IO

from framewire.errors import SourceUnavailable

MEMORY_BYTES = 4 << 20


class Spool:
    """Bytes that only grow: in memory up to a few megabytes, then in a file that has no name."""

    def __init__(self) -> None:
        self.size = 0
        self._file: IO[bytes] | None = None
        self._memory = bytearray()
        self._lock = threading.Lock()
        self._closed = False

    def append(self, data: bytes) -> int:
        """Add `data`, and give the offset at which it lies."""
        with self._lock:
            self._check_open()
            offset = self.size
            if offset + len(data) <= MEMORY_BYTES:
                self._memory += data
            else:
                self._append_to_file(data)
            self.size += len(data)
            return offset

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._check_open()
            if self._file is None:
                return bytes(self._memory[offset : offset + size])
            return os.pread(self._file.fileno(), max(0, min(size, self.size - offset)), offset)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._memory = bytearray()
            if self._file is not None:
                self._file.close()

    def _append_to_file(self, data: bytes) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="framewire-", buffering=0)  # noqa: SIM115
                write_all(self._file.fileno(), self._memory, 0)
                self._memory = bytearray()
            write_all(self._file.fileno(), data, self.size)
        except OSError as exc:
            raise SourceUnavailable(
                f"The source could not be spooled to disk: {exc.strerror}. "
                "Free some space, or point TMPDIR at a larger disk."
            ) from exc

    def _check_open(self) -> None:
        if self._closed:
            raise SourceUnavailable("The source has been closed.")


def write_all(descriptor: int, data: bytes | bytearray | memoryview, offset: int) -> None:
    view = memoryview(data)
    while view:
        written = os.pwrite(descriptor, view, offset)
        view, offset = view[written:], offset + written
