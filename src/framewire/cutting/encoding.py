"""A cut that decodes the span's frames and encodes them again, a frame at a time."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
import numpy as np

from framewire.cutting import pictures
from framewire.cutting.options import CutOptions
from framewire.cutting.output import CutFile, CutTarget
from framewire.cutting.span import CutSpan, find_span
from framewire.decode.codec.track import DecodedFrames
from framewire.decode.context import ReadContext
from framewire.decode.pixels.converter import FrameConverter, Orientation
from framewire.decode.pixels.tonemap import HDR_TRANSFERS
from framewire.decode.video.base import OpenedVideo, Revised
from framewire.decode.video.coded import CodedVideo
from framewire.encode.destination import writing
from framewire.encode.options import EncodeOptions
from framewire.encode.video.codecs import CODECS, Codec
from framewire.encode.video.encoder import EncoderSetup, PictureTags
from framewire.encode.video.timing import timing_of
from framewire.encode.video.video_track import VideoTrack
from framewire.errors import InvalidMedia
from framewire.media import Indices
from framewire.sampling.size import Size

_DEEP = "yuv420p10le"


def encode_span(
    context: ReadContext,
    video: OpenedVideo,
    span: CutSpan,
    options: CutOptions,
    target: CutTarget,
    file: CutFile,
) -> tuple[int, list[str]]:
    """Write the file, and tell its count of frames and what is not routine. May raise `Revised`."""
    with closing(_intact_frames(context, video, span, options)) as frames:
        _, held = next(frames)
        encoder = _SpanEncoder(context, video, span, options.encoding(), target, file, held)
        file.begin(span, copy=False)
        # A frame lasts until the next one that decodes.
        for seconds, frame in frames:
            encoder.add(held, seconds - span.start)
            held = frame
        encoder.add(held, span.end - span.start)
    return encoder.finish()


def _intact_frames(
    context: ReadContext, video: OpenedVideo, span: CutSpan, options: CutOptions
) -> Generator[tuple[float, av.VideoFrame], None, None]:
    """With their times. Damage that shows on the way is passed over, unless it undoes a frame given."""
    wanted, reached = span.frames, -1
    while len(wanted):
        try:
            with closing(_stream(video, wanted)) as frames:
                while True:
                    with context.stage("decode"):
                        item = next(frames, None)
                    if item is None:
                        return
                    reached, frame = item
                    context.limits.check_frame_size(frame.width, frame.height)
                    yield video.timeline.times.item(reached), frame
        except Revised as revision:
            if revision.renumbered or reached < 0:
                raise
            revised = find_span(context, video, options).frames
            # A frame that came out before its damage showed is one that a read would not give.
            if not np.array_equal(revised[revised <= reached], span.frames[span.frames <= reached]):
                raise
            wanted, span = revised[revised > reached], replace(span, frames=revised)


def _stream(video: OpenedVideo, wanted: Indices) -> DecodedFrames:
    """Each stretch with parameters of its own is decoded apart, as `load_video` does.

    Where they change, the MPEG-2 decoder of FFmpeg 7 drops the frame that it holds.
    """
    breaks: Any = []
    if isinstance(video, CodedVideo) and (index := video.index).table.changes_parameters:
        keys = index.key_of[index.packet_of[wanted]]
        breaks = np.flatnonzero(np.diff(index.table.parameters_at.searchsorted(keys, "right"))) + 1
    for part in np.split(wanted, breaks):
        yield from video.stream(part)


class _SpanEncoder:
    """Takes the form of the file's pictures from the `first` frame."""

    def __init__(
        self,
        context: ReadContext,
        video: OpenedVideo,
        span: CutSpan,
        options: EncodeOptions,
        target: CutTarget,
        file: CutFile,
        first: av.VideoFrame,
    ) -> None:
        self._context, self._target, self._file, self._total = context, target, file, len(span.frames)
        self._notes: list[str] = []
        view, is_yuv = video.view, pictures.is_plain_yuv(first)
        if is_yuv:
            form = pictures.stored_form(first, view, keeps_geometry=target.is_mp4)
        else:
            form = pictures.StoredForm(view.size, PictureTags(), Orientation())
        context.limits.check_frame_size(*form.size)
        is_deep = is_yuv and (pictures.depth_of(first) > 8 or form.tags.transfer in HDR_TRANSFERS)
        codec = _codec_for(options, target, form.size, is_deep)
        if is_yuv:
            codec = self._with_metadata(codec, first)
        timing = timing_of(span.edges - span.start, video.header.time_base if video.header else None)
        rate = min(timing.rate, Fraction(codec.max_fps))
        setup = EncoderSetup(codec, options, rate, timing=timing, tags=form.tags)
        # Of these codecs, only VP9 has odd sizes in every player.
        pads = not is_yuv or codec.format != "webm"
        with writing(target.label):
            self._track = track = VideoTrack(file.container, setup, form.size, pads=pads)
        canvas = Size(track.stream.codec_context.width, track.stream.codec_context.height)
        self._orientation, self._shown_width = form.orientation, canvas.width * float(form.tags.pixel_aspect)
        format = setup.settings(codec)["pix_fmt"]
        self._fitter = pictures.YuvFitter(first, view, form, format, canvas) if is_yuv else None
        self._fit = self._fitter.fit if self._fitter else self._through_rgb(video)
        if canvas != form.size:
            self._notes.append("the picture has an odd side, which gained a copy of its last row or column")
        if is_yuv:
            self._note_losses(first, av.VideoFormat(format), video, form)
        elif video.info().hdr:
            self._notes.append("the HDR pictures are not YUV, and were mapped to SDR")

    def add(self, frame: av.VideoFrame, until: float) -> None:
        with self._context.stage("encode"):
            try:
                frame = self._fit(frame)
            except av.FFmpegError as exc:
                raise InvalidMedia(
                    f"A {frame.width}x{frame.height} frame of {frame.format.name} cannot be converted: "
                    f"{exc.strerror}."
                ) from exc
            with writing(self._target.label):
                packets = self._track.encode(frame, until=until)
            self._write(packets)
        self._target.advance(self._track.frame_count, self._total)

    def finish(self) -> tuple[int, list[str]]:
        track = self._track
        with self._context.stage("encode"):
            with writing(self._target.label):
                packets = track.flush()
            self._write(packets)
            self._file.finish(float(track.seconds), self._orientation, self._shown_width)
        if track.frame_count < self._total:
            self._target.advance(track.frame_count, track.frame_count)
        return track.frame_count, [*self._notes, *(self._fitter.notes if self._fitter else ())]

    def _write(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.stream = self._track.stream
            self._file.write(packet)

    def _through_rgb(self, video: OpenedVideo) -> Callable[[av.VideoFrame], av.VideoFrame]:
        """For RGB, grey, a palette or transparency: the picture that a read gives, as BT.709."""
        converter = FrameConverter(video.view, "stretch", self._context.limits, tone_map=True)
        pixels = np.empty((1, video.view.size.height, video.view.size.width, 3), np.uint8)
        track = self._track

        def convert(frame: av.VideoFrame) -> av.VideoFrame:
            converter.convert(frame, pixels[0])
            return next(track.convert(pixels))

        return convert

    def _with_metadata(self, codec: Codec, first: av.VideoFrame) -> Codec:
        added = pictures.encoder_options(first, codec.encoder)
        self._notes += [f"its {it} metadata was left out" for it in pictures.lost_metadata(first, added)]
        joined = {
            name: f"{codec.options[name]}:{added[name]}" for name in added.keys() & codec.options.keys()
        }
        return replace(codec, options={**codec.options, **added, **joined})

    def _note_losses(
        self, first: av.VideoFrame, format: av.VideoFormat, video: OpenedVideo, form: pictures.StoredForm
    ) -> None:
        def detail(format: av.VideoFormat) -> tuple[int, int]:
            return format.components[0].bits, format.chroma_width(16) * format.chroma_height(16)

        if any(new < old for new, old in zip(detail(format), detail(first.format), strict=True)):
            self._notes.append(f"its {first.format.name} was reduced to {format.name}")
        view, muxer = video.view, self._target.format.muxer
        if form.orientation != view.orientation:
            self._notes.append(f"players may not turn a {muxer} file, so the pixels were turned")
        if view.pixel_aspect != 1 and not self._target.is_mp4:
            self._notes.append(f"the picture was stretched to square pixels, for a {muxer} file")


def _codec_for(options: EncodeOptions, target: CutTarget, size: Size, is_deep: bool) -> Codec:
    """Few players have H.264 of 10 bits, and PyAV's VP9 has only 8. Unless asked for, they give way."""
    names = [options.codec] if options.codec else list(target.format.codecs)
    for name in sorted(names, key=lambda name: name == "h264") if is_deep else ():
        codec = CODECS[name]
        if _takes_deep(codec) and size.width >= codec.min_size[0] and size.height >= codec.min_size[1]:
            return replace(codec, pixel_format=_DEEP)
    return CODECS[names[0]]


def _takes_deep(codec: Codec) -> bool:
    formats = av.Codec(codec.encoder, "w").video_formats if codec.encoder in av.codecs_available else None
    return any(format.name == _DEEP for format in formats or ())
