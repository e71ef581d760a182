"""The decoder: torchcodec's ways to name frames, turned into indices, and arrays turned into tensors."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from numbers import Integral
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar

import av
import numpy as np
from numpy.typing import NDArray

from framewire import errors
from framewire.decode.reuse.reader import open_video, with_opened
from framewire.decode.video.base import OpenedVideo
from framewire.integrations.as_stored import AS_STORED
from framewire.integrations.torchcodec import arguments
from framewire.integrations.torchcodec.clock import StreamClock, clock_of
from framewire.integrations.torchcodec.errors import InvalidRequest, WrongType, as_runtime_error
from framewire.integrations.torchcodec.frames import Frame, FrameBatch, load_torch
from framewire.integrations.torchcodec.metadata import VideoStreamMetadata, metadata_of
from framewire.integrations.torchcodec.pictures import Pictures
from framewire.integrations.unsupported import MissingClass
from framewire.media import Indices, Seconds
from framewire.sampling.size import Size

if TYPE_CHECKING:
    import torch

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class CpuFallbackStatus:
    """True where a GPU was asked for, since frames are decoded on the CPU and then copied to it."""

    wants_gpu: bool
    status_known: bool = True

    def __bool__(self) -> bool:
        return self.wants_gpu

    def __str__(self) -> str:
        return "Decoded on the CPU" + ", then copied to the GPU" * self.wants_gpu


@contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    """Changes nothing, since frames are decoded on the CPU. `cpu_fallback` tells that."""
    arguments.check_choice("backend", backend.lower(), ("nvdec", "ffmpeg", "beta"))
    yield


class AudioDecoder(MissingClass):
    _instead = "framewire.load_audio"


def _reads(
    method: Callable[Concatenate["VideoDecoder", P], T],
) -> Callable[Concatenate["VideoDecoder", P], T]:
    """Gives errors torchcodec's types, and chooses the frames again if the reader found other ones."""

    @wraps(method)
    def read(self: "VideoDecoder", /, *args: P.args, **keywords: P.kwargs) -> T:
        try:
            try:
                result = method(self, *args, **keywords)
            except errors.InvalidRequest:
                if not self._follow_reader():
                    raise
            else:
                if not self._follow_reader():
                    return result
            return method(self, *args, **keywords)
        except errors.FramewireError as exc:
            raise as_runtime_error(exc) from exc.__cause__

    return read


class VideoDecoder:
    """torchcodec's `VideoDecoder`. It can be pickled, survives a fork, and may be shared by threads.

    `len(decoder)` counts the frames, `decoder[i]` and `decoder[a:b:c]` give tensors, and `metadata` describes
    the stream. Times are on the stream's own clock, from `metadata.begin_stream_seconds` on.
    """

    metadata: VideoStreamMetadata
    stream_index: int

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        dimension_order: Literal["NCHW", "NHWC"] = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: "str | torch.device | None" = None,
        seek_mode: Literal["exact", "approximate"] = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: "torch.dtype | Literal['auto'] | None" = None,
        custom_frame_mappings: Any = None,
    ) -> None:
        """`source` is a path, a URL, bytes, a uint8 tensor of bytes, or an object with `read` and `seek`.

        Keyword Args:
            stream_index: The stream, by its number in the file. Default: the best one.
            dimension_order: The order of a batch's dimensions. Memory is channels-last either way.
            num_ffmpeg_threads: The most threads to use, or 0 for a fair share of the usable CPUs.
            device: Where the tensors are put. Default: torch's default device. Decoding is on the CPU.
            seek_mode: Either is exact.
            transforms: Resize, CenterCrop and RandomCrop, in order: ours, torchcodec's or torchvision's.
            output_dtype: torch.uint8 (the default), torch.float32 from 0 to 1, or "auto" to go by the depth.
            custom_frame_mappings: ffprobe's JSON of the frames. It is only checked against the count.
        """
        torch = load_torch()
        arguments.check_choice("seek_mode", seek_mode, ("exact", "approximate"))
        arguments.check_choice("dimension_order", dimension_order, ("NCHW", "NHWC"))
        if output_dtype is not None:
            arguments.check_choice("output_dtype", output_dtype, (torch.uint8, torch.float32, "auto"))
        if custom_frame_mappings is not None and seek_mode == "approximate":
            raise InvalidRequest('custom_frame_mappings cannot go with seek_mode="approximate". Drop one.')
        listed = (
            None if custom_frame_mappings is None else arguments.frames_in_mappings(custom_frame_mappings)
        )
        self._channels_first, self._gpu = dimension_order == "NCHW", arguments.as_gpu(device)
        source, threads = arguments.as_source(source), arguments.as_threads(num_ffmpeg_threads)
        self._transforms, self._dtype = list(transforms or ()), output_dtype
        try:
            with ExitStack() as stack:
                keywords = AS_STORED | {"stream": stream_index, "threads": threads}
                self._reader = open_video(source, **keywords)
                stack.enter_context(self._reader)
                self._describe()
                arguments.check_listed(listed, self._num_frames)
                self._pictures = self._plan_pictures()
                stack.pop_all()
        except errors.FramewireError as exc:
            raise as_runtime_error(exc) from exc.__cause__

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The file may have changed since, and the new reader cannot tell.
        vars(self).update(state, _is_unchecked=True)

    def _describe(self) -> None:
        def facts(video: OpenedVideo) -> tuple[Seconds, StreamClock, VideoStreamMetadata]:
            clock = clock_of(video)
            return video.timeline.times, clock, metadata_of(video, clock)

        self._times, self._clock, self.metadata = with_opened(self._reader, facts)
        # Programs read `_num_frames`, though it is private in torchcodec too.
        self.stream_index, self._num_frames = self.metadata.stream_index, len(self._clock)
        self._is_unchecked = False

    def _plan_pictures(self) -> Pictures:
        is_deep = av.VideoFormat(self.metadata.pixel_format or "rgb24").components[0].bits > 8
        is_float = is_deep if self._dtype == "auto" else self._dtype == load_torch().float32
        return Pictures(self._reader, self._size(), self._transforms, is_float=is_float, is_deep=is_deep)

    def _size(self) -> Size:
        return Size(self.metadata.width, self.metadata.height)

    def _follow_reader(self) -> bool:
        """Whether the frames have changed, because the file was replaced or its index proved wrong."""
        report = self._reader.report
        if not (report.repairs or report.fallback or self._is_unchecked):
            return False
        if with_opened(self._reader, lambda video: video.timeline.times is self._times):
            return False
        starts, size = self._clock.starts, self._size()
        self._describe()
        if self._size() != size:
            self._pictures = self._plan_pictures()
        return self._size() != size or not np.array_equal(self._clock.starts, starts)

    def __len__(self) -> int:
        return self._num_frames

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        """True if `device` is a GPU, because the frames are still decoded on the CPU."""
        return CpuFallbackStatus(self._gpu is not None)

    @_reads
    def __getitem__(self, key: int | slice) -> "torch.Tensor":
        if isinstance(key, slice):
            return self._tensor(self._pictures.read(self._range(key))[0])
        if type(key) is not int and not isinstance(key, Integral):
            raise WrongType(
                f"A decoder takes an int or a slice, not {type(key).__name__}. Use get_frames_at."
            )
        return self._tensor(self._pictures.read_one(arguments.as_index(key, self._num_frames))[0])

    @_reads
    def get_frame_at(self, index: int) -> Frame:
        """The frame at an index, which may count from the end."""
        return self._frame(arguments.as_index(index, self._num_frames))

    @_reads
    def get_frames_at(self, indices: "torch.Tensor | Sequence[int] | NDArray[Any]") -> FrameBatch:
        """The frames at these indices, in any order and with repeats."""
        return self._batch(arguments.as_indices(indices, self._num_frames))

    @_reads
    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """The frames of `decoder[start:stop:step]`, with their times."""
        return self._batch(self._range(slice(start, stop, step)))

    @_reads
    def get_frame_played_at(self, seconds: float) -> Frame:
        """The frame on screen at this time."""
        if not self._clock.begin <= seconds < self._clock.end:
            raise errors.FrameNotFound(self._not_played(seconds))
        return self._frame(int(self._clock.on_screen(float(seconds))))

    @_reads
    def get_frames_played_at(self, seconds: "torch.Tensor | Sequence[float] | NDArray[Any]") -> FrameBatch:
        """The frames on screen at these times."""
        times = arguments.as_seconds(seconds)
        if (outside := times[~((times >= self._clock.begin) & (times < self._clock.end))]).size:
            raise InvalidRequest(self._not_played(outside[0]))
        return self._batch(self._clock.on_screen(times))

    @_reads
    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """The frames on screen from the start to before the stop.

        With `fps`, there is one for each tick of that rate, and it has the tick's time and duration.
        """
        clock = self._clock
        if not clock.begin <= start_seconds < clock.end:
            raise InvalidRequest(self._not_played(start_seconds))
        if not start_seconds <= stop_seconds <= clock.end:
            raise InvalidRequest(
                f"stop_seconds must be from {start_seconds} to {clock.end}, not {stop_seconds}."
            )
        start, stop = float(start_seconds), float(stop_seconds)
        if start == stop:
            return self._batch(np.arange(0))
        if fps is None:
            return self._batch(clock.shown_between(start, stop))
        if not 0 < fps * (stop - start) < 2**31:
            raise InvalidRequest(f"fps must be above 0, and give fewer than 2**31 frames, not {fps}.")
        gap, torch = 1 / float(fps), load_torch()
        # A half is rounded up, unlike in Python's round().
        ticks = start + np.arange(math.floor((stop - start) * float(fps) + 0.5)) * gap
        data = self._tensor(self._pictures.read(clock.on_screen(ticks))[0])
        return FrameBatch(data, torch.from_numpy(ticks), torch.from_numpy(np.full(len(ticks), gap)))

    @_reads
    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        """Every frame, or with `fps` one for each tick of that rate."""
        if fps is None:
            return self._batch(np.arange(self._num_frames))
        return self.get_frames_played_in_range(self._clock.begin, self._clock.end, fps)

    def _get_key_frame_indices(self) -> "torch.Tensor":
        """Private in torchcodec too, but programs call it."""
        return load_torch().from_numpy(self._reader.keyframes.astype(np.int64))

    def _not_played(self, seconds: float) -> str:
        clock = self._clock
        return (
            f"There is no frame at {seconds} s: the stream runs from {clock.begin} to before {clock.end} s."
        )

    def _range(self, key: slice) -> Indices:
        start, stop, step = key.indices(self._num_frames)
        if step < 0 or start - stop >= step:
            raise InvalidRequest(f"The range {start}:{stop}:{step} runs backwards. Use get_frames_at.")
        return np.arange(start, stop, step)

    def _frame(self, index: int) -> Frame:
        picture, shown = self._pictures.read_one(index)
        return Frame(self._tensor(picture), self._clock.starts[shown], self._clock.durations[shown])

    def _batch(self, indices: Indices) -> FrameBatch:
        (pictures, shown), as_tensor = self._pictures.read(indices), load_torch().from_numpy
        clock = self._clock
        return FrameBatch(
            self._tensor(pictures), as_tensor(clock.starts[shown]), as_tensor(clock.durations[shown])
        )

    def _tensor(self, pictures: NDArray[Any]) -> "torch.Tensor":
        if self._channels_first:
            pictures = pictures.transpose((2, 0, 1) if pictures.ndim == 3 else (0, 3, 1, 2))
        tensor = load_torch().from_numpy(pictures)
        if self._gpu is not None:
            tensor = tensor.to(self._gpu)
        return tensor.float().div_(np.iinfo(pictures.dtype).max) if self._pictures.is_float else tensor


# Its first name, which torchcodec keeps.
SimpleVideoDecoder = VideoDecoder
