"""The pictures that torchcodec would give, as arrays of (T, H, W, 3), from a reader."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framewire.decode.reuse.reader import VideoReader
from framewire.errors import LimitExceeded
from framewire.integrations.notes import NoteLog
from framewire.integrations.torchcodec.transforms import Transformer, plan_steps
from framewire.media import Indices
from framewire.sampling.size import Size

# The most that is held of frames that have still to be transformed.
_CHUNK_BYTES = 32 << 20


class Pictures:
    """With `is_float` they are to become floats, so they keep 16 bits of a deep video or of a resize."""

    def __init__(
        self, reader: VideoReader, size: Size, transforms: Iterable[Any], *, is_float: bool, is_deep: bool
    ) -> None:
        self._reader, self.is_float, self._steps = reader, is_float, plan_steps(transforms, size)
        is_resized = any(step.corner is None for step in self._steps)
        self._dtype = np.dtype(np.uint16 if is_float and (is_deep or is_resized) else np.uint8)
        self._size = self._steps[-1].size if self._steps else size
        self._keywords: dict[str, Any] = {"dtype": "uint16"} if is_float and is_deep else {}
        if size != (reader.info.width, reader.info.height):
            # Pixels are not square. The reader's crop counts displayed ones, so it is of no use here.
            self._keywords |= size._asdict()
        elif self._steps and (corner := self._steps[0].corner):
            size = self._steps.pop(0).size
            self._keywords["crop"] = (*corner, *size)
        self._chunk = max(1, _CHUNK_BYTES // (size.width * size.height * 3 * self._dtype.itemsize))
        self._notes = NoteLog()
        self._idle: list[Transformer] = []
        self._is_plain = not (self._keywords or self._steps)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}

    def read_one(self, index: int) -> tuple[NDArray[Any], int]:
        if self._is_plain and not self._reader.report.damage:
            # Indexing is the quicker way, but does not tell which frame stood in for a damaged one.
            picture = self._reader[index]
            self._notes.after_indexing(report := self._reader.report)
            if not report.damage:
                return picture, index
        pictures, shown = self.read(np.array([index]))
        return pictures[0], int(shown[0])

    def read(self, indices: Indices) -> tuple[NDArray[Any], Indices]:
        """The pictures, and the frames that they are. An intact frame stands in for a damaged one."""
        if len(indices) and not self._steps:
            return self._read(indices)
        out, shown = self._allocate(len(indices)), indices.copy()
        wanted, firsts, places = np.unique(indices, return_index=True, return_inverse=True)
        for at in range(0, len(wanted), self._chunk):
            slots = firsts[at : at + self._chunk]
            pictures, shown[slots] = self._read(indices[slots])
            self._transform(pictures, out, slots)
        originals = firsts[places]
        for slot in np.flatnonzero(originals != np.arange(len(indices))):
            out[slot] = out[originals[slot]]
        return out, shown[originals]

    def _read(self, indices: Indices) -> tuple[NDArray[Any], Indices]:
        clip = self._reader.read(indices=indices, **self._keywords)
        self._notes.after_read(clip.report)
        return clip.frames, clip.indices

    def _transform(self, pictures: NDArray[Any], out: NDArray[Any], slots: Indices) -> None:
        try:
            transformer = self._idle.pop()
        except IndexError:
            transformer = Transformer(self._steps, self._dtype)
        for picture, slot in zip(pictures, slots, strict=True):
            out[slot] = transformer.apply(picture)
        self._idle.append(transformer)

    def _allocate(self, count: int) -> NDArray[Any]:
        shape = (count, self._size.height, self._size.width, 3)
        try:
            return np.empty(shape, self._dtype)
        except (MemoryError, ValueError) as exc:
            raise LimitExceeded(f"There is no memory for frames of shape {shape}. Ask for less.") from exc
