"""Which type frames come in: decord's `NDArray`, or a torch tensor.

As in decord, the choice holds for one thread, and every thread starts with "native". Programs lean on that
when they call `asnumpy` in one thread while another has chosen torch.
"""

import threading
from typing import Any

import numpy as np

from framewire._core.arrays import Pixels
from framewire._core.extras import import_extra
from framewire.integrations.decord._ffi.base import FailedCheck
from framewire.integrations.decord.ndarray import NDArray

__all__ = ["bridge_out", "reset_bridge", "set_bridge", "to_torch", "use_torch"]


class _Choice(threading.local):
    name = "native"


_chosen = _Choice()


def set_bridge(new_bridge: str) -> None:
    """Have this thread's frames come as "torch" tensors, or as "native" `NDArray`s."""
    if new_bridge not in ("native", "torch"):
        raise FailedCheck(
            f'The bridges are "native" and "torch", not {new_bridge!r}. '
            "For another framework, pass it the result of asnumpy() or to_dlpack()."
        )
    _chosen.name = new_bridge


def reset_bridge() -> None:
    """Go back to "native"."""
    set_bridge("native")


class _TorchScope:
    """Not a generator, which could be entered only once."""

    def __enter__(self) -> None:
        self._before = _chosen.name
        set_bridge("torch")

    def __exit__(self, *error: object) -> None:
        set_bridge(self._before)


def use_torch() -> _TorchScope:
    """Frames come as torch tensors inside this `with` block."""
    return _TorchScope()


def to_torch(decord_arr: NDArray) -> Any:
    """A tensor that shares the array's memory."""
    return import_extra("torch", extra="models").from_numpy(np.asarray(decord_arr))


def bridge_out(native_arr: NDArray) -> Any:
    """The array in the type that this thread has chosen."""
    return native_arr if _chosen.name == "native" else to_torch(native_arr)


def hand_over(frames: Pixels, device: str) -> Any:
    if _chosen.name == "native":
        return NDArray(frames)
    tensor = to_torch(NDArray(frames))
    return tensor if device == "cpu" else tensor.to(device)
