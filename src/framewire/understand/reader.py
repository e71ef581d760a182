"""Where decoding happens: in this process, or in whatever offers the same calls, such as a `Loader`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from framewire.limits import Deadline, Limits
from framewire.media import Clip, VideoInfo
from framewire.sources.local import chunks_of_file_object


class Reader(Protocol):
    def probe(self, source: Any, **options: Any) -> VideoInfo: ...

    def load(self, source: Any, **options: Any) -> Any: ...

    def load_image(self, source: Any, **options: Any) -> Any: ...

    def load_video(self, source: Any, **options: Any) -> Clip: ...

    def iter_video(self, source: Any, **options: Any) -> Iterator[Clip]: ...


def default_reader() -> Any:
    from framewire import decode

    return decode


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
