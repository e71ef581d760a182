"""Writing uint8 frames straight into the tensor that a model takes.

A processor makes several copies of the whole video, most of them in float32. Here a strip of rows is
reordered while it is still bytes and normalised while it is in the CPU's cache, so memory is written once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from framewire._core.arrays import Pixels
from framewire._core.extras import import_extra

# A count of frames, a height and a width.
Shape = tuple[int, int, int]
Task = Callable[[], None]
Values = NDArray[Any]
# For more, torch would start a team of threads beside each of ours.
_TORCH_VALUES = (1 << 15) - 64
# In float32, with its bytes, a strip of so many values stays in a core's own cache.
_STRIP_VALUES = 2 * _TORCH_VALUES


class Normaliser(NamedTuple):
    """For each channel, on the scale of the bytes. `dtype` is torch's."""

    mean: NDArray[np.float32]
    std: NDArray[np.float32]
    dtype: Any

    @staticmethod
    def of(settings: Mapping[str, Any], dtype: Any) -> "Normaliser":
        # The types and the order of operations are the processor's, since others round differently.
        levels = np.float32(1.0 / settings["rescale_factor"])
        mean, std = (np.full(3, settings[name], np.float32) * levels for name in ("image_mean", "image_std"))
        return Normaliser(mean, std, dtype)

    def empty(self, *shape: int) -> tuple[Any, Values]:
        """A tensor and its memory. numpy allocates it, since its huge pages are much cheaper to touch."""
        torch = import_extra("torch", extra="models")
        values = np.empty(shape, np.float32 if self.dtype == torch.float32 else f"i{self.dtype.itemsize}")
        return torch.from_numpy(values).view(self.dtype), values

    def write(self, levels: Pixels, out: Values, mean: Any, std: Any, scratch: Values) -> None:
        """Rows of values, as many at a time as `scratch` has. Only the last step touches `out`."""
        for first in range(0, len(levels), len(scratch)):
            target = out[first : first + len(scratch)]
            floats = scratch[: len(target)]
            np.copyto(floats, levels[first : first + len(scratch)])
            np.subtract(floats, mean, out=floats)
            np.divide(floats, std, out=target if out.dtype == np.float32 else floats)
            if out.dtype != np.float32:
                self._cast(floats, target)

    def _cast(self, floats: Values, out: Values) -> None:
        torch = import_extra("torch", extra="models")
        source, target = floats.reshape(-1), out.reshape(-1)
        for first in range(0, source.size, _TORCH_VALUES):
            piece = slice(first, first + _TORCH_VALUES)
            torch.from_numpy(target[piece]).view(self.dtype).copy_(torch.from_numpy(source[piece]))


def _scratch(length: int) -> Values:
    return np.empty((max(1, _STRIP_VALUES // length), length), np.float32)


class _ChannelSplitter:
    """Separates the channels of `runs` of `length` pixels, which are first written to `packed`.

    numpy moves every third byte one by one. Widening each pixel to a word and then taking the words' low
    bytes takes half the time, since only the first step is not vectorised.
    """

    def __init__(self, runs: int, length: int) -> None:
        count = runs * length
        # The last word of each reaches past the last pixel.
        packed, words = np.zeros(3 * count + 1, np.uint8), np.zeros(count + 1, "<u4")
        self.packed, self._words = packed[:-1], words[:-1]
        self._pixels: Values = np.ndarray(count, "<u4", packed, strides=(3,))
        self._channels: Values = np.ndarray((runs, 3, length), "<u4", words, strides=(4 * length, 1, 4))
        self._planes = np.empty((runs, 3, length), np.uint8)

    def split(self) -> Pixels:
        np.copyto(self._words, self._pixels)
        np.copyto(self._planes, self._channels, casting="unsafe")
        return self._planes


class TensorLayout(Protocol):
    def trial_shapes(self) -> list[Shape]:
        """A small batch, in which any other order of axes, padding or rounding would show."""

    def takes(self, shapes: Sequence[Shape]) -> bool: ...

    def prepare(self, videos: Sequence[Pixels], normaliser: Normaliser) -> tuple[dict[str, Any], list[Task]]:
        """The tensors, and the tasks that fill them, on any threads."""


@dataclass(frozen=True)
class Patches:
    """Qwen's: a row for each patch of `fused` frames, with the patches of each merged block together."""

    patch: int
    merge: int
    fused: int

    def trial_shapes(self) -> list[Shape]:
        side, fused = self.patch * self.merge, self.fused
        return [(2 * fused + 1, 2 * side, 3 * side), (fused, 3 * side, side), (1, side, 2 * side)]

    def takes(self, shapes: Sequence[Shape]) -> bool:
        return not any(side % (self.patch * self.merge) for shape in shapes for side in shape[1:])

    def prepare(self, videos: Sequence[Pixels], normaliser: Normaliser) -> tuple[dict[str, Any], list[Task]]:
        torch, patch, fused = import_extra("torch", extra="models"), self.patch, self.fused
        grids = [(-(-len(it) // fused), it.shape[1] // patch, it.shape[2] // patch) for it in videos]
        tensor, values = normaliser.empty(sum(t * h * w for t, h, w in grids), 3 * fused * patch**2)
        tasks: list[Task] = []
        for frames, (_, rows, columns) in zip(videos, grids, strict=True):
            for first in range(0, len(frames), fused):
                group = [frames[min(number, len(frames) - 1)] for number in range(first, first + fused)]
                out, values = values[: rows * columns], values[rows * columns :]
                tasks.append(partial(self._write, group, out, normaliser))
        return {"pixel_values_videos": tensor, "video_grid_thw": torch.tensor(grids)}, tasks

    def _write(self, group: Sequence[Pixels], out: Values, normaliser: Normaliser) -> None:
        patch, merge, fused = self.patch, self.merge, self.fused
        side, width = patch * merge, group[0].shape[1]
        count, length = side * width // patch**2, fused * patch**2
        splitter, scratch = _ChannelSplitter(count, length), _scratch(3 * length)
        # A patch's row moves as one item, where numpy would loop over its bytes.
        item, blocks = f"V{3 * patch}", width // side
        ordered = splitter.packed.view(item).reshape(blocks, merge, merge, fused, patch)
        frames = [
            np.ascontiguousarray(frame).reshape(-1).view(item).reshape(-1, merge, patch, blocks, merge)
            for frame in group
        ]
        # numpy is half as fast again with one number as with a row of them.
        mean, std = (
            each[0] if len(set(each)) == 1 else each.repeat(length)
            for each in (normaliser.mean, normaliser.std)
        )
        for row, strip in enumerate(out.reshape(-1, count, 3 * length)):
            for number, frame in enumerate(frames):
                np.copyto(ordered[:, :, :, number], frame[row].transpose(2, 0, 3, 1))
            normaliser.write(splitter.split().reshape(strip.shape), strip, mean, std, scratch)


@dataclass(frozen=True)
class Planes:
    """(videos, frames, 3, height, width) under `key`, from the middle `crop` of each frame.

    With `mask`, as SmolVLM has it, short videos are filled with zeros and a mask of ones goes under that key.
    """

    key: str
    crop: tuple[int, int] | None = None
    mask: str | None = None

    def trial_shapes(self) -> list[Shape]:
        if self.crop is None:
            return [(3, 40, 56), (2 if self.mask else 3, 40, 56)]
        height, width = self.crop
        return [(2, height + 1, width + 3), (1 if self.mask else 2, height + 3, width + 1)]

    def takes(self, shapes: Sequence[Shape]) -> bool:
        sizes = {shape[1:] for shape in shapes}
        if self.mask is None and len({shape[0] for shape in shapes}) > 1:
            return False
        if self.crop is None:
            return len(sizes) == 1
        return all(height >= self.crop[0] and width >= self.crop[1] for height, width in sizes)

    def prepare(self, videos: Sequence[Pixels], normaliser: Normaliser) -> tuple[dict[str, Any], list[Task]]:
        height, width = self.crop or videos[0].shape[1:3]
        tensor, values = normaliser.empty(len(videos), max(map(len, videos)), 3, height, width)
        tasks: list[Task] = []
        for frames, out in zip(videos, values, strict=True):
            top, left = (frames.shape[1] - height) // 2, (frames.shape[2] - width) // 2
            middle = frames[:, top : top + height, left : left + width]
            tasks += [partial(_write_planes, *pair, normaliser) for pair in zip(middle, out, strict=False)]
            out[len(frames) :] = 0
        if self.mask is None:
            return {self.key: tensor}, tasks
        ones = np.ones((*values.shape[:2], height, width), np.int64)
        return {self.key: tensor, self.mask: import_extra("torch", extra="models").from_numpy(ones)}, tasks


def _write_planes(frame: Pixels, out: Values, normaliser: Normaliser) -> None:
    scratch = _scratch(frame.shape[1])
    for channel, (mean, std) in enumerate(zip(normaliser.mean, normaliser.std, strict=True)):
        normaliser.write(frame[:, :, channel], out[channel], mean, std, scratch)
