"""Videos with numbered frames and a sound that tells its time, and what the ffmpeg program finds in a cut."""

import json
import re
import subprocess
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.support.clips import ffmpeg, painted_numbers
from tests.support.needs import need_program
from tests.support.sounds import write_wav

RATE = 16_000
# Noise below 2 kHz: every codec keeps it, and no stretch is like another.
NOISE = np.convolve(np.random.default_rng(0).uniform(-0.25, 0.25, 12 * RATE), np.hanning(9), "same") / 2


def with_sound(video, path, seconds, *options, delay=0, channels=1):
    """The video's packets, with the start of `NOISE` from `delay` seconds on."""
    wav = write_wav(path.with_suffix(".wav"), np.tile(NOISE[: round(seconds * RATE)], (channels, 1)), RATE)
    ffmpeg("-i", video, "-itsoffset", delay, "-i", wav, "-c:v", "copy", *options, path)
    return path


class Played(NamedTuple):
    """`sound_at` is the time of the first sample. Times count from the first frame."""

    frames: np.ndarray
    times: np.ndarray
    sound: np.ndarray
    sound_at: float

    @property
    def numbers(self):
        return painted_numbers(self.frames)


def played(path, *, sound=True):
    listing, pixels, samples = (path.with_name(f"judged.{name}") for name in ("txt", "rgb", "f32"))
    as_stored = ("-fps_mode", "passthrough", "-enc_time_base:v", "1:1000000")
    ffmpeg(
        *("-copyts", "-i", path),
        *(*as_stored, "-f", "framecrc", listing),
        *(*as_stored, "-pix_fmt", "rgb24", "-f", "rawvideo", pixels),
        *(("-ar", RATE, "-af", "pan=mono|c0=c0", "-f", "f32le", samples) if sound else ()),
    )
    text = listing.read_text()
    ticks = [Fraction(tick) for tick in re.findall(r"#tb \d: (\S+)", text)]
    rows = [line.split(",") for line in text.splitlines() if not line.startswith("#")]
    times = [
        [float(int(row[2]) * tick) for row in rows if int(row[0]) == at] for at, tick in enumerate(ticks)
    ]
    width, height = map(int, re.search(r"#dimensions 0: (\d+)x(\d+)", text).groups())
    frames = np.fromfile(pixels, np.uint8).reshape(-1, height, width, 3)
    heard, at = (np.fromfile(samples, np.float32), times[1][0] - times[0][0]) if sound else (np.zeros(0), 0)
    return Played(frames, np.array(times[0]) - times[0][0], heard, at)


def time_in_noise(samples, noise=NOISE, rate=RATE):
    """The second of `noise` at which these samples begin, which is negative if silence leads them."""
    size = 1 << (len(noise) + len(samples)).bit_length()
    match = np.fft.irfft(np.fft.rfft(noise, size) * np.fft.rfft(samples, size).conj())
    lag = int(match.argmax())
    return (lag if lag < len(noise) else lag - size) / rate


def described(path, *options):
    """What ffprobe says of each stream."""
    command = [need_program("ffprobe"), "-v", "error", "-of", "json", "-show_streams", *options, path]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["streams"]


def difference(a, b):
    """The mean error of the worst frame, in levels of 255."""
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean((1, 2, 3)).max()
