"""8 frames from ten local hours in each container: by its seek index, and by a scan. In CPU seconds.

python -m benchmarks.seek_index
"""

import statistics
import sys
import time

import numpy as np

import framewire as fw
from benchmarks.containers import ten_hours

TURNS, SCANS = 7, 2


def cpu_seconds(path, **options):
    started = time.process_time()
    clip = fw.load_video(path, num_frames=8, **options)
    return time.process_time() - started, clip


def main():
    paths = ten_hours()
    by_index, by_scan = ({name: [] for name in paths} for _ in range(2))
    for turn in range(TURNS):
        for name, path in paths.items():
            # A plain MP4 lists every frame in any case.
            seconds, estimated = cpu_seconds(path, exact=name == "MP4")
            by_index[name].append(seconds)
            if estimated.report.fallback:
                sys.exit(f"{name}: {estimated.report.fallback}")
            if turn < SCANS:
                seconds, exact = cpu_seconds(path, exact=True)
                by_scan[name].append(seconds)
                if not np.array_equal(estimated.frames, exact.frames):
                    sys.exit(f"{name}: the frames differ from those of a scan")
    plain = statistics.median(by_index["MP4"])
    print(f"Medians of {TURNS} turns, and of {SCANS} with exact=True. Both give the same frames.")
    print(f"{'':15} {'exact=False':>11} {'to MP4':>7} {'exact=True':>11}")
    for name in paths:
        seconds, scan = statistics.median(by_index[name]), statistics.median(by_scan[name])
        print(f"{name:15} {seconds:11.3f} {seconds / plain:6.2f}x {scan:11.2f}")


if __name__ == "__main__":
    main()
