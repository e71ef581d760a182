"""A polite client of `framewire serve`, alone and beside a greedy one: python -m benchmarks.server_fairness

The two have different loopback addresses, so this needs Linux. It exits with 1 if the polite client is ever
refused, if its p99 passes three times that alone, or if /health ever takes over 100 ms.
"""

import argparse
import asyncio
import json
import multiprocessing
import resource
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
import numpy as np

from benchmarks.server import framewire, timing_health
from benchmarks.turns import row, table
from benchmarks.workloads import H264, SHORT
from tests.support.http import FileServer

GREEDY, POLITE = "127.0.0.2", "127.0.0.3"
PROBE, FRAMES = "/v1/media/probe", "/v1/media/frames"
MiB = 1 << 20
# Small, so that the greedy client reaches each limit in a moment, and with little memory and disk.
JSON_BYTES, HELD_BYTES, SPOOLED_BYTES, DESCRIPTORS = 8 * MiB, 64 * MiB, 64 * MiB, 1024
SETTLING_SECONDS = 4
MOST_SLOWDOWN, MOST_HEALTH_MS = 3, 100


@dataclass
class Greed:
    """Each connection sends `request`, and is opened again when it ends. NUMBER in it counts them."""

    connections: int
    request: bytes
    trickles: bool = False
    reads_slowly: bool = False


def post(path, body, length=None, kind="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: {kind}\r\n"
    return f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body


def kinds(dripping_url):
    video = {"source": str(H264.clip(20)), "format": "safetensors"}
    upload = post(PROBE, bytes(8 * MiB), 16 * MiB, "video/mp4")
    return {
        "dripping-origin": Greed(300, post(PROBE, {"source": f"{dripping_url}?NUMBER"})),
        "trickling-bodies": Greed(8, post(PROBE, b" " * (JSON_BYTES - 10), JSON_BYTES), trickles=True),
        "trickling-uploads": Greed(16, upload, trickles=True),
        "slow-reader": Greed(1, post(FRAMES, video | {"first": 40}), reads_slowly=True),
        "silent-connections": Greed(DESCRIPTORS + 100, b""),
        "half-headers": Greed(DESCRIPTORS + 100, b"GET /stats HTTP/1.1\r\nX-Slow: ", trickles=True),
        "invalid-bodies": Greed(8, post("/v1/chat/completions", {"messages": [1] * 499_000})),
        "long-reads": Greed(32, post(FRAMES, video | {"num_frames": 8, "width": 448})),
    }


async def connect_once(port, greed, number, answers):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=(GREEDY, 0))
    try:
        writer.write(greed.request.replace(b"NUMBER", b"%06d" % number))
        while True:
            with suppress(TimeoutError):
                start = await asyncio.wait_for(reader.read(12), 3)
                break
            writer.write(b" " * greed.trickles)
        answers[status := start[9:].decode() or "dropped"] += 1
        while await reader.read(1 if greed.reads_slowly else MiB):
            await asyncio.sleep(3 * greed.reads_slowly)
        return status
    finally:
        writer.transport.abort()


def be_greedy(port, greed, pipe):
    answers = Counter()

    async def keep_connecting(number):
        # Spread over a second, as real clients are, so that this process does not take the CPUs in bursts.
        await asyncio.sleep(number / greed.connections)
        while True:
            with suppress(ConnectionError):
                if await connect_once(port, greed, number, answers) not in ("429", "dropped"):
                    continue
            await asyncio.sleep(1)

    async def main():
        connections = asyncio.gather(*map(keep_connecting, range(greed.connections)))
        await asyncio.to_thread(pipe.recv)
        pipe.send(answers)
        connections.cancel()
        with suppress(asyncio.CancelledError):
            await connections

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * DESCRIPTORS), hard))
    asyncio.run(main())


@contextmanager
def greedy_client(port, greed):
    """Yields its answers by status, which are there when the block ends."""
    (ours, theirs), answers = multiprocessing.Pipe(), Counter()
    process = multiprocessing.Process(target=be_greedy, args=(port, greed, theirs), daemon=True)
    process.start()
    try:
        yield answers
    finally:
        ours.send("stop")
        answers.update(ours.recv())
        process.join()


def be_polite(port, seconds):
    """Upload a short video for four of its frames, again and again, each time on a new connection."""
    request = {"files": {"file": SHORT.clip(2).read_bytes()}, "data": {"num_frames": 4, "width": 224}}
    transport = httpx.HTTPTransport(local_address=POLITE, limits=httpx.Limits(max_keepalive_connections=0))
    milliseconds, failures, ends_at = [], Counter(), time.perf_counter() + seconds
    with httpx.Client(transport=transport, timeout=10) as client:
        while (began := time.perf_counter()) < ends_at:
            try:
                outcome = client.post(f"http://127.0.0.1:{port}{FRAMES}", **request).status_code
            except httpx.TransportError as error:
                outcome = type(error).__name__
            milliseconds.append((time.perf_counter() - began) * 1000)
            failures[outcome] += outcome != 200
            time.sleep(0.01)
    return milliseconds, +failures


def counted(outcomes):
    return ", ".join(f"{outcome}: {count}" for outcome, count in outcomes.items()) or "none"


def measure(port, name, greed, seconds):
    """Says whether the polite client was served well enough."""
    # The greedy client before this one may have left work that has yet to stop.
    be_polite(port, 1)
    alone, failures = be_polite(port, seconds)
    with greedy_client(port, greed) as answers:
        settling, early_failures = be_polite(port, SETTLING_SECONDS)
        with timing_health(port) as health:
            beside, later_failures = be_polite(port, seconds)
    failures += early_failures + later_failures
    usual, slowed, slowest_health = np.percentile(alone, 99), np.percentile(beside, 99), max(health) * 1000
    figures = f"{usual:.0f}", f"{slowed:.0f}", f"{slowed / usual:.2f}x", f"{max(settling):.0f}", len(beside)
    row(
        f"{name} ({greed.connections})",
        *figures,
        counted(failures),
        f"{slowest_health:.0f}",
        counted(answers),
    )
    return not failures and slowed <= MOST_SLOWDOWN * usual and slowest_health <= MOST_HEALTH_MS


def main():
    with FileServer() as origin:
        greeds = kinds(origin.serve("/a.mp4", bytes(MiB), faults=["drip"] * 10_000))
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("kinds", nargs="*", help=f"Of {', '.join(greeds)}. Default: all.")
        parser.add_argument("--seconds", type=float, default=7, help="For each of alone and beside.")
        arguments = parser.parse_args()
        if unknown := set(arguments.kinds) - set(greeds):
            parser.error(f"There is no kind {', '.join(unknown)}.")
        flags = {
            "--allow-hosts": origin.host,
            "--max-json-bytes": JSON_BYTES,
            "--max-held-bytes": HELD_BYTES,
            "--max-spooled-bytes": SPOOLED_BYTES,
            # The chat route needs one. No valid chat is sent, so it is never asked.
            "--upstream": origin.base,
        }
        with framewire(*(part for pair in flags.items() for part in pair), descriptors=DESCRIPTORS) as port:
            be_polite(port, 2)
            heads = (
                "p99 alone, ms",
                "p99 beside it, ms",
                "Ratio",
                "Slowest as it began, ms",
                "Requests",
                "Failed",
            )
            table("Greedy client (connections)", *heads, "Slowest /health, ms", "The greedy client's answers")
            served = [
                measure(port, name, greeds[name], arguments.seconds) for name in arguments.kinds or greeds
            ]
    sys.exit(not all(served))


if __name__ == "__main__":
    main()
