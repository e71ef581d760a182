"""NVDEC beside the CPU, wherever there is a GPU: python -m benchmarks.read_gpu [WORKLOADS]"""

import sys
from statistics import median

from benchmarks.contenders import Contender
from benchmarks.read import Referee
from benchmarks.turns import row, table
from benchmarks.workloads import WORKLOADS

TURNS = 3


def main(names):
    table("Workload", "CPU, s", "NVDEC, s", "Speed-up")
    with Contender("framewire") as framewire:
        entries = {device: (framewire, [{"device": device}]) for device in ("cpu", "cuda")}
        for name in names:
            cpu, gpu = Referee(WORKLOADS[name]).take_turns(entries, TURNS).values()
            plain = median(cpu["wall"])
            if "failure" in gpu:
                row(name, f"{plain:.3f}", f"{gpu['failure']}. {gpu['detail']}", "")
            else:
                row(name, f"{plain:.3f}", f"{median(gpu['wall']):.3f}", f"{plain / median(gpu['wall']):.2f}x")


if __name__ == "__main__":
    main("".join(sys.argv[1:]) or "ABCDEHIJK")
