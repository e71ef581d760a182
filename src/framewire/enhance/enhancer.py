"""The filter: interpolates, then upscales, a frame at a time."""

from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from framewire.enhance.flow import FlowInterpolator, is_scene_cut
from framewire.enhance.options import Enhancement
from framewire.enhance.rife import RifeInterpolator
from framewire.enhance.upscale import ModelUpscaler, lanczos
from framewire.errors import InvalidRequest
from framewire.limits import Limits
from framewire.media import Pixels


class Enhancer:
    """Enhances one video, given as uint8 RGB chunks of shape (T, H, W, 3).

    Weights are loaded here, so that a bad file fails before any frame is made. Frames come out as chunks of
    one, because a whole chunk can be hundreds of times larger afterwards.
    """

    def __init__(self, enhancement: Enhancement, *, limits: Limits | None = None) -> None:
        if not isinstance(enhancement, Enhancement):
            raise InvalidRequest(f"An Enhancer takes an Enhancement, not a {type(enhancement).__name__}.")
        self.enhancement = enhancement
        self.scene_cuts: list[int] = []
        self._limits = limits or Limits()
        self._interpolator: FlowInterpolator | RifeInterpolator | None = None
        if enhancement.interpolation_model is not None:
            self._interpolator = RifeInterpolator(
                enhancement.interpolation_model, enhancement.interpolation_scale, enhancement.enhance_device
            )
        elif enhancement.interpolation_exp:
            self._interpolator = FlowInterpolator(enhancement.interpolation_scale)
        self._model = None
        if enhancement.upscale_model is not None:
            self._model = ModelUpscaler(
                enhancement.upscale_model, enhancement.upscale_tile, enhancement.enhance_device
            )
        self._factor = enhancement.upscale or (self._model.scale if self._model else 1)
        self._previous: Pixels | None = None
        self._size: tuple[int, int] | None = None
        self._frames_in = 0

    def output_size(self, width: int, height: int) -> tuple[int, int]:
        """The size that frames of this size come out at. Raises `LimitExceeded` if that is too large."""
        size = round(width * self._factor), round(height * self._factor)
        self._limits.check_frame_size(*size)
        if self._model:
            self._limits.check_frame_size(width * self._model.scale, height * self._model.scale)
        return size

    def filter(self, chunks: Iterable[Pixels]) -> Iterator[Pixels]:
        """Enhance a whole stream, or one array, reading it only as fast as the result is taken."""
        is_whole = getattr(chunks, "ndim", None) == 4 or not isinstance(chunks, Iterable)
        for chunk in [cast(Pixels, chunks)] if is_whole else chunks:
            yield from self.push(chunk)

    def push(self, chunk: Pixels) -> Iterator[Pixels]:
        """Give everything up to the last frame of `chunk`; nothing waits for the next one."""
        size = self._check(chunk)
        if self._interpolator is None and self._model is None and size == self._size:
            return iter([chunk])
        frames = self._interpolate(chunk)
        return (lanczos(self._model(frame) if self._model else frame, size)[None] for frame in frames)

    def _check(self, chunk: Pixels) -> tuple[int, int]:
        if not (
            isinstance(chunk, np.ndarray)
            and chunk.dtype == np.uint8
            and chunk.ndim == 4
            and chunk.shape[3] == 3
            and 0 not in chunk.shape[1:]
        ):
            found = f"{chunk.dtype} {chunk.shape}" if isinstance(chunk, np.ndarray) else type(chunk).__name__
            raise InvalidRequest(f"Enhancing takes uint8 RGB arrays of shape (T, H, W, 3), not {found}.")
        height, width = chunk.shape[1:3]
        if self._size not in (None, (width, height)):
            raise InvalidRequest(
                "A chunk is {}x{}, but the video is {}x{}.".format(width, height, *self._size or ())
            )
        size = self.output_size(width, height)
        self._size = width, height
        return size

    def _interpolate(self, chunk: Pixels) -> Iterator[Pixels]:
        if self._interpolator is None:
            yield from chunk
            return
        steps = self.enhancement.rate_multiplier
        moments = [step / steps for step in range(1, steps)]
        for frame in chunk:
            # Neither the producer, which may reuse its buffer, nor the consumer may change what is kept.
            previous, self._previous = self._previous, frame.copy()
            if previous is not None:
                cut = is_scene_cut(previous, self._previous)
                if cut:
                    self.scene_cuts.append(self._frames_in)
                if cut or np.array_equal(previous, frame):
                    yield from (previous.copy() for _ in moments)
                else:
                    yield from self._interpolator(previous, self._previous, moments)
            self._frames_in += 1
            yield frame
