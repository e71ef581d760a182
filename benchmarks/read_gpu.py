"""NVDEC beside the CPU, wherever there is a GPU: python -m benchmarks.read_gpu [WORKLOADS]"""

import sys
from functools import partial

from benchmarks.read import ours, row, trial
from benchmarks.workloads import WORKLOADS


def main(names):
    row("Workload", "CPU", "NVDEC", "Speed-up")
    row(*["---"] * 4)
    for name in names:
        WORKLOADS[name].path()
        cpu, gpu = (trial(partial(ours, device=device), WORKLOADS[name])[0] for device in ("cpu", "cuda"))
        row(name, cpu, gpu or "no GPU, or none for this stream", f"{cpu.wall / gpu.wall:.2f}x" if gpu else "")


if __name__ == "__main__":
    main("".join(sys.argv[1:]) or "ABCDEHIJK")
