"""What sizing a decoding cluster needs: CPU time for a request, what Ray adds, and what losing a node costs.

python -m benchmarks.cluster cpu
python -m benchmarks.cluster ray
"""

import argparse
import logging
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil

import framewire as fw
from benchmarks.workloads import WORKLOADS
from framewire.workers.ray.loader import RayLoader
from tests.support.loopback import ray_cluster

SIZE = {"width": 336, "height": 336}
REQUESTS = 200


def cpu_seconds():
    """Of this process and all below it, which includes every part of a cluster that it started."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


def cost(loader, path, seconds, **options):
    """CPU seconds and median latency of a request, over about `seconds` of them, one at a time."""
    latencies, before = [], cpu_seconds()
    while sum(latencies) < seconds:
        began = time.perf_counter()
        loader.load_video(path, **SIZE, **options)
        latencies.append(time.perf_counter() - began)
    return (cpu_seconds() - before) / len(latencies), statistics.median(latencies)


def measure_cpu():
    print(f"{'CPU seconds for a request, at 336x336':44}{'exact':>8}{'tolerance=auto':>16}")
    with fw.Loader(1, threads=1, access=fw.Access.trusted(), cache=None) as loader:
        loader.load_video(WORKLOADS["N"].path())
        for workload in map(WORKLOADS.get, "NAHBDE"):
            exact, moved = (
                cost(loader, workload.path(), 2, num_frames=workload.num_frames, tolerance=tolerance)[0]
                for tolerance in (0, "auto")
            )
            print(f"{workload.title:44}{exact:8.3f}{moved:16.3f}", flush=True)


def measure_ray():
    logging.getLogger("framewire.workers").setLevel(logging.ERROR)
    path, access = WORKLOADS["N"].path(), fw.Access.trusted()
    expected = fw.load_video(path, num_frames=8, **SIZE).frames

    def show(name, loader):
        for _ in range(4):
            loader.load_video(path, num_frames=8, cache=None, **SIZE)
        cpu, latency = cost(loader, path, 5, num_frames=8, cache=None)
        print(f"{name}: {latency * 1e3:.1f} ms and {cpu * 1e3:.1f} CPU ms a request", flush=True)

    def ask(_):
        began = time.perf_counter()
        frames = loader.load_video(path, num_frames=8, **SIZE).frames
        return time.perf_counter() - began, np.array_equal(frames, expected)

    print(WORKLOADS["N"].title)
    with fw.Loader(1, threads=1, access=access) as loader:
        show("local worker", loader)
    with ray_cluster(num_cpus=1) as cluster:
        second = cluster.add_node(num_cpus=1)
        with RayLoader(cluster.address, access=access) as loader, ThreadPoolExecutor(4) as pool:
            while loader.stats().workers < 2:
                time.sleep(0.1)
            show("two Ray nodes in turn", loader)
            answers = [pool.submit(ask, number) for number in range(REQUESTS)]
            answers[REQUESTS // 2].result()
            cluster.kill(second)
            latencies, matches = zip(*(answer.result() for answer in answers), strict=True)
            print(
                f"node killed midway, 4 requests at once: {sum(matches)} of {REQUESTS} identical to a local "
                f"call; median {statistics.median(latencies):.2f} s, slowest {max(latencies):.2f} s"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["cpu", "ray"])
    {"cpu": measure_cpu, "ray": measure_ray}[parser.parse_args().part]()
