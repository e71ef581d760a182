"""Small clips with each frame's number painted in, and the plain decode that they are checked against."""

import itertools
import subprocess
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np

from framewire._core.cpus import keeping_priority
from tests.support.needs import need_program

BITS = 12
# The scaler has threads from PyAV 17 on, and starts them for each frame.
ONE_THREAD = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}
# With its macroblock tree, x264 writes other bytes for the same small clip from run to run.
DEFAULTS = {
    "libx264": {"mbtree": "0"},
    "libx265": {"x265-params": "log-level=none"},
    "libsvtav1": {"preset": "12"},
}


def paint(number, size=(96, 64)):
    """The number as black and white bars, above a texture that moves so that frames lean on each other."""
    width, height = size
    y, x = np.mgrid[:height, :width]
    waves = [np.sin((x + 2 * number) / 5), np.sin((y + number) / 3), np.sin((x + y - 3 * number) / 7)]
    frame = (128 + 100 * np.stack(waves, axis=-1)).astype(np.uint8)
    frame[: height // 3] = (255 * (number >> (x[0] * BITS // width) & 1))[:, None]
    return frame


def painted_numbers(frames):
    _, height, width, _ = np.shape(frames)
    columns = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    bits = np.asarray(frames)[:, height // 6, columns, 1] > 128
    return (bits @ (1 << np.arange(BITS))).tolist()


def numbered_clip(
    path,
    frames=60,
    *,
    fps=30,
    size=(96, 64),
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    mux=None,
    times=None,
):
    """Write a clip and give its path. `times` are in milliseconds; `mux` holds the container's options."""
    tick = Fraction(1, 1000) if times is not None else 1 / Fraction(fps)
    with av.open(str(path), "w", container_options=mux or {}) as out:
        stream = out.add_stream(codec, Fraction(fps), options={**DEFAULTS.get(codec, {}), **(options or {})})
        encoder = stream.codec_context
        (encoder.width, encoder.height), encoder.pix_fmt = size, pix_fmt
        encoder.time_base, encoder.thread_count = tick, 1
        with keeping_priority():
            out.start_encoding()
        for number in range(frames if times is None else len(times)):
            frame = av.VideoFrame.from_ndarray(paint(number, size), format="rgb24")
            frame.pts, frame.time_base = number if times is None else int(times[number]), tick
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def plain_decode(path, stream=None):
    """Every frame of a decode from the start, as RGB, and their seconds from the first."""
    frames = []
    with av.open(str(path)) as container:
        video = container.streams.best("video") if stream is None else container.streams[stream]
        video.codec_context.thread_count, tick = 1, video.time_base
        packets = container.demux(video)
        if video.codec_context.name == "hevc":
            # FFmpeg 7 would make grey frames of those that come before the first keyframe.
            packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
        for packet in packets:
            with suppress(av.InvalidDataError):
                frames += packet.decode()
    times = np.array([np.nan if frame.pts is None else frame.pts * tick for frame in frames], float)
    pixels = [frame.to_ndarray(format="rgb24", interpolation="BICUBIC", **ONE_THREAD) for frame in frames]
    return np.stack(pixels), times - times[0]


def remux(source, path, edit=lambda packets: packets, mux=None, prepare=lambda stream: None):
    """Copy the video's packets, as `edit` changes their list."""
    with av.open(str(source)) as old, av.open(str(path), "w", container_options=mux or {}) as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        prepare(stream)
        for packet in edit([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return path


def ffmpeg(*arguments):
    """Run the system's FFmpeg, which is another build than PyAV's, and give its standard output."""
    command = [need_program("ffmpeg"), "-v", "error", "-nostdin", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
