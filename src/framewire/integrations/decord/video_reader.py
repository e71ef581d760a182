"""decord's `VideoReader`: a reader of ours, and the position that `next` reads from."""

import numbers
import operator
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framewire.decode.reuse.reader import open_video, with_opened
from framewire.decode.video.base import OpenedVideo
from framewire.errors import FrameNotFound, FramewireError
from framewire.integrations.as_stored import AS_STORED, stored_size
from framewire.integrations.decord._ffi.base import DECORDError, DECORDLimitReachedError, FailedCheck
from framewire.integrations.decord.bridge import hand_over
from framewire.integrations.decord.ndarray import CPU, GPU, DECORDContext, cpu
from framewire.integrations.notes import NoteLog
from framewire.media import Indices
from framewire.sources.opening import Source

_CPU = cpu(0)


class VideoReader:
    """An open video that is indexed like a list of frames, each uint8 RGB (H, W, 3).

    `uri` is a path, a URL, bytes or a file object. A `width` or `height` below 1 leaves that side as it is
    stored, and a `num_threads` below 1 takes a fair share of the CPUs. `fault_tol` is the number of frames,
    or below 1 their share, for which an intact one may stand in; if it is negative, any number may.
    """

    def __init__(
        self,
        uri: Source,
        ctx: DECORDContext = _CPU,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        # The real decord's will do, for a program that has moved only this class.
        if getattr(ctx, "device_type", None) not in (CPU, GPU):
            raise FailedCheck(f"ctx must come from cpu() or gpu(), not be {ctx!r}.")
        self._device = f"cuda:{ctx.device_id}" if ctx.device_type == GPU else "cpu"
        # The caller may close the file straight away.
        source = uri.read() if hasattr(uri, "read") else uri  # type: ignore[call-arg]
        try:
            self._open(source, _count("width", width), _count("height", height), num_threads)
        except FramewireError as exc:
            raise DECORDError(f"Error reading the video. {exc}") from exc
        self._position = 0
        self._fault_tol = float(fault_tol) * (len(self) if 0 < float(fault_tol) < 1 else 1)
        self._lost: set[int] = set()
        self._notes = NoteLog()

    def _open(self, source: Source, width: int | None, height: int | None, num_threads: int) -> None:
        keywords = AS_STORED | {"device": self._device, "threads": _count("num_threads", num_threads)}
        if width and height:
            keywords.update({"width": width, "height": height})
        self._video = open_video(source, **keywords)
        stored, shown = with_opened(self._video, lambda video: (stored_size(video), video.view.size))
        size = (width or stored.width, height or stored.height)
        if not (width and height) and size != shown:
            self._video.close()
            self._open(source, *size, num_threads)

    def __len__(self) -> int:
        try:
            return len(self._video)
        except FramewireError as exc:
            raise DECORDError(str(exc)) from exc

    # These two are private in decord too, but programs read them.
    @cached_property
    def _num_frame(self) -> int:
        return len(self._video)

    @cached_property
    def _frame_pts(self) -> NDArray[np.float32]:
        return VideoReader.get_frame_timestamp(self, slice(None))

    def __getitem__(self, idx: SupportsIndex | slice) -> Any:
        if isinstance(idx, slice):
            return self.get_batch(range(*idx.indices(len(self))))
        index = _whole("An index", idx)
        frame = self._read(index)
        self._position = index + 1 if index >= 0 else index + 1 + len(self)
        return frame

    def next(self) -> Any:
        """The frame after the last one that was read, or the one that was sought."""
        try:
            frame = self._read(self._position)
        except IndexError:
            raise StopIteration from None
        self._position += 1
        return frame

    def get_batch(self, indices: ArrayLike) -> Any:
        """These frames as (T, H, W, 3), in this order. Fractions are cut off; -1 is the last frame."""
        wanted = self._checked(indices).ravel()
        frames = self._read(wanted)
        if len(wanted):
            # decord copies a frame that is asked for again, and does not go back to it.
            self._position = next(reversed(dict.fromkeys(wanted.tolist()))) + 1
        return frames

    def seek(self, pos: SupportsIndex) -> None:
        """The same as `seek_accurate`, which costs nothing until a frame is read."""
        self._go_to(pos)

    def seek_accurate(self, pos: SupportsIndex) -> None:
        """Have `next` give this frame."""
        self._go_to(pos)

    def skip_frames(self, num: SupportsIndex = 1) -> None:
        """Have `next` leave out so many frames."""
        if (count := _whole("num", num)) < 1:
            raise FailedCheck(f"num must be at least 1, not {count}.")
        self._position += count

    def get_avg_fps(self) -> float:
        """Frames a second, over the whole video."""
        return with_opened(self._video, _average_rate)

    def get_key_indices(self) -> list[int]:
        """The indices of the keyframes."""
        return list(self._video.keyframes.tolist())

    def get_frame_timestamp(self, idx: ArrayLike | slice) -> NDArray[np.float32]:
        """When each of these frames appears and leaves, in seconds: an array with a last axis of 2."""
        wanted = self._checked(range(*idx.indices(len(self))) if isinstance(idx, slice) else idx)
        timeline = with_opened(self._video, lambda video: video.timeline)
        times, last = timeline.times, len(timeline) - 1
        ends = np.where(wanted < last, times[np.minimum(wanted + 1, last)], timeline.duration)
        return np.stack((times[wanted], ends), axis=-1).astype(np.float32)

    def _go_to(self, pos: SupportsIndex) -> None:
        if not 0 <= (position := _whole("pos", pos)) < len(self):
            raise FailedCheck(f"Cannot seek to {position}: the frames are 0 to {len(self) - 1}.")
        self._position = position

    def _checked(self, indices: ArrayLike) -> Indices:
        # A tensor's own conversion makes numpy 2 warn.
        wanted = np.array(indices.tolist() if hasattr(indices, "tolist") else indices, np.int64)
        count = len(self)
        if len(outside := wanted[(wanted < -count) | (wanted >= count)]):
            raise FrameNotFound(f"Out of bound indices: {outside}. The frames are 0 to {count - 1}.")
        return np.asarray(wanted % count)

    def _read(self, key: int | Indices) -> Any:
        try:
            frames = self._video[key]
        except FrameNotFound:
            raise
        except FramewireError as exc:
            raise DECORDError(str(exc)) from exc
        self._notes.after_indexing(report := self._video.report)
        if self._fault_tol >= 0 and report.damage:
            self._count_lost(np.atleast_1d(key))
        return hand_over(frames, self._device)

    def _count_lost(self, wanted: Indices) -> None:
        lost = with_opened(self._video, lambda video: video.timeline.lost)
        wanted = wanted % len(lost)
        self._lost.update(wanted[lost[wanted]].tolist())
        if len(self._lost) > self._fault_tol and lost[wanted].any():
            raise DECORDLimitReachedError(
                f"{len(self._lost)} of the frames read so far are damaged, and fault_tol allows "
                f"{int(self._fault_tol)}. Skip this video, or raise fault_tol."
            )


def _whole(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, numbers.Real):
            raise DECORDError(f"{name} must be an integer, not {value!r}.") from None
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}.") from None


def _count(name: str, value: Any) -> int | None:
    """decord's way to leave a number unset is to give one below 1."""
    number = _whole(name, value)
    return number if number > 0 else None


def _average_rate(video: OpenedVideo) -> float:
    """The container's, as in decord, unless the frames belie it: programs take len / rate for the length."""
    stated, timeline = video.header and video.header.average_rate, video.timeline
    # Muxers differ on how long the last frame lasts, and on whether the delay of B-frames counts.
    if stated and abs(len(timeline) - float(stated) * timeline.duration) <= 2:
        return float(stated)
    return video.info().fps
