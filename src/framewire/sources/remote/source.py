"""A remote object as a `ByteSource`: announced ranges download on a few threads while decoding goes on."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Sequence

from framewire.errors import DeadlineExceeded
from framewire.sources.base import ByteSource
from framewire.sources.cache.cache import cache_key
from framewire.sources.remote.blocks import Blocks
from framewire.sources.remote.origin import HEAD_BLOCKS, blocks_of
from framewire.sources.remote.waiting import waiting_for_network

CONNECTIONS = 4
MAX_REQUEST_BLOCKS = 64
# A reader that keeps jumping about unannounced is walking a file with no index, such as a fragmented MP4.
# Past this many jumps, one download is cheaper than a round trip for each.
_MAX_JUMPS = 16
# A request costs a round trip, so read through any gap that downloads faster than one. At 100 Mbit/s
# shared by four connections, 30 ms is about this much.
_MERGE_GAP_BLOCKS = 1


class RemoteSource(ByteSource):
    def __init__(self, blocks: Blocks) -> None:
        self.label, self.final_url = blocks.origin.label, blocks.origin.final_url
        self.size = blocks.size
        self._blocks, self._cache = blocks, blocks.cache
        self._all = blocks_of(0, self.size)
        # Guards everything below.
        self._changed = blocks.arrived
        self._queue: deque[range] = deque()
        self._announced: set[int] = set()
        self._in_flight: set[int] = set()
        self._failures: dict[int, Exception] = {}
        self._threads = 0
        self._read_ahead = range(HEAD_BLOCKS)
        self._jumps = 0

    @property
    def bytes_read(self) -> int:  # type: ignore[override]
        return self._blocks.origin.bytes_read

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        needed = blocks_of(offset, stop)
        for block in needed:
            if block not in self._blocks:
                self._wait_for(block, needed.stop)
        return self._blocks.read(offset, stop)

    def _key(self, name: str) -> str:
        return cache_key(self._blocks.content, name)

    @property
    def version(self) -> object:
        return self._blocks.version.validator, self.size

    def recall(self, name: str) -> bytes | None:
        with self._changed:
            found = super().recall(name)
            self._blocks.recalled |= found is not None
        return found

    def report_fallbacks(self, note: Callable[[str], None]) -> None:
        self._blocks.note_fallback = note

    def _is_at_hand(self) -> bool:
        return self._blocks.complete

    def will_read(self, ranges: Sequence[tuple[int, int]]) -> None:
        runs = _plan_runs(ranges, self.size)
        with self._changed:
            self._announce(runs)

    def will_read_all(self) -> None:
        self.will_read([(0, self.size)])

    def close(self) -> None:
        self._blocks.waiter.closed.cancel()
        self._blocks.close()
        with self._changed:
            self._queue.clear()
            self._changed.notify_all()

    def _wait_for(self, block: int, needed_stop: int) -> None:
        with waiting_for_network(), self._changed:
            while block not in self._blocks:
                if block in self._failures:
                    # A copy, or the stored error would hold the reader's frames and decoders in a cycle.
                    failure = self._failures[block]
                    raise copy.copy(failure).with_traceback(failure.__traceback__) from failure.__cause__
                wait = self._blocks.waiter.at_most(1.0)
                if block not in self._in_flight:
                    self._demand(block, needed_stop)
                self._changed.wait(wait)

    def _demand(self, block: int, needed_stop: int) -> None:
        """Fetch a block that a reader is waiting for, without queueing behind what was announced."""
        if block in self._announced:
            self._start(self._take(block, needed_stop))
            return
        # Reading ahead doubles while the reader goes straight on, as it does through an MP4's index.
        straight_on = block == self._read_ahead.stop
        length = 2 * len(self._read_ahead) if straight_on else 1
        # A jump to near the end is a jump to an index, and all of it will be wanted.
        if (self._all.stop - block) * 100 <= self._all.stop:
            length = self._all.stop - block
        self._read_ahead = self._take(block, max(needed_stop, block + length))
        self._start(self._read_ahead)
        self._jumps += not straight_on
        if self._jumps == _MAX_JUMPS and not self._announced:
            self._announce([range(block, self._all.stop)])

    def _announce(self, runs: list[range]) -> None:
        for run in runs:
            self._announced.update(run)
        self._queue.extend(runs)
        while self._threads < CONNECTIONS and (run := self._next_run()):
            self._start(run)

    def _is_open(self, block: int) -> bool:
        return block in self._all and block not in self._blocks and block not in self._in_flight

    def _take(self, first: int, wanted_stop: int) -> range:
        """One request's blocks: from `first` to `wanted_stop`, and on through whatever is announced."""
        stop = first
        while (
            stop - first < MAX_REQUEST_BLOCKS
            and self._is_open(stop)
            and (stop < wanted_stop or stop in self._announced)
        ):
            stop += 1
        self._in_flight.update(range(first, stop))
        return range(first, stop)

    def _next_run(self) -> range:
        while self._queue:
            run = self._queue.popleft()
            first = next((block for block in run if self._is_open(block)), None)
            if first is not None:
                self._queue.appendleft(range(first, run.stop))
                return self._take(first, run.stop)
        return range(0)

    def _start(self, run: range) -> None:
        threading.Thread(target=self._work, args=(run,), name="framewire-fetch", daemon=True).start()
        self._threads += 1

    def _work(self, run: range) -> None:
        while run:
            failure = None
            try:
                self._blocks.obtain(run)
            except Exception as exc:
                failure = exc
            with self._changed:
                self._in_flight.difference_update(run)
                if isinstance(failure, DeadlineExceeded):
                    # A reader sees that for itself, and an iterator's deadline starts again with each batch.
                    self._queue.appendleft(run)
                elif failure is not None:
                    self._failures.update(dict.fromkeys(run, failure))
                    self._queue.clear()
                run = self._next_run() if failure is None and self._threads <= CONNECTIONS else range(0)
                self._threads -= not run
                self._changed.notify_all()


def _plan_runs(ranges: Sequence[tuple[int, int]], size: int) -> list[range]:
    """Runs of blocks in the order of `ranges`. Each takes in a small gap that lies after it.

    Runs that touch are left apart, since their bytes are needed at different times; `RemoteSource` joins them
    into one request where there is room.
    """
    runs = [run for start, stop in ranges if (run := blocks_of(max(0, start), min(stop, size)))]
    by_place = sorted(range(len(runs)), key=lambda index: runs[index].start)
    furthest = None
    for index in by_place:
        run = runs[index]
        if furthest is not None and 0 < run.start - runs[furthest].stop <= _MERGE_GAP_BLOCKS:
            runs[furthest] = range(runs[furthest].start, run.start)
        if furthest is None or run.stop > runs[furthest].stop:
            furthest = index
    return runs
