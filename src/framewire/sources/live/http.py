"""An HTTP response that may never end."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from framewire.errors import DeadlineExceeded, SourceUnavailable
from framewire.sources.remote.http import WebOrigin


class StreamBody(NamedTuple):
    """A body with neither a size nor chunks ends only with its connection, which a break looks like too."""

    chunks: Iterator[bytes]
    has_size: bool
    has_ranges: bool
    marks_its_end: bool


class StreamOrigin(WebOrigin):
    """Its waiter's deadline is for each chunk."""

    @contextmanager
    def connect(self) -> Iterator[StreamBody]:
        self._waiter.deadline.restart()
        with self._noticing_silence():
            response = self._get(self._first, None)
        is_chunked = "transfer-encoding" in response.headers
        with closing(self._reply(response)) as reply:
            has_size = "content-length" in response.headers and not is_chunked
            has_ranges = response.headers.get("accept-ranges") == "bytes"
            yield StreamBody(
                self._each_in_time(iter(reply.chunks)), has_size, has_ranges, has_size or is_chunked
            )

    def _each_in_time(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        with self._noticing_silence():
            for chunk in chunks:
                yield chunk
                self._waiter.deadline.restart()

    @contextmanager
    def _noticing_silence(self) -> Iterator[None]:
        try:
            yield
        except DeadlineExceeded:
            raise SourceUnavailable(
                f"{self.label} sent nothing for {self._waiter.deadline.seconds:g} s."
            ) from None
