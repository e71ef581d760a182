"""Scratch space for bytes that cannot be asked for again."""

import os
import tempfile
import threading
from typing import IO

from framewire.errors import SourceUnavailable

MEMORY_BYTES = 4 << 20


class Spool:
    """Bytes at any offset: in memory up to a few megabytes, then in a sparse file that has no name."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._memory = bytearray()
        self._file: IO[bytes] | None = None

    def write_at(self, offset: int, data: bytes) -> None:
        stop = offset + len(data)
        with self._lock:
            if self._file is None and stop <= MEMORY_BYTES:
                self._memory.extend(bytes(max(0, offset - len(self._memory))))
                self._memory[offset:stop] = data
                return
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(prefix="framewire-")  # noqa: SIM115
                    self._file.write(self._memory)
                    self._memory = bytearray()
                self._file.seek(offset)
                self._file.write(data)
                self._file.flush()
            except OSError as exc:
                raise SourceUnavailable(
                    f"The source could not be spooled to disk: {exc.strerror}. "
                    "Free some space, or point TMPDIR at a larger disk."
                ) from exc

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._file is None:
                return bytes(self._memory[offset : offset + size])
            self._file.seek(offset, os.SEEK_SET)
            return self._file.read(size)

    def close(self) -> None:
        with self._lock:
            self._memory = bytearray()
            if self._file is not None:
                self._file.close()
                self._file = None
