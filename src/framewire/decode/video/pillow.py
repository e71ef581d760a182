"""Videos that are read as pictures: stills, or what FFmpeg would show wrongly."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image, UnidentifiedImageError

from framewire._core import pyav
from framewire.decode.codec.track import DecodedFrames
from framewire.decode.context import ReadContext
from framewire.decode.images import gif, webp
from framewire.decode.images.files import as_picture, decoded_despite_flaws, read_image
from framewire.decode.images.heif import Avif
from framewire.decode.images.picture import Picture, Still, as_still, note_repair
from framewire.decode.images.pillow import translating_errors
from framewire.decode.images.png import Png
from framewire.decode.images.runs import pictures_in
from framewire.decode.pixels.converter import View
from framewire.decode.pixels.scalers import from_pixels
from framewire.decode.video.base import OpenedVideo
from framewire.errors import InvalidRequest
from framewire.media import Damage, Indices, VideoInfo
from framewire.sampling.size import Size
from framewire.sampling.timeline import Timeline
from framewire.sources.base import ByteSource
from framewire.sources.local import MemorySource

# From a frame's number to its picture, in any order.
Frames = Callable[[int], Still]
# What FFmpeg takes for pictures that follow each other, as in Motion JPEG.
_RATE = 25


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
        # An AVIF's decoder has threads, and lives between the batches of an iterator.
        self._fork_guard = pyav.LeakedAfterFork(frames)
        ends = np.round(np.cumsum(durations), 9)
        is_lost = np.array(lost or [False] * len(ends))
        self.timeline = Timeline(np.append(0.0, ends[:-1]), float(ends[-1]), is_lost)
        self._kept: dict[object, Still] = {}
        first = self._still(int(is_lost.argmin()))
        self._hdr, self._stored, self._rotation = first.hdr, Size(*first.stored_size), first.rotation
        self.view = View(Size(first.pixels.shape[1], first.pixels.shape[0]))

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
            stored_width=self._stored.width,
            stored_height=self._stored.height,
            rotation=self._rotation,
        )

    def stream(self, wanted: Indices) -> DecodedFrames:
        for number in wanted.tolist():
            self._context.deadline.check()
            self._context.report.frames_decoded += 1
            yield number, from_pixels(self._still(number).pixels)

    def _still(self, number: int) -> Still:
        """The latest is kept, since to show it again an animation would have to start from its beginning."""
        key = number, self._context.decoding.tone_map, self._context.colors.dtype
        if key not in self._kept:
            self._kept = {key: self._frames(number)}
        return self._kept[key]

    def release(self) -> None:
        self._kept = {}

    def close(self) -> None:
        self.release()
        # A kept error holds this object.
        for name in ("_frames", "_fork_guard"):
            vars(self).pop(name, None)


class Pictures(PillowVideo):
    """Each frame is decoded by itself."""

    def frames_to_decode(self, wanted: Indices) -> int:
        return len(wanted)


def from_stills(context: ReadContext, source: ByteSource, kind: str) -> PillowVideo:
    """One picture, or as many as follow each other."""
    spans = list(pictures_in(context, source, kind))
    if len(spans) < 2:
        return from_still(context, source, kind)
    if spans[-1][1] > source.size:
        spans.pop()
    if source.read_at(spans[-1][1], 64).strip():
        damage = Damage(start=len(spans) / _RATE, end=None, reason="the file is damaged or cut short")
        context.set_damage(source.label, [damage])
    note_repair(context, f"the frames came with no times, so they were spaced at {_RATE} a second")

    def frames(number: int) -> Still:
        start, stop = spans[number]
        return read_image(
            context, MemorySource(source.read_at(start, stop - start), source.label), kind, as_still
        )

    return Pictures(context, (kind, kind), [1 / _RATE] * len(spans), frames)


def from_still(context: ReadContext, source: ByteSource, kind: str) -> PillowVideo:
    return PillowVideo(context, (kind, kind), [1.0], lambda _: read_image(context, source, kind, as_still))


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
            animation = gif.unlike_video(context, source, most) if kind == "gif" else None
    if animation is None:
        return None
    context.set_damage(source.label, animation.damage())

    def frames(number: int) -> Still:
        with translating():
            return animation.frame(number).as_still()

    return PillowVideo(context, (kind, kind), animation.durations, frames, animation.lost)


def _from_webp(context: ReadContext, source: ByteSource) -> PillowVideo:
    source.will_read_all()
    durations, _, is_cut = webp.layout(context, source)
    if durations and is_cut:
        context.set_damage(
            source.label,
            [Damage(start=sum(durations[:-1]), end=None, reason="the file is damaged or cut short")],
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
) -> Still:
    with translating_errors(source.label, str(image.format).lower()):
        # One by one, so that a long animation still meets the deadline.
        for step in range(image.tell() + 1 if number >= image.tell() else 0, number + 1):
            context.deadline.check()
            image.seek(step)
            image.load()
        return picture_of(image).as_still()
