"""Reading speed on several versions of PyAV, in one run: python -m benchmarks.read_pyav PYTHON ...

Each argument is the interpreter of an environment that holds framewire. They and the fastest peer take turns.
"""

import statistics
import subprocess
import sys
from functools import partial

from benchmarks.peers import PEERS, SETTINGS
from benchmarks.read import best_setting, import_peers, ours, row, trial
from benchmarks.workloads import WORKLOADS

NAMES = "AD"
TURNS = 7
ONE_TRIAL = "from benchmarks.read import *; print(trial(ours, WORKLOADS[sys.argv[1]])[0].wall)"


def ask(python, code, *arguments):
    return subprocess.check_output([python, "-c", code, *arguments], text=True).strip()


def compare(name, pythons):
    workload = WORKLOADS[name]
    workload.path(), WORKLOADS["N"].path()
    truth = trial(ours, workload)[1].astype(int)
    found = {
        peer: best for peer in PEERS if (best := best_setting(peer, workload, SETTINGS[peer], 60, truth))
    }
    fastest = min(found, key=lambda peer: found[peer][0])
    rival = partial(PEERS[fastest], **found[fastest][1])
    turns = [
        [trial(rival, workload)[0].wall, *(float(ask(python, ONE_TRIAL, name)) for python in pythons)]
        for _ in range(TURNS)
    ]
    theirs, *columns = zip(*turns, strict=True)
    cells = []
    for times in columns:
        ratios = sorted(peer / mine for peer, mine in zip(theirs, times, strict=True))
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        cells.append(f"{statistics.median(times):.3f} s, {statistics.median(ratios):.2f}x ({spread})")
    row(f"{name}. {workload.title}", f"{fastest}, {statistics.median(theirs):.3f} s", *cells)


def main(pythons):
    print(import_peers(), end="\n\n")
    row(
        "Workload",
        "Fastest peer",
        *(ask(python, "import av; print('PyAV', av.__version__)") for python in pythons),
    )
    row(*["---"] * (2 + len(pythons)))
    for name in NAMES:
        compare(name, pythons)


if __name__ == "__main__":
    main(sys.argv[1:])
