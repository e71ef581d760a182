"""Frames from one process into a buffer of another: NIXL, beside a memory copy and base64 over HTTP.

python -m benchmarks.transfer
"""

import asyncio
import http.client
import json
import multiprocessing
import os
import statistics
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pybase64

from framewire.integrations.dynamo.nixl_link import NixlLink
from tests.support.loopback import NIXL_ENVIRONMENT

SHAPES = ((8, 336, 336, 3), (32, 720, 1280, 3))
RUNS = 9
PROCESSES = multiprocessing.get_context("spawn")


def frames_of(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


async def median_seconds(move, shape):
    """`move` fills a buffer. Its first run, which connects and touches the pages, is not counted."""
    expected, buffer, seconds = frames_of(shape), np.empty(shape, np.uint8), []
    for _ in range(RUNS + 1):
        buffer[:] = 0
        began = time.perf_counter()
        await move(buffer)
        seconds.append(time.perf_counter() - began)
        assert np.array_equal(buffer, expected)
    return statistics.median(seconds[1:])


def serve_nixl(pipe):
    async def serve():
        frames = {shape: frames_of(shape) for shape in SHAPES}
        async with NixlLink() as link:
            while order := await asyncio.to_thread(pipe.recv):
                shape, offered = order
                if offered:
                    await link.write(frames[shape], offered)
                else:
                    pipe.send((await link.offer_readable(frames[shape])).metadata)

    asyncio.run(serve())


async def over_nixl(transports):
    """The times include registering both buffers, passing the metadata, and connecting."""
    ours, theirs = PROCESSES.Pipe()
    producer = PROCESSES.Process(target=serve_nixl, args=(theirs,), daemon=True)
    producer.start()
    async with NixlLink() as link:

        async def write(buffer):
            offer = await link.offer_writable(buffer)
            ours.send((buffer.shape, offer.metadata))
            await offer.wait()

        async def read(buffer):
            ours.send((buffer.shape, None))
            await link.read(ours.recv(), buffer)

        for move in (write, read):
            await report(f"NIXL {move.__name__}, {transports}", move)
    ours.send(None)
    producer.join()


def measure_nixl(transports):
    os.environ.update(NIXL_ENVIRONMENT, UCX_TLS=transports)
    asyncio.run(over_nixl(transports))


def serve_http(pipe):
    frames = {f"/{shape[0]}": frames_of(shape) for shape in SHAPES}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            parts = [b'{"frames": "', pybase64.b64encode(frames[self.path].reshape(-1)), b'"}']
            self.send_response(200)
            self.send_header("Content-Length", str(sum(map(len, parts))))
            self.end_headers()
            self.wfile.writelines(parts)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    pipe.send(server.server_port)
    server.serve_forever()


async def without_nixl():
    sources = {shape: frames_of(shape) for shape in SHAPES}

    async def copy(buffer):
        np.copyto(buffer, sources[buffer.shape])

    async def fetch(buffer):
        connection.request("GET", f"/{len(buffer)}")
        data = pybase64.b64decode(json.loads(connection.getresponse().read())["frames"], validate=True)
        np.copyto(buffer, np.frombuffer(data, np.uint8).reshape(buffer.shape))

    await report("memory copy, one process", copy)
    ours, theirs = PROCESSES.Pipe()
    server = PROCESSES.Process(target=serve_http, args=(theirs,), daemon=True)
    server.start()
    connection = http.client.HTTPConnection("127.0.0.1", ours.recv())
    await report("base64 in JSON over HTTP", fetch)
    server.kill()


async def report(name, move):
    times = [await median_seconds(move, shape) for shape in SHAPES]
    cells = [
        f"{t * 1e3:8.1f} ms {np.prod(s) / t / 1e9:6.2f} GB/s" for t, s in zip(times, SHAPES, strict=True)
    ]
    print(f"{name:28}", *cells, flush=True)


def main():
    print(f"{f'median of {RUNS}':28}", *(f"{'x'.join(map(str, shape)):>23}" for shape in SHAPES))
    asyncio.run(without_nixl())
    # UCX reads its settings once for each process.
    for transports in ("tcp", "sm,tcp"):
        consumer = PROCESSES.Process(target=measure_nixl, args=(transports,))
        consumer.start()
        consumer.join()


if __name__ == "__main__":
    main()
