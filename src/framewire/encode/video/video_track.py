"""uint8 frames in, compressed packets out: padding, colour conversion and the encoder."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import Interpolation

from framewire._core import pyav
from framewire.encode.tensors.pixels import opaque, packed
from framewire.encode.video.encoder import EncoderSetup
from framewire.errors import InvalidRequest
from framewire.media import Pixels


class VideoTrack:
    """One open video encoder, as a stream of `container`."""

    def __init__(
        self, container: OutputContainer, setup: EncoderSetup, size: tuple[int, int], *, pads: bool = True
    ) -> None:
        self.frame_count = self._ticks = self._last_duration = 0
        self._time_base = setup.time_base
        # Of the frames that have their own, by pts, until their packets come out.
        self._durations: dict[int, int] = {}
        self._scaler = pyav.Scaler()
        self._canvas: VideoFrame | None = None
        self._is_yuv = setup.codec.is_yuv
        # Chroma is stored for pairs of pixels. Padding keeps every pixel where it is; scaling would not.
        self._size = (size[0] + size[0] % 2, size[1] + size[1] % 2) if self._is_yuv and pads else size
        codec = setup.codec_for(self._size)
        settings = setup.settings(codec)
        self._pixel_format = settings["pix_fmt"]
        self.stream: Any = container.add_stream(codec.encoder, rate=setup.rate)
        # A live stream encodes on after its container is closed, when only this can still be used.
        self._encoder: Any = self.stream.codec_context
        self._fork_guard = pyav.LeakedAfterFork(self._encoder)
        if codec.mp4_tag and container.format.name in ("mp4", "mov"):
            self._encoder.codec_tag = codec.mp4_tag
        setup.open(self._encoder, codec, self._size)
        self._palette = None
        if self._pixel_format == "pal8":
            self._palette = _palette_graph(size, self._time_base, settings.get("max_colors", "256"))

    @property
    def seconds(self) -> Fraction:
        return self._ticks * self._time_base

    def convert(self, chunk: Pixels) -> Iterator[VideoFrame]:
        """The frames of `chunk` in the encoder's pixel format. They share no memory with it."""
        format = self._pixel_format if self._is_yuv else "bgra"
        for pixels in chunk:
            if self._is_yuv:
                frame = self._rgb_frame(opaque(pixels))
            else:
                frame = VideoFrame.from_numpy_buffer(packed(pixels, 4), format="rgba")
            # A plain mean of each four chroma samples: 0.5 dB better than bilinear, at its cost.
            yield self._scaler.convert(frame, self._size, format, Interpolation.AREA)

    def encode(self, frame: VideoFrame, *, keyframe: bool = False, until: float | None = None) -> list[Any]:
        """The frame lasts one tick, or `until` so many seconds into the track if that is longer."""
        duration = 1
        if until is not None:
            duration = max(1, round(until / self._time_base) - self._ticks)
            self._durations[self._ticks] = self._last_duration = duration
        frame.pts, frame.time_base, frame.duration = self._ticks, self._time_base, duration
        frame.pict_type = PictureType.I if keyframe else PictureType.NONE
        self.frame_count, self._ticks = self.frame_count + 1, self._ticks + duration
        if self._palette:
            self._palette.vpush(frame)
            frame = self._palette.vpull()
        return self._with_durations(self._encoder.encode(frame))

    def flush(self) -> list[Any]:
        packets = self._with_durations(self._encoder.encode(None))
        if packets and self._last_duration and self._is_yuv:
            # A file keeps only this duration, and it counts for the frame that is shown last.
            packets[-1].duration = self._last_duration
        # x265 leaves decode times unset until its third frame. Two frames cannot have been reordered.
        if self.frame_count <= 2:
            for packet in packets:
                packet.dts = packet.pts
        return packets

    def _with_durations(self, packets: list[Any]) -> list[Any]:
        for packet in packets if self._durations else ():
            packet.duration = self._durations.pop(packet.pts, packet.duration or 0)
        return packets

    def _rgb_frame(self, pixels: Pixels) -> VideoFrame:
        """Model output is planar, and so is gbrp: interleaving the channels would double the cost."""
        height, width, channels = pixels.shape
        is_interleaved = channels == 3 and pixels.strides[1:] == (3, 1)
        planes = [pixels] if is_interleaved else [pixels[..., channel % channels] for channel in (1, 2, 0)]
        # swscale reads whole vectors, so only rows that end on one can be passed without a copy.
        fits = pyav.HAS_RGB_FROM_DLPACK and (width, height) == self._size and width % 32 == 0
        if fits and not is_interleaved and pixels.flags.writeable and planes[0].flags.c_contiguous:
            return VideoFrame.from_dlpack(tuple(planes), format="gbrp")
        format, steps = ("rgb24", (3, 1)) if is_interleaved else ("gbrp", (1,))
        if self._canvas is None or self._canvas.format.name != format:
            self._canvas = VideoFrame(*self._size, format)
        for source, plane in zip(planes, self._canvas.planes, strict=True):
            shape = (self._size[1], self._size[0], *source.shape[2:])
            rows: Pixels = np.ndarray(shape, np.uint8, memoryview(plane), strides=(plane.line_size, *steps))
            rows[:height, :width] = source
            rows[:height, width:] = rows[:height, width - 1 : width]
            rows[height:] = rows[height - 1]
        return self._canvas


def _palette_graph(size: tuple[int, int], time_base: Fraction, max_colors: str) -> av.filter.Graph:
    """Gives each frame the colours that suit it. One palette for all would mean holding every frame."""
    graph = pyav.new_graph()
    source = graph.add_buffer(
        width=size[0], height=size[1], format=av.VideoFormat("bgra"), time_base=time_base
    )
    split = graph.add("split")
    try:
        choose = graph.add("palettegen", stats_mode="single", max_colors=max_colors)
    except av.FFmpegError as exc:
        raise InvalidRequest(f"max_colors must be from 3 to 256, not {max_colors}.") from exc
    # Ordered dither stays still from frame to frame, where diffused error crawls.
    paint = graph.add("paletteuse", new="1", dither="bayer", bayer_scale="5")
    source.link_to(split)
    split.link_to(paint, 0, 0)
    split.link_to(choose, 1, 0)
    choose.link_to(paint, 0, 1)
    paint.link_to(graph.add("buffersink"))
    graph.configure()
    return graph
