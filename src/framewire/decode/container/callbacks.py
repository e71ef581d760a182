"""A `ByteSource` as the file that FFmpeg calls back into.

FFmpeg takes a failed read for damage, and PyAV drops a `KeyboardInterrupt`. So every error is kept here, to
be raised once FFmpeg has returned. A signal that came while FFmpeg was at work is raised on entering the next
Python function, before any `try` in it. That is why none of the callbacks is a Python function.
"""

import os
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from framewire.errors import SourceUnavailable
from framewire.limits import Deadline
from framewire.sources.base import ByteSource


class CallbackFile:
    """A position of its own in a shared source."""

    def __init__(self, source: ByteSource, deadline: Deadline) -> None:
        errors: list[BaseException] = []
        self.errors = errors
        position = 0
        # An exception's constructor is a builtin that only keeps its arguments, and may be called again.
        last_seek = Exception(0, os.SEEK_SET)

        def tell(_: None) -> int:
            nonlocal position
            offset, whence = last_seek.args
            position, last_seek.args = offset + (0, position, source.size)[whence], (0, os.SEEK_CUR)
            return int(position)

        def read(size: int) -> bytes:
            nonlocal position
            if not 0 <= tell(None) < source.size:
                return b""
            deadline.check()
            data = source.read_at(position, size)
            if len(data) < min(size, source.size - position):
                # FFmpeg would take this for the end of the file.
                raise SourceUnavailable(
                    f"Cannot read {source.label}: it ended after {position + len(data):,} of its "
                    f"{source.size:,} bytes. Try again."
                )
            position += len(data)
            return data

        self.seek = partial(Exception.__init__, last_seek)
        self.tell = partial(_shielded(tell, 0, errors), None)
        self.read = _shielded(read, b"", errors)

    def raise_error(self) -> None:
        if self.errors:
            raise self.errors[0]


def _shielded(
    call: Callable[[Any], Any], on_failure: Any, errors: list[BaseException]
) -> Callable[[Any], Any]:
    """`call`, behind a generator, which unlike a function resumes inside its `try`."""

    def serve() -> Generator[Any, Any, None]:
        answer = None
        try:
            # Python 3.12 and 3.13 leave the jump back of `while not errors` outside the `try`.
            while True:
                if errors:
                    break
                answer = call((yield answer))
        except GeneratorExit:
            return
        except BaseException as exc:
            errors.append(exc)
        while True:
            yield on_failure

    server = serve()
    next(server)
    return server.send
