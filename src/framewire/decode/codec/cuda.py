"""One CUDA context for each GPU, which all of a process's decoders share, and copying frames back."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import av
from av.video.reformatter import Interpolation, VideoReformatter

from framewire.decode.codec.checking import INTRA, SeekFailure

# A thread that waits for the GPU sleeps, where by default it would spin.
_BLOCKING_SYNC = 4
# NVDEC's layouts, and those in which the CPU's decoders give the same samples.
_PLANAR = {
    "nv12": "yuv420p",
    "nv16": "yuv422p",
    "p010le": "yuv420p10le",
    "p012le": "yuv420p12le",
    "p210le": "yuv422p10le",
    "p212le": "yuv422p12le",
    "yuv444p10msble": "yuv444p10le",
    "yuv444p12msble": "yuv444p12le",
}
_FORKED = 'this process was forked after CUDA had started (start it with "spawn")'
# By CUDA's error codes.
_REASONS = {
    2: "the GPU has too little free memory",
    3: _FORKED,
    100: "there is no CUDA device",
    101: "there is no CUDA device of that number",
}
_contexts: dict[int, ctypes.c_void_p] = {}
_lock = threading.Lock()
_is_forked = False


class NoContext(Exception):
    """Its text says why."""


@contextmanager
def current(gpu: int) -> Iterator[None]:
    """Make the GPU's context this thread's, for FFmpeg to take. It lasts as long as the process.

    It is not torch's, in which each frame would wait for the model's kernels.
    """
    if _is_forked:
        raise NoContext(_FORKED)
    with _lock:
        if gpu not in _contexts:
            _contexts[gpu] = _new_context(gpu)
    _call("cuCtxPushCurrent_v2", _contexts[gpu])
    try:
        yield
    except (av.FFmpegError, RuntimeError, ValueError) as exc:
        raise NoContext("FFmpeg could not open the GPU") from exc
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


class Downloader:
    """Gives a GPU's frames as the CPU's decoder would, so that every later step gives the same pixels."""

    def __init__(self) -> None:
        self._reformatter, self._size = VideoReformatter(), (0, 0)

    def check(self, frame: av.VideoFrame) -> None:
        """For every frame. At a new size FFmpeg starts NVDEC anew, without the frames that it refers to."""
        size, self._size = self._size, (frame.width, frame.height)
        if size != self._size and any(size) and frame.pict_type not in INTRA:
            raise SeekFailure("its size changes between keyframes")

    def download(self, frame: av.VideoFrame) -> av.VideoFrame:
        layout = (frame.sw_format or frame.format).name
        try:
            return self._reformatter.reformat(
                frame,
                format=_PLANAR.get(layout, layout),
                src_color_range=frame.color_range,
                dst_color_range=frame.color_range,
                interpolation=Interpolation.POINT,
                threads=1,
            )
        except av.FFmpegError as exc:
            raise SeekFailure("a frame does not come back from the GPU") from exc


def _new_context(gpu: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", ctypes.byref(device), gpu)
    _call("cuCtxCreate_v2", ctypes.byref(context), _BLOCKING_SYNC, device)
    _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
    return context


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise NoContext(_REASONS.get(status, f"CUDA's {name} gave error {status}"))


@cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoContext("NVIDIA's driver is not installed") from None


def _after_fork() -> None:
    global _is_forked
    _is_forked = _is_forked or bool(_contexts) or _lock.locked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
