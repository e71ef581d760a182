"""uint8 frames in, compressed packets out: padding, colour conversion and the encoder."""

import os
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from framewire.cpus import usable_cpus
from framewire.encode.codecs import Codec
from framewire.encode.options import EncodeOptions
from framewire.encode.pixels import opaque, packed
from framewire.errors import InvalidRequest, MissingExtra
from framewire.media import Pixels

# Any of these chooses another kind of rate control, which a default CRF would override.
_RATE_CONTROLS = {"b", "qp", "crf"}
# Each frame thread holds frames of its own, and little is gained beyond this many.
_MAX_THREADS = 16
_AVCOL_SPC_BT709 = 1


def check_codec(codec: Codec, rate: Fraction) -> None:
    """Refuse what is bound to fail, before any frame has been made."""
    if codec.encoder not in av.codecs_available:
        raise MissingExtra(
            f"This FFmpeg has no {codec.encoder} encoder. Install PyAV's wheel, or pick another codec."
        )
    if rate > codec.max_fps:
        raise InvalidRequest(
            f"Browsers play a {codec.format} file of over {codec.max_fps} frames a second in slow motion, "
            f"and fps is {float(rate):g}. Lower it, or write an MP4."
        )


class VideoTrack:
    """One open video encoder, as a stream of `container`."""

    def __init__(
        self,
        container: OutputContainer,
        codec: Codec,
        options: EncodeOptions,
        rate: Fraction,
        size: tuple[int, int],
        *,
        live: bool = False,
    ) -> None:
        self.frame_count = 0
        self._time_base = 1 / rate
        self._reformatter = VideoReformatter()
        self._canvas: VideoFrame | None = None
        settings = _settings(codec, options, live)
        self._pixel_format = settings.pop("pix_fmt", codec.pixel_format)
        self._is_yuv = codec.pixel_format.startswith("yuv")
        # Chroma is stored for pairs of pixels. Padding keeps every pixel where it is; scaling would not.
        width, height = self._size = (size[0] + size[0] % 2, size[1] + size[1] % 2) if self._is_yuv else size
        for name, value in codec.environment.items():
            os.environ.setdefault(name, value)
        try:
            self._palette = _palette_graph(size, rate, settings) if codec.pixel_format == "pal8" else None
            self.stream: Any = container.add_stream(codec.encoder, rate=rate, options=settings)
            context = self._context = self.stream.codec_context
            context.width, context.height, context.pix_fmt = width, height, self._pixel_format
            context.time_base = self._time_base
            # Frame threads are the faster kind, but each holds a frame back.
            context.thread_type = "SLICE" if live else "FRAME"
            cpus = usable_cpus()
            context.thread_count = options.threads or min(_MAX_THREADS, cpus if live else cpus * 3 // 2)
            if self._is_yuv:
                context.colorspace, context.color_range = _AVCOL_SPC_BT709, ColorRange.MPEG
                context.color_primaries, context.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            if codec.mp4_tag and container.format.name in ("mp4", "mov"):
                context.codec_tag = codec.mp4_tag
            context.open()
        except (av.FFmpegError, ValueError) as exc:
            given = f" and codec_options {dict(options.codec_options)}" if options.codec_options else ""
            raise InvalidRequest(
                f"{codec.encoder} refuses frames of {width}x{height}{given}. "
                f"Check {'those options and ' if given else ''}the size, or pick another codec."
            ) from exc
        if unknown := [name for name in context.options if name in (options.codec_options or ())]:
            raise InvalidRequest(
                f"{codec.encoder} has no option {', '.join(map(repr, unknown))}. "
                f"`ffmpeg -h encoder={codec.encoder}` lists what codec_options may hold."
            )

    @property
    def seconds(self) -> Fraction:
        return self.frame_count * self._time_base

    def convert(self, chunk: Pixels) -> Iterator[VideoFrame]:
        """The frames of `chunk` in the encoder's pixel format. They share no memory with it."""
        for pixels in chunk:
            if self._is_yuv:
                yield self._reformatter.reformat(
                    self._rgb_frame(opaque(pixels)),
                    format=self._pixel_format,
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                    threads=1,
                )
            else:
                frame = VideoFrame.from_numpy_buffer(packed(pixels, 4), format="rgba")
                yield self._reformatter.reformat(frame, format="bgra", threads=1)

    def encode(self, frame: VideoFrame, *, keyframe: bool = False) -> list[Any]:
        frame.pts, frame.time_base, frame.duration = self.frame_count, self._time_base, 1
        if keyframe:
            frame.pict_type = PictureType.I
        self.frame_count += 1
        if self._palette:
            self._palette.vpush(frame)
            frame = self._palette.vpull()
        return list(self.stream.encode(frame))

    def flush(self) -> list[Any]:
        return list(self.stream.encode(None))

    def _rgb_frame(self, pixels: Pixels) -> VideoFrame:
        """Models keep their channels apart, and so does gbrp: weaving them would double the conversion's cost."""
        height, width, channels = pixels.shape
        is_woven = channels == 3 and pixels.strides[1:] == (3, 1)
        planes = [pixels] if is_woven else [pixels[..., channel % channels] for channel in (1, 2, 0)]
        # swscale reads whole vectors, so only rows that end on one can be lent to it.
        fits = (width, height) == self._size and width % 32 == 0
        if fits and not is_woven and pixels.flags.writeable and planes[0].flags.c_contiguous:
            return VideoFrame.from_dlpack(tuple(planes), format="gbrp")
        format = "rgb24" if is_woven else "gbrp"
        if self._canvas is None or self._canvas.format.name != format:
            self._canvas = VideoFrame(*self._size, format)
        for source, plane in zip(planes, self._canvas.planes, strict=True):
            shape = (self._size[1], self._size[0], *source.shape[2:])
            rows = np.ndarray(shape, np.uint8, memoryview(plane), strides=(plane.line_size, *([3, 1] if is_woven else [1])))
            rows[:height, :width] = source
            rows[:height, width:] = rows[:height, width - 1 : width]
            rows[height:] = rows[height - 1]
        return self._canvas


def _settings(codec: Codec, options: EncodeOptions, live: bool) -> dict[str, str]:
    given = {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in (options.codec_options or {}).items()
    }
    settings = {**codec.options, **((codec.live_options or {}) if live else {})}
    if not _RATE_CONTROLS & given.keys():
        settings[codec.quality_option] = str(codec.quality_value(options.quality))
    for name, value in given.items():
        is_list = name.endswith("-params") and name in settings
        settings[name] = f"{settings[name]}:{value}" if is_list else value
    return settings


def _palette_graph(size: tuple[int, int], rate: Fraction, settings: dict[str, str]) -> av.filter.Graph:
    """Gives each frame the colours that suit it. One palette for all would mean holding every frame."""
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=size[0], height=size[1], format=av.VideoFormat("bgra"), time_base=1 / rate
    )
    split = graph.add("split")
    choose = graph.add("palettegen", stats_mode="single", max_colors=settings.pop("max_colors", "256"))
    # Ordered dither stays still from frame to frame, where diffused error crawls.
    paint = graph.add("paletteuse", new="1", dither="bayer", bayer_scale="5")
    source.link_to(split)
    split.link_to(paint, 0, 0)
    split.link_to(choose, 1, 0)
    choose.link_to(paint, 0, 1)
    paint.link_to(graph.add("buffersink"))
    graph.configure()
    return graph
