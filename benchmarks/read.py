"""Reading speed beside torchcodec, decord and OpenCV: python -m benchmarks.read [WORKLOADS]

Every setting of every peer gets a trial, in a process of its own, and is dropped once it is clearly slower
than that peer's best, or if its frames are wrong. framewire and the fastest peer then take turns. A shared
machine's speed drifts from one second to the next, so the turn with the median ratio is the one reported.
"""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from benchmarks.peers import PEERS, SETTINGS
from benchmarks.workloads import HEIGHT, WIDTH, WORKLOADS
from framewire import load_video, probe

ROUNDS = 5
# The mean difference in level beyond which a frame is another one, and not just scaled or coloured otherwise.
WRONG_FRAME = 12
# A workload that takes us longer than this is run once, and only with each peer's usual best setting.
LONG_SECONDS = 15
REPEAT_FOR_SECONDS = 0.7


class Timing(NamedTuple):
    wall: float
    cpu: float

    def __str__(self):
        return f"{self.wall:.3f} ({self.cpu:.2f})"


def ours(path, num_frames, **options):
    return load_video(path, num_frames=num_frames, width=WIDTH, height=HEIGHT, **options).frames


def repeat(read, workload, pipe):
    path, timings = workload.path(), []
    # Untimed, so that nobody pays for setting itself up.
    read(WORKLOADS["N"].path(), 2)
    with ThreadPoolExecutor(workload.at_once) as pool:
        while sum(timing.wall for timing in timings) < REPEAT_FOR_SECONDS:
            wall, cpu = time.perf_counter(), time.process_time()
            results = list(pool.map(lambda _: read(path, workload.num_frames), range(workload.at_once)))
            timings.append(Timing(time.perf_counter() - wall, time.process_time() - cpu))
    assert results[0].shape == (workload.num_frames, HEIGHT, WIDTH, 3)
    pipe.send((min(timings), results[0][:, ::8, ::8, 1]))


def quietly(*arguments):
    try:
        repeat(*arguments)
    except Exception:
        sys.exit(1)


def trial(read, workload, patience=None):
    """The best of a few runs and a sketch of the frames, or Nones if it fails or outlasts `patience`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=quietly, args=(read, workload, sender))
    process.start()
    sender.close()
    try:
        is_done = receiver.poll(patience and patience + 2 * REPEAT_FOR_SECONDS)
        return receiver.recv() if is_done else (None, None)
    except EOFError:
        return None, None
    finally:
        process.kill()
        process.join()


def best_setting(peer, workload, settings, patience, truth):
    best = None
    for setting in settings:
        timing, sketch = trial(partial(PEERS[peer], **setting), workload, best[0].wall if best else patience)
        if timing and truth is not None and np.abs(sketch - truth).mean(axis=(1, 2)).max() > WRONG_FRAME:
            continue
        if timing and (best is None or timing < best[0]):
            best = timing, setting
    return best


def compare(name):
    """Print one row, and give our speed-up over the fastest peer."""
    workload = WORKLOADS[name]
    WORKLOADS["N"].path()
    is_hdr = probe(workload.path()).hdr
    mine, sketch = trial(ours, workload)
    # The peers do not tone-map, so their HDR frames cannot be compared with ours.
    truth = None if is_hdr else sketch.astype(int)
    is_long = mine.wall > LONG_SECONDS
    found = {}
    for peer in PEERS:
        patience = min(best[0].wall for best in found.values()) if is_long and found else 60 + 5 * mine.wall
        if best := best_setting(peer, workload, SETTINGS[peer][: 1 if is_long else None], patience, truth):
            found[peer] = best
    fastest = min(found, key=lambda peer: found[peer][0])
    theirs, setting = found[fastest]
    rival = partial(PEERS[fastest], **setting)
    turns = [(trial(ours, workload)[0], trial(rival, workload)[0]) for _ in range(0 if is_long else ROUNDS)]
    turns = sorted(turns or [(mine, theirs)], key=lambda turn: turn[1].wall / turn[0].wall)
    ratios = [turn[1].wall / turn[0].wall for turn in turns]
    mine, theirs = turns[len(turns) // 2]
    found[fastest] = theirs, setting
    cells = [found[peer][0] if peer in found else "slower" if is_long else "fails" for peer in PEERS]
    speed_up = f"{theirs.wall / mine.wall:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    row(f"{name}. {workload.title}", mine, *cells, speed_up, f"{fastest} {setting}")
    if name == "E":
        cheap, _ = trial(partial(ours, tolerance="auto"), workload)
        row('E with `tolerance="auto"`', cheap, "", "", "", f"{theirs.wall / cheap.wall:.1f}x", "")
    return theirs.wall / mine.wall


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def import_peers():
    """Once, so that no trial pays for it. Gives their versions."""
    import cv2
    import decord
    import torchcodec.decoders
    import torchcodec.transforms
    import torchvision.transforms.v2  # noqa: F401  (torchcodec imports it on first use)

    return f"torchcodec {torchcodec.__version__}, decord {decord.__version__}, OpenCV {cv2.__version__}"


def main(names):
    print(f"{import_peers()}, framewire on PyAV {version('av')}. Seconds: wall (CPU).\n")
    row("Workload", "framewire", *PEERS, "Speed-up", "Fastest peer")
    row(*["---"] * 7)
    ratios = {name: compare(name) for name in names}
    if set("ABCDE") <= set(ratios):
        mean = statistics.geometric_mean(ratios[name] for name in "ABCDE")
        print(f"\nGeometric mean over A to E: {mean:.2f}x")


if __name__ == "__main__":
    main("".join(sys.argv[1:]) or "ABCDEFG")
