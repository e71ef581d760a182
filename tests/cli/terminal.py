"""Reading what a command draws on a pseudo-terminal."""

import select
import time
from contextlib import suppress

PATIENCE = 90


def read_until(screen, text):
    shown = b""
    for piece in _pieces(screen):
        if text in (shown := shown + piece):
            return shown
    raise AssertionError(f"The command ended after drawing {shown!r}")


def read_to_end(screen):
    """A command whose terminal is not read fills it, and then cannot end."""
    return b"".join(_pieces(screen))


def _pieces(screen):
    gives_up_at = time.monotonic() + PATIENCE
    # Linux tells of the other side's end with an error.
    with suppress(OSError):
        while (left := gives_up_at - time.monotonic()) > 0 and select.select([screen], [], [], left)[0]:
            if not (piece := screen.read(4096)):
                return
            yield piece
        raise AssertionError(f"The command was still running after {PATIENCE} s")
