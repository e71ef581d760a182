"""Remove every other frame of a video, make them again, and compare with the real ones.

python -m benchmarks.interpolate VIDEO [--model RIFE_WEIGHTS]
"""

import argparse
import time
from itertools import pairwise

import av
import numpy as np

from framewire.enhance.enhancer import Enhancer
from framewire.enhance.options import Enhancement


def decibels(squared_error):
    return 10 * np.log10(255**2 / np.maximum(squared_error, 1e-3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--model", help="RIFE weights; without them, optical flow")
    arguments = parser.parse_args()
    with av.open(arguments.video) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    kept = frames[::2]
    removed = frames[1::2][: len(kept) - 1]

    enhancer = Enhancer(Enhancement(interpolation_exp=1, interpolation_model=arguments.model))
    started = time.perf_counter()
    made = [chunk[0] for chunk in enhancer.push(kept)][1::2]
    seconds = time.perf_counter() - started
    methods = {
        "repeat": kept[:-1],
        "blend": [np.rint(first / 2 + second / 2).astype(np.uint8) for first, second in pairwise(kept)],
        "framewire": made,
    }

    height, width, _ = frames[0].shape
    print(f"{len(made)} frames of {width}x{height} at {len(made) / seconds:.1f} a second")
    print(f"held, not blended, before kept frames {enhancer.scene_cuts}")
    within_scenes = [index for index in range(len(made)) if index + 1 not in enhancer.scene_cuts]
    print(f"{'PSNR, dB':10} {'mean of frames':>15} {'pooled error':>13} {'pooled, no cuts':>16}")
    for name, guesses in methods.items():
        errors = np.array(
            [np.mean((guess.astype("f4") - real) ** 2) for guess, real in zip(guesses, removed, strict=True)]
        )
        figures = decibels(errors).mean(), decibels(errors.mean()), decibels(errors[within_scenes].mean())
        print("{:10} {:15.2f} {:13.2f} {:16.2f}".format(name, *figures))


if __name__ == "__main__":
    main()
