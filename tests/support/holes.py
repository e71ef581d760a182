"""Clips in every container, damaged copies of them, and what a read of such a copy has lost."""

from typing import NamedTuple

import numpy as np

from tests.support.clips import ffmpeg, paint

COUNT, RATE = 75, 25
X264 = "-c:v libx264 -g 15 -x264-params scenecut=0:mbtree=0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=15"
VP9 = "-c:v libvpx-vp9 -g 15 -cpu-used 8 -deadline realtime"
AV1 = "-c:v libaom-av1 -g 15 -cpu-used 8 -usage realtime"
MPEG2, MPEG4 = (f"-c:v {codec} -g 15 -bf 2 -q:v 4" for codec in ("mpeg2video", "mpeg4"))
# A file's name, and what the `ffmpeg` command needs to write it. Those without `-an` have sound.
KINDS = {
    "h264.mp4": f"{X264} -movflags faststart",
    "hevc.mp4": f"{X265} -movflags faststart",
    "mpeg4.mp4": f"{MPEG4} -movflags faststart",
    "fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "dash.mp4": f"{X264} -an -movflags frag_keyframe+empty_moov+default_base_moof+global_sidx",
    "h264.mkv": f"{X264} -c:a mp2 -cluster_time_limit 500",
    "vp9.webm": f"{VP9} -an -live 1 -cluster_time_limit 500",
    "av1.mkv": f"{AV1} -an -cluster_time_limit 500",
    "h264.avi": f"{X264} -c:a mp2",
    "mpeg4.avi": "-c:v mpeg4 -g 15 -q:v 4 -c:a mp2",
    "msmpeg4.avi": "-c:v msmpeg4 -g 15 -q:v 4 -an",
    "mjpeg.avi": "-c:v mjpeg -an",
    "h264.flv": f"{X264} -c:a aac",
    "flv1.flv": "-g 15 -q:v 4 -an",
    "theora.ogv": "-g 15 -q:v 6 -page_duration 200000",
    "wmv2.wmv": "-c:v wmv2 -g 15 -q:v 4",
    "mpeg1.mpg": "-g 15 -q:v 4",
    "mpeg2.vob": MPEG2,
    "h264.ts": X264,
    "hevc.ts": f"{X265} -an",
    "mpeg2.m2ts": f"{MPEG2} -c:a ac3",
    "mpeg2.mxf": f"{MPEG2} -ar 48000",
    "vp9.ivf": f"{VP9} -an",
    "av1.ivf": f"{AV1} -an",
    "mpeg4.nut": f"{MPEG4} -c:a mp2",
    "raw.y4m": "-an",
    "rv20.rm": "-c:v rv20 -g 15 -q:v 4 -c:a ac3",
    "pal.dv": "-s 720x576 -an -frames:v 12",
    "moving.gif": "-an -pix_fmt rgb8",
    "moving.apng": "-an -pix_fmt rgb24",
    "bare.h264": f"{X264} -an",
    "bare.hevc": f"{X265} -an",
    "bare.m2v": f"{MPEG2} -an",
    "bare.m4v": f"{MPEG4} -an -f m4v",
    "bare.obu": f"{AV1} -an",
    "bare.mjpeg": "-an -pix_fmt yuvj420p",
}


def write(path, options, numbers=range(COUNT), size=(96, 64)):
    """A clip with these numbers painted in."""
    raw = path.with_suffix(".rgb")
    raw.write_bytes(b"".join(paint(number, size).tobytes() for number in numbers))
    ffmpeg(
        *f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {RATE} -i".split(),
        raw,
        *f"-f lavfi -i sine=d={len(numbers) / RATE} -pix_fmt yuv420p -b:a 32k -threads 1".split(),
        *f"-fflags bitexact {options}".split(),
        path,
    )
    raw.unlink()
    return path


def spoil(data, rng, how, lowest=0.0):
    """A copy with one stretch "zeroed", "removed" or "random"."""
    size = int(len(data) * 10 ** rng.uniform(-2.3, -0.7))
    at = rng.randrange(int(len(data) * lowest), len(data) - size)
    filling = {"zeroed": bytes(size), "removed": b"", "random": rng.randbytes(size)}[how]
    return data[:at] + filling + data[at + size :]


class Loss(NamedTuple):
    """The times of the intact clip's frames that did not come, and of those that no damage covers.

    `moved` are whole frames at another time than their own. `changed` are numbers of those with other pixels.
    """

    missing: list[float]
    uncovered: list[float]
    moved: list[float]
    changed: list[int]


def compare(clip, intact):
    def covered(seconds):
        return any(d.start - 0.002 <= seconds <= (d.end or np.inf) + 0.002 for d in clip.report.damage)

    times_of = {}
    for frame, seconds in zip(intact.frames, intact.timestamps, strict=True):
        times_of.setdefault(frame.tobytes(), []).append(seconds)
    moved, changed = [], []
    for number, (frame, seconds) in enumerate(zip(clip.frames, clip.timestamps, strict=True)):
        if (own := times_of.get(frame.tobytes())) is None:
            changed.append(number)
        elif np.abs(np.subtract(own, seconds)).min() > 0.002 and not covered(seconds):
            moved.append(float(seconds))
    missing = [float(t) for t in intact.timestamps if np.abs(clip.timestamps - t).min() > 0.002]
    return Loss(missing, [seconds for seconds in missing if not covered(seconds)], moved, changed)
