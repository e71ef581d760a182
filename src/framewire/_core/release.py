"""Freeing FFmpeg's objects, and with them their threads, when a call fails.

PyAV cannot close a codec or a filter graph: each ends when the last reference to it goes. An error's
traceback keeps the locals of every call that it passed, for as long as anyone keeps the error.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_HOLDERS = (
    *("framewire.decode.", "framewire.encode.", "framewire.cutting.", "framewire._core.pyav"),
    *("PIL.", "pillow_heif."),
)


@contextmanager
def releasing() -> Iterator[None]:
    """An error leaves the block without the locals of the reading and writing code that it has ended."""
    try:
        yield
    except BaseException as exc:
        clear_locals(exc)
        raise


def clear_locals(error: BaseException) -> None:
    chain = [error]
    for each in chain:
        chain += [it for it in (each.__cause__, each.__context__) if it is not None and it not in chain]
        for frame, _ in traceback.walk_tb(each.__traceback__):
            # The caller's own frames stay whole for a debugger. One that still runs refuses.
            if frame.f_globals.get("__name__", "").startswith(_HOLDERS):
                with suppress(RuntimeError):
                    frame.clear()
