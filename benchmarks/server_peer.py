"""The server that one would write by hand: FastAPI, with another decoder in a pool of threads.

python -m benchmarks.server_peer PORT PEER SETTING_AS_JSON
"""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI, Response

from benchmarks.peers import PEERS
from framewire._core.cpus import usable_cpus


def main(port, peer, setting):
    # With a thread for every client, the decoders would only crowd each other out of the CPU's caches.
    app, pool = FastAPI(), ThreadPoolExecutor(usable_cpus())

    def read(body):
        return PEERS[peer](body["source"], body["num_frames"], **json.loads(setting)).tobytes()

    @app.post("/v1/media/frames")
    async def frames(body: dict):
        return Response(await asyncio.wrap_future(pool.submit(read, body)))

    @app.exception_handler(ImportError)
    async def not_installed(_, error):
        return Response(f"{error}. Install the group bench, or name another with --peer.", 501)

    @app.get("/health")
    async def health():
        return {"status": "ok"}

    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", timeout_keep_alive=600)


if __name__ == "__main__":
    main(*sys.argv[1:])
