"""Workload E over a slow HTTP server: the bytes fetched, and the time beside downloading and using a peer.

Then the same video in the other containers, with `exact=False`.

python -m benchmarks.remote [mp4 | containers]
"""

import multiprocessing
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np

import framewire as fw
from benchmarks.containers import ten_minutes
from benchmarks.contenders import Contender
from benchmarks.report import recorded_rival
from benchmarks.workloads import HEIGHT, WIDTH, WORKLOADS
from tests.support.http import FileServer

WORKLOAD = WORKLOADS["E"]
SLOWNESS = {"latency": 0.03, "bits_per_second": 100e6}
sample = partial(fw.load_video, num_frames=WORKLOAD.num_frames, width=WIDTH, height=HEIGHT)


@contextmanager
def serving(files, **slowness):
    """Serve {name: (path, behaviour)} from another process, which keeps its work out of ours.

    Gives the base URL, and a function for the (requests, bytes) that it has sent since it was last asked.
    """
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, files, slowness))
    process.start()
    theirs.close()

    def traffic():
        ours.send(None)
        return ours.recv()

    try:
        yield ours.recv(), traffic
    finally:
        ours.close()
        process.join()


def _serve(pipe, files, slowness):
    with FileServer(**slowness) as server:
        for name, (path, behaviour) in files.items():
            server.serve(name, Path(path).read_bytes(), **behaviour)
        pipe.send(server.base)
        while True:
            try:
                pipe.recv()
            except EOFError:
                return
            pipe.send((len(server.seen), server.bytes_sent))
            server.seen.clear()


def timed(function, *args):
    started = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - started, result


def download(url, file):
    with httpx.stream("GET", url, trust_env=False) as response:
        file.writelines(response.iter_raw())
    file.flush()


def fastest_peer():
    """Its time on the local file, at the setting that the recorded results found best."""
    name, setting = recorded_rival("E")
    with Contender(name) as peer:
        run = peer.run(WORKLOAD, setting)
    if run.failure:
        sys.exit(f"{name}: {run.failure}. `make bench` installs the peers.")
    return run.wall, f"{name} {setting}"


def mp4():
    path = WORKLOAD.path()
    calls = {"probe": fw.probe, "tolerance=auto": partial(sample, tolerance="auto"), "exact": sample}
    with serving({"/e.mp4": (path, {})}, **SLOWNESS) as (base, traffic):
        url, size = f"{base}/e.mp4", path.stat().st_size
        print(f"{WORKLOAD.title}; {size / 1e6:.0f} MB at 100 Mbit/s and 30 ms a request")
        fw.probe(url)
        for title, call in calls.items():
            local_seconds, local = timed(call, path)
            runs = []
            for _ in range(2):
                traffic()
                runs.append(timed(call, url))
            requests, sent = traffic()
            seconds, remote = min(runs, key=lambda run: run[0])
            if not (remote == local if title == "probe" else np.array_equal(remote.frames, local.frames)):
                sys.exit(f"{title}: the remote result differs from the local one")
            print(
                f"{title:15} {sent / size:6.1%} of the file in {requests:2} requests, "
                f"{seconds:5.2f} s (local {local_seconds:.2f} s), identical to the local read"
            )
        with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
            download_seconds, _ = timed(download, url, file)
    peer_seconds, peer = fastest_peer()
    total = download_seconds + peer_seconds
    print(f"download {download_seconds:.2f} s + {peer} {peer_seconds:.2f} s = {total:.2f} s")
    print(f"exact is {total / seconds:.2f}x as fast")


def containers():
    print("With exact=False. Each result has the frames that a scan of the local file gives for its times.")
    for name, path in ten_minutes().items():
        if name == "MP4":
            continue
        size = path.stat().st_size
        with serving({"/e": (path, {})}, **SLOWNESS) as (base, traffic):
            for tolerance in ("auto", 0):
                seconds, clip = timed(partial(sample, exact=False, tolerance=tolerance), f"{base}/e")
                requests, sent = traffic()
                scanned = fw.load_video(path, timestamps=clip.timestamps, width=WIDTH, height=HEIGHT)
                if not np.array_equal(clip.frames, scanned.frames) or any(
                    clip.timestamps != scanned.timestamps
                ):
                    sys.exit(f"{name}: the remote result differs from a scan's")
                print(
                    f"{name:15} tolerance={tolerance:<4} {sent / size:6.1%} of {size / 1e6:.0f} MB in "
                    f"{requests:3} requests, {seconds:5.2f} s",
                    *clip.report.notes(),
                )


if __name__ == "__main__":
    parts = {"mp4": mp4, "containers": containers}
    for part in sys.argv[1:] or parts:
        parts[part]()
