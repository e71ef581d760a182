"""A caller's live file object, passed to a worker as it arrives."""

import dataclasses
import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from framewire.errors import FramewireError
from framewire.limits import Deadline
from framewire.sources.live.streams import chunks_as_they_come
from framewire.sources.local import inspect_file
from framewire.sources.remote.waiting import Waiter
from framewire.workers.pool import WorkItem
from framewire.workers.transport.files import SentPipe
from framewire.workers.transport.shared_memory import Descriptor

_JOIN_SECONDS = 0.1


@contextmanager
def relayed(work: WorkItem) -> Iterator[WorkItem]:
    """The work item, with a pipe in place of a file object that cannot seek, which a thread feeds."""
    file = work.args[0]
    label, can_seek = inspect_file(file) if hasattr(file, "read") else ("", True)
    if can_seek:
        yield work
        return
    waiter, errors = Waiter(Deadline(None)), list[FramewireError]()
    reading, writing = map(Descriptor, os.pipe())
    os.set_blocking(writing.number, False)
    (room := select.poll()).register(writing.number, select.POLLOUT)

    def relay() -> None:
        try:
            with suppress(BrokenPipeError):
                for chunk in chunks_as_they_come(file, label, waiter):
                    while chunk and not waiter.closed.cancelled:
                        chunk = chunk[os.write(writing.number, chunk) if room.poll(50) else 0 :]
        except FramewireError as exc:
            errors.append(exc)
        finally:
            writing.close()

    thread = threading.Thread(target=relay, name="framewire-relay", daemon=True)
    thread.start()
    try:
        yield dataclasses.replace(work, args=(SentPipe(reading, label),))
        # To the worker, a file object that failed has only ended.
        if errors:
            raise errors[0]
    finally:
        waiter.closed.cancel()
        thread.join(_JOIN_SECONDS)
