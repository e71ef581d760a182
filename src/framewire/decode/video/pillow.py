"""Videos that are read as pictures: a still, a list of images, or what FFmpeg would show wrongly."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from framewire.decode.codec.track import DecodedFrames
from framewire.decode.container.demuxer import identify
from framewire.decode.context import ReadContext
from framewire.decode.images import gif, webp
from framewire.decode.images.files import as_picture, decoded_despite_flaws, read_given, read_image
from framewire.decode.images.heif import Avif
from framewire.decode.images.picture import Picture, note_repair
from framewire.decode.images.pillow import translating_errors
from framewire.decode.images.png import Png
from framewire.decode.pixels.converter import View, from_pixels
from framewire.decode.video.base import OpenedVideo
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Damage, Indices, VideoInfo
from framewire.sampling.size import Size
from framewire.sampling.timeline import Timeline
from framewire.sources.base import ByteSource

# From a frame's number to its picture in RGB, and whether that was HDR.
Frames = Callable[[int], tuple[Image.Image, bool]]


class PillowVideo(OpenedVideo):
    """`names` are those of the codec and the container."""

    def __init__(
        self,
        context: ReadContext,
        names: tuple[str, str],
        durations: Sequence[float],
        frames: Frames,
        lost: Sequence[bool] | None = None,
    ) -> None:
        if context.decoding.stream:
            raise InvalidRequest(f"stream={context.decoding.stream} is not video. The video streams are [0].")
        self._context, self._names, self._frames = context, names, frames
        ends = np.round(np.cumsum(durations), 9)
        is_lost = np.array(lost or [False] * len(ends))
        self.timeline = Timeline(np.append(0.0, ends[:-1]), float(ends[-1]), is_lost)
        self._first_number = int(is_lost.argmin())
        self._first, self._hdr = frames(self._first_number)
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
            codec=self._names[0],
            container=self._names[1],
            hdr=self._hdr,
        )

    def stream(self, wanted: Indices) -> DecodedFrames:
        for number in wanted.tolist():
            self._context.deadline.check()
            self._context.report.frames_decoded += 1
            image = self._first if number == self._first_number else self._frames(number)[0]
            yield number, from_pixels(np.asarray(image))


def from_still(context: ReadContext, source: ByteSource, kind: str) -> PillowVideo:
    return PillowVideo(context, (kind, kind), [1.0], lambda _: read_image(context, source, kind))


def from_animation(
    context: ReadContext, source: ByteSource, kind: str, most: int | None
) -> PillowVideo | None:
    """None for what FFmpeg plays as a browser does. `most` is how many of the first frames are wanted."""
    translating = partial(translating_errors, source.label, kind)
    if most is None and kind in ("png", "gif"):
        source.will_read_all()
    with translating():
        if kind == "webp":
            return _from_webp(context, source)
        if kind == "avif":
            return _from_avif(context, source)
        if kind == "png":
            png = Png(context, source)
            kind, animation = "apng", png.animation(most)
            if animation is None:
                return from_still(context, source, "png")
            if png.is_plain_video(animation):
                return None
            animation = png.animation() if most else animation
        else:
            animation = gif.with_bare_background(context, source, most) if kind == "gif" else None
    if animation is None:
        return None
    context.set_damage(source.label, animation.damage())

    def frames(number: int) -> tuple[Image.Image, bool]:
        with translating():
            return animation.frame(number)

    return PillowVideo(context, (kind, kind), animation.durations, frames, animation.lost)


def _from_webp(context: ReadContext, source: ByteSource) -> PillowVideo:
    source.will_read_all()
    durations, _, is_cut = webp.layout(context, source)
    if durations and is_cut:
        context.set_damage(
            source.label, [Damage(start=sum(durations[:-1]), end=None, reason="the file is cut short")]
        )
    image = decoded_despite_flaws(context, source, "webp")
    frames = partial(_frame_of, context, source, image, partial(as_picture, context))
    return PillowVideo(context, ("webp", "webp"), durations or [1.0], frames)


def _from_avif(context: ReadContext, source: ByteSource) -> PillowVideo | None:
    avif = Avif(context, source)
    if avif.is_plain_video() or context.decoding.stream is not None:
        return None
    source.will_read_all()
    try:
        image = avif.open()
    except UnidentifiedImageError:
        context.note_fallback(
            "any transparency and colour profile were left out, because the file is damaged"
        )
        return None
    frames = partial(_frame_of, context, source, image, avif.picture)
    return PillowVideo(context, ("av1", "mov"), avif.durations() or [1.0], frames)


def _frame_of(
    context: ReadContext,
    source: ByteSource,
    image: Image.Image,
    picture_of: Callable[[Image.Image], Picture],
    number: int,
) -> tuple[Image.Image, bool]:
    with translating_errors(source.label, str(image.format).lower()):
        # One by one, so that a long animation still meets the deadline.
        for step in range(image.tell() + 1 if number > image.tell() else 0, number + 1):
            context.deadline.check()
            image.seek(step)
            image.load()
        picture = picture_of(image)
        return picture.shown(), picture.hdr


class _Pictures(PillowVideo):
    def frames_to_decode(self, wanted: Indices) -> int:
        return len(wanted)


def from_frames(context: ReadContext, frames: Any) -> PillowVideo:
    """Only the first picture and the wanted ones are opened."""
    if isinstance(frames, Image.Image) or getattr(frames, "ndim", None) in (2, 3):
        frames = [frames]
    if not len(frames):
        raise InvalidMedia("The list of frames is empty. Give at least one.")
    if len(frames) > 1:
        note_repair(context, "the frames came with no times, so they were spaced at 1 a second")
    names = ("frames", "frames")
    return _Pictures(
        context, names, [1.0] * len(frames), lambda number: _listed(context, frames[number], number)
    )


def _listed(context: ReadContext, frame: Any, number: int) -> tuple[Image.Image, bool]:
    if not (isinstance(frame, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(frame, "read")):
        return read_given(context, frame)
    try:
        with context.open(frame) as source:
            signature = identify(source)
            if signature is None or signature.kind != "image":
                raise InvalidMedia(
                    f"There is no image in {source.label}. A list holds the pictures of one video; read "
                    "several videos one by one."
                )
            picture = read_image(context, source, signature.name)
            context.report.bytes_read += source.bytes_read
            return picture
    except InvalidMedia as exc:
        raise InvalidMedia(f"Frame {number} of the list: {exc}") from exc
