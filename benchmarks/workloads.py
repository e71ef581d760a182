"""The clips that the reading benchmarks use, built once from the real test media and kept on disk."""

import itertools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import av

from framewire._core.cpus import keeping_priority

ROOT = Path(__file__).parents[1]
MEDIA = Path(os.environ.get("FRAMEWIRE_TEST_MEDIA", ROOT.parent / "shared" / "media"))
CLIPS = Path(os.environ.get("FRAMEWIRE_BENCH_CLIPS", ROOT / "build" / "clips"))
WIDTH, HEIGHT = 448, 252
ANDROID = "internal_emulator_transformer_output_180_rotated.mp4"


def real(name: str) -> Path:
    if not (MEDIA / name).exists():
        sys.exit(f"{MEDIA / name} is missing. Set FRAMEWIRE_TEST_MEDIA to the folder of test media.")
    return MEDIA / name


def kept(name: str, write: Callable[[Path], None]) -> Path:
    path = CLIPS / name
    if not path.exists():
        print(f"building {name}", file=sys.stderr)
        CLIPS.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_stem(f"{path.stem}.{os.getpid()}")
        write(partial_path)
        partial_path.replace(path)
    return path


@dataclass(frozen=True)
class Piece:
    """A real video, looped to `seconds` and encoded."""

    name: str
    codec: str
    size: tuple[int, int]
    fps: int
    seconds: int
    options: dict[str, str]
    pix_fmt: str = "yuv420p"
    source: str = "bigbuckbunny.mp4"

    def clip(self, seconds: int) -> Path:
        """The piece, repeated by stream copy until it lasts `seconds`."""
        piece = kept(self.name, self._encode)
        if seconds == self.seconds:
            return piece
        return kept(f"{piece.stem}-{seconds}s{piece.suffix}", partial(self._repeat, piece, seconds))

    def _encode(self, path: Path) -> None:
        with av.open(real(self.source)) as source, av.open(path, "w") as out, keeping_priority():
            stream = out.add_stream(self.codec, self.fps, options=self.options)
            (stream.width, stream.height), stream.pix_fmt = self.size, self.pix_fmt
            stream.thread_type = "FRAME"
            looped = itertools.cycle(source.decode(video=0))
            for number, frame in enumerate(itertools.islice(looped, self.fps * self.seconds)):
                frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, self.fps), 0
                out.mux(stream.encode(frame))
            out.mux(stream.encode())

    def _repeat(self, piece: Path, seconds: int, path: Path) -> None:
        with av.open(piece) as template, av.open(path, "w") as out:
            stream = out.add_stream_from_template(template.streams.video[0], opaque=True)
            for start in range(0, seconds, self.seconds):
                with av.open(piece) as source:
                    for packet in filter(lambda p: p.size, source.demux(video=0)):
                        shift = int(start / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        out.mux(packet)


_HD, _FULL_HD = (1280, 720), (1920, 1080)
_PQ = "log-level=none:keyint=30:colorprim=bt2020:transfer=smpte2084:colormatrix=bt2020nc"
H264 = Piece(
    "h264.mp4", "libx264", _HD, 25, 20, {"preset": "faster", "crf": "23", "g": "250", "sc_threshold": "0"}
)
HEVC = Piece(
    "hevc.mp4",
    "libx265",
    _FULL_HD,
    30,
    10,
    {"preset": "superfast", "x265-params": "log-level=none:keyint=60"},
)
PHONE = Piece(
    "phone.mp4",
    "libx264",
    _FULL_HD,
    30,
    5,
    {"preset": "superfast", "b": "12M", "g": "30", "bf": "0", "sc_threshold": "0"},
)
HDR = Piece(
    "hdr.mp4", "libx265", (3840, 2160), 30, 1, {"preset": "ultrafast", "x265-params": _PQ}, "yuv420p10le"
)
AV1 = Piece("av1.mp4", "libsvtav1", _HD, 25, 5, {"preset": "10", "crf": "35", "g": "125"})
VP9 = Piece(
    "vp9.webm", "libvpx-vp9", _HD, 25, 5, {"deadline": "realtime", "cpu-used": "7", "b": "1500k", "g": "125"}
)
SHORT = Piece("short.mp4", "libx264", (640, 360), 25, 2, {"preset": "faster", "crf": "23"})
# As LeRobot stores a camera.
ROBOT_H264 = Piece("robot-h264.mp4", "libx264", (640, 480), 30, 5, {"crf": "30", "g": "2"})
ROBOT_AV1 = Piece("robot-av1.mp4", "libsvtav1", (640, 480), 30, 5, {"preset": "12", "crf": "30", "g": "2"})
# The same from a camera that stands still, as a robot's does.
CAMERA_H264, CAMERA_AV1 = (
    replace(piece, name=piece.name.replace("robot", "camera"), source="car-detection.mp4", seconds=10)
    for piece in (ROBOT_H264, ROBOT_AV1)
)
H264_2S = Piece("h264-2s.mp4", "libx264", _HD, 25, 6, {"g": "50"})
HEVC_2S = Piece(
    "hevc-2s.mp4", "libx265", _HD, 25, 6, {"preset": "fast", "x265-params": "log-level=none:keyint=50"}
)
# Kinetics' size, with a keyframe every second.
SMALL = [
    Piece(f"small-{number}.mp4", "libx264", (340, 256), 25, 10, {"g": "25", "sc_threshold": "0"}, source=name)
    for number, name in enumerate(("bigbuckbunny.mp4", "bikes.mp4", "car-detection.mp4", ANDROID))
]
SMALL_SECONDS = 3


def small_file(number: int) -> Path:
    """Three seconds of one of the small pieces, cut by stream copy. No two files hold the same bytes."""
    turn, which = divmod(number, len(SMALL))
    piece = SMALL[which]
    path = CLIPS / "small" / f"{number:04}.mp4"
    if path.exists():
        return path
    first = turn % (piece.seconds - SMALL_SECONDS + 1) * piece.fps
    unfinished = path.with_stem(f"{path.stem}.{os.getpid()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(piece.clip(piece.seconds)) as source, av.open(unfinished, "w") as out:
        out.metadata["title"] = str(number)
        stream = out.add_stream_from_template(source.streams.video[0], opaque=True)
        packets = list(itertools.islice(source.demux(video=0), first, first + SMALL_SECONDS * piece.fps))
        shift = packets[0].pts
        for packet in packets:
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            out.mux(packet)
    return unfinished.replace(path)


@dataclass(frozen=True)
class Workload:
    title: str
    path: Callable[[], Path]
    num_frames: int
    at_once: int = 1


WORKLOADS = {
    "A": Workload("H.264 720p, 20 s, 8 frames", partial(H264.clip, 20), 8),
    "B": Workload("H.264 720p, 60 s, 32 frames", partial(H264.clip, 60), 32),
    "C": Workload("H.264 720p, 60 s, 120 frames", partial(H264.clip, 60), 120),
    "D": Workload("HEVC 1080p, 30 s, 32 frames", partial(HEVC.clip, 30), 32),
    "E": Workload("H.264 720p, 10 min, 32 frames", partial(H264.clip, 600), 32),
    "F": Workload("Browser screen recording, 32 frames", partial(real, "annex-b-avc.mkv"), 32),
    "G": Workload("H.264 720p, one GOP, 8 frames", partial(real, "bigbuckbunny.mp4"), 8),
    "H": Workload("Phone-style H.264 1080p, 20 s, 16 frames", partial(PHONE.clip, 20), 16),
    "I": Workload("HEVC 4K PQ, 4 s, 8 frames", partial(HDR.clip, 4), 8),
    "J": Workload("AV1 720p, 30 s, 16 frames", partial(AV1.clip, 30), 16),
    "K": Workload("VP9 WebM 720p, 30 s, 16 frames", partial(VP9.clip, 30), 16),
    "L": Workload("H.264 720p, one hour, 512 frames", partial(H264.clip, 3600), 512),
    "M": Workload("H.264 720p, 20 s, every frame", partial(H264.clip, 20), 500),
    "N": Workload("H.264 360p, 2 s, 8 frames", partial(SHORT.clip, 2), 8),
    "O": Workload("16 requests at once, each as G", partial(real, "bigbuckbunny.mp4"), 8, at_once=16),
}
