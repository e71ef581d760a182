"""Messages between a worker and its parent: pickles on a socket, with anything large in a segment."""

import array
import errno
import io
import os
import pickle
import select
import socket
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framewire.sources.spool import write_all
from framewire.workers.transport.files import SentFile, SentPipe
from framewire.workers.transport.shared_memory import (
    MIN_SHARED_BYTES,
    Descriptor,
    map_segment,
    new_segment,
    segment_of,
)

TICK_SECONDS = 0.02
_HEADER = struct.Struct("<Q")
_MAX_DESCRIPTORS = 64
_PIECE = 1 << 20
_ALIGNMENT = 64
_DONT_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
_DONT_INHERIT = getattr(socket, "MSG_CMSG_CLOEXEC", 0)


class Disconnected(Exception):
    """The other process has gone."""


@dataclass
class PackedMessage:
    payload: bytes | bytearray
    descriptors: list[Descriptor]

    def unpack(self) -> Any:
        return _Unpickler(self).load()


def pack(message: object) -> PackedMessage:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.dump(message)
    return PackedMessage(buffer.getvalue(), pickler.descriptors)


class _Pickler(pickle.Pickler):
    """Large values are written by calls that release the GIL, so they do not stall an event loop."""

    def __init__(self, file: io.BytesIO) -> None:
        # Protocol 5 would bring a read-only array back read-only.
        super().__init__(file, protocol=4)
        self.descriptors: list[Descriptor] = []
        self._overflow: Descriptor | None = None
        self._end = 0

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        if kind is SentFile:
            return "file", self._index(value.descriptor), value.name
        if kind is SentPipe:
            return "pipe", self._index(value.descriptor), value.name
        if kind in (bytes, bytearray) and len(value) >= MIN_SHARED_BYTES:
            return kind.__name__, *self._write([value])
        if kind is str and len(value) >= MIN_SHARED_BYTES:
            pieces = (value[at : at + _PIECE] for at in range(0, len(value), _PIECE))
            return "str", *self._write(piece.encode(errors="surrogatepass") for piece in pieces)
        if kind is np.ndarray and value.nbytes >= MIN_SHARED_BYTES and not value.dtype.hasobject:
            return "array", *self._place(np.ascontiguousarray(value)), value.dtype, value.shape
        return None

    def _place(self, value: NDArray[Any]) -> tuple[int, int, int]:
        place = segment_of(value)
        if place is None or len(self.descriptors) >= _MAX_DESCRIPTORS // 2:
            return self._write([value.reshape(-1).view(np.uint8).data])
        return self._index(place[0]), place[1], value.nbytes

    def _write(self, pieces: Iterable[bytes | bytearray | memoryview]) -> tuple[int, int, int]:
        self._overflow = self._overflow or new_segment()
        start = self._end = -(-self._end // _ALIGNMENT) * _ALIGNMENT
        for piece in pieces:
            write_all(self._overflow.number, piece, self._end)
            self._end += len(piece)
        return self._index(self._overflow), start, self._end - start

    def _index(self, descriptor: Descriptor) -> int:
        if descriptor not in self.descriptors:
            self.descriptors.append(descriptor)
        return self.descriptors.index(descriptor)


class _Unpickler(pickle.Unpickler):
    def __init__(self, message: PackedMessage) -> None:
        super().__init__(io.BytesIO(message.payload))
        self._descriptors = message.descriptors
        self._mapped: dict[int, NDArray[np.uint8]] = {}

    def persistent_load(self, reference: Any) -> Any:
        kind, index, *facts = reference
        if index >= len(self._descriptors):
            raise OSError(
                errno.EMFILE, "Too many open files to receive another. Raise the limit (ulimit -n)."
            )
        descriptor = self._descriptors[index]
        if kind in ("file", "pipe"):
            return (SentFile if kind == "file" else SentPipe)(descriptor, *facts)
        offset, size, *layout = facts
        if kind == "bytes" and size < 1 << 30:
            return os.pread(descriptor.number, size, offset)
        if index not in self._mapped:
            self._mapped[index] = map_segment(descriptor)
        data = self._mapped[index][offset : offset + size]
        if kind == "array":
            return data.view(layout[0]).reshape(layout[1])
        if kind == "str":
            return str(data.data, errors="surrogatepass")
        return bytes(data.data) if kind == "bytes" else bytearray(data.data)


class SocketChannel:
    """One end of the socket. While it waits in mid-message it calls `tick`, which may raise to give up."""

    def __init__(self, connection: socket.socket, tick: Callable[[], None] | None = None) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._tick = tick

    def send(self, message: PackedMessage) -> None:
        numbers = array.array("i", [descriptor.number for descriptor in message.descriptors])
        attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)] if numbers else []
        rest = memoryview(_HEADER.pack(len(message.payload)) + message.payload)
        while rest:
            try:
                rest, attached = rest[self._socket.sendmsg([rest], attached, _DONT_SIGNAL) :], []
            except BlockingIOError:
                self._await(select.POLLOUT)
            except OSError as exc:
                raise Disconnected from exc

    def receive(self) -> PackedMessage:
        descriptors: list[Descriptor] = []
        (size,) = _HEADER.unpack(self._read(_HEADER.size, descriptors))
        return PackedMessage(self._read(size, descriptors), descriptors)

    def has_message(self, seconds: float) -> bool:
        return self._poll(select.POLLIN, seconds)

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int, descriptors: list[Descriptor]) -> bytearray:
        data = bytearray()
        room = socket.CMSG_SPACE(_MAX_DESCRIPTORS * array.array("i").itemsize)
        while len(data) < size:
            try:
                piece, attached, _, _ = self._socket.recvmsg(
                    min(size - len(data), _PIECE), room, _DONT_INHERIT
                )
            except BlockingIOError:
                self._await(select.POLLIN)
                continue
            except OSError as exc:
                raise Disconnected from exc
            for _, _, numbers in attached:
                descriptors.extend(map(Descriptor, array.array("i", numbers)))
            if not piece:
                raise Disconnected
            data += piece
        return data

    def _await(self, event: int) -> None:
        self._poll(event, None if self._tick is None else TICK_SECONDS)
        if self._tick is not None:
            self._tick()

    def _poll(self, event: int, seconds: float | None) -> bool:
        poll = select.poll()
        poll.register(self._socket, event)
        return bool(poll.poll(None if seconds is None else seconds * 1000))
