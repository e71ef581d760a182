"""decord's array and its devices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

CPU, GPU = 1, 2


@dataclass(frozen=True)
class DECORDContext:
    """Where to decode."""

    device_type: int
    device_id: int

    def __repr__(self) -> str:
        return f"{'gpu' if self.device_type == GPU else 'cpu'}({self.device_id})"


def cpu(dev_id: int = 0) -> DECORDContext:
    """Decode on the CPU."""
    return DECORDContext(CPU, dev_id)


def gpu(dev_id: int = 0) -> DECORDContext:
    """Decode on this GPU, with NVDEC."""
    return DECORDContext(GPU, dev_id)


class NDArray:
    """Frames in the CPU's memory. `asnumpy` gives a copy; `np.asarray` and DLPack share the memory."""

    ctx = context = cpu(0)

    def __init__(self, values: np.ndarray[Any, Any]) -> None:
        self._values = values

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._values.shape)

    @property
    def dtype(self) -> str:
        return str(self._values.dtype)

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """A numpy array of its own."""
        return self._values.copy()

    def to_dlpack(self) -> Any:
        """A DLPack capsule, which can be used once."""
        return self._values.__dlpack__()

    def __dlpack__(self, **request: Any) -> Any:
        return self._values.__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._values.__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        # numpy 1 does not pass `copy`, and does not take None for it.
        return np.asarray(self._values, dtype) if copy is None else np.array(self._values, dtype, copy=copy)

    def __len__(self) -> int:
        # As in decord, it counts the values and not the rows.
        return self._values.size

    def __repr__(self) -> str:
        return f"<decord.NDArray shape={self.shape}, {self.ctx}>\n{self._values!r}"

    def __str__(self) -> str:
        return str(self._values)


def array(arr: ArrayLike) -> NDArray:
    """An `NDArray` with a copy of these values."""
    return NDArray(np.array(arr))
