"""The same video in each container that has a seek index, copied by the `ffmpeg` command's muxers."""

from dataclasses import replace
from pathlib import Path

from benchmarks.workloads import H264, VP9, Piece, kept
from tests.support.clips import ffmpeg

_FRAGMENTED = ("-movflags", "frag_keyframe+empty_moov+default_base_moof")
# WebM cannot hold H.264, so it gets VP9 with the same keyframes.
_VP9_AS_H264 = replace(
    VP9, name="vp9-10s.webm", seconds=20, options={**VP9.options, "g": "250", "keyint_min": "250"}
)
_TINY = Piece("tiny.mp4", "libx264", (64, 64), 25, 60, {"g": "50", "sc_threshold": "0"})
_TINY_VP9 = Piece("tiny-vp9.webm", "libvpx-vp9", (64, 64), 25, 60, {"deadline": "realtime", "g": "50"})


def _copies(h264: Piece, vp9: Piece, seconds: int) -> dict[str, Path]:
    def copy(piece: Piece, ending: str, *muxing: str) -> Path:
        def write(path: Path) -> None:
            loops = seconds // piece.seconds - 1
            ffmpeg("-stream_loop", loops, "-i", piece.clip(piece.seconds), "-c", "copy", *muxing, path)

        return kept(f"{Path(piece.name).stem}-{seconds}s-copied{ending}", write)

    return {
        "MP4": h264.clip(seconds),
        "Matroska": copy(h264, ".mkv"),
        "WebM (VP9)": copy(vp9, ".webm"),
        "fragmented MP4": copy(h264, "-fragmented.mp4", *_FRAGMENTED),
        "MPEG-TS": copy(h264, ".ts"),
    }


def ten_minutes() -> dict[str, Path]:
    """Workload E's video."""
    return _copies(H264, _VP9_AS_H264, 600)


def ten_hours() -> dict[str, Path]:
    """64x64 at 25 frames a second, with a keyframe every two seconds."""
    return _copies(_TINY, _TINY_VP9, 36_000)
