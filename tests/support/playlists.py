"""HLS streams as the ffmpeg program packages them, and as it reads them back."""

import re

import numpy as np

from tests.support.clips import ffmpeg, numbered_clip, painted_numbers
from tests.support.sounds import sound, write_wav


def film(folder, seconds, *, fps=25, size=(96, 64), name="film"):
    """A numbered clip with B-frames, a keyframe each second, and audio."""
    options = {"g": str(fps), "sc_threshold": "0", "preset": "veryfast"}
    video = numbered_clip(folder / f"{name}-mute.mp4", seconds * fps, fps=fps, size=size, options=options)
    write_wav(audio := folder / f"{name}.wav", sound(seconds), 44_100)
    ffmpeg("-i", video, "-i", audio, "-c:v", "copy", "-aac_pns", 0, path := folder / f"{name}.mp4")
    return path


def package(source, folder, *options, kind="mpegts", seconds=2, name="a.m3u8"):
    folder.mkdir(exist_ok=True)
    hls = ["-hls_time", seconds, "-hls_playlist_type", "vod", "-hls_segment_type", kind]
    ffmpeg("-i", source, "-c", "copy", *hls, *options, folder / name)
    return folder / name


def package_apart(source, folder, kind="mpegts"):
    """A master playlist whose audio is a rendition of its own."""
    streams = ["-map", "0:v", "-map", "0:a", "-var_stream_map", "v:0,agroup:a a:0,agroup:a"]
    package(source, folder, *streams, "-master_pl_name", "master.m3u8", kind=kind, name="s%v.m3u8")
    return folder / "master.m3u8"


def publish(server, playlist, prefix="", **behaviour):
    """Serve the playlist's folder, and give its URL."""
    for path in playlist.parent.rglob("*"):
        if path.is_file():
            server.serve(f"{prefix}/{path.relative_to(playlist.parent)}", path.read_bytes(), **behaviour)
    return f"{server.base}{prefix}/{playlist.name}"


def listing(*lines, end=True):
    """A playlist in which each name lasts two seconds."""
    body = (line if line.startswith("#") else f"#EXTINF:2,\n{line}" for line in lines)
    return "\n".join(["#EXTM3U", "#EXT-X-TARGETDURATION:2", *body, *["#EXT-X-ENDLIST"] * end, ""]).encode()


def seen_by_ffmpeg(playlist):
    """The painted number of each frame, and its seconds from the first."""
    every_frame = ["-i", playlist, "-map", "0:v:0", "-fps_mode", "passthrough", "-enc_time_base", "1:90000"]
    times = playlist.with_name("times.txt")
    rgb = ["-s", "96x64", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
    raw = ffmpeg(*every_frame, *rgb, *every_frame[2:], "-f", "framecrc", times)
    ticks = np.array(re.findall(r"(?m)^0, *-?\d+, *(-?\d+),", times.read_text()), float)
    times.unlink()
    return painted_numbers(np.frombuffer(raw, np.uint8).reshape(-1, 64, 96, 3)), (ticks - ticks[0]) / 90_000
