"""How much of a ten-minute HLS stream eight frames fetch: python -m benchmarks.hls"""

import tempfile
from pathlib import Path

import numpy as np

import framewire as fw
from benchmarks.turns import row, table
from tests.support.clips import ffmpeg
from tests.support.http import FileServer
from tests.support.needs import media
from tests.support.playlists import package, publish

SECONDS = 600
LAYOUTS = {
    "MPEG-TS": ("mpegts", "independent_segments"),
    "fMP4": ("fmp4", "independent_segments"),
    "fMP4, byte ranges": ("fmp4", "single_file"),
}


def ten_minutes(folder):
    """Real footage with a keyframe every two seconds, repeated."""
    encoding = ["-r", 25, "-c:v", "libx264", "-preset", "veryfast", "-g", 50, "-sc_threshold", 0]
    ffmpeg("-i", media("car-detection.mp4"), "-an", "-t", 30, *encoding, folder / "part.mp4")
    repeated = ["-stream_loop", -1, "-i", folder / "part.mp4", "-f", "lavfi", "-i", "sine"]
    ffmpeg(*repeated, "-t", SECONDS, "-c:v", "copy", folder / "long.mp4")
    return folder / "long.mp4"


def share_fetched(source, playlist, **options):
    with FileServer() as server:
        clip = fw.load_video(publish(server, playlist), exact=False, **options)
        assert np.array_equal(clip.frames, fw.load_video(source, timestamps=clip.timestamps).frames)
        return server.bytes_sent / sum(len(it.content) for it in server.resources.values())


def main():
    table("Segments", "Length, s", "`num_frames=8`", "Eight times midway")
    midway = (np.arange(8) + 0.5) * SECONDS / 8
    with tempfile.TemporaryDirectory() as name:
        source = ten_minutes(Path(name))
        for layout, (kind, flags) in LAYOUTS.items():
            for seconds in (2, 6, 10):
                folder = Path(name, f"{kind}-{flags}-{seconds}")
                playlist = package(source, folder, "-hls_flags", flags, kind=kind, seconds=seconds)
                shares = (
                    share_fetched(source, playlist, **it)
                    for it in ({"num_frames": 8}, {"timestamps": midway})
                )
                row(layout, str(seconds), *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
