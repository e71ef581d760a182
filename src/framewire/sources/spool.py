"""Scratch space for bytes that cannot be asked for again, or should not be."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from framewire.errors import SourceUnavailable

MEMORY_BYTES = 4 << 20


class Spool:
    """Bytes that only grow: in memory up to a few megabytes, then in a file that has no name."""

    def __init__(self) -> None:
        self.size = 0
        self._file: IO[bytes] | None = None
        self._memory = bytearray()
        self.reset_locks()
        self._closed = False

    def reset_locks(self) -> None:
        # Re-entrant, because the collector may close a reader on a thread that is appending to its spool.
        self._lock = threading.RLock()

    def append(self, data: bytes) -> int:
        """Add `data`, and give the offset at which it lies."""
        with self._lock:
            self._check_open()
            offset = self.size
            if self._file is None and offset + len(data) <= MEMORY_BYTES:
                self._memory += data
            else:
                with spooling():
                    write_all((self._file or self._move_to_file()).fileno(), data, offset)
            self.size += len(data)
            return offset

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._check_open()
            if self._file is None:
                return bytes(self._memory[offset : offset + size])
            return read_exactly(
                self._file.fileno(), offset, min(size, self.size - offset), "a temporary file"
            )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._memory = bytearray()
            if self._file is not None:
                self._file.close()

    def _move_to_file(self) -> IO[bytes]:
        """Readers go on from memory unless all of it has been written."""
        with ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(prefix="framewire-", buffering=0))
            write_all(file.fileno(), self._memory, 0)
            on_failure.pop_all()
        self._file, self._memory = file, bytearray()
        return file

    def _check_open(self) -> None:
        if self._closed:
            raise SourceUnavailable("The source has been closed.")


@contextmanager
def spooling() -> Iterator[None]:
    try:
        yield
    except OSError as exc:
        raise SourceUnavailable(
            f"The source could not be spooled to disk: {exc.strerror}. "
            "Free some space, or point TMPDIR at a larger disk."
        ) from exc


def read_exactly(descriptor: int, offset: int, size: int, label: str) -> bytes:
    """Bytes that the file is known to hold. A network file system may give them a part at a time."""
    data = b""
    while len(data) < size:
        try:
            part = os.pread(descriptor, size - len(data), offset + len(data))
        except OSError as exc:
            raise SourceUnavailable(f"Cannot read {label}: {exc.strerror}.") from exc
        if not part:
            raise ended_early(label)
        data += part
    return data


def ended_early(label: str) -> SourceUnavailable:
    return SourceUnavailable(
        f"Cannot read {label}: it ended before its stated size. It was cut short while being read; ask again."
    )


def write_all(descriptor: int, data: bytes | bytearray | memoryview, offset: int) -> None:
    # A view that an error's traceback kept would stop a bytearray from growing.
    with memoryview(data) as view:
        written = 0
        while written < len(view):
            written += os.pwrite(descriptor, view[written:], offset + written)
