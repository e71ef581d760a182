"""Sources on this machine: memory, files, pipes and the caller's file objects."""

import io
import os
import select
import stat
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from framewire._core.paths import is_path
from framewire.errors import FramewireError, InvalidRequest, SourceUnavailable, unreadable
from framewire.limits import Deadline, Limits
from framewire.sources.access import ANY, Access, check_path
from framewire.sources.base import ByteSource, path_label
from framewire.sources.cache.cache import CacheStore
from framewire.sources.spool import Spool, ended_early, read_exactly, spooling, write_all

CHUNK_BYTES = 1 << 20


class MemorySource(ByteSource):
    def __init__(self, data: bytes | bytearray | memoryview, label: str) -> None:
        view = memoryview(data)
        self._view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        self.label = label
        self.size = view.nbytes

    def read_at(self, offset: int, size: int) -> bytes:
        data = self._view[offset : offset + size].tobytes()
        self.bytes_read += len(data)
        return data

    def close(self) -> None:
        # Lets the caller resize a bytearray again.
        self._view = memoryview(b"")


class FileSource(ByteSource):
    """A regular file, whose descriptor this takes over. `path` is the name that it was opened by."""

    def __init__(
        self, descriptor: int, label: str, cache: CacheStore | None, path: str | None = None
    ) -> None:
        self._file = io.FileIO(descriptor)
        self._cache, self.label, self.path = cache, label, path
        self.accept_change()

    @property
    def version(self) -> object:
        # The last is the time of the latest change of any kind, be it only a new link or mode.
        return self._identity[:-1]

    @property
    def identity(self) -> tuple[object, ...]:
        return self._identity

    def has_changed(self) -> bool:
        """Whether the path now names another file, or this one was written to. Deletion changes nothing."""
        if self.path is not None:
            try:
                return _identity_of(os.stat(self.path)) != self._identity  # noqa: PTH116
            except OSError:
                pass
        return _identity_of(os.fstat(self._file.fileno()))[:-1] != self.version

    def accept_change(self) -> None:
        facts = os.fstat(self._file.fileno())
        self._identity, self.size = _identity_of(facts), facts.st_size

    def read_at(self, offset: int, size: int) -> bytes:
        data = read_exactly(self._file.fileno(), offset, min(size, self.size - offset), self.label)
        self.bytes_read += len(data)
        return data

    def close(self) -> None:
        self._file.close()


def _identity_of(facts: os.stat_result) -> tuple[object, ...]:
    return "file", facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


class SpooledSource(Spool, ByteSource):
    """A stream that cannot seek, read to its end at once."""

    def __init__(self, chunks: Iterable[bytes], label: str) -> None:
        super().__init__()
        self.label = label
        try:
            for chunk in chunks:
                self.append(chunk)
        except BaseException:
            self.close()
            raise
        self.bytes_read = self.size


class SeekableSource(ByteSource):
    """The whole of a caller's seekable file object, wherever it was positioned. The position is put back."""

    def __init__(self, file: Any, label: str) -> None:
        self._file = file
        self.reset_locks()
        self.label = label
        with callers_errors(label):
            self._position = file.tell()
            file.seek(0, os.SEEK_END)
            self.size = file.tell()

    def read_at(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        parts = []
        with self._lock, callers_errors(self.label):
            if size > 0:
                self._file.seek(offset)
            while size > 0 and (part := read_bytes(self._file, size)):
                parts.append(part)
                size -= len(part)
                self.bytes_read += len(part)
        if size > 0:
            raise ended_early(self.label)
        return b"".join(parts)

    def as_file(self) -> FileSource | None:
        """The file behind a plain file object, whose position every forked process would share."""
        file = self._file
        if type(file).__module__ == "tempfile":
            file = getattr(file, "file", None)
        raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
        if type(raw) is io.FileIO and stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
            return FileSource(os.dup(raw.fileno()), self.label, None)
        return None

    def reset_locks(self) -> None:
        self._lock = threading.Lock()

    def _is_at_hand(self) -> bool:
        # Any other may stand for a remote or a compressed file.
        if isinstance(getattr(self._file, "raw", self._file), io.FileIO | io.BytesIO):
            return True
        # A temporary file wraps one of those, and the file that a worker is sent holds a descriptor.
        return type(self._file).__module__.partition(".")[0] in ("tempfile", "framewire")

    def close(self) -> None:
        with self._lock, suppress(Exception):
            self._file.seek(self._position)


def open_path(
    path: str, access: Access, limits: Limits, deadline: Deadline, cache: CacheStore | None
) -> ByteSource:
    with opened_path(path, access) as descriptor:
        label, mode = path_label(path), os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode):
            return FileSource(os.dup(descriptor), label, cache, path)
        if stat.S_ISFIFO(mode):
            chunks = _chunks(lambda size: _read_pipe(descriptor, size, deadline), limits, deadline)
            return SpooledSource(chunks, label)
        found = "a folder" if stat.S_ISDIR(mode) else "a device"
        raise SourceUnavailable(f"{label} is {found}. Name a media file.")


@contextmanager
def opened_path(path: str, access: Access) -> Iterator[int]:
    """The descriptor of whatever is there, if the policy allows it."""
    if not path or not is_path(path):
        raise InvalidRequest(
            "The source is empty, or holds a character such as NUL. Give a path, a URL or content."
        )
    label = path_label(path)
    check_path(access, path, label)
    try:
        # Without O_NONBLOCK, opening a pipe that has no writer would wait past any deadline.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as exc:
        # The cause would quote the whole path.
        raise unreadable(f"Cannot read {label}: {exc.strerror}.", exc) from None
    try:
        if ANY not in access.allow_folders:
            # A link may have been swapped since the check, so judge the file that was really opened.
            with suppress(OSError):
                check_path(access, os.readlink(f"/proc/self/fd/{descriptor}"), label)  # noqa: PTH115
        yield descriptor
    finally:
        os.close(descriptor)


def open_file_object(file: Any, limits: Limits, deadline: Deadline) -> ByteSource:
    label, seekable = inspect_file(file)
    if seekable:
        return SeekableSource(file, label)
    return SpooledSource(chunks_of_file_object(file, limits, deadline), label)


@contextmanager
def rereadable(source: Any, limits: Limits | None) -> Iterator[Any]:
    """The source in a form that can be read several times, which a pipe cannot."""
    if not hasattr(source, "read") or getattr(source, "seekable", bool)():
        yield source
        return
    limits = limits or Limits()
    with ExitStack() as stack:
        with spooling():
            copy, size = stack.enter_context(tempfile.TemporaryFile(buffering=0)), 0
            for chunk in chunks_of_file_object(source, limits, Deadline(limits.deadline_seconds)):
                write_all(copy.fileno(), chunk, size)
                size += len(chunk)
        yield copy


def chunks_of_file_object(file: Any, limits: Limits, deadline: Deadline) -> Iterator[bytes]:
    """The bytes that `open_file_object` would give, in order."""
    label, seekable = inspect_file(file)
    if not seekable:
        with callers_errors(label):
            yield from _chunks(lambda size: read_bytes(file, size), limits, deadline)
        # What urlopen gives ends quietly when the server hangs up, with bytes still owed.
        if hasattr(file, "getheader") and getattr(file, "length", None):
            raise ended_early(label)
        return
    with SeekableSource(file, label) as source:
        limits.check_source_bytes(source.size)
        yield from _chunks(lambda size: source.read_at(source.bytes_read, size), limits, deadline)


def _chunks(read: Callable[[int], bytes], limits: Limits, deadline: Deadline) -> Iterator[bytes]:
    size = 0
    while chunk := read(CHUNK_BYTES):
        size += len(chunk)
        limits.check_source_bytes(size)
        deadline.check()
        yield chunk


def inspect_file(file: Any) -> tuple[str, bool]:
    """A file object's label, and whether it can seek."""
    name = getattr(file, "name", None)
    label = path_label(name) if isinstance(name, str) and "://" not in name else "the file object"
    if getattr(file, "closed", False):
        raise InvalidRequest(f"Cannot read {label}: it is closed.")
    with callers_errors(label):
        try:
            read_bytes(file, 0)
        except TypeError as exc:
            raise InvalidRequest(
                f"A {type(file).__name__} is no source: its read() takes no number of bytes. "
                "Give a path, a URL, bytes or a binary file."
            ) from exc
        seekable = (
            file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek") and hasattr(file, "tell")
        )
    return label, bool(seekable)


def read_bytes(file: Any, size: int) -> bytes:
    data = file.read(size)
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if isinstance(data, str):
        raise InvalidRequest("The file object is in text mode. Open it with 'rb'.")
    if hasattr(data, "__await__"):
        getattr(data, "close", lambda: None)()
    raise InvalidRequest(
        f"The file object's read() gave {type(data).__name__}, not bytes. Pass a blocking binary file."
    )


def _read_pipe(descriptor: int, size: int, deadline: Deadline) -> bytes:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    while not poll.poll(100):
        deadline.check()
    return os.read(descriptor, size)


@contextmanager
def callers_errors(label: str) -> Iterator[None]:
    try:
        yield
    except FramewireError:
        raise
    except Exception as exc:
        raise SourceUnavailable(f"Reading {label} raised {type(exc).__name__}.") from exc
