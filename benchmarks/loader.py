"""What a warm Loader call costs beside the plain function.

python -m benchmarks.loader [WORKLOAD...]
"""

import statistics
import sys
import time

import numpy as np

import framewire as fw
from benchmarks.workloads import HEIGHT, WIDTH, WORKLOADS

ROUNDS = 11


def compare(loader, workload):
    path = workload.path()
    seconds, frames = {fw: [], loader: []}, {}
    for turn in range(ROUNDS + 1):
        # Taking turns spreads the machine's drift over both.
        for reader in (fw, loader) if turn % 2 else (loader, fw):
            started = time.perf_counter()
            clip = reader.load_video(path, num_frames=workload.num_frames, width=WIDTH, height=HEIGHT)
            # Shared pages are mapped when they are first read, and that is part of the cost.
            clip.frames.max()
            seconds[reader].append(time.perf_counter() - started)
            frames[reader] = clip.frames
    if not np.array_equal(frames[fw], frames[loader]):
        sys.exit(f"{workload.title}: the frames differ")
    plain, pooled = (statistics.median(times[1:]) * 1000 for times in seconds.values())
    print(f"{workload.title:32} plain {plain:7.1f} ms   Loader {pooled:7.1f} ms   {pooled / plain - 1:+.1%}")


def main():
    started = time.perf_counter()
    # With no cache, each call does the same work as the plain one.
    with fw.Loader(access=fw.Access.trusted(), cache=None) as loader:
        loader.probe(WORKLOADS["N"].path())
        print(f"first answer after {time.perf_counter() - started:.2f} s; medians of {ROUNDS}")
        for name in sys.argv[1:] or "AN":
            compare(loader, WORKLOADS[name])


if __name__ == "__main__":
    main()
