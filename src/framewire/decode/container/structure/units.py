"""Following a file from unit to unit, to find where its chain of tags, pages, chunks or boxes breaks."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from framewire.limits import Deadline
from framewire.sources.base import ByteSource

_SEARCHED_AT_ONCE = 1 << 18
_LONGEST_PATTERN = 1024
_UNITS_IN_A_ROW = 3
# Taggers append this to any file, and its title would pass for a size.
_ID3V1_SIZE = 128


class UnitLayout(NamedTuple):
    """How one file is made of units that state their own size.

    `size_at` is 0 where no unit starts. `marker` is a pattern for a unit from which reading can resume, and
    `header` one for the start of a file. `first` is where the units begin, if the file shows it. `may_end_at`
    is false where the file says that more should follow. `reach` is 0 where a packet lies in one run of
    bytes, and otherwise how far before a break its cause may lie.
    """

    size_at: Callable[[int], int]
    marker: bytes
    first: int | None
    header: bytes = b"(?!)"
    may_end_at: Callable[[int], bool] = lambda _: True
    reach: int = 0


class Break(NamedTuple):
    """Units resume after a "hole". A "cut" ends the file inside one. "junk" may be mere padding."""

    kind: Literal["hole", "cut", "junk", "join"]
    start: int
    stop: int


def matches(source: ByteSource, pattern: bytes, start: int, stop: int, deadline: Deadline) -> Iterator[int]:
    """Where `pattern` begins, from `start` to `stop`."""
    compiled = re.compile(pattern, re.DOTALL)
    for at in range(start, stop, _SEARCHED_AT_ONCE):
        size = min(_SEARCHED_AT_ONCE, stop - at)
        data, offset = source.read_at(at, size + _LONGEST_PATTERN), 0
        deadline.check()
        while (match := compiled.search(data, offset)) and match.start() < size:
            deadline.check()
            yield at + match.start()
            offset = match.start() + 1


def breaks(source: ByteSource, layout: UnitLayout, at: int, stop: int, deadline: Deadline) -> Iterator[Break]:
    """From the unit at `at` on, until one starts at or after `stop`."""
    previous = None
    while at < source.size and (at < stop or not layout.size_at(at)):
        deadline.check()
        size = layout.size_at(at)
        # Some writers leave out the four bytes that follow the last FLV tag.
        if size and at + size <= source.size + 4:
            previous, at = at, at + size
            continue
        if at + _ID3V1_SIZE == source.size and source.read_at(at, 3) == b"TAG":
            return
        if _is_header(source, layout, at):
            resumed = _resume(source, layout, at + 1, deadline, headers=False)
            yield Break("join", at, at)
        else:
            resumed = _resume(source, layout, (at if previous is None else previous) + 1, deadline)
            if resumed == source.size:
                yield Break("cut" if size else "junk", at, resumed)
            else:
                # Where bytes were taken out, the unit before reaches past the start of the next.
                yield Break("hole", at if resumed > at or previous is None else previous, resumed)
        previous, at = None, resumed


def _is_header(source: ByteSource, layout: UnitLayout, at: int) -> bool:
    return bool(re.match(layout.header, source.read_at(at, 32), re.DOTALL))


def _resume(
    source: ByteSource, layout: UnitLayout, start: int, deadline: Deadline, headers: bool = True
) -> int:
    """The next place where units follow each other, or another file begins, or else the end."""
    pattern = b"%b|%b" % (layout.marker, layout.header)
    for at in matches(source, pattern, start, source.size, deadline):
        if _is_header(source, layout, at):
            if headers:
                return at
        elif _starts_chain(source, layout, at):
            return at
    return source.size


def _starts_chain(source: ByteSource, layout: UnitLayout, at: int) -> bool:
    for _ in range(_UNITS_IN_A_ROW):
        if at == source.size or _is_header(source, layout, at):
            break
        if not 0 < (size := layout.size_at(at)) <= source.size - at:
            return False
        at += size
    return True
