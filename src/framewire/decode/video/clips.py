"""The clip that a read gives: its memory, the caller's own or new, and the frames that are put in it."""

import copy
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import av
import numpy as np
from numpy.typing import DTypeLike

from framewire._core.progress import Progress
from framewire.decode.context import ReadContext
from framewire.decode.options import Colors, Out
from framewire.decode.pixels.converter import FrameConverter
from framewire.decode.pixels.plain import PlainConverter
from framewire.decode.pixels.scalers import ScalerPool
from framewire.decode.video.base import OpenedVideo
from framewire.errors import InvalidRequest, LimitExceeded
from framewire.media import Clip, Indices, Pixels
from framewire.sampling.size import Rect, Size

Shape = tuple[int, int, int, int]
# A frame's number, the frame, and how many picks are left, itself included.
Pick = tuple[int, av.VideoFrame, int]


class ClipBuilder:
    """Makes clips of one size. It tells the caller's `progress` of each frame.

    One that `is_grey` only makes `batches`, of one channel, for the scan for changes.
    """

    def __init__(
        self,
        context: ReadContext,
        video: OpenedVideo,
        pool: ScalerPool,
        region: Rect | None,
        size: Size,
        fit: str,
        colors: Colors,
        is_grey: bool,
    ) -> None:
        context.limits.check_frame_size(*size)
        self._context, self._video, self._size = context, video, size
        self._converter = FrameConverter(
            video.view,
            fit,
            context.limits,
            tone_map=context.decoding.tone_map,
            region=region,
            matrix=colors.color_matrix,
            pool=pool,
        )
        self._dtype, self._is_grey = np.dtype(np.uint8 if is_grey else colors.dtype), is_grey
        self._lock = threading.Lock()
        self._plain: PlainConverter | None = None
        self._is_repeated = False

    @property
    def _progress(self) -> Progress[int] | None:
        return self._context.call.progress

    def fill(self, picks: Indices, frames: Pixels, held: Indices) -> Pixels:
        """Decode `picks` into `frames`. `held` tracks the frame in each slot, and outlasts a `Revised`."""
        slots = np.flatnonzero(held[: len(picks)] != picks)
        slots_of: dict[int, list[int]] = {}
        for slot, number in zip(slots.tolist(), picks[slots].tolist(), strict=True):
            slots_of.setdefault(number, []).append(slot)
        done = len(picks) - len(slots)

        def take(number: int, frame: av.VideoFrame) -> None:
            nonlocal done
            first, *repeats = slots_of[number]
            self._converter.convert(frame, frames[first])
            for slot in repeats:
                frames[slot] = frames[first]
            held[slots_of[number]] = number
            if self._progress:
                with self._lock:
                    done += len(slots_of[number])
                    self._progress(done, len(picks))

        if slots_of:
            with self._context.stage("decode"):
                self._video.deliver(np.array(sorted(slots_of)), take)
        return frames[: len(picks)] if len(picks) < len(frames) else frames

    def one(self, number: int) -> Pixels:
        """What `fill` gives for this frame alone, as (H, W, 3), with less work in a loop."""
        began = time.perf_counter()
        frame = self._video.frame(number)
        try:
            picture = self._plain.convert(frame) if self._plain else None
        except av.FFmpegError:
            # The long way says what is wrong.
            picture = None
        if picture is None:
            self._converter.convert(frame, picture := self.allocate(1, None)[0])
            # A read of one frame is often the only one.
            if self._is_repeated and self._dtype == np.uint8 and self._size == (frame.width, frame.height):
                self._plain = self._converter.plain_for(frame, self._size)
            self._is_repeated = True
        seconds = self._context.report.stage_seconds
        seconds["decode"] = seconds.get("decode", 0.0) + time.perf_counter() - began
        if progress := self._context.call.progress:
            progress(1, 1)
        return picture

    def release(self) -> None:
        self._plain = None

    def batches(self, picks: Iterator[Pick], batch_size: int, done_before: int) -> Iterator[Clip]:
        numbers: list[int] = []
        convert = self._converter.convert_to_grey if self._is_grey else self._converter.convert
        for done, (number, frame, left) in enumerate(picks, done_before + 1):
            if not numbers:
                frames = self.allocate(min(batch_size, left), None)
            with self._context.stage("decode"):
                convert(frame, frames[len(numbers)])
            numbers.append(number)
            if self._progress:
                self._progress(done, done + left - 1)
            if len(numbers) == len(frames):
                yield with_own_report(self.clip(frames, np.array(numbers)))
                numbers = []
        if numbers:
            yield with_own_report(self.clip(frames[: len(numbers)], np.array(numbers)))

    def clip(self, frames: Pixels, picks: Indices) -> Clip:
        times, info = self._video.timeline.times[picks], self._video.info()
        return Clip(frames=frames, timestamps=times, indices=picks, info=info, report=self._context.report)

    def allocate(self, count: int, out: Out) -> Pixels:
        shape = (count, self._size.height, self._size.width, 1 if self._is_grey else 3)
        self._context.limits.check_output_frames(count)
        self._context.limits.check_output_bytes(math.prod(shape) * self._dtype.itemsize)
        if out is not None:
            return as_frames(out(shape) if callable(out) else out, shape, self._dtype)
        try:
            return np.empty(shape, self._dtype)
        except MemoryError as exc:
            raise LimitExceeded(f"There is no memory for frames of shape {shape}. Ask for less.") from exc


def with_own_report(batch: Clip) -> Clip:
    """Later batches go on adding to the call's report, so each keeps a copy."""
    return replace(batch, report=copy.deepcopy(batch.report))


def as_frames(out: Any, shape: Shape, dtype: DTypeLike = np.uint8) -> Pixels:
    """The start of a caller's array, tensor or buffer, as frames of this shape."""
    dtype = np.dtype(dtype)
    wanted = f"out must be writable, C-contiguous {dtype} in main memory, of shape {shape}"
    try:
        is_array = isinstance(out, np.ndarray)
        array = out if is_array else np.asarray(out.numpy() if hasattr(out, "numpy") else memoryview(out))
    except (TypeError, RuntimeError) as exc:
        raise InvalidRequest(f"{wanted}, not this {type(out).__name__}.") from exc
    size = math.prod(shape)
    if array.dtype == np.uint8 and array.ndim == 1 and array.flags.c_contiguous and dtype != np.uint8:
        # A buffer has only bytes.
        array = array[: len(array) // dtype.itemsize * dtype.itemsize].view(dtype)
    fits = array.size >= size and (array.ndim == 1 or array.shape[1:] == shape[1:])
    if not (fits and array.dtype == dtype and array.flags.c_contiguous and array.flags.writeable):
        flaw = "strided " * (not array.flags.c_contiguous) + "read-only " * (not array.flags.writeable)
        raise InvalidRequest(
            f"{wanted}, or with room for more frames. It is {flaw}{array.dtype} of shape {array.shape}."
        )
    frames: Pixels = array if array.shape == shape else array.reshape(-1)[:size].reshape(shape)
    return frames
