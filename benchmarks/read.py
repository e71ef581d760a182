"""Reading speed beside every peer: python -m benchmarks.read [WORKLOADS] [--record]

Each peer's settings are tried on the first quarter of the frames. Then all contenders take the same number of
turns at the whole workload, in a shuffled order, since a shared machine's speed drifts. Every run's frames
are checked.
"""

import argparse
import json
import platform
import random
import sys
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import numpy as np

import framewire as fw
from benchmarks import report
from benchmarks.contenders import Contender, Run, checked_positions
from benchmarks.peers import PEERS, SETTINGS, evenly
from benchmarks.turns import are_right, sketch
from benchmarks.workloads import HEIGHT, ROOT, WIDTH, WORKLOADS
from framewire._core.cpus import usable_cpus

# A setting within this factor of the best one gets a second trial.
CLOSE = 1.2
# A run is ended when it has taken this many times as long as framewire's.
PATIENCE = 12


class Referee:
    """Runs contenders at one workload, and fails a run whose frames are not the wanted ones."""

    def __init__(self, workload):
        self.workload, self._truths = workload, {}
        self.info = fw.probe(workload.path())
        WORKLOADS["N"].path()

    def _truth(self, first):
        if first not in self._truths:
            wanted = np.array(evenly(self.info.num_frames, self.workload.num_frames, first))
            wanted = wanted[checked_positions(len(wanted))]
            around = np.clip([wanted, wanted - 1, wanted + 1], 0, self.info.num_frames - 1)
            # The peers do not tone-map.
            clip = fw.load_video(
                self.workload.path(), indices=around.ravel(), width=WIDTH, height=HEIGHT, tone_map=False
            )
            self._truths[first] = np.stack(np.split(sketch(clip.frames), 3))
        return self._truths[first]

    def run(self, contender, setting, patience=None, first=None):
        run = contender.run(self.workload, setting, patience, first)
        # Our frames are others on purpose when they are tone-mapped, or may move to a keyframe.
        differs = contender.name not in PEERS and (self.info.hdr or "tolerance" in setting)
        if run.failure or differs or are_right(sketch(run.frames), self._truth(first)):
            return run
        return Run(failure="wrong frames")

    def ranked_settings(self, peer, patience):
        """The settings that work, fastest first; or none, and the first one's failure."""
        first = min(self.workload.num_frames, max(4, self.workload.num_frames // 4))
        settings, runs = SETTINGS[peer.name], []
        if len(settings) == 1:
            return settings, None
        for setting in settings:
            runs.append(self.run(peer, setting, min([patience, *(CLOSE * run.wall for run in runs)]), first))
        walls = [run.wall for run in runs]
        close = [number for number, wall in enumerate(walls) if wall < CLOSE * min(walls)]
        if not close:
            return [], runs[0]
        if len(close) > 1:
            for number in reversed(close):
                walls[number] = min(
                    walls[number], self.run(peer, settings[number], walls[number], first).wall
                )
        order = sorted(range(len(settings)), key=walls.__getitem__)
        return [settings[number] for number in order if runs[number].failure in (None, "too slow")], None

    def take_turns(self, entries, turns, patience=None):
        """`entries` maps a name to a contender and its settings. The next one replaces one that fails."""
        results = {name: {"wall": [], "cpu": []} for name in entries}
        left = {name: list(settings) for name, (_, settings) in entries.items()}
        order = random.Random(0)
        for _ in range(turns):
            for name in order.sample(list(entries), len(entries)):
                result = results[name]
                while left[name]:
                    run = self.run(entries[name][0], left[name][0], patience)
                    if not run.failure:
                        result["setting"] = left[name][0]
                        result["wall"].append(round(run.wall, 4))
                        result["cpu"].append(round(run.cpu, 4))
                        break
                    del left[name][0 : None if result["wall"] or run.failure == "too slow" else 1]
                    if not left[name]:
                        results[name] = failed(run)
        return results


def failed(run):
    return {"failure": run.failure, "detail": run.detail.replace(f"{ROOT.parent}/", "")}


def compare(name, framewire, peers, turns):
    referee = Referee(WORKLOADS[name])
    patience = 5 + PATIENCE * referee.run(framewire, {}).wall
    entries, results = {"framewire": (framewire, [{}])}, {}
    if name == "E":
        entries[report.TOLERANT] = framewire, [{"tolerance": "auto"}]
    for peer in peers:
        settings, failure = referee.ranked_settings(peer, patience)
        if settings:
            entries[peer.name] = peer, settings
        else:
            results[peer.name] = failed(failure)
    return results | referee.take_turns(entries, turns, patience)


def machine():
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    ]
    return f"{usable_cpus()} cores of {models[0].partition(': ')[2] if models else platform.machine()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="?", default="ABCDEFG", help=f"any of {''.join(WORKLOADS)}")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--record", action="store_true", help="replace these workloads' figures in the docs")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    path = report.RECORD if arguments.record else ROOT / "build" / "read.json"
    results = report.load() if arguments.record and path.exists() else {"format": 1, "workloads": {}}
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        framewire, *peers = (stack.enter_context(Contender(name)) for name in ["framewire", *arguments.peers])
        versions = {"av": version("av")} | {peer.name: peer.version for peer in peers if peer.version}
        results |= {"machine": machine(), "versions": results.get("versions", {}) | versions}
        for name in arguments.workloads:
            results["workloads"][name] = {
                "title": WORKLOADS[name].title,
                "contenders": compare(name, framewire, peers, arguments.turns),
            }
            print(report.summary(name, results["workloads"][name]), file=sys.stderr, flush=True)
            path.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    print(report.tables(results))
    if arguments.record:
        report.publish(results)


if __name__ == "__main__":
    main()
