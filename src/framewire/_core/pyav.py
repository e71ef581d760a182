"""Everything that differs between PyAV 15.1 and 19. No other module asks which one is installed."""

import ctypes
import os
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import av
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from framewire._core.frame_fields import FrameFields

_av: Any = av
_VERSION = tuple(int(part) for part in re.findall(r"\d+", av.__version__)[:3])

# For the notes that say why a slower way was taken.
NAME = f"PyAV {av.__version__}"
HAS_PACKET_SIDE_DATA = _VERSION >= (16, 0)
HAS_INDEX_ENTRIES = _VERSION >= (17, 0)
# In 17, `from_dlpack` takes only NV12 and its kin.
HAS_RGB_FROM_DLPACK = _VERSION >= (18, 0)
CAN_SKIP_STREAMS = _VERSION >= (17, 1)
# Before that, a frame loses its colour tags and flags on its way back from the GPU.
CAN_USE_NVDEC = _VERSION >= (18, 0)
HAS_FIELD_ORDER = hasattr(av.VideoCodecContext, "field_order")
_HAS_FFMPEG_8 = av.library_versions["libavcodec"][0] >= 62
# FFmpeg 7 stretches an MP4's last packet to the end of its edit.
KEEPS_LAST_DURATION = _HAS_FFMPEG_8
# FFmpeg 7 decodes HEVC frames whose references never came against grey, and does not call them corrupt.
DROPS_HEVC_BEFORE_KEYFRAME = _HAS_FFMPEG_8
# Keywords of `av.open`. From 19 on, tags that are not UTF-8 are no error to begin with.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if _VERSION < (19, 0) else {}
# Older builds of SVT-AV1 crash or hang on a smaller frame.
MIN_AV1_SIDE = 16 if _VERSION >= (18, 1, 1) else 32
# The others give swscale rows that are too short, so at some widths it leaves the last columns unwritten or
# overruns the buffer. FFmpeg's `scale` filter takes their place, and gives the same pixels as a safe one.
_HAS_SAFE_REFORMATTER = _VERSION >= (18, 1, 1) and _VERSION[:2] != (19, 0)
GRAPHS_START_THREADS = _VERSION < (17, 1)

# In FFmpeg's own order.
_SPEAKERS = (
    "FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC", "SL", "SR", "TC", "TFL", "TFC", "TFR", "TBL",
    "TBC", "TBR", "DL", "DR", "WL", "WR", "SDL", "SDR", "LFE2", "TSL", "TSR", "BFC", "BFL", "BFR",
)  # fmt: skip
# Across and down, in 256ths of a pixel.
Shift = tuple[int, int]
# Where the first chroma sample of 4:2:0 lies, for each of FFmpeg's chroma locations.
_CHROMA_POSITIONS = ((128, 128), (0, 128), (128, 128), (0, 0), (128, 0), (0, 256), (128, 256))


def fraction(value: Any) -> Fraction | None:
    """A rate or a time base, or None if it is not set. PyAV 19 has a type of its own for them."""
    return Fraction(value.numerator, value.denominator) if value else None


def drop_unusual_channel_orders(container: Any) -> None:
    """Older ones free the list that such an order needs twice. Without it, the channels have no names."""
    for stream in container.streams.audio if _VERSION < (18, 1, 1) else ():
        if not stream.codec_context or "(" not in (layout := stream.codec_context.layout).name:
            continue
        places = [_SPEAKERS.index(it.name) if it.name in _SPEAKERS else -1 for it in layout.channels]
        if places != sorted(set(places) - {-1}):
            stream.codec_context.layout = f"{layout.nb_channels}C"


def skip_stream(stream: Any) -> None:
    """Have the demuxer pass over this stream's bytes, if it can be told to."""
    if CAN_SKIP_STREAMS:
        stream.discard = _av.stream.Discard.all


class LeakedAfterFork:
    """A forked child never frees this, nor what it holds.

    A child frees its parent's garbage and the other threads' local storage. Freeing an FFmpeg object joins
    its threads, which the child does not have, so it would wait for ever.
    """

    # On the class, because a module's names may be gone when the interpreter exits.
    _getpid = staticmethod(os.getpid)
    _add_reference, _as_argument = ctypes.pythonapi.Py_IncRef, ctypes.py_object
    # Stays so if an interrupt ends `__init__`.
    _pid: int | None = None

    def __init__(self, held: object = None) -> None:
        self._pid, self._held = os.getpid(), held

    def __del__(self) -> None:
        if self._pid not in (None, self._getpid()):
            self._add_reference(self._as_argument(self))


if GRAPHS_START_THREADS:

    class _ThreadedGraph(LeakedAfterFork, av.filter.Graph):
        pass


def new_graph() -> av.filter.Graph:
    """A filter graph that starts no threads, where that can be asked for."""
    if GRAPHS_START_THREADS:
        return _ThreadedGraph()
    graph = av.filter.Graph()
    graph.threads = 1
    return graph


def make_thread_fork_safe() -> None:
    """For a lasting thread that runs others' code. A newer `frame.reformat` keeps a scaler on it."""
    if storage := getattr(av.video.frame, "_thread_local", None):
        storage.reformatter = VideoReformatter()
        storage.framewire_holder = LeakedAfterFork(storage.reformatter)


def color_tags(frame: av.VideoFrame, fields: FrameFields | None = None) -> tuple[int, int]:
    """The frame's primaries and transfer."""
    if _VERSION >= (17, 0):
        return frame.color_primaries, frame.color_trc
    # The decoder has these too, but it runs ahead of its frames, and ProRes tags only the frames.
    primaries, transfer, _ = (fields or FrameFields()).color_tags(frame)
    return primaries, transfer


@cache
def can_shift_chroma() -> bool:
    """FFmpeg has deprecated the options for it, so a later one may lack them."""
    try:
        new_graph().add("scale", "in_h_chr_pos=0:in_v_chr_pos=0")
    except (av.FFmpegError, ValueError):
        return False
    return True


class Scaler:
    """swscale on the caller's thread. It keeps its tables from one frame to the next."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._graph: Any = None
        self._setting: object = None
        self._fields = FrameFields()

    def convert(
        self, frame: av.VideoFrame, size: tuple[int, int], format: str, flags: int, shift: Shift | None = None
    ) -> av.VideoFrame:
        """From the frame's own matrix and range, to full-range RGB or limited-range BT.709.

        A `shift` needs `can_shift_chroma`.
        """
        is_yuv = format.startswith("yuv")
        if _HAS_SAFE_REFORMATTER and not shift:
            return self._reformatter.reformat(
                frame,
                *size,
                format=format,
                interpolation=flags,
                dst_colorspace=Colorspace.ITU709 if is_yuv else None,
                dst_color_range=ColorRange.MPEG if is_yuv else ColorRange.JPEG,
                threads=1,
            )
        source = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
        location = None if frame.format.is_rgb else self._fields.color_tags(frame)[2]
        if self._setting != (setting := (source, location, size, format, flags, shift)):
            self._graph, self._setting = scaling_graph(frame, size, format, flags, shift), setting
        self._graph.vpush(frame)
        converted: av.VideoFrame = self._graph.vpull()
        return converted


def scaling_graph(
    like: av.VideoFrame, size: tuple[int, int], format: str, flags: int, shift: Shift | None = None
) -> av.filter.Graph:
    """Gives what `Scaler.convert` does, for frames with the size, format and tags of this one."""
    scale = f"w={size[0]}:h={size[1]}:flags={int(flags)}:threads=1"
    scale += ":out_range=tv:out_color_matrix=bt709" if format.startswith("yuv") else ":out_range=pc"
    if not like.format.is_rgb:
        location = FrameFields().color_tags(like)[2]
        if shift:
            across, down = _CHROMA_POSITIONS[location]
            scale += f":in_h_chr_pos={across + shift[0]}:in_v_chr_pos={down + shift[1]}"
        else:
            scale += f":in_chroma_loc={location}"
    # swscale refuses a reserved value of these, although it is asked to convert neither.
    untagged = "setparams", "color_primaries=unknown:color_trc=unknown"
    return filter_graph(like, [untagged, ("scale", scale), ("format", format)])


class Cropper:
    """Gives a part of a frame without copying it. It keeps its filter from one frame to the next."""

    def __init__(self) -> None:
        self._graph: Any = None
        self._setting: object = None

    def crop(self, frame: av.VideoFrame, part: tuple[int, int, int, int]) -> av.VideoFrame:
        """`part` is (x, y, width, height). Subsampled chroma starts at the sample that covers its corner."""
        if part == (0, 0, frame.width, frame.height):
            return frame
        tags = frame.colorspace, frame.color_range
        if self._setting != (setting := (frame.width, frame.height, frame.format.name, tags, part)):
            widening = [] if can_crop_at(frame, part[0]) else [("format", "yuv444p16le|yuva444p16le")]
            crop = "crop", "x={}:y={}:w={}:h={}:exact=1".format(*part)
            self._graph, self._setting = filter_graph(frame, [*widening, crop]), setting
        self._graph.vpush(frame)
        cropped: av.VideoFrame = self._graph.vpull()
        cropped.colorspace, cropped.color_range = tags
        return cropped


def can_crop_at(frame: av.VideoFrame, x: int) -> bool:
    """Within a chroma sample of several bytes, the crop filter starts at one of those in its middle."""
    format = frame.format
    step = 16 // format.chroma_width(16)
    return x % step == 0 or not format.is_planar or (format.components[0].bits <= 8 and len(frame.planes) > 2)


def copy_of(frame: av.VideoFrame) -> av.VideoFrame:
    graph = filter_graph(frame, [("copy", "")])
    graph.vpush(frame)
    return graph.vpull()


def filter_graph(like: av.VideoFrame, filters: Sequence[tuple[str, str]]) -> av.filter.Graph:
    """These filters, each a name and its arguments, for frames with the size, format and tags of this one."""
    graph = new_graph()
    nodes = [graph.add(name, arguments or None) for name, arguments in filters]
    graph.link_nodes(_add_source(graph, like), *nodes, graph.add("buffersink")).configure()
    return graph


def new_packet(content: bytes, stream: Any, time_base: Any) -> Any:
    """For a muxer. A packet made straight from bytes lacks the padding that FFmpeg's parsers read into."""
    packet: Any = av.Packet(len(content))
    packet.update(content)
    packet.stream, packet.time_base = stream, time_base
    return packet


def _add_source(graph: av.filter.Graph, like: av.VideoFrame) -> Any:
    return graph.add(
        "buffer",
        time_base="1",
        video_size=f"{like.width}x{like.height}",
        pix_fmt=like.format.name,
        colorspace=str(int(like.colorspace)),
        range=str(int(like.color_range)),
    )


class Resampler:
    """`av.AudioResampler` with options for libswresample, which that takes only from PyAV 18 on.

    `delay` samples of silence are put before the first frame.
    """

    def __init__(
        self, like: av.AudioFrame, format: str, layout: str, rate: int, delay: int, **options: str
    ) -> None:
        self._graph = graph = new_graph()
        graph.link_nodes(
            graph.add(
                "abuffer",
                sample_fmt=like.format.name,
                channel_layout=like.layout.name,
                sample_rate=str(like.sample_rate),
            ),
            *([graph.add("adelay", delays=f"{delay}S", all="1")] if delay else []),
            graph.add("aresample", **options),
            graph.add("aformat", sample_fmts=format, channel_layouts=layout, sample_rates=str(rate)),
            graph.add("abuffersink"),
        ).configure()

    def resample(self, frame: av.AudioFrame | None) -> list[Any]:
        self._graph.push(frame)
        frames = []
        try:
            while True:
                frames.append(self._graph.pull())
        except (av.BlockingIOError, av.EOFError):
            return frames
