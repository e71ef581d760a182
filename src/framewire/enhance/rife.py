"""In-between frames from RIFE 4.26 heavy, whose network the cccv package holds."""

import math
from collections.abc import Iterator
from typing import Any

from framewire._core.extras import import_extra
from framewire.enhance.weights import load_network, to_frame, to_tensor
from framewire.errors import InvalidRequest
from framewire.media import Pixels

_PYRAMID = (16, 8, 4, 2, 1)
_SCALES = (0.125, 0.25, 0.5, 1, 2, 4)


class RifeInterpolator:
    def __init__(self, weights: str, scale: float, device: str | None) -> None:
        if scale not in _SCALES:
            raise InvalidRequest(f"With RIFE, interpolation_scale must be one of {_SCALES}, not {scale}.")
        self._network = load_network(_build, weights, device)
        self._pyramid = [level / scale for level in _PYRAMID]
        # The coarsest level is halved twice more inside the network.
        self._multiple = math.ceil(4 * self._pyramid[0])

    def __call__(self, first: Pixels, second: Pixels, moments: list[float]) -> Iterator[Pixels]:
        torch = import_extra("torch", extra="rife")
        height, width, _ = first.shape
        device = next(self._network.parameters()).device
        pair = torch.cat([to_tensor(first, device), to_tensor(second, device)], dim=1)
        padding = (0, -width % self._multiple, 0, -height % self._multiple)
        pair = torch.nn.functional.pad(pair, padding, mode="replicate")
        for moment in moments:
            with torch.inference_mode():
                frame = to_frame(self._network(pair, moment, self._pyramid)[..., :height, :width])
            yield frame


def _build(tensors: dict[str, Any], name: str) -> Any:
    network = import_extra("cccv.arch.vfi.ifnet_arch", extra="rife").IFNet()
    # Published files were saved from DataParallel, and also hold layers that only training uses.
    tensors = {str(key).removeprefix("module."): tensor for key, tensor in tensors.items()}
    needed = network.state_dict()
    unfit = [key for key in needed if getattr(tensors.get(key), "shape", None) != needed[key].shape]
    if unfit:
        raise InvalidRequest(
            f"{name} is not RIFE 4.26 heavy, the version that framewire runs: {len(unfit)} of its "
            f"{len(needed)} tensors, such as {unfit[0]}, are missing or have another shape."
        )
    network.load_state_dict({key: tensors[key] for key in needed})
    return network
