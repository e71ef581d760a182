"""Videos with sound, and what the ffmpeg command hears in a span of one."""

from tests.support.clips import ffmpeg, numbered_clip
from tests.support.sounds import heard_by_ffmpeg, sound, write_wav

RATE = 48_000


def talk(path, seconds=6, *codec, fps=10, size=(96, 64), rate=RATE, times=None):
    """Numbered frames beside `sound`, which is stored without loss unless a `codec` is given."""
    frames = numbered_clip(
        path.with_suffix(".video.mp4"), seconds * fps, fps=fps, size=size, options={"g": "10"}, times=times
    )
    wav = write_wav(path.with_suffix(".wav"), sound(seconds, rate), rate)
    ffmpeg("-i", frames, "-i", wav, "-c:v", "copy", "-c:a", *(codec or ["pcm_s16le"]), path)
    return path


def with_beep(path, at):
    """Six seconds at ten frames a second, whose only sound is a tenth of a second long, from `at` on."""
    frames = numbered_clip(path.with_suffix(".video.mp4"), 60, fps=10)
    beep = f"aevalsrc='0.5*sin(6000*t)*between(t,{at},{at}+0.1)':d=6:c=stereo:s=44100"
    ffmpeg("-i", frames, "-f", "lavfi", "-i", beep, "-c:v", "copy", "-c:a", "pcm_s16le", path)
    return path


def heard_between(path, start, end, rate=RATE):
    return heard_by_ffmpeg(path, "-vn")[:, round(start * rate) : end and round(end * rate)]
