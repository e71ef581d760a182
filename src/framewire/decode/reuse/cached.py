"""The reader of a plain call, which with a `Cache` is one that an earlier call on the same file has left.

Every call opens the file itself, so the access policy is applied each time, a replaced file is another file,
and a reader that is kept holds no descriptor.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from framewire._core import pyav
from framewire.decode.container.packet_table import REORDER_MARGIN
from framewire.decode.context import ReadContext
from framewire.decode.options import CallOptions
from framewire.decode.video.coded import CodedVideo
from framewire.decode.video.opening import opened
from framewire.decode.video.reading import ClipReader, open_reader
from framewire.sources.base import ByteSource
from framewire.sources.cache.cache import store_of
from framewire.sources.local import FileSource

_NO_CALL = CallOptions()
# The reader's own Python objects, and its place in the cache.
_OVERHEAD_BYTES = 4000


@contextmanager
def reader_for(
    context: ReadContext, source: Any, first: int | None = None, start: float | None = None
) -> Iterator[ClipReader]:
    """As `open_reader`."""
    cache = context.call.cache
    with opened(context, source) as file:
        # A GPU's memory is not the cache's to spend.
        if cache is None or not isinstance(file, FileSource) or context.decoding.device != "cpu":
            with open_reader(context, file, first, start) as clips:
                yield clips
            return
        store, key = store_of(cache), (file.identity, context.video_settings())
        kept = store.readers.take(key)
        if isinstance(kept, _KeptReader) and kept.has_listed(first, start):
            store.count_hit()
            kept.begin(context, file)
        else:
            if kept:
                kept.release()
            kept = _KeptReader(context, file, first, start)
        try:
            yield kept.clips
        except BaseException:
            kept.clips.close()
            raise
        if kept.end():
            store.keep_reader(key, kept)
        else:
            kept.clips.close()


class _CurrentFile(ByteSource):
    """The file as the present call has opened it."""

    file: FileSource

    def read_at(self, offset: int, size: int) -> bytes:
        return self.file.read_at(offset, size)

    def recall(self, name: str) -> bytes | None:
        return self.file.recall(name)

    def remember(self, name: str, data: bytes) -> None:
        self.file.remember(name, data)


class _KeptReader:
    # More are seldom used again before they are dropped. Under an older PyAV, each also has idle threads.
    most_with_decoders = 8 if pyav.GRAPHS_START_THREADS else 32

    def __init__(self, call: ReadContext, file: FileSource, first: int | None, start: float | None) -> None:
        self._context, self._source, self._is_for_first = call.lasting_copy(), _CurrentFile(), bool(first)
        self.begin(call, file)
        self.clips = ClipReader(self._context, self._source, first, start)

    def has_listed(self, first: int | None, start: float | None) -> bool:
        """Whether it knows as much of the file as this call would find out."""
        if not first:
            return not self._is_for_first
        video = self.clips.video
        times = video.timeline.times
        return (
            not video.is_partial
            or len(times) - int(np.searchsorted(times, start or 0)) >= first + REORDER_MARGIN
        )

    def begin(self, call: ReadContext, file: FileSource) -> None:
        self._context.begin_read(call, call.report)
        self._source.file, self._source.label, self._source.size = file, file.label, file.size

    def end(self) -> bool:
        """Let go of the call's objects, and tell whether this is worth keeping."""
        self._context.end_read()
        self._context.call = _NO_CALL
        del self._source.file
        # Damage that this call has met would change what a later one gives.
        return isinstance(self.clips.video, CodedVideo) and not self.clips.video.is_revised

    def index_bytes(self) -> int:
        return _OVERHEAD_BYTES + self._video.index_bytes()

    def decoder_bytes(self) -> int:
        return self._video.decoder_bytes()

    def release(self) -> None:
        self.clips.release()

    @property
    def _video(self) -> CodedVideo:
        assert isinstance(self.clips.video, CodedVideo)
        return self.clips.video
