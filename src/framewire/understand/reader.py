"""Where decoding happens: in this process, or in whatever offers the same calls, such as a `Loader`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from framewire.limits import Deadline, Limits
from framewire.sources.local import chunks_of_file_object


@contextmanager
def rereadable(source: Any, limits: Limits | None) -> Iterator[Any]:
    """The source in a form that can be read several times, which a pipe cannot."""
    if not hasattr(source, "read") or getattr(source, "seekable", bool)():
        yield source
        return
    limits = limits or Limits()
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks_of_file_object(source, limits, Deadline(limits.deadline_seconds)))
        copy.flush()
        yield copy
