"""An `EncodeWorker` as an endpoint of Dynamo's runtime."""

import asyncio
import json
import os
import re
import signal
from collections.abc import AsyncIterator, Callable
from typing import Any

from framewire._core.extras import import_extra
from framewire.errors import FramewireError, InvalidRequest, SourceUnavailable, error_name
from framewire.integrations.dynamo.encode_worker import EncodeWorker
from framewire.integrations.dynamo.nixl_link import NixlLink, drain
from framewire.workers.loader import Loader


async def serve(
    endpoint: str, loader: Loader, link: NixlLink, defaults: dict[str, Any], on_start: Callable[[], None]
) -> None:
    """Serve until SIGINT or SIGTERM, then finish what is under way. Dynamo's own variables configure it."""
    if not re.fullmatch(r"(dyn://)?[\w-]+\.[\w-]+\.[\w-]+", endpoint, re.ASCII):
        raise InvalidRequest(f"An endpoint is named namespace.component.endpoint, not {endpoint!r}.")
    worker = EncodeWorker(loader, link, **defaults)
    dynamo = import_extra("dynamo.runtime", extra="dynamo")
    loop = asyncio.get_running_loop()

    async def generate(request: Any, context: Any) -> AsyncIterator[Any]:
        work = asyncio.ensure_future(_answer(worker, request))
        abandoned = asyncio.ensure_future(context.async_killed_or_stopped())
        try:
            await asyncio.wait([work, abandoned], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                yield work.result()
        finally:
            work.cancel()
            abandoned.cancel()

    async with link, loader:
        runtime = _start_runtime(dynamo, loop)

        def stop() -> None:
            # A second signal ends the process at once.
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.remove_signal_handler(number)
            runtime.shutdown()

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        serving = runtime.endpoint(endpoint).serve_endpoint(generate)
        on_start()
        await serving
        await drain(link)


def _start_runtime(dynamo: Any, loop: asyncio.AbstractEventLoop) -> Any:
    discovery = os.environ.get("DYN_DISCOVERY_BACKEND", "etcd")
    try:
        return dynamo.DistributedRuntime(loop, discovery, os.environ.get("DYN_REQUEST_PLANE", "tcp"))
    except Exception as exc:
        raise SourceUnavailable(
            f"Dynamo's runtime could not start with discovery by {discovery!r}: {exc}. On one machine, set "
            "DYN_DISCOVERY_BACKEND=file, DYN_FILE_KV to a folder, and DYN_EVENT_PLANE=zmq."
        ) from exc


async def _answer(worker: EncodeWorker, request: Any) -> Any:
    """Consumers of the 2025 form send JSON as a string, and expect the same."""
    try:
        if isinstance(request, str):
            return json.dumps(await worker.handle(_parse(request)))
        return await worker.handle(request)
    except FramewireError as exc:
        # Only an error's text reaches the client, and whether it is a ValueError.
        kind = ValueError if isinstance(exc, ValueError) else RuntimeError
        raise kind(f"{error_name(exc)}: {exc}") from None


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidRequest('A request is JSON, such as {"video_url": "https://..."}.') from None
