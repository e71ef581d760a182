"""A stream's facts under torchcodec's names."""

from dataclasses import dataclass
from fractions import Fraction

from framewire.decode.video.base import OpenedVideo
from framewire.integrations.as_stored import stored_size
from framewire.integrations.torchcodec.clock import StreamClock
from framewire.integrations.torchcodec.frames import as_lines


def _by_number(names: str) -> dict[int, str]:
    return {number: name for number, name in enumerate(names.split()) if name != "-"}


# FFmpeg's names for the numbers of H.273, which PyAV does not tell.
_PRIMARIES = _by_number(
    "reserved bt709 - reserved bt470m bt470bg smpte170m smpte240m film bt2020 smpte428 smpte431 smpte432"
) | {22: "ebu3213"}
_MATRICES = _by_number(
    "gbr bt709 - reserved fcc bt470bg smpte170m smpte240m ycgco bt2020nc bt2020c smpte2085 "
    "chroma-derived-nc chroma-derived-c ictcp ipt-c2 ycgco-re ycgco-ro"
)
_TRANSFERS = _by_number(
    "reserved bt709 - reserved bt470m bt470bg smpte170m smpte240m linear log100 log316 iec61966-2-4 bt1361e "
    "iec61966-2-1 bt2020-10 bt2020-12 smpte2084 smpte428 arib-std-b67"
)


@dataclass
class VideoStreamMetadata:
    """What `VideoDecoder.metadata` holds. Seconds are on the stream's own clock, which need not start at 0.

    A field that ends in `_from_header` is what the file claims, and the others of time and count come from
    its frames. The size is that of the frames before any transform, and `rotation` is counter-clockwise.
    """

    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    codec: str
    time_base: Fraction | None
    stream_index: int
    media_type: str
    width: int
    height: int
    num_frames_from_header: int | None
    average_fps_from_header: float | None
    pixel_aspect_ratio: Fraction
    rotation: float | None
    color_primaries: str | None
    color_space: str | None
    color_transfer_characteristic: str | None
    pixel_format: str | None
    begin_stream_seconds_from_content: float
    end_stream_seconds_from_content: float
    num_frames_from_content: int
    duration_seconds: float
    begin_stream_seconds: float
    end_stream_seconds: float
    num_frames: int
    average_fps: float

    def __repr__(self) -> str:
        return as_lines(type(self).__name__, vars(self))


def metadata_of(video: OpenedVideo, clock: StreamClock) -> VideoStreamMetadata:
    info, header, size = video.info(), video.header, stored_size(video)

    def seconds(ticks: int | None) -> float | None:
        return None if ticks is None or not header else float(ticks * header.time_base)

    return VideoStreamMetadata(
        duration_seconds_from_header=seconds(header.duration) if header else None,
        begin_stream_seconds_from_header=seconds(header.start_time) if header else None,
        bit_rate=(header.bit_rate or 0) if header else 0,
        codec=info.codec,
        time_base=header.time_base if header else None,
        stream_index=info.stream,
        media_type="video",
        width=size.width,
        height=size.height,
        num_frames_from_header=header.frames if header else None,
        average_fps_from_header=float(header.base_rate) if header and header.base_rate else None,
        pixel_aspect_ratio=video.view.pixel_aspect,
        rotation=float((info.rotation + 180) % 360 - 180) or None,
        color_primaries=_PRIMARIES.get(header.color_primaries) if header else None,
        color_space=_MATRICES.get(header.colorspace) if header else None,
        color_transfer_characteristic=_TRANSFERS.get(header.color_trc) if header else None,
        pixel_format=info.pixel_format,
        begin_stream_seconds_from_content=clock.begin,
        end_stream_seconds_from_content=clock.end,
        num_frames_from_content=len(clock),
        duration_seconds=clock.end - clock.begin,
        begin_stream_seconds=clock.begin,
        end_stream_seconds=clock.end,
        num_frames=len(clock),
        average_fps=len(clock) / (clock.end - clock.begin),
    )
