"""The cache's folder: one checksummed file an entry, shared between processes.

A fault here is never the request's fault, so every failure is a miss or a write that did not happen.
"""

import fcntl
import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framewire.errors import InvalidRequest

FORMAT_VERSION = 1
_MAGIC = b"FWC%d" % FORMAT_VERSION
_HEADER = struct.Struct("<4sQI")
_USAGE = struct.Struct("<QQ")
_PAGE_BYTES = 4096


class DiskStore:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder / f"framewire-cache-v{FORMAT_VERSION}"
        self._max_bytes = max_bytes
        try:
            # Entries hold content that took credentials to fetch.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as exc:
            raise InvalidRequest(
                f"The cache cannot use {folder}: {exc.strerror}. Name another folder."
            ) from exc

    def has(self, key: str) -> bool:
        return os.access(self._folder / key, os.R_OK)

    def get(self, key: str) -> bytes | None:
        path = self._folder / key
        with suppress(OSError):
            with path.open("rb") as file:
                header, data = file.read(_HEADER.size), file.read()
            if header != _header(key, data):
                path.unlink()
                return None
            # A folder that is read-only still serves what it holds.
            with suppress(OSError):
                os.utime(path)
            return data
        return None

    def put(self, key: str, data: bytes) -> None:
        cost = _on_disk(_HEADER.size + len(data))
        if cost > self._max_bytes:
            return
        with suppress(OSError), self._locked_usage() as usage:
            used = _read_usage(usage)
            if used is None or used + cost > self._max_bytes:
                # Going a little further than needed keeps these scans rare.
                used = self._shrink_to(self._max_bytes * 9 // 10 - cost)
            # Counted before it is written, so a crash in between errs towards using less disk.
            os.pwrite(usage, _USAGE.pack(used + cost, ~(used + cost) % (1 << 64)), 0)
            partial = self._folder / "partial"
            try:
                partial.write_bytes(_header(key, data) + data)
                partial.replace(self._folder / key)
            except OSError:
                # On a full disk, its room is better left to the spool.
                partial.unlink()

    @contextmanager
    def _locked_usage(self) -> Iterator[int]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._folder / "usage", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor
        finally:
            # Closing alone would leave the lock with any child that was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _shrink_to(self, target: int) -> int:
        entries = []
        with os.scandir(self._folder) as listing:
            for entry in listing:
                if re.fullmatch(r"[0-9a-f]{64}", entry.name):
                    with suppress(OSError):
                        facts = entry.stat()
                        entries.append((facts.st_mtime_ns, entry.name, _on_disk(facts.st_size)))
        used = sum(cost for _, _, cost in entries)
        for _, name, cost in sorted(entries):
            if used <= target:
                break
            (self._folder / name).unlink(missing_ok=True)
            used -= cost
        return used


def _header(key: str, data: bytes) -> bytes:
    return _HEADER.pack(_MAGIC, len(data), zlib.crc32(data, zlib.crc32(key.encode())))


def _read_usage(descriptor: int) -> int | None:
    with suppress(struct.error):
        used, complement = _USAGE.unpack(os.pread(descriptor, _USAGE.size, 0))
        if used + complement == (1 << 64) - 1:
            return int(used)
    return None


def _on_disk(size: int) -> int:
    return -(-size // _PAGE_BYTES) * _PAGE_BYTES
