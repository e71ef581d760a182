"""framewire and its peers as contenders at one workload, each in an interpreter of its own.

The interpreter imports one package, and forks for every run. So no run inherits another's threads or
libraries, and one that crashes or is too slow is simply ended.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from benchmarks.peers import APART, PEERS, evenly, frame_count
from benchmarks.workloads import HEIGHT, ROOT, WIDTH, WORKLOADS

OTHER_PYTHON = ROOT / ".cache" / "peers" / "bin" / "python"
REPEAT_FOR_SECONDS = 0.2
CHECKED_FRAMES = 16


class Run(NamedTuple):
    wall: float = float("inf")
    cpu: float = float("inf")
    # Those that `checked_positions` names.
    frames: np.ndarray | None = None
    failure: str | None = None
    detail: str = ""


def ours(path, num_frames, first=None, **options):
    from framewire import load_video

    assert first is None, "framewire has no settings to try"
    return load_video(path, num_frames=num_frames, width=WIDTH, height=HEIGHT, **options).frames


def checked_positions(count):
    return evenly(count, min(count, CHECKED_FRAMES))


def environment(name):
    if name != "video-reader-rs":
        return None
    # Its wheel does not find all the libraries that it bundles.
    return os.environ | {"LD_LIBRARY_PATH": f"{sysconfig.get_path('platlib')}/video_reader_rs.libs"}


class Contender:
    """A package, by its name on PyPI."""

    def __init__(self, name, python=None):
        self.name, self.version = name, None
        python = python or (OTHER_PYTHON if name in APART else sys.executable)
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = None
        with theirs, suppress(FileNotFoundError):
            self._process = subprocess.Popen(
                [python, "-m", "benchmarks.contenders", name, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=ROOT,
                env=environment(name),
                # Several log every seek that they dislike.
                stderr=subprocess.DEVNULL,
            )
        with suppress(EOFError):
            self.version = self._pipe.recv()

    def run(self, workload, setting, patience=None, first=None):
        if not self.version:
            return Run(failure="not installed")
        self._pipe.send(
            (str(workload.path()), workload.num_frames, workload.at_once, setting, patience, first)
        )
        return Run(*self._pipe.recv())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pipe.close()
        if self._process:
            self._process.wait()


def _measure(read, path, num_frames, at_once, first, pipe):
    try:
        # Untimed, so that nobody pays for setting itself up.
        with suppress(Exception):
            read(WORKLOADS["N"].path(), 2)
        pipe.send(None)
        walls, cpus = [], []
        with ThreadPoolExecutor(at_once) as pool:
            while sum(walls) < REPEAT_FOR_SECONDS:
                wall, cpu = time.perf_counter(), time.process_time()
                frames, *_ = pool.map(lambda _: read(path, num_frames, first), range(at_once))
                walls.append(time.perf_counter() - wall)
                cpus.append(time.process_time() - cpu)
        if frames.shape != (first or num_frames, HEIGHT, WIDTH, 3):
            raise ValueError(f"the frames' shape is {frames.shape}")
        run = Run(statistics.median(walls), statistics.median(cpus), frames[checked_positions(len(frames))])
    except Exception as error:
        run = Run(failure="fails", detail=f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}")
    pipe.send(tuple(run))


def _run_in_child(read, path, num_frames, at_once, patience, first):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(read, path, num_frames, at_once, first, sender))
    child.start()
    sender.close()
    try:
        receiver.recv()
        if receiver.poll(patience and patience + 2 * REPEAT_FOR_SECONDS):
            return receiver.recv()
        return Run(failure="too slow")
    except EOFError:
        return Run(failure="crashes")
    finally:
        child.kill()
        child.join()


def _serve(name, pipe):
    read = PEERS.get(name, ours)
    # This fails once everything is imported. A real call might leave threads, and this process forks.
    with suppress(Exception):
        read("", 1)
    if name == "torchcodec":
        import torchvision.transforms.v2  # noqa: F401  (it is imported on first use)
    pipe.send(version(name))
    with suppress(EOFError):
        while True:
            path, num_frames, at_once, setting, patience, first = pipe.recv()
            if name == "iterframes":
                frame_count(path)
            pipe.send(
                tuple(_run_in_child(partial(read, **setting), path, num_frames, at_once, patience, first))
            )


if __name__ == "__main__":
    _serve(sys.argv[1], Connection(int(sys.argv[2])))
