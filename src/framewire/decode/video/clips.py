"""From an opened video and a choice of frames to clips."""

import copy
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any

import av
import numpy as np

from framewire.decode.context import ReadContext
from framewire.decode.options import Out
from framewire.decode.pixels.converter import FrameConverter
from framewire.decode.video.base import Revised, Video
from framewire.errors import InvalidRequest, LimitExceeded
from framewire.media import Clip, Indices, Pixels
from framewire.sampling.size import Size

Shape = tuple[int, int, int, int]

Choose = Callable[[], Indices]


class ClipReader:
    def __init__(self, context: ReadContext, video: Video, size: Size, fit: str) -> None:
        context.limits.check_frame_size(*size)
        self._context, self._video, self._size = context, video, size
        self._converter = FrameConverter(video.view, fit, context.limits, tone_map=context.decoding.tone_map)
        self._lock = threading.Lock()

    def read(self, choose: Choose, out: Out = None) -> Clip:
        """The frames that `choose` gives. It is asked again whenever decoding changes the timeline."""
        frames: Pixels | None = None
        while True:
            picks = choose()
            if frames is None or len(picks) > len(frames):
                frames, painted = self._allocate(len(picks), out), np.full(len(picks), -1)
            slots = np.flatnonzero(painted[: len(picks)] != picks)
            try:
                if len(slots):
                    with self._context.stage("decode"):
                        self._paint(picks, slots, frames, painted)
                return self._clip(frames[: len(picks)] if len(picks) < len(frames) else frames, picks)
            except Revised as revision:
                if revision.renumbered:
                    painted[:] = -1

    def _paint(self, picks: Indices, slots: Indices, frames: Pixels, painted: Indices) -> None:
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
            painted[slots_of[number]] = number
            if self._context.progress:
                with self._lock:
                    done += len(slots_of[number])
                    self._context.progress(done, len(picks))

        self._video.deliver(np.array(sorted(slots_of)), take)

    def batches(self, choose: Choose, batch_size: int) -> Generator[Clip, None, None]:
        """The same frames, so many at a time. Decoding goes on where the last batch stopped."""
        self._video.settle()
        picks = choose()
        if (np.diff(picks) < 0).any():
            for at in range(0, len(picks), batch_size):
                yield self._hand_over(self.read(lambda: choose()[at : at + batch_size]))  # noqa: B023
            return
        numbers: list[int] = []
        for done, (number, frame, left) in enumerate(self._in_order(choose), 1):
            if not numbers:
                frames = self._allocate(min(batch_size, left), None)
            with self._context.stage("decode"):
                self._converter.convert(frame, frames[len(numbers)])
            numbers.append(number)
            if self._context.progress:
                self._context.progress(done, done + left - 1)
            if len(numbers) == len(frames):
                yield self._hand_over(self._clip(frames, np.array(numbers)))
                numbers = []
        if numbers:
            yield self._hand_over(self._clip(frames[: len(numbers)], np.array(numbers)))

    def _in_order(self, choose: Choose) -> Generator[tuple[int, av.VideoFrame, int], None, None]:
        """Each pick with its frame, and the number of picks that are left, itself included."""
        reached, given = -1, 0
        while True:
            self._video.settle()
            picks = choose()
            # Damage can make the last frame that was given stand in for later picks too.
            picks = np.concatenate((picks[picks == reached][given:], picks[picks > reached]))
            wanted, counts = np.unique(picks, return_counts=True)
            if not len(wanted):
                return
            left = int(counts.sum())
            with suppress(Revised), closing(self._video.stream(wanted)) as frames:
                while True:
                    with self._context.stage("decode"):
                        item = next(frames, None)
                    if item is None:
                        return
                    number, frame = item
                    reached, given = number, given if number == reached else 0
                    for _ in range(counts[np.searchsorted(wanted, number)]):
                        yield number, frame, left
                        left, given = left - 1, given + 1

    def _hand_over(self, clip: Clip) -> Clip:
        """A batch keeps the report as it is now."""
        report = copy.deepcopy(clip.report)
        return Clip(
            frames=clip.frames,
            timestamps=clip.timestamps,
            indices=clip.indices,
            info=clip.info,
            report=report,
        )

    def _clip(self, frames: Pixels, picks: Indices) -> Clip:
        times = self._video.timeline.times[picks]
        return Clip(
            frames=frames,
            timestamps=times,
            indices=picks,
            info=self._video.info(),
            report=self._context.report,
        )

    def _allocate(self, count: int, out: Out) -> Pixels:
        shape = (count, self._size.height, self._size.width, 3)
        self._context.limits.check_output_frames(count)
        self._context.limits.check_output_bytes(count * self._size.height * self._size.width * 3)
        if out is not None:
            return as_frames(out(shape) if callable(out) else out, shape)
        try:
            return np.empty(shape, np.uint8)
        except MemoryError as exc:
            raise LimitExceeded(f"There is no memory for frames of shape {shape}. Ask for less.") from exc


def as_frames(out: Any, shape: Shape) -> Pixels:
    """The start of a caller's array, tensor or buffer, as frames of this shape."""
    wanted = f"out must be writable, C-contiguous uint8 in main memory, of shape {shape}"
    try:
        array = (
            out
            if isinstance(out, np.ndarray)
            else np.asarray(out.numpy() if hasattr(out, "numpy") else memoryview(out))
        )
    except (TypeError, RuntimeError) as exc:
        raise InvalidRequest(f"{wanted}, not this {type(out).__name__}.") from exc
    size = int(np.prod(shape))
    fits = array.size >= size and (array.ndim == 1 or array.shape[1:] == shape[1:])
    if not (fits and array.dtype == np.uint8 and array.flags.c_contiguous and array.flags.writeable):
        flaw = "strided " * (not array.flags.c_contiguous) + "read-only " * (not array.flags.writeable)
        raise InvalidRequest(
            f"{wanted}, or with room for more frames. It is {flaw}{array.dtype} of shape {array.shape}."
        )
    frames: Pixels = array if array.shape == shape else array.reshape(-1)[:size].reshape(shape)
    return frames
