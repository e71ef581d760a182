"""Waiting for a pool's results, from a thread or a coroutine. A caller that gives up stops the work."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from framewire._core.cancellation import Cancellation, current_cancellation
from framewire.errors import Cancelled
from framewire.workers.pool import BatchQueue, Pool, WorkItem

T = TypeVar("T")


def wait_for(future: Future[Any]) -> Any:
    cancellation = current_cancellation() or Cancellation()
    cancellation.on_cancel(future.cancel)
    try:
        return future.result()
    except CancelledError:
        raise Cancelled("The request was cancelled.") from None
    finally:
        cancellation.forget(future.cancel)
        # After Ctrl-C this stops the work. Without `del`, an error's traceback and the future form a cycle.
        future.cancel()
        del future


def awaitable(future: Future[Any]) -> Awaitable[Any]:
    # Imported late, since a program without an event loop should not pay for it.
    import asyncio

    return asyncio.wrap_future(future)


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    import asyncio

    return await asyncio.to_thread(function, *args)


@contextmanager
def streaming(pool: Pool, work: WorkItem) -> Iterator[BatchQueue]:
    batches = BatchQueue()
    future = pool.submit(dataclasses.replace(work, batches=batches))
    future.add_done_callback(lambda _: batches.put(None))
    try:
        yield batches
        future.result()
    finally:
        future.cancel()
