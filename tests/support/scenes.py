"""Seeded scenes that share nothing, and videos that are joined from them."""

from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image

from framewire._core.cpus import keeping_priority
from tests.support.clips import DEFAULTS

WIDTH, HEIGHT = 144, 96


@cache
def _landscape(seed):
    rng, size = np.random.default_rng(seed), (6 * WIDTH, 2 * HEIGHT)
    layers = [rng.integers(0, 100, (size[1] // side, size[0] // side, 3), np.uint8) for side in (32, 6)]
    return 20 + sum(np.asarray(Image.fromarray(it).resize(size, Image.Resampling.BICUBIC)) for it in layers)


def view(seed, x=0, y=0):
    return _landscape(seed)[y : y + HEIGHT, x : x + WIDTH].copy()


def scene(seed, count, speed=1):
    """A pan of `speed` pixels a frame."""
    return [view(seed, at * speed) for at in range(count)]


def scenes(*counts):
    return [frame for seed, count in enumerate(counts) for frame in scene(seed, count)]


def write(path, frames, *, times=None, codec="libx264", pix_fmt="yuv420p", **options):
    """At 25 a second, or at `times` in milliseconds. Keyframes tell nothing of the cuts."""
    options = {**DEFAULTS.get(codec, {}), "sc_threshold": "0", "g": "25", **options}
    with av.open(str(path), "w") as out:
        stream = out.add_stream(codec, 25, options=options)
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = frames[0].shape[:2], pix_fmt
        encoder.time_base, encoder.thread_count = Fraction(1, 1000), 1
        with keeping_priority():
            out.start_encoding()
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.clip(pixels, 0, 255).astype(np.uint8), format="rgb24")
            frame.pts, frame.time_base = (
                40 * number if times is None else int(times[number]),
                encoder.time_base,
            )
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return path


def cuts_of(shots):
    return [shot.first_index for shot in shots[1:]]
