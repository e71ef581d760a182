"""`framewire serve` beside FastAPI with the fastest peer: python -m benchmarks.server [A] [E] [encode]

Both read the same local file, with no cache, and answer with the raw frames. The peer and its setting are the
fastest in a trial with every CPU busy, unless --peer names them. Another process times /health throughout.
"""

import argparse
import http.client
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.peers import APART
from benchmarks.report import recorded_rival
from benchmarks.workloads import CLIPS, HEIGHT, WIDTH, WORKLOADS, real
from framewire import load_video
from framewire.generate import Traits

CLIENTS = 16
REQUESTS = {"A": 48, "E": 16}
ENCODES = 8


class ReadyTensor:
    """A generator that costs nothing, so that the server does little but convert and encode."""

    traits = Traits(layout="CTHW", value_range=(-1, 1), width=1280, height=720, num_frames=81)

    def __init__(self):
        frames = load_video(real("bigbuckbunny.mp4"), first=81).frames
        self._tensor = np.ascontiguousarray(frames.transpose(3, 0, 1, 2), np.float32) / 127.5 - 1

    def generate(self, task):
        return self._tensor


def ask(connection, path, body=None):
    connection.request(
        "POST" if body else "GET", path, body and json.dumps(body), {"Content-Type": "application/json"}
    )
    reply = connection.getresponse()
    data = reply.read()
    if reply.status != 200:
        raise RuntimeError(f"{path} answered {reply.status}: {data[:300]}")
    return data


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600))


@contextmanager
def running(*command):
    """Yields the port, which replaces PORT in `command`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [str(port if part == "PORT" else part) for part in command]
    with subprocess.Popen([sys.executable, "-m", *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                except ConnectionError:
                    time.sleep(0.1)
            yield port
        finally:
            process.terminate()


@contextmanager
def framewire(*flags):
    options = "--port", "PORT", "--cache-bytes", 0, "--allow-folders", CLIPS, *flags
    with (
        tempfile.TemporaryDirectory() as data,
        running("framewire", "serve", "--data-dir", data, *options) as port,
    ):
        yield port


def time_health(port, pipe):
    seconds = []
    with connect(port) as connection:
        while not pipe.poll(0.02):
            began = time.perf_counter()
            ask(connection, "/health")
            seconds.append(time.perf_counter() - began)
    pipe.send(seconds)


def measure(port, path, body, count, clients=CLIENTS):
    """Requests a second, and the 99th percentile of /health in milliseconds meanwhile."""

    def one(_):
        with connect(port) as connection:
            size = len(ask(connection, path, body))
        assert size >= body.get("num_frames", 0) * WIDTH * HEIGHT * 3

    ours, theirs = multiprocessing.Pipe()
    prober = multiprocessing.Process(target=time_health, args=(port, theirs), daemon=True)
    prober.start()
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(one, range(count)))
    rate = count / (time.perf_counter() - began)
    ours.send("stop")
    return rate, np.percentile(ours.recv(), 99) * 1000


def read(port, name, count, **options):
    workload = WORKLOADS[name]
    body = {"width": WIDTH, "height": HEIGHT, "format": "safetensors", **options}
    # Imports and first calls are paid for on another file.
    measure(port, "/v1/media/frames", body | {"source": str(WORKLOADS["N"].path()), "num_frames": 8}, CLIENTS)
    body |= {"source": str(workload.path()), "num_frames": workload.num_frames}
    return measure(port, "/v1/media/frames", body, count)


def fastest_peer():
    """That of workload O, which is many requests at once."""
    peer, setting = recorded_rival("O", without=APART)
    return peer, json.dumps(setting)


def compare(name, peer):
    peer = peer or fastest_peer()
    count = REQUESTS.get(name, CLIENTS)
    with running("benchmarks.server_peer", "PORT", *peer) as port:
        theirs, their_health = read(port, name, count)
    row(f"{name}: FastAPI, {' '.join(peer)}", f"{theirs:.2f}", "", f"{their_health:.0f}")
    with framewire() as port:
        for options in [{}, {"tolerance": "auto"}][: 1 + (name == "E")]:
            rate, health = read(port, name, count, **options)
            row(
                f"{name}: framewire {json.dumps(options) if options else ''}",
                f"{rate:.2f}",
                f"{rate / theirs:.2f}x",
                f"{health:.0f}",
            )


def encode():
    with framewire("--generator", "benchmarks.server:ReadyTensor") as port:
        rate, health = measure(port, "/v1/videos/sync", {"prompt": "ready"}, ENCODES, clients=2)
    row("Encoding 81 frames of 720p", f"{rate:.2f}", "", f"{health:.0f}")


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["A", "E", "encode"])
    parser.add_argument("--peer", nargs=2, metavar=("NAME", "SETTING_AS_JSON"))
    arguments = parser.parse_args()
    row("Workload and server", "Requests a second", "Ratio", "/health p99, ms")
    row(*["---"] * 4)
    for part in arguments.parts:
        encode() if part == "encode" else compare(part, arguments.peer)


if __name__ == "__main__":
    main()
