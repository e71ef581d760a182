"""Larger frames, by Lanczos or by any image model that spandrel reads."""

import itertools
from typing import Any

import numpy as np

from framewire._core.extras import import_extra
from framewire.enhance.weights import load_network, to_frame, to_tensor
from framewire.errors import InvalidRequest
from framewire.media import Pixels

# Each tile is shown this much of its surroundings, which is then cut away, so that no seam shows.
_CONTEXT = 24


def lanczos(frame: Pixels, size: tuple[int, int]) -> Pixels:
    if frame.shape[1::-1] == size:
        return frame
    from PIL import Image

    return np.array(Image.fromarray(frame).resize(size, Image.Resampling.LANCZOS))


class ModelUpscaler:
    """Runs a model tile by tile, so that its memory does not grow with the frame."""

    def __init__(self, weights: str, tile: int, device: str | None) -> None:
        self._model = load_network(_build, weights, device)
        self._tile = 0 if self._model.tiling.name == "INTERNAL" else tile
        self.scale: int = self._model.scale

    def __call__(self, frame: Pixels) -> Pixels:
        height, width, _ = frame.shape
        tile, scale = self._tile or max(height, width), self.scale
        result = np.empty((height * scale, width * scale, 3), np.uint8)
        for top, left in itertools.product(range(0, height, tile), range(0, width, tile)):
            above, beside = min(top, _CONTEXT), min(left, _CONTEXT)
            seen = frame[top - above : top + tile + _CONTEXT, left - beside : left + tile + _CONTEXT]
            made = self._run(seen)[above * scale :, beside * scale :]
            side = tile * scale
            result[top * scale :, left * scale :][:side, :side] = made[:side, :side]
        return result

    def _run(self, tile: Pixels) -> Pixels:
        pixels = to_tensor(tile, self._model.device)
        if self._model.input_channels == 3:
            return to_frame(self._model(pixels))
        return np.dstack([to_frame(self._model(plane)) for plane in pixels.split(1, dim=1)])


def _build(tensors: dict[str, Any], name: str) -> Any:
    spandrel = import_extra("spandrel", extra="enhance")
    try:
        model = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(tensors))
    except Exception as exc:
        raise InvalidRequest(f"{name} is not a model that spandrel knows, such as Real-ESRGAN.") from exc
    channels = model.input_channels, model.output_channels
    if not isinstance(model, spandrel.ImageModelDescriptor) or channels not in ((3, 3), (1, 1)):
        raise InvalidRequest(
            f"{name} is a {model.architecture.name} model for {model.purpose}, from {channels[0]} channels "
            f"to {channels[1]}. Upscaling needs one from RGB to RGB, or from grey to grey."
        )
    return model
