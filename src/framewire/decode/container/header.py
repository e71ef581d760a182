"""What a container states of a video stream, as plain values that outlive its demuxer."""

from dataclasses import dataclass
from fractions import Fraction

import av
from av.video.stream import VideoStream

from framewire._core import pyav


@dataclass(frozen=True, kw_only=True, slots=True)
class VideoHeader:
    """None where nothing is stated. Any of it may be wrong, so only the packets tell times and counts.

    `start_time` and `duration` are in ticks of `time_base`. The colour tags are FFmpeg's numbers.
    """

    index: int
    time_base: Fraction
    start_time: int | None
    duration: int | None
    frames: int | None
    average_rate: Fraction | None
    guessed_rate: Fraction | None
    base_rate: Fraction | None
    bit_rate: int | None
    sample_aspect_ratio: Fraction | None
    container_seconds: float | None
    container_bit_rate: int | None
    colorspace: int
    color_range: int
    color_primaries: int
    color_trc: int


def header_of(stream: VideoStream) -> VideoHeader:
    codec, container = stream.codec_context, stream.container
    assert isinstance(container, av.container.InputContainer)
    return VideoHeader(
        index=stream.index,
        time_base=pyav.fraction(stream.time_base) or Fraction(1, 25),
        start_time=stream.start_time,
        duration=stream.duration or None,
        frames=stream.frames or None,
        average_rate=pyav.fraction(stream.average_rate),
        guessed_rate=pyav.fraction(stream.guessed_rate),
        base_rate=pyav.fraction(stream.base_rate),
        bit_rate=codec.bit_rate or None,
        sample_aspect_ratio=pyav.fraction(stream.sample_aspect_ratio),
        container_seconds=container.duration / av.time_base if container.duration else None,
        container_bit_rate=container.bit_rate or None,
        colorspace=int(codec.colorspace),
        color_range=int(codec.color_range),
        color_primaries=int(codec.color_primaries),
        color_trc=int(codec.color_trc),
    )
