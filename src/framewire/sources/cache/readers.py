"""The open readers that a cache keeps between calls."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Protocol


class Reusable(Protocol):
    # How many readers may keep their decoders at one time.
    most_with_decoders: int

    def index_bytes(self) -> int: ...

    def decoder_bytes(self) -> int: ...

    def release(self) -> None:
        """Drop the decoders."""


class ReaderStore:
    """Readers that nobody is using. Their indexes may take half of `max_bytes`, and their decoders a quarter.

    What was used longest ago goes first. A reader is taken out while it is used, so no two calls share one.

    Decoders stay only with the latest reader, and with those that calls have lately come back to. Otherwise a
    pass over many files would strew its lasting indexes among the buffers of dozens of decoders, and fragment
    the heap.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.held_bytes = max_bytes, 0
        self._lock = threading.Lock()
        self._readers: OrderedDict[Hashable, tuple[Reusable, int]] = OrderedDict()
        self._decoders: OrderedDict[Hashable, int] = OrderedDict()
        self._decoder_bytes = 0
        # The last few keys, and whether each came back after another.
        self._recent: OrderedDict[Hashable, bool] = OrderedDict()

    def take(self, key: Hashable) -> Reusable | None:
        with self._lock:
            return self._remove(key) if key in self._readers else None

    def keep(self, key: Hashable, reader: Reusable) -> None:
        index_bytes, decoder_bytes = reader.index_bytes(), reader.decoder_bytes()
        if index_bytes > self.max_bytes // 2:
            reader.release()
            return
        if decoder_bytes > self.max_bytes // 4:
            reader.release()
            decoder_bytes = 0
        with self._lock:
            if key in self._readers:
                self._remove(key).release()
            self._readers[key], self._decoders[key] = (reader, index_bytes), decoder_bytes
            self.held_bytes += index_bytes + decoder_bytes
            self._decoder_bytes += decoder_bytes
            self._note_use(key, reader.most_with_decoders)
            while self._decoder_bytes > self.max_bytes // 4:
                self._release(next(iter(self._decoders)))
            while self.held_bytes - self._decoder_bytes > self.max_bytes // 2:
                self._remove(next(iter(self._readers))).release()

    def after_fork(self) -> None:
        """A child keeps the indexes, but has none of the decoders' threads."""
        was_changing, self._lock = self._lock.locked(), threading.Lock()
        if was_changing:
            self._readers, self._decoders, self._recent = OrderedDict(), OrderedDict(), OrderedDict()
            self.held_bytes = self._decoder_bytes = 0
        for key in list(self._decoders):
            self._release(key)

    def _note_use(self, key: Hashable, most: int) -> None:
        latest = next(reversed(self._recent), None)
        if key == latest:
            return
        if latest is not None and not self._recent[latest]:
            self._release(latest)
        self._recent[key] = key in self._recent
        self._recent.move_to_end(key)
        if len(self._recent) > most:
            self._release(self._recent.popitem(last=False)[0])

    def _release(self, key: Hashable) -> None:
        if key in self._decoders:
            self._forget_decoders(key)
            self._readers[key][0].release()

    def _remove(self, key: Hashable) -> Reusable:
        self._forget_decoders(key)
        reader, index_bytes = self._readers.pop(key)
        self.held_bytes -= index_bytes
        return reader

    def _forget_decoders(self, key: Hashable) -> None:
        freed = self._decoders.pop(key, 0)
        self.held_bytes -= freed
        self._decoder_bytes -= freed
