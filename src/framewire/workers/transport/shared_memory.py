"""Memory that two processes share, passed as a file descriptor.

A segment has no name, so the kernel frees it with its last user however that one ends. On Linux it does
not count against /dev/shm, which containers keep small.
"""

import ctypes
import functools
import math
import mmap
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Below this, copying through the socket is cheaper than a mapping.
MIN_SHARED_BYTES = 256 << 10


class Descriptor:
    """Owns a file descriptor."""

    # Module globals may be gone by the time that the interpreter's shutdown collects one of these.
    _close = staticmethod(os.close)

    def __init__(self, number: int) -> None:
        self.number = number

    def close(self) -> None:
        number, self.number = self.number, -1
        if number >= 0:
            self._close(number)

    __del__ = close


def new_segment() -> Descriptor:
    if hasattr(os, "memfd_create"):
        return Descriptor(os.memfd_create("framewire", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING))
    return new_file()


def new_file() -> Descriptor:
    with tempfile.TemporaryFile(prefix="framewire-") as file:
        return Descriptor(os.dup(file.fileno()))


class _Mapping:
    """Pages for numpy to look at. The `mmap` module would hold a descriptor for every clip that is kept."""

    segment: Descriptor | None = None
    address = 0

    def __init__(self, segment: Descriptor, size: int, flags: int) -> None:
        self._libc = _libc()
        address = self._libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, segment.number, 0)
        if address == ctypes.c_void_p(-1).value:
            raise MemoryError(f"Cannot map {size:,} bytes: {os.strerror(ctypes.get_errno())}.")
        self.address, self._size = address, size
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
        }

    def __del__(self) -> None:
        if self.address:
            self._libc.munmap(self.address, self._size)


def shared_array(shape: Sequence[int], dtype: str = "uint8") -> NDArray[Any]:
    """An array that a worker can return without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < MIN_SHARED_BYTES:
        return np.empty(shape, dtype)
    segment = new_segment()
    os.ftruncate(segment.number, size)
    mapping = _Mapping(segment, size, mmap.MAP_SHARED)
    mapping.segment = segment
    return np.asarray(mapping).view(dtype).reshape(shape)


def segment_of(array: NDArray[np.generic]) -> tuple[Descriptor, int] | None:
    """The segment and offset of an array that lies within a `shared_array`."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Mapping) and owner.segment is not None:
        return owner.segment, array.ctypes.data - owner.address
    return None


def map_segment(segment: Descriptor) -> NDArray[np.uint8]:
    """A segment's bytes as an ordinary array: writable, and not shared with a process forked later."""
    if hasattr(os, "memfd_create"):
        # Windows has no fcntl, and must still be able to import this module.
        import fcntl

        # If the sender could shrink the segment, touching a page past its end would kill this process.
        fcntl.fcntl(segment.number, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return np.asarray(_Mapping(segment, os.fstat(segment.number).st_size, mmap.MAP_PRIVATE))


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    return libc
