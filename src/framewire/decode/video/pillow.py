"""Videos that FFmpeg does not decode: an animated WebP, a still image, or the caller's own frames."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from framewire.decode.codec.track import DecodedFrames
from framewire.decode.context import ReadContext
from framewire.decode.pixels.converter import View, from_pixels
from framewire.decode.pixels.images import open_image, translating_errors, upright_rgb
from framewire.decode.video.base import OpenedVideo
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Damage, Indices, VideoInfo
from framewire.sampling.size import Size
from framewire.sampling.timeline import Timeline
from framewire.sources.base import ByteSource

# Browsers show a frame that asks for 10 ms or less for 100 ms.
_SHORTEST_MS, _DEFAULT_MS = 10, 100
_CHANNELS = ((), (1,), (3,), (4,))


class PillowVideo(OpenedVideo):
    """`picture` gives a frame by its number, and is asked in ascending order."""

    def __init__(
        self, context: ReadContext, codec: str, durations: list[float], picture: Callable[[int], Image.Image]
    ) -> None:
        if context.decoding.stream:
            raise InvalidRequest(f"stream={context.decoding.stream} is not video. The video streams are [0].")
        self._context, self._codec, self._picture = context, codec, picture
        ends = np.round(np.cumsum(durations), 9)
        self.timeline = Timeline(np.append(0.0, ends[:-1]), float(ends[-1]), np.zeros(len(ends), np.bool_))
        self._first = picture(0)
        self.view = View(Size(*self._first.size))

    def info(self) -> VideoInfo:
        count, duration = len(self.timeline), self.timeline.duration
        width, height = self.view.size
        return VideoInfo(
            width=width,
            height=height,
            num_frames=count,
            duration=duration,
            fps=count / duration,
            codec=self._codec,
            container=self._codec,
        )

    def stream(self, wanted: Indices) -> DecodedFrames:
        for number in wanted.tolist():
            self._context.deadline.check()
            self._context.report.frames_decoded += 1
            yield number, from_pixels(np.asarray(self._picture(number) if number else self._first))


def from_image_file(context: ReadContext, source: ByteSource, kind: str) -> PillowVideo:
    durations = [1.0]
    if kind == "webp":
        source, durations = _webp_animation(context, source)
    image = open_image(source, kind, context.limits)

    def picture(number: int) -> Image.Image:
        with translating_errors(source.label, kind):
            # One by one, so that a long animation still meets the deadline.
            for step in range(min(image.tell() + 1, number), number + 1) if len(durations) > 1 else ():
                context.deadline.check()
                image.seek(step)
                image.load()
            return upright_rgb(image)

    return PillowVideo(context, kind, durations, picture)


def from_frames(context: ReadContext, frames: Any) -> PillowVideo:
    if isinstance(frames, Image.Image) or getattr(frames, "ndim", None) in (2, 3):
        frames = [frames]
    if not len(frames):
        raise InvalidMedia("The list of frames is empty. Give at least one.")
    if len(frames) > 1:
        context.report.repairs.append("the frames came with no times, so they were spaced at 1 a second")
    return PillowVideo(
        context, "frames", [1.0] * len(frames), lambda number: given_picture(context, frames[number])
    )


def given_picture(context: ReadContext, frame: Any) -> Image.Image:
    """A PIL image or a uint8 array as upright RGB."""
    if not isinstance(frame, Image.Image):
        on_cpu = frame.cpu() if hasattr(frame, "ndim") and hasattr(frame, "cpu") else frame
        pixels = np.asarray(on_cpu) if hasattr(frame, "ndim") else None
        if pixels is None or pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in _CHANNELS:
            found = type(frame).__name__ if pixels is None else f"{pixels.dtype} of shape {pixels.shape}"
            raise InvalidRequest(f"A frame is a PIL image or a uint8 array of shape (H, W, 3), not {found}.")
        frame = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    if 0 in frame.size:
        raise InvalidMedia(f"A frame of {frame.width}x{frame.height} has no pixels.")
    context.limits.check_frame_size(*frame.size)
    with translating_errors("the frame", "PIL"):
        return upright_rgb(frame)


def _chunks(source: ByteSource) -> Iterator[tuple[bytes, int, int]]:
    """Each whole chunk of a RIFF file: its type, and where its content starts and stops."""
    at = 12
    while at + 8 <= source.size:
        header = source.read_at(at, 8)
        size = int.from_bytes(header[4:], "little")
        if at + 8 + size > source.size:
            return
        yield header[:4], at + 8, at + 8 + size + size % 2
        at += 8 + size + size % 2


def _webp_animation(context: ReadContext, source: ByteSource) -> tuple[ByteSource, list[float]]:
    """A source that Pillow will open, and the frames' durations, which it tells only by decoding."""
    source.will_read_all()
    durations, whole = [], 0
    for kind, start, stop in _chunks(source):
        context.deadline.check()
        if kind == b"ANMF":
            milliseconds = int.from_bytes(source.read_at(start + 12, 3), "little")
            durations.append((milliseconds if milliseconds > _SHORTEST_MS else _DEFAULT_MS) / 1000)
            whole = stop
    if durations and int.from_bytes(source.read_at(4, 4), "little") + 8 > source.size:
        context.set_damage(
            source.label, [Damage(start=sum(durations[:-1]), end=None, reason="the file is cut short")]
        )
        source = context.open(b"RIFF" + (whole - 8).to_bytes(4, "little") + source.read_at(8, whole - 8))
    return source, durations or [1.0]
