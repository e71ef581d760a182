"""Reading speed on several versions of PyAV, in one run: python -m benchmarks.read_pyav PYTHON ...

Each argument is the interpreter of an environment that holds framewire. They take turns with the peer that is
the fastest in the recorded results.
"""

import subprocess
import sys
from contextlib import ExitStack
from statistics import median

from benchmarks import report
from benchmarks.contenders import Contender
from benchmarks.read import Referee
from benchmarks.turns import row, table
from benchmarks.workloads import WORKLOADS

NAMES = "AD"
TURNS = 7


def pyav_of(python):
    return subprocess.check_output(
        [python, "-c", "import av; print('PyAV', av.__version__)"], text=True
    ).strip()


def compare(name, pythons):
    rival, setting = report.recorded_rival(name)
    with ExitStack() as stack:
        entries = {rival: (stack.enter_context(Contender(rival)), [setting])}
        entries |= {python: (stack.enter_context(Contender("framewire", python)), [{}]) for python in pythons}
        theirs, *columns = (r["wall"] for r in Referee(WORKLOADS[name]).take_turns(entries, TURNS).values())
    cells = []
    for times in columns:
        ratios = sorted(peer / mine for peer, mine in zip(theirs, times, strict=True))
        cells.append(f"{median(times):.3f} s, {median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    row(f"{name}. {WORKLOADS[name].title}", f"{report.shown(rival)}, {median(theirs):.3f} s", *cells)


def main(pythons):
    table("Workload", "Fastest peer", *map(pyav_of, pythons))
    for name in NAMES:
        compare(name, pythons)


if __name__ == "__main__":
    main(sys.argv[1:])
