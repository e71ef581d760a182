"""Test pictures and sounds, and what a written file holds according to a separate FFmpeg."""

import io
import json
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from tests.support.needs import need_program

BARS = np.array(
    [
        *[
            (255, 255, 255),
            (255, 255, 0),
            (0, 255, 255),
            (0, 255, 0),
            (255, 0, 255),
            (255, 0, 0),
            (0, 0, 255),
        ],
        *[
            (0, 0, 0),
            (191, 191, 0),
            (0, 191, 191),
            (191, 0, 0),
            (0, 0, 191),
            (128, 128, 128),
            (224, 172, 140),
        ],
    ],
    np.uint8,
)
_BITS = 8


def colour_bars(count=3, height=64):
    return np.broadcast_to(BARS.repeat(32, axis=0), (count, height, 32 * len(BARS), 3)).copy()


def bar_error(frames):
    """The largest error in any channel, away from the edges between bars."""
    bars = frames.reshape(*frames.shape[:2], len(BARS), 32, 3)[:, :, :, 10:-10]
    return np.abs(bars.astype(int) - BARS[:, None]).max()


def numbered(count, start=0, size=(64, 48)):
    """Frames that show their numbers, modulo 256, as black and white stripes."""
    bits = np.arange(start, start + count)[:, None] >> np.arange(_BITS) & 1
    rows = (bits * 255).astype(np.uint8).repeat(size[0] // _BITS, axis=1)
    return np.broadcast_to(rows[:, None, :, None], (count, size[1], size[0], 3)).copy()


def numbers(frames):
    stripes = np.asarray(frames)[..., 1].mean(axis=1).reshape(len(frames), _BITS, -1).mean(axis=2)
    return ((stripes > 127) << np.arange(_BITS)).sum(axis=1).tolist()


def tone(seconds, rate, pitches=(440,)):
    """float32 (channels, n), with one pitch in each channel."""
    moments = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * np.outer(pitches, moments))).astype(np.float32)


def pitches(samples, rate=48000):
    return np.abs(np.fft.rfft(samples)).argmax(axis=1) * rate / samples.shape[1]


def difference(heard, samples):
    """The error's share of a second of sound. A shift by one sample makes it 0.06 at 440 Hz."""
    return np.linalg.norm((heard[:, :48000] - samples)[:, 1024:-1024]) / np.linalg.norm(samples)


def loudness(samples, start, end, rate=48000):
    return np.sqrt(np.mean(samples[:, round(start * rate) : round(end * rate)] ** 2))


@contextmanager
def _as_file(media):
    if isinstance(media, Path):
        yield media
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "media").write_bytes(media)
        yield Path(folder, "media")


def run(program, media, *arguments):
    """What `program` prints for `media`, a path or bytes. Any complaint about the file is a failure."""
    with _as_file(media) as path:
        result = subprocess.run(
            [need_program(program), "-v", "error", "-i", path, *arguments], capture_output=True
        )
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def streams(media):
    return json.loads(run("ffprobe", media, "-show_streams", "-count_packets", "-of", "json"))["streams"]


def _open(media):
    return av.open(media if isinstance(media, Path) else io.BytesIO(media))


def frames(media):
    """uint8 (T, H, W, 3), converted by whatever matrix the file is tagged with."""
    with _open(media) as container:
        shape = -1, container.streams.video[0].height, container.streams.video[0].width, 3
    exact = "-sws_flags", "accurate_rnd+full_chroma_int", "-vsync", "passthrough"
    data = run("ffmpeg", media, *exact, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(data, np.uint8).reshape(shape)


def sound(media, rate=48000):
    """float32 (channels, n)."""
    with _open(media) as container:
        channels = container.streams.audio[0].channels
    data = run("ffmpeg", media, "-f", "f32le", "-ar", str(rate), "-")
    return np.frombuffer(data, np.float32).reshape(-1, channels).T


def boxes(data):
    """The names of an MP4's top-level boxes, which must fill it exactly."""
    names, position = [], 0
    while position < len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        names.append(name.decode())
        position += size
    assert position == len(data)
    return names
