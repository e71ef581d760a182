"""Peak memory by length of file, and set-up times: python -m benchmarks.read_memory"""

import subprocess
import sys

from benchmarks.workloads import H264, HEIGHT, WIDTH, real

PEAK = f"""
import re, sys, framewire as fw
fw.load_video(sys.argv[1], num_frames=32, width={WIDTH}, height={HEIGHT})
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
SET_UP = """
import sys, time
from framewire import load_video
for tone_map in (False, True, True):
    began = time.perf_counter()
    load_video(sys.argv[1], first=1, width=448, tone_map=tone_map)
    print(time.perf_counter() - began)
"""
IMPORT = "import time; began = time.perf_counter(); import framewire; {}; print(time.perf_counter() - began)"


def in_new_process(code, *arguments):
    return [float(line) for line in subprocess.check_output([sys.executable, "-c", code, *arguments]).split()]


def main():
    short, long = (in_new_process(PEAK, H264.clip(60 * minutes))[0] / 1024 for minutes in (10, 100))
    print(
        f"32 frames: {short:.0f} MiB from 10 minutes, {long:.0f} MiB from 100 minutes ({long / short:.2f}x)"
    )
    _, first, second = in_new_process(SET_UP, real("hlg10-color-test.mp4"))
    print(f"An HLG frame: {first:.3f} s with the tables to build, {second:.3f} s after")
    for use in ("pass", "framewire.load_video"):
        print(
            f"import framewire; {use}: {min(in_new_process(IMPORT.format(use))[0] for _ in range(3)):.3f} s"
        )


if __name__ == "__main__":
    main()
