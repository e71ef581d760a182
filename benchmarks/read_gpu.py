"""NVDEC beside the CPU, wherever there is a GPU: python -m benchmarks.read_gpu [WORKLOADS]

Put `taskset -c 0,1` in front for a machine with few cores to spare. A process's first read, which starts
CUDA, is timed apart.
"""

import multiprocessing
import sys
import time
from statistics import median

from benchmarks.contenders import Contender, ours
from benchmarks.read import Referee, machine
from benchmarks.turns import row, table
from benchmarks.workloads import WORKLOADS

TURNS = 3


def start_up():
    def read(device):
        began = time.perf_counter()
        ours(WORKLOADS["N"].path(), 2, device=device)
        return time.perf_counter() - began

    _, first, second = map(read, ("cpu", "auto", "auto"))
    return first - second


def seconds(result):
    if "failure" in result:
        return f"{result['failure']}. {result['detail']}", ""
    return f"{median(result['wall']):.3f}", f"{median(result['cpu']):.3f}"


def main(names):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(f"{machine()}. Starting CUDA takes {pool.apply(start_up):.2f} s.")
    table("Workload", "CPU: elapsed, s", "CPU time, s", "NVDEC: elapsed, s", "CPU time, s")
    with Contender("framewire") as framewire:
        entries = {device: (framewire, [{"device": device}]) for device in ("cpu", "cuda")}
        for name in names:
            cpu, gpu = Referee(WORKLOADS[name]).take_turns(entries, TURNS).values()
            row(f"{name}. {WORKLOADS[name].title}", *seconds(cpu), *seconds(gpu))


if __name__ == "__main__":
    main("".join(sys.argv[1:]) or "ABCDEHIJK")
