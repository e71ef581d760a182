"""How late `watch` gives a frame, and its memory over an hour: python -m benchmarks.watch [delay] [hour]

It needs the programs ffmpeg and mediamtx.
"""

import itertools
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
import psutil

import framewire as fw
from benchmarks.turns import row, table
from benchmarks.workloads import kept, real
from tests.support.clips import paint, painted_numbers
from tests.support.live import MediaServer, wait_until

SECONDS, START_SECONDS = 12, 2
COPY = [
    "ffmpeg",
    "-v",
    "error",
    "-probesize",
    "32",
    "-i",
    "-",
    "-c",
    "copy",
    "-flush_packets",
    "1",
    "-muxdelay",
    "0",
]
FORMATS = {
    "MPEG-TS": ["-f", "mpegts"],
    "Matroska": ["-cluster_time_limit", "1", "-f", "matroska"],
    "fragmented MP4": ["-movflags", "frag_every_frame+empty_moov", "-f", "mp4"],
}


def footage(fps, size=(1280, 720)):
    """Real video with each frame's number painted over its top, coded as a camera would."""

    def write(path):
        with av.open(real("bigbuckbunny.mp4")) as source, av.open(path, "w") as out:
            options = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * fps), "sc_threshold": "0"}
            stream = out.add_stream("libx264", fps, options=options)
            stream.width, stream.height = size
            for number, frame in zip(range(SECONDS * fps), itertools.cycle(source.decode(video=0))):
                picture = frame.to_ndarray(width=size[0], height=size[1], format="rgb24")
                picture[: size[1] // 3] = paint(number, (size[0], 3))[0]
                frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
                frame.pts, frame.time_base = number, Fraction(1, fps)
                out.mux(stream.encode(frame))
            out.mux(stream.encode())

    return kept(f"watch-{size[1]}p{fps}.nut", write)


def play(fps, pipe, sent_at):
    """Hands ffmpeg one frame at a time, and notes when."""
    options = {"flush_packets": "1"}
    with suppress(OSError), pipe, av.open(footage(fps)) as source, av.open(pipe, "w", "nut", options) as out:
        stream, began = out.add_stream_from_template(source.streams.video[0]), time.monotonic()
        for number, packet in enumerate(it for it in source.demux() if it.size):
            time.sleep(max(0, began + number / fps - time.monotonic()))
            packet.stream = stream
            sent_at.append(time.monotonic())
            out.mux(packet)


def delays(kind, fps, reader, options):
    sent_at, found = [], []
    footage(fps)
    with ExitStack() as stack:
        server = kind == "RTSP" and stack.enter_context(
            MediaServer(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        )
        output = ["-rtsp_transport", "tcp", "-f", "rtsp", server.rtsp] if server else [*FORMATS[kind], "-"]
        camera = stack.enter_context(
            subprocess.Popen(COPY + output, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        threading.Thread(target=play, args=(fps, camera.stdin, sent_at)).start()
        if server:
            wait_until(server.publishers)
        first = None
        for clip in reader.watch(server.rtsp if server else camera.stdout, reconnect=False, **options):
            now, (number,) = time.monotonic(), painted_numbers(clip.frames)
            first = number if first is None else first
            assert abs(clip.timestamps[0] - (number - first) / fps) < 0.002
            assert (
                not clip.report.frames_dropped
                or number < first + START_SECONDS * fps
                or number > (SECONDS - 1) * fps
            )
            if START_SECONDS * fps <= number - first and number < (SECONDS - 1) * fps:
                found.append(now - sent_at[number])
    return np.array(found) * 1000


def delay():
    table("Source", "Frames a second", "Read by", "Median, ms", "Worst, ms")
    with fw.Loader(1, access=fw.Access.trusted()) as loader:
        readers = {"`watch`": (fw, {}), "`watch(fps=2)`": (fw, {"fps": 2}), "a `Loader`": (loader, {})}
        runs = [(kind, 30, "`watch`") for kind in FORMATS] + [
            ("MPEG-TS", 30, name) for name in list(readers)[1:]
        ]
        runs += [("RTSP", 30, name) for name in readers] + [
            (kind, 5, "`watch`") for kind in (*FORMATS, "RTSP")
        ]
        for kind, fps, name in runs:
            reader, options = readers[name]
            found = delays(kind, fps, reader, options)
            row(
                kind if kind == "RTSP" else f"Pipe, {kind}",
                fps,
                name,
                f"{np.median(found):.0f}",
                f"{found.max():.0f}",
            )


def hour():
    table("Pipe", "`drop`", "Given", "Dropped", "Took, s", "Memory at 10, 30 and 60 min, MB")
    fps, memory = 30, psutil.Process().memory_info
    looped = [
        "ffmpeg",
        "-v",
        "error",
        "-stream_loop",
        str(3600 // SECONDS - 1),
        "-i",
        footage(fps, (640, 360)),
    ]
    for kind, drop in [*((kind, True) for kind in FORMATS), ("MPEG-TS", False)]:
        given, dropped, used, began = 0, 0, {}, time.monotonic()
        with subprocess.Popen([*looped, "-c", "copy", *FORMATS[kind], "-"], stdout=subprocess.PIPE) as camera:
            watch = partial(fw.watch, camera.stdout, width=320, drop=drop)
            for clip in watch(batch_size=1 if drop else 100):
                assert painted_numbers(clip.frames) == (clip.indices % (SECONDS * fps)).tolist()
                assert np.abs(clip.timestamps - clip.indices / fps).max() < 0.002
                given, dropped = given + len(clip), dropped + clip.report.frames_dropped
                used[int(clip.timestamps[-1] // 600)] = memory().rss / 1e6
                time.sleep(0.1)
        assert given + dropped == 3600 * fps
        sizes = ", ".join(f"{used[at]:.0f}" for at in (0, 2, 5))
        row(kind, drop, f"{given:,}", f"{dropped:,}", f"{time.monotonic() - began:.0f}", sizes)


if __name__ == "__main__":
    for part in (delay, hour):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
