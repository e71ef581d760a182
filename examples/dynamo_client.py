"""Get frames from `framewire worker --dynamo`, both ways, with Dynamo's own packages and no framewire.

python examples/dynamo_client.py VIDEO_URL [OUT.npz]
"""

import asyncio
import sys

import numpy as np
import torch
from dynamo import nixl_connect
from dynamo.runtime import dynamo_worker


async def ask(client, request):
    return [reply.data() async for reply in await client.round_robin(request)][0]  # noqa: RUF015


async def pushed(client, connector, url):
    """We offer a buffer, and the worker writes into it."""
    frames = torch.empty((8, 336, 336, 3), dtype=torch.uint8)
    with await connector.create_writable(nixl_connect.Descriptor(frames)) as offer:
        reply = await ask(client, {"video_url": url, "serialized_request": offer.metadata().model_dump()})
        await offer.wait_for_completion()
    return frames, reply


async def pulled(client, connector, url):
    """The worker offers frames, of a shape that we need not know beforehand, and we read them."""
    reply = await ask(client, {"video_url": url, "options": {"fps": 2, "width": 224}})
    frames = torch.empty(reply["shape"], dtype=torch.uint8)
    offer = nixl_connect.RdmaMetadata(**reply["serialized_request"])
    with await connector.begin_read(offer, nixl_connect.Descriptor(frames)) as reading:
        await reading.wait_for_completion()
    return frames, reply


@dynamo_worker()
async def main(runtime, url, out=None):
    client = await runtime.endpoint("framewire.decoder.generate").client()
    await client.wait_for_instances()
    connector = nixl_connect.Connector()
    arrays = {}
    for way in (pushed, pulled):
        frames, reply = await way(client, connector, url)
        print(way.__name__, reply["shape"], "at", *(f"{seconds:.2f}" for seconds in reply["timestamps"]))
        arrays[way.__name__] = frames.numpy()
    if out:
        np.savez(out, **arrays)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
