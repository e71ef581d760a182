"""`framewire batch` over 1,000 short clips: one worker against two, memory, and a run that is killed twice.

python -m benchmarks.batch [--clips N]
"""

import argparse
import hashlib
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import psutil

from benchmarks.workloads import CLIPS, kept, real

KINDS = 20


def write_second(start, path):
    """One second of 360p H.264."""
    with av.open(real("bigbuckbunny.mp4")) as source, av.open(path, "w") as out:
        stream = out.add_stream("libx264", 25, options={"preset": "faster", "crf": "23"})
        stream.width, stream.height = 640, 360
        for number, frame in enumerate(itertools.islice(source.decode(video=0), start, start + 25)):
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 25), 0
            out.mux(stream.encode(frame))
        out.mux(stream.encode())


def finished(out):
    with suppress(FileNotFoundError):
        return max(0, (out / "manifest.jsonl").read_bytes().count(b"\n") - 1)
    return 0


def run(videos, out, workers, kill_at=None):
    """Its seconds, its summary, and a series of (videos finished, resident MB of all its processes)."""
    flags = ["--num-frames", "8", "--width", "224", "--threads", "1", "--workers", str(workers)]
    began, series = time.perf_counter(), []
    process = psutil.Popen(
        [sys.executable, "-m", "framewire", "batch", videos, "-o", out, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    while True:
        try:
            summary = process.communicate(timeout=0.5)[0].partition(" ->")[0]
            return time.perf_counter() - began, summary, series
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                memory = sum(each.memory_info().rss for each in (process, *process.children()))
                series.append((finished(out), memory / 1e6))
            if kill_at and finished(out) >= kill_at:
                process.kill()


def digest_and_remove(out):
    digests = {path.name: hashlib.sha256(path.read_bytes()).digest() for path in out.iterdir()}
    shutil.rmtree(out)
    return digests


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=1000)
    count = parser.parse_args().clips
    kinds = [kept(f"second-{start}.mp4", partial(write_second, start * 5)) for start in range(KINDS)]
    with tempfile.TemporaryDirectory(dir=CLIPS) as folder:
        videos, out = Path(folder, "videos"), Path(folder, "out")
        videos.mkdir()
        for number in range(count):
            shutil.copy(kinds[number % KINDS], videos / f"{number:06}.mp4")
        times, outputs = [], []
        for workers in (1, 2):
            seconds, summary, series = run(videos, out, workers)
            times.append(seconds)
            outputs.append(digest_and_remove(out))
            quarters = [
                max((mb for done, mb in series if done and done * 4 // (count + 1) == quarter), default=0)
                for quarter in range(4)
            ]
            memory = ", ".join(f"{mb:.0f}" for mb in quarters)
            print(f"workers={workers}: {summary} in {seconds:.1f} s; peak MB in each quarter: {memory}")
        print(f"two workers are {times[0] / times[1]:.2f} times as fast as one")
        for share in (0.3, 0.6):
            run(videos, out, 2, kill_at=count * share)
            print(f"killed after {finished(out)}")
        print(f"resumed: {run(videos, out, 2)[1]}")
        is_same = outputs[0] == outputs[1] == digest_and_remove(out)
        print(f"outputs and manifests of the three runs are {'identical' if is_same else 'DIFFERENT'}")
        sys.exit(not is_same)


if __name__ == "__main__":
    main()
