"""Which blocks to fetch for a list of byte ranges, and in what order. Pure arithmetic."""

from collections.abc import Sequence

from framewire.sources.remote.origin import BLOCK_BYTES

# A request costs a round trip, so read through any gap that downloads faster than one. At 100 Mbit/s
# shared by four connections, 30 ms is about this much.
MERGE_GAP_BLOCKS = 1


def blocks_of(start: int, stop: int) -> range:
    return range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES)) if stop > start else range(0)


def plan_runs(ranges: Sequence[tuple[int, int]], size: int) -> list[range]:
    """Runs of blocks in the order of `ranges`. Each takes in a small gap that lies after it.

    Runs that touch are left apart, since their bytes are needed at different times; `RemoteSource` joins them
    into one request where there is room.
    """
    runs = [run for start, stop in ranges if (run := blocks_of(max(0, start), min(stop, size)))]
    by_place = sorted(range(len(runs)), key=lambda index: runs[index].start)
    furthest = None
    for index in by_place:
        run = runs[index]
        if furthest is not None and 0 < run.start - runs[furthest].stop <= MERGE_GAP_BLOCKS:
            runs[furthest] = range(runs[furthest].start, run.start)
        if furthest is None or run.stop > runs[furthest].stop:
            furthest = index
    return runs
