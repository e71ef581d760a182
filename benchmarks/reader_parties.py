"""framewire, torchcodec and decord behind one call, for `benchmarks.reader` and `benchmarks.dataloader`.

A party takes a `Request` and gives its frames as uint8 (H, W, 3) or (T, H, W, 3), in an array or a tensor,
whichever costs it less. Each imports its package on first use, so a spawned worker loads only its own.
"""

import functools
import importlib
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

import framewire as fw

SIDE = 224


class Request(NamedTuple):
    path: str
    # One frame, or a clip in one call.
    frames: int | range
    # (x, y, width, height), which is then resized to SIDE by SIDE.
    crop: tuple[int, int, int, int] | None = None


@dataclass(kw_only=True)
class Party:
    # How many files stay open. With 0, each request opens and closes its own.
    keep: int = 1
    # 0 leaves the number to the package.
    threads: int = 1
    _opened: OrderedDict = field(default_factory=OrderedDict, init=False, repr=False)

    def reader(self, path):
        if not self.keep:
            return self.open(path)
        if path not in self._opened:
            self._opened[path] = self.open(path)
            if len(self._opened) > self.keep:
                self._opened.popitem(last=False)
        self._opened.move_to_end(path)
        return self._opened[path]


def _keywords(request):
    if isinstance(request.frames, int):
        return {"indices": [request.frames]}
    sizing = {"crop": request.crop, "width": SIDE, "height": SIDE} if request.crop else {}
    return {"indices": list(request.frames), **sizing}


@dataclass(kw_only=True)
class OpenVideo(Party):
    def open(self, path):
        return fw.open_video(path, threads=self.threads or None)

    def read(self, request):
        video = self.reader(request.path)
        try:
            if isinstance(request.frames, int):
                return video[request.frames]
            return video.read(**_keywords(request)).frames
        finally:
            if not self.keep:
                video.close()


@dataclass(kw_only=True)
class LoadVideo(Party):
    cache: fw.Cache | None = None

    def read(self, request):
        threads = self.threads or None
        return fw.load_video(request.path, cache=self.cache, threads=threads, **_keywords(request)).frames


@dataclass(kw_only=True)
class Peer(Party):
    # Who crops and resizes: "torch" or "opencv" afterwards, or the "decoder" itself. Both peers fix their
    # output when they open a file, so "decoder" opens it again for each crop.
    resize: str = "torch"
    # framewire's stand-in for the package, under the same calls.
    drop_in: bool = False

    @property
    def antialiases(self):
        return self.resize != "opencv"

    def cropped(self, frames, crop):
        if crop is None:
            return frames
        x, y, width, height = crop
        frames = frames[:, y : y + height, x : x + width]
        if (width, height) == (SIDE, SIDE):
            return frames
        if self.resize == "opencv":
            import cv2

            return np.stack([cv2.resize(frame, (SIDE, SIDE)) for frame in frames.numpy()])
        # uint8 with the channels last takes torch's vectorised path.
        planes = frames.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
        resized = torch.nn.functional.interpolate(planes, (SIDE, SIDE), mode="bilinear", antialias=True)
        return resized.permute(0, 2, 3, 1)


@functools.cache
def _placed_crop():
    from torchcodec.transforms import RandomCrop

    class PlacedCrop(RandomCrop):
        """RandomCrop, at the place that every other party was given."""

        def __init__(self, x, y, width, height):
            super().__init__((height, width))
            self.spec = f"crop, {height}, {width}, {x}, {y}"

        def _make_transform_spec(self, input_dims):
            return self.spec

    return PlacedCrop


@dataclass(kw_only=True)
class Torchcodec(Peer):
    seek_mode: str = "exact"

    def open(self, path, **options):
        name = "framewire.integrations.torchcodec" if self.drop_in else "torchcodec.decoders"
        return importlib.import_module(name).VideoDecoder(
            path, dimension_order="NHWC", num_ffmpeg_threads=self.threads, seek_mode=self.seek_mode, **options
        )

    def read(self, request):
        path, frames, crop = request
        if isinstance(frames, int):
            return self.reader(path)[frames]
        span = slice(frames.start, frames[-1] + 1, frames.step)
        if self.resize != "decoder":
            return self.cropped(self.reader(path)[span], crop)
        from torchcodec.transforms import Resize

        resize = [] if crop[2:] == (SIDE, SIDE) else [Resize((SIDE, SIDE))]
        return self.open(path, transforms=[_placed_crop()(*crop), *resize])[span]


@dataclass(kw_only=True)
class Decord(Peer):
    # How a single frame is asked for: "index" or "get_batch".
    call: str = "index"
    # Known beforehand, for resize="decoder".
    size: tuple[int, int] | None = None

    def open(self, path, **options):
        decord = importlib.import_module("framewire.integrations.decord" if self.drop_in else "decord")
        # The bridge spares the copy that asnumpy makes.
        decord.bridge.set_bridge("torch")
        return decord.VideoReader(path, num_threads=self.threads, **options)

    def read(self, request):
        path, frames, crop = request
        if isinstance(frames, int):
            reader = self.reader(path)
            return reader[frames] if self.call == "index" else reader.get_batch([frames])
        if self.resize != "decoder":
            return self.cropped(self.reader(path).get_batch(list(frames)), crop)
        # decord cannot crop, so it scales the whole picture until the crop has the wanted size.
        across, down = SIDE / crop[2], SIDE / crop[3]
        width, height = round(self.size[0] * across), round(self.size[1] * down)
        x, y = min(round(crop[0] * across), width - SIDE), min(round(crop[1] * down), height - SIDE)
        whole = self.open(path, width=width, height=height).get_batch(list(frames))
        return whole[:, y : y + SIDE, x : x + SIDE]


def import_all():
    """Once, so that no forked process pays for it. Gives the versions."""
    import av
    import cv2
    import decord
    import torchcodec.decoders
    import torchcodec.transforms
    import torchvision.transforms.v2  # noqa: F401  (torchcodec imports it on first use)

    _ = fw.load_video
    # Their idle threads spin, which would count against the peers.
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    return (
        f"torchcodec {torchcodec.__version__} on FFmpeg {torchcodec.ffmpeg_major_version}, "
        f"decord {decord.__version__}, framewire on PyAV {av.__version__}"
    )
