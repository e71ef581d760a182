"""A consumer in another process. It takes one order a line, and answers each with a line."""

import asyncio
import hashlib
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from framewire.integrations.dynamo.nixl_link import NixlLink


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def digest(array):
    return hashlib.sha256(array).hexdigest()


class Peer(subprocess.Popen):
    async def __call__(self, *order):
        print(json.dumps(order), file=self.stdin, flush=True)
        return json.loads(await asyncio.to_thread(self.stdout.readline))


@contextmanager
def running_peer():
    command = [sys.executable, "-m", __name__]
    root = Path(__file__).parents[3]
    with Peer(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root) as peer:
        try:
            yield peer
        finally:
            peer.kill()


async def obey():
    async with NixlLink() as link:
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                match json.loads(line):
                    case ["offer", kind, size]:
                        buffer = noise(size, seed=1)
                        offer = await getattr(link, f"offer_{kind}")(buffer)
                        answer = offer.metadata
                    case ["wait"]:
                        await offer.wait()
                        answer = digest(buffer)
                    case ["digest"]:
                        answer = digest(buffer)
                    case ["read", metadata]:
                        await link.read(
                            metadata, buffer := np.zeros(metadata["descriptors"][0]["size"], "u1")
                        )
                        answer = digest(buffer)
            except Exception as exc:
                answer = type(exc).__name__
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    asyncio.run(obey())
