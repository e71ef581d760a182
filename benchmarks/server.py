"""`framewire serve` beside FastAPI with the fastest peer: python -m benchmarks.server [A] [E] [encode]

Both read the same local file, with no cache, and answer with the raw frames. The peer and its setting are the
fastest in a trial with every CPU busy, unless --peer names them. Both stay up, and take turns at the same
requests. Another process times /health throughout.
"""

import argparse
import http.client
import json
import multiprocessing
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import numpy as np

from benchmarks.contenders import environment
from benchmarks.peers import APART
from benchmarks.report import recorded_rival
from benchmarks.turns import row, table
from benchmarks.workloads import CLIPS, HEIGHT, WIDTH, WORKLOADS, real
from framewire import load_video
from framewire.generate import Traits

CLIENTS = 16
# Turns, and the requests in each. One of E takes seconds, so it has fewer.
TURNS = {"A": (4, 16), "E": (2, 4)}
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
def running(*command, descriptors=None, env=None):
    """Yields the port, which replaces PORT in `command`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [str(port if part == "PORT" else part) for part in command]
    with subprocess.Popen([sys.executable, "-m", *arguments], stderr=subprocess.DEVNULL, env=env) as process:
        try:
            if descriptors:
                resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (descriptors, descriptors))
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
def framewire(*flags, descriptors=None):
    options = "--port", "PORT", "--cache-bytes", 0, "--allow-folders", CLIPS, *flags
    with (
        tempfile.TemporaryDirectory() as data,
        running("framewire", "serve", "--data-dir", data, *options, descriptors=descriptors) as port,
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


@contextmanager
def timing_health(port):
    """Yields the seconds that each /health took meanwhile, which are there when the block ends."""
    (ours, theirs), seconds = multiprocessing.Pipe(), []
    prober = multiprocessing.Process(target=time_health, args=(port, theirs), daemon=True)
    prober.start()
    # If the prober fails, the wait for its answer then fails too.
    theirs.close()
    try:
        yield seconds
    finally:
        ours.send("stop")
        seconds += ours.recv()
        prober.join()


@dataclass
class Party:
    """A server, what it is asked beyond the workload, and its turns so far."""

    name: str
    port: int
    options: dict = field(default_factory=dict)
    rates: list = field(default_factory=list)
    health: list = field(default_factory=list)

    def ask(self, path, body, count, clients=CLIENTS):
        def one(_):
            with connect(self.port) as connection:
                size = len(ask(connection, path, body | self.options))
            assert size >= body.get("num_frames", 0) * WIDTH * HEIGHT * 3

        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(one, range(count)))

    def take_turn(self, path, body, count, clients=CLIENTS):
        with timing_health(self.port) as health:
            began = time.perf_counter()
            self.ask(path, body, count, clients)
            self.rates.append(count / (time.perf_counter() - began))
        self.health += health

    def report(self, other=None):
        """The ratio is the median of the turns' ratios, with their range."""
        ratios = (
            [ours / theirs for ours, theirs in zip(self.rates, other.rates, strict=True)] if other else []
        )
        ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})" if other else ""
        rate, health = statistics.harmonic_mean(self.rates), np.percentile(self.health, 99) * 1000
        row(self.name, f"{rate:.2f}", ratio, f"{health:.0f}")


def fastest_peer():
    """That of workload O, which is many requests at once."""
    peer, setting = recorded_rival("O", without=APART)
    return peer, json.dumps(setting)


def compare(name, peer, turns, count):
    peer, workload, path = peer or fastest_peer(), WORKLOADS[name], "/v1/media/frames"
    body = {"width": WIDTH, "height": HEIGHT, "format": "safetensors"}
    # Imports and first calls are paid for on another file.
    warm_up = body | {"source": str(WORKLOADS["N"].path()), "num_frames": 8}
    body |= {"source": str(workload.path()), "num_frames": workload.num_frames}
    their_server = running("benchmarks.server_peer", "PORT", *peer, env=environment(peer[0]))
    with their_server as their_port, framewire() as port:
        theirs = Party(f"{name}: FastAPI, {' '.join(peer)}", their_port)
        parties = [theirs, Party(f"{name}: framewire", port)]
        if name == "E":
            parties.append(Party(f'{name}: framewire, tolerance="auto"', port, {"tolerance": "auto"}))
        for party in parties:
            party.ask(path, warm_up, 4 * CLIENTS)
        for number in range(turns):
            # The order is reversed each time, which spreads the machine's drift over all.
            for party in parties[:: -1 if number % 2 else 1]:
                party.take_turn(path, body, count)
    for party in parties:
        party.report(None if party is theirs else theirs)


def encode():
    with framewire("--generator", "benchmarks.server:ReadyTensor") as port:
        party = Party("Encoding 81 frames of 720p", port)
        party.take_turn("/v1/videos/sync", {"prompt": "ready"}, ENCODES, clients=2)
    party.report()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["A", "E", "encode"])
    parser.add_argument("--peer", nargs=2, metavar=("NAME", "SETTING_AS_JSON"))
    parser.add_argument("--turns", type=int, help="For each server.")
    parser.add_argument("--requests", type=int, help=f"In each turn, up to {CLIENTS} at once.")
    arguments = parser.parse_args()
    table("Workload and server", "Requests a second", "Ratio", "/health p99, ms")
    for part in arguments.parts:
        if part == "encode":
            encode()
        else:
            turns, count = TURNS.get(part, TURNS["A"])
            compare(part, arguments.peer, arguments.turns or turns, arguments.requests or count)


if __name__ == "__main__":
    main()
