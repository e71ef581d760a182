"""A caller's file object, in a form that can go to another process."""

import io
import os
import stat
from typing import Any

from framewire.errors import SourceUnavailable
from framewire.limits import Deadline, Limits
from framewire.sources.local import chunks_of_file_object
from framewire.sources.spool import read_exactly, write_all
from framewire.workers.transport.shared_memory import Descriptor, new_file


class SentFile(io.RawIOBase):
    """A regular file with a position of its own, since a descriptor's is shared with the caller.

    A local worker is passed the descriptor. An ordinary pickle gives the bytes.
    """

    def __init__(self, descriptor: Descriptor, name: str | None) -> None:
        self.descriptor = descriptor
        self.name = name
        self.size = os.fstat(descriptor.number).st_size
        self._position = 0

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return bytes, (read_exactly(self.descriptor.number, 0, self.size, "the file object"),)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        if size < 0:
            return self.readall()
        data = os.pread(self.descriptor.number, size, self._position)
        self._position += len(data)
        return data


class SentPipe(io.FileIO):
    """The end of a pipe that a local worker reads."""

    def __init__(self, descriptor: Descriptor, name: str | None) -> None:
        super().__init__(descriptor.number, closefd=False)
        self.descriptor, self.name = descriptor, name


def sendable(file: Any, limits: Limits, deadline: Deadline) -> SentFile:
    """The file itself where it is a plain one on disk, and otherwise a copy of what it gives."""
    name = getattr(file, "name", None)
    name = name if isinstance(name, str) else None
    try:
        if _is_plain_file(file):
            file.flush()
            return SentFile(Descriptor(os.dup(file.fileno())), name)
        copy, size = new_file(), 0
        for chunk in chunks_of_file_object(file, limits, deadline):
            write_all(copy.number, chunk, size)
            size += len(chunk)
        return SentFile(copy, name)
    except OSError as exc:
        raise SourceUnavailable(f"The file object could not be passed to a worker: {exc.strerror}.") from exc


def _is_plain_file(file: Any) -> bool:
    # Others have a descriptor too, but not of the bytes that they give: gzip files, members of a tar.
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    return (
        type(raw) is io.FileIO
        and not raw.closed
        and raw.readable()
        and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
    )
