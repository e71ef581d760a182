"""One video stream: how to make a decoder for it, and how its pictures are meant to be shown."""

import struct
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire._core.frame_fields import FrameFields
from framewire.decode.codec import cuda
from framewire.decode.codec.headers.av1_stream import Av1Stream
from framewire.decode.codec.headers.bitstream import (
    Bitstream,
    JpegStream,
    Mpeg2Stream,
    Mpeg4Stream,
)
from framewire.decode.codec.headers.nal import H264Stream, HevcStream
from framewire.decode.container.cropping import Crop
from framewire.decode.container.demuxer import Packet
from framewire.decode.container.header import header_of
from framewire.decode.pixels.converter import Orientation, View, plausible_aspect
from framewire.decode.pixels.tonemap import HDR_TRANSFERS
from framewire.errors import LimitExceeded
from framewire.limits import Limits
from framewire.sampling.size import Size

# Frames go with their numbers among those that are shown.
DecodedFrames = Generator[tuple[int, av.VideoFrame], None, None]
OnFrame = Callable[[int, av.VideoFrame], None]

# Codecs that may store frames in another order than they are shown.
REORDERING = ("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4")
INTRA_ONLY = ("prores", "mjpeg", "dnxhd", "dvvideo", "huffyuv", "ffvhuff", "utvideo", "v210", "jpeg2000")
# Codecs for which decoding from a keyframe is known to give the same pixels as decoding from the start.
SEEKABLE = (*REORDERING, *INTRA_ONLY, "av1", "vp8", "vp9", "ffv1")
# An MPEG-4 packet this short holds no picture: it stands in for a dropped frame, or one packed with another.
PLACEHOLDER_BYTES = 8
_BITSTREAMS = {
    "h264": H264Stream,
    "hevc": HevcStream,
    "mpeg1video": Mpeg2Stream,
    "mpeg2video": Mpeg2Stream,
    "mpeg4": Mpeg4Stream,
    "av1": Av1Stream,
    "mjpeg": JpegStream,
}
# Codecs whose streams state the shape of their pixels, and so may change it.
_STATE_PIXEL_ASPECT = (*REORDERING, "dvvideo", "vvc", "vc1")
# FFmpeg's own VP8 and VP9 decoders ignore the alpha plane.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# FFmpeg's usual AV1 decoder, dav1d, cannot use a GPU.
_GPU_DECODERS = {"av1": "av1"}
_COPIED = (
    *("width", "height", "extradata", "bits_per_coded_sample"),
    *("colorspace", "color_range", "color_primaries", "color_trc"),
    *(["field_order"] if pyav.HAS_FIELD_ORDER else []),
)


@dataclass(frozen=True)
class FirstFrame:
    """What only decoding tells. `waited` is true if the first keyframe was accepted but gave no picture."""

    view: View
    hdr: bool
    interlaced: bool
    reorders: bool
    rate: Fraction | None
    waited: bool
    stored: Size
    pixel_format: str
    # Matrix, range, primaries and transfer.
    colors: tuple[int, int, int, int]


def bitstream_of(stream: VideoStream) -> Bitstream:
    context = stream.codec_context
    return _BITSTREAMS.get(context.codec.canonical_name, Bitstream)(context.extradata or b"")


class Track:
    """Plain values only, since it is kept long after `stream`'s container is closed."""

    def __init__(self, stream: VideoStream, limits: Limits, crop: Crop | None = None) -> None:
        context = stream.codec_context
        limits.check_frame_size(context.width, context.height)
        self.stream = header_of(stream)
        self.codec: str = context.codec.canonical_name
        self.time_base = self.stream.time_base
        self.bitstream = bitstream_of(stream)
        self._limits, self._crop, self._decoder_name = limits, crop, context.name
        self._parameters = {name: getattr(context, name) for name in _COPIED}
        with suppress(UnicodeError):
            if len(context.codec_tag.strip("\0")) == 4:
                self._parameters["codec_tag"] = context.codec_tag
        self.has_alpha = any(
            key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()
        )
        self._alpha_decoder = _ALPHA_DECODERS.get(self.codec) if self.has_alpha else None

    def new_decoder(self, threads: int, *, gpu: int | None = None) -> VideoCodecContext:
        """A decoder that shares nothing with the container. Only for the `SEEKABLE` codecs."""
        name = self._alpha_decoder or self._decoder_name
        decoder: Any
        if gpu is not None:
            nvdec = HWAccel(
                "cuda",
                str(gpu),
                allow_software_fallback=False,
                options={"primary_ctx": "0", "current_ctx": "1"},
                # Frames stay on the GPU, so that only the wanted ones are copied back.
                is_hw_owned=True,
            )
            with cuda.current(gpu):
                decoder = av.CodecContext.create(_GPU_DECODERS.get(self.codec, name), "r", nvdec)
        else:
            decoder = av.CodecContext.create(name, "r")
        for parameter, value in self._parameters.items():
            setattr(decoder, parameter, value)
        return self._configure(decoder, threads)

    def decoder_of(self, stream: VideoStream, threads: int) -> VideoCodecContext:
        """The decoder that comes with a newly opened container, which suits any codec."""
        if self._alpha_decoder:
            return self.new_decoder(threads)
        return self._configure(stream.codec_context, threads)

    def _configure(self, decoder: VideoCodecContext, threads: int) -> VideoCodecContext:
        decoder.thread_count = threads
        decoder.thread_type = av.codec.context.ThreadType.AUTO
        if self._limits.max_frame_pixels:
            # FFmpeg counts the padding too, so the exact check is made on the frames.
            decoder.options["max_pixels"] = str(
                min(2 * int(self._limits.max_frame_pixels) + 65536, 2**31 - 1)
            )
        return decoder

    def first_frame(self, stream: VideoStream, packets: Iterable[Packet]) -> FirstFrame | None:
        """Decode one frame from these packets, with the container's own decoder: only it has the rotation."""
        decoder = self._configure(stream.codec_context, 1)
        # The pixels are not used, so deblocking and error concealment are skipped.
        decoder.options.update(skip_loop_filter="all", ec="0")
        first_key, silent = None, False
        for packet in packets:
            first_key = packet.pts if first_key is None else first_key
            with suppress(av.FFmpegError):
                frames = decoder.decode(packet)
                if not frames and packet.is_keyframe:
                    try:
                        frames = decoder.decode(None)
                    finally:
                        decoder.flush_buffers()
                if frames:
                    self._limits.check_frame_size(frames[0].width, frames[0].height)
                    return self.describe(frames[0], decoder, silent and frames[0].pts != first_key)
                silent = silent or packet.pts == first_key
        self.check_refused_size(decoder)
        return None

    def check_refused_size(self, decoder: VideoCodecContext) -> None:
        self._limits.check_frame_size(decoder.width, decoder.height)
        if self._limits.max_frame_pixels and self._parameters["width"] and not decoder.width:
            raise LimitExceeded(
                f"The picture is larger than its container says, and than max_frame_pixels allows "
                f"({self._limits.max_frame_pixels:,}). Use a smaller one, or raise the limit."
            )

    def describe(self, frame: av.VideoFrame, decoder: VideoCodecContext, waited: bool) -> FirstFrame:
        primaries, transfer = pyav.color_tags(frame)
        return FirstFrame(
            self._view_of(frame),
            hdr=transfer in HDR_TRANSFERS,
            interlaced=frame.interlaced_frame,
            reorders=decoder.has_b_frames,
            rate=pyav.fraction(decoder.framerate),
            waited=waited,
            stored=Size(frame.width, frame.height),
            pixel_format=frame.format.name,
            colors=(int(frame.colorspace), int(frame.color_range), int(primaries), int(transfer)),
        )

    def _view_of(self, frame: av.VideoFrame) -> View:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        orientation = Orientation.from_matrix(struct.unpack("9i", bytes(matrix))) if matrix else Orientation()
        own = plausible_aspect(FrameFields().pixel_aspect(frame))
        stated = (self._crop and self._crop.pixel_aspect) or self.stream.sample_aspect_ratio
        aspect = plausible_aspect(stated or own)
        # A container that only repeats what the first frame says does not overrule later ones.
        may_change = self.codec in _STATE_PIXEL_ASPECT and abs(aspect / own - 1) < 0.01
        view = View(Size(frame.width, frame.height), aspect, orientation, self._crop, may_change)
        return view._replace(size=view.size_of(frame, aspect))
