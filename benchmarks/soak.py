"""Mixed requests through one Loader, a tenth of them damaged, while its workers are killed and frozen.

python -m benchmarks.soak [--requests 2000] [--at-once 16] [--deadline 5] [--seed 0]
"""

import argparse
import asyncio
import base64
import io
import logging
import os
import random
import re
import signal
import sys
import tempfile
import time
import wave
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import framewire as fw
from benchmarks.remote import serving
from tests.support.clips import numbered_clip, paint, painted_numbers

FRAMES, FPS, SIZE = 90, 30, (320, 180)
WORKERS = 4
VIDEOS = {
    "end.mp4": {"options": {"g": "30"}},
    "front.mp4": {"options": {"g": "30"}, "mux": {"movflags": "faststart"}},
    "fragments.mp4": {"options": {"g": "15"}, "mux": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": {"options": {"g": "30"}},
    "h264.ts": {"options": {"g": "30"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "30", "deadline": "realtime", "cpu-used": "8"}},
}
SOUND = (np.arange(8000) % 200 * 100).astype("<i2")


@dataclass
class Findings:
    outcomes: Counter = field(default_factory=Counter)
    blows: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    longest_seconds: float = 0.0
    longest_stall_seconds: float = 0.0
    # (requests done, this process's bytes, the workers' bytes, open files of all), with nothing in flight.
    footprints: list = field(default_factory=list)


def make_files(folder, chance):
    """The intact files, and ten damaged copies of each video."""
    intact = [numbered_clip(folder / name, FRAMES, fps=FPS, size=SIZE, **how) for name, how in VIDEOS.items()]
    damaged = []
    for number, path in enumerate(intact * 10):
        data = bytearray(path.read_bytes())
        if chance.random() < 0.5:
            del data[chance.randrange(len(data)) :]
        else:
            for _ in range(chance.randint(1, 20)):
                at, size = chance.randrange(len(data)), chance.choice([1, 4, 200])
                data[at : at + size] = chance.randbytes(size)
        damaged.append(folder / f"damaged-{number}-{path.name}")
        damaged[-1].write_bytes(data)
    Image.fromarray(paint(77, SIZE)).save(folder / "77.jpg")
    with wave.open(str(folder / "saw.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(SOUND.tobytes())
    return [*intact, folder / "77.jpg", folder / "saw.wav"], damaged


async def ask(loader, source, suffix, chance):
    """Make one request, and say whether the answer is right for an intact file."""
    if suffix == ".jpg":
        return painted_numbers([np.asarray(await loader.aload_image(source))]) == [77]
    if suffix == ".wav":
        return np.array_equal((await loader.aload_audio(source)).samples[0], SOUND / 32768)
    if chance.random() < 0.1:
        info = await loader.aprobe(source)
        return (info.num_frames, info.width, info.height) == (FRAMES, *SIZE)
    count, picks = chance.randint(2, 16), chance.choices(range(FRAMES), k=5)
    options, expected = chance.choice(
        [
            ({"num_frames": count}, [k * (FRAMES - 1) // (count - 1) for k in range(count)]),
            ({"indices": picks}, picks),
            ({"first": count}, list(range(count))),
            ({"last": count}, list(range(FRAMES - count, FRAMES))),
            ({"fps": 2}, list(range(0, FRAMES, FPS // 2))),
            ({"num_frames": 3, "tolerance": "auto"}, None),
        ]
    )
    clip = await loader.aload_video(source, **options, width=chance.choice([None, 192]))
    numbers = painted_numbers(clip.frames)
    return (
        numbers == clip.indices.tolist()
        and (numbers == expected if expected else len(set(numbers)) == 3)
        and np.allclose(clip.timestamps, clip.indices / FPS, atol=0.002)
    )


class Soak:
    def __init__(self, loader, base, intact, damaged, seed):
        self.loader, self.base, self.intact, self.damaged, self.seed = loader, base, intact, damaged, seed
        self.findings = Findings()
        self.hit = set()
        self.done = 0

    async def run(self, requests, at_once, requests_per_blow):
        watcher = asyncio.create_task(self.watch_the_loop())
        for quarter in np.array_split(np.arange(requests), 4):
            numbers = iter(quarter.tolist())
            await asyncio.gather(*(self.client(numbers, requests_per_blow) for _ in range(at_once)))
            # Time for the last replacement to start.
            await asyncio.sleep(min(1.5, requests / 1000))
            self.findings.footprints.append(await asyncio.to_thread(self.footprint))
        watcher.cancel()

    async def client(self, numbers, requests_per_blow):
        for number in numbers:
            chance = random.Random(f"{self.seed} {number}")
            if number % requests_per_blow == requests_per_blow // 2:
                asyncio.get_running_loop().call_later(chance.random() / 50, self.strike, chance.random())
            await self.request(number, chance)
            self.done += 1

    async def request(self, number, chance):
        state = "damaged" if number % 10 == 0 else "intact"
        path = chance.choice(getattr(self, state))
        data = path.read_bytes()
        urls = [f"{self.base}/{kind}/{path.name}" for kind in ("ranged", "whole")]
        inline = "data:video/mp4;base64," + base64.b64encode(data).decode()
        source = chance.choice([path, data, io.BytesIO(data), inline, *urls])
        started, problem = time.monotonic(), None
        try:
            right = await ask(self.loader, source, path.suffix, chance)
            outcome = "answered" if state == "damaged" else "right" if right else "WRONG"
            problem = "a wrong answer" if outcome == "WRONG" else None
        except Exception as exc:
            outcome = type(exc).__name__
            workers = set(map(int, re.findall(r"Worker (\d+) held", str(getattr(exc, "__notes__", "")))))
            if workers & self.hit:
                outcome += " (its worker was hit)"
            elif state == "intact" or not isinstance(exc, fw.FramewireError):
                problem = repr(exc)
        self.findings.longest_seconds = max(self.findings.longest_seconds, time.monotonic() - started)
        self.findings.outcomes[f"{state}: {outcome}"] += 1
        if problem:
            self.findings.problems.append(f"request {number}, {path.name}: {problem}")

    def strike(self, fraction):
        """Kill and freeze by turns. Two workers are always spared, or every request would time out."""
        fresh = [pid for pid in self.loader._pool.pids() if pid not in self.hit]
        if len(fresh) > 2:
            pid = fresh[int(fraction * len(fresh))]
            blow = signal.SIGSTOP if len(self.hit) % 2 else signal.SIGKILL
            self.hit.add(pid)
            self.findings.blows[blow.name] += 1
            with suppress(ProcessLookupError):
                os.kill(pid, blow)

    async def watch_the_loop(self):
        while True:
            started = time.monotonic()
            await asyncio.sleep(0.002)
            stall = time.monotonic() - started - 0.002
            self.findings.longest_stall_seconds = max(self.findings.longest_stall_seconds, stall)

    def footprint(self):
        ours = psutil.Process()
        memory, files = 0, ours.num_fds()
        for pid in self.loader._pool.pids():
            with suppress(psutil.Error):
                memory += psutil.Process(pid).memory_info().rss
                files += psutil.Process(pid).num_fds()
        return self.done, ours.memory_info().rss, memory, files


def soak(requests, *, at_once=16, deadline=5.0, requests_per_blow=50, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        intact, damaged = make_files(Path(folder), random.Random(seed))
        files = {
            f"/{kind}/{path.name}": (path, {"ranges": kind == "ranged"})
            for path in intact + damaged
            for kind in ("ranged", "whole")
        }
        access = fw.Access.untrusted(allow_hosts=["127.0.0.1"], allow_folders=[folder])
        # A cache this small keeps evicting.
        with (
            serving(files) as (base, _),
            fw.Loader(WORKERS, access=access, cache=fw.Cache(2 << 20)) as loader,
        ):
            loader.probe(intact[0])
            loader.limits = fw.Limits(deadline_seconds=deadline)
            run = Soak(loader, base, intact, damaged, seed)
            asyncio.run(run.run(requests, at_once, requests_per_blow))
            return run.findings, loader.stats()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"requests": 2000, "at-once": 16, "deadline": 5.0, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    logging.getLogger("framewire.workers").setLevel(logging.ERROR)
    findings, stats = soak(**vars(options))
    for outcome, count in sorted(findings.outcomes.items()):
        print(f"{count:6}  {outcome}")
    print(f"blows {dict(findings.blows)}; {stats.restarts} restarts")
    print(f"longest request {findings.longest_seconds:.3f} s, with a deadline of {options.deadline:g} s")
    print(f"longest stall of the event loop {findings.longest_stall_seconds * 1000:.1f} ms")
    for done, ours, workers, files in findings.footprints:
        print(f"after {done:5}: parent {ours >> 20} MiB, workers {workers >> 20} MiB, {files} open files")
    sys.exit("\n".join(findings.problems) or 0)


if __name__ == "__main__":
    main()
