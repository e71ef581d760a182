"""What one side of a transfer tells the other, as `dynamo.nixl_connect.RdmaMetadata` has it."""

import base64
import enum
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from framewire.errors import InvalidRequest

_MAX_AGENT_BYTES = 16 << 20
_DEVICE = re.compile(r"cpu|(?:cuda|xpu)(?::(\d{1,4}))?")


class Operation(enum.IntEnum):
    """What the side that moves the bytes does."""

    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Region:
    """Contiguous memory, here or at the peer."""

    device: str
    ptr: int
    size: int

    @classmethod
    def of(cls, buffer: Any, *, writable: bool) -> Self:
        if isinstance(buffer, np.ndarray):
            region = cls("cpu", buffer.ctypes.data, buffer.nbytes)
            fits = buffer.flags.c_contiguous and not buffer.dtype.hasobject
            fits = fits and (buffer.flags.writeable or not writable)
        elif hasattr(buffer, "data_ptr"):
            region = cls(str(buffer.device), buffer.data_ptr(), buffer.numel() * buffer.element_size())
            fits = buffer.is_contiguous() and _DEVICE.fullmatch(region.device) is not None
        else:
            raise InvalidRequest(f"A buffer is a numpy array or a torch tensor, not {type(buffer).__name__}.")
        if not (fits and region.size):
            raise InvalidRequest(f"A buffer must be contiguous, {'writable, ' * writable}and not empty.")
        return region

    @property
    def memory_type(self) -> str:
        return "DRAM" if self.device == "cpu" else "VRAM"

    @property
    def span(self) -> tuple[int, int, int]:
        return self.ptr, self.size, int(self.device.partition(":")[2] or 0)


@dataclass(frozen=True)
class Metadata:
    """A buffer on offer. Its owner learns that the transfer is over from a notification equal to `key`."""

    operation: Operation
    region: Region
    agent: bytes
    key: str

    def to_json(self) -> dict[str, Any]:
        return {
            "descriptors": [{"device": self.region.device, "ptr": self.region.ptr, "size": self.region.size}],
            "nixl_metadata": "b64:" + base64.b64encode(zlib.compress(self.agent)).decode(),
            "notification_key": self.key,
            "operation_kind": int(self.operation),
        }

    @classmethod
    def from_json(cls, given: Any, operation: Operation) -> Self:
        fields = given.model_dump() if hasattr(given, "model_dump") else given
        names = ("descriptors", "nixl_metadata", "notification_key", "operation_kind")
        if not (isinstance(fields, Mapping) and all(name in fields for name in names)):
            raise InvalidRequest(f"Transfer metadata is an object with {', '.join(names)}.")
        if fields["operation_kind"] != operation.value:
            wanted = "readable" if operation is Operation.READ else "writable"
            raise InvalidRequest(
                f"The buffer must be offered as {wanted} (operation_kind {operation.value})."
            )
        key = fields["notification_key"]
        if not (isinstance(key, str) and key.isprintable() and 0 < len(key) <= 1024):
            raise InvalidRequest("notification_key must be a short, non-empty string.")
        return cls(operation, _region(fields["descriptors"]), _agent(fields["nixl_metadata"]), key)


def _region(descriptors: object) -> Region:
    match descriptors:
        case [{"device": str(device), "ptr": int(ptr), "size": int(size)}] if (
            _DEVICE.fullmatch(device) and ptr > 0 and size > 0 and ptr + size < 1 << 64
        ):
            return Region(device, ptr, size)
    raise InvalidRequest(
        "descriptors must hold one buffer: a device (cpu, cuda:N or xpu:N), and a ptr and size above 0."
    )


def _agent(text: Any) -> bytes:
    inflater = zlib.decompressobj()
    try:
        packed = base64.b64decode(text[4:]) if text.startswith("b64:") else bytes.fromhex(text)
        agent = inflater.decompress(packed, _MAX_AGENT_BYTES)
        if inflater.eof:
            return agent
    except (AttributeError, TypeError, ValueError, zlib.error):
        pass
    raise InvalidRequest("nixl_metadata is not an agent's compressed metadata, in hex or as b64:<base64>.")
