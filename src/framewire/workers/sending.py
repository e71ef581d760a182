"""A call's source, in a form that can go to a worker."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from framewire.decode.images.given import picklable
from framewire.limits import Limits
from framewire.sources.local import chunks_of_file_object
from framewire.sources.opening import unwrap_bytes
from framewire.workers.pool import WorkItem
from framewire.workers.transport.files import SentPipe, sendable
from framewire.workers.waiting import in_thread


def plain_source(source: Any, limits: Limits) -> Any:
    """A view, a directory entry or a path class of the caller's own could not be sent to a worker."""
    source = unwrap_bytes(source)
    if isinstance(source, bytes | bytearray | memoryview):
        limits.check_source_bytes(memoryview(source).nbytes)
        return source.tobytes() if isinstance(source, memoryview) else source
    if isinstance(source, os.PathLike) and not _is_file(source):
        return Path(os.fsdecode(source))
    return picklable(source)


def _is_file(source: Any) -> bool:
    return hasattr(source, "read") and not isinstance(source, SentPipe)


def _has_files(source: Any) -> bool:
    return any(map(_is_file, source)) if isinstance(source, list) else _is_file(source)


def sendable_work(work: WorkItem) -> WorkItem:
    """The work item, with its file objects made into something that can leave this process."""
    source, bounds = work.args[0], (work.keywords["limits"], work.deadline)
    if not _has_files(source):
        return work
    if isinstance(source, list):
        # As bytes, since a long list would use up the descriptors.
        source = [b"".join(chunks_of_file_object(it, *bounds)) if _is_file(it) else it for it in source]
    else:
        source = sendable(source, *bounds)
    return dataclasses.replace(work, args=(source,))


async def asendable_work(work: WorkItem) -> WorkItem:
    import asyncio

    if not _has_files(work.args[0]):
        return work
    try:
        return await asyncio.wait_for(in_thread(sendable_work, work), work.deadline.remaining())
    except TimeoutError:
        raise work.deadline.error() from None
