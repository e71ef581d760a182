"""Units that an MPEG-TS lost whole, as it does on a network. Only its counters show that."""

from collections.abc import Iterator

from framewire.limits import Deadline
from framewire.sources.base import ByteSource

_UNITS_AT_ONCE = 1024


def skips(
    source: ByteSource, unit_size: int, pid: int, start: int, stop: int, deadline: Deadline
) -> Iterator[tuple[int, int]]:
    """The units of `pid` on both sides of each skip of its counter. Units lie at `start` and `stop`."""
    # Blu-ray puts four bytes before each unit.
    lead = 4 * (unit_size == 192 and set(source.read_at(start + 4, 4 * 192)[::192]) == set(b"G"))
    previous, counter = start, None
    for first in range(start, stop + 1, _UNITS_AT_ONCE * unit_size):
        deadline.check()
        data = source.read_at(first, min(_UNITS_AT_ONCE * unit_size, stop + unit_size - first))
        for offset in range(0, len(data) - unit_size + 1, unit_size):
            sync, high, low, control, length, flags = data[offset + lead : offset + lead + 6]
            if sync != ord("G"):
                return
            if (high & 0x1F) << 8 | low != pid:
                continue
            if control & 0x20 and length and flags & 0x80:
                # The writer says that it starts to count afresh.
                counter = None
            if control & 0x10:
                # A unit may be sent twice.
                if counter is not None and (control - counter) % 16 > 1:
                    yield previous, first + offset
                previous, counter = first + offset, control
