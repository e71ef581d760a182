"""The blocks of a Matroska file, from one end to the other, by RFC 9559.

Only a file in perfect order is read: damage, a cut, a join or a rare feature raises `Irregular`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from framewire.decode.container.matroska import (
    BESIDE_CLUSTERS,
    BLOCK_HEADER_BYTES,
    CLUSTER,
    SEGMENT,
    TRACKS,
    element,
)
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource

_TRACK, _TRACK_NUMBER = 0xAE, 0xD7
_TIME, _SIMPLE_BLOCK, _GROUP, _BLOCK, _REFERENCE = 0xE7, 0xA3, 0xA0, 0xA1, 0xFB
# Padding and checksums.
_ANYWHERE = (0xEC, 0xBF)
# A cluster's position and the size of the one before.
_IN_CLUSTER = (0xA7, 0xAB, *_ANYWHERE)
# A block's duration, additions, priority and discard padding.
_IN_GROUP = (0x9B, 0x75A1, 0xFA, 0x75A2, *_ANYWHERE)
_IN_SEGMENT = (*BESIDE_CLUSTERS, *_ANYWHERE)
_WINDOW_BYTES, _MAX_BLOCK_BYTES = 1 << 20, 1 << 26
# In a header, a track or a group.
_MAX_ELEMENTS = 256
# An element's ID and size take at most so many bytes.
_HEADER_BYTES = 12
_LACED = 0b110


class Irregular(Exception):
    """FFmpeg has to read this file."""


class BlockRun(NamedTuple):
    """Those of one track in `data`, which lies at `offset`. Their frames run from `starts` to `stops` in it.

    `clusters` has the place in the file of each one's cluster.
    """

    offset: int
    data: memoryview
    starts: Indices
    stops: Indices
    times: Indices
    keys: NDArray[np.bool_]
    clusters: Indices


class Clusters:
    """`tracks` has the tracks' numbers, in the order of the header."""

    def __init__(self, source: ByteSource, deadline: Deadline) -> None:
        self._source, self._deadline, self.tracks = source, deadline, list[int]()
        _, at, size = element(source, 0)
        kind, at, size = element(source, at + size)
        _require(kind == SEGMENT and size in (0, source.size - at))
        for _ in range(_MAX_ELEMENTS):
            kind, start, size = element(source, at)
            if kind == CLUSTER:
                break
            _require(kind in (TRACKS, *_IN_SEGMENT) and start + size <= source.size)
            if kind == TRACKS:
                self._read_tracks(start, size)
            at = start + size
        # Higher numbers take two bytes in a block.
        _require(kind == CLUSTER and 0 < max(self.tracks, default=0) < 127)
        self._first = at
        # The latest cluster's place and time, and its end, which is 0 if it states none.
        self._cluster, self._time, self._end = at, -1, 0

    def blocks(self, track: int) -> Iterator[BlockRun]:
        at, size = self._first, _WINDOW_BYTES
        while at < self._source.size:
            self._deadline.check()
            data = self._source.read_at(at, size)
            _require(len(data) == min(size, self._source.size - at))
            starts, stops, marks, groups, passed, wanted = self._walk(at, data)
            if starts:
                yield self._of_track(track, at, data, (starts, stops), marks, groups)
            _require(wanted <= _MAX_BLOCK_BYTES and (passed > 0 or wanted > size))
            at, size = at + passed, max(_WINDOW_BYTES, wanted)
        _require(at == self._source.size and self._end <= at)

    def _read_tracks(self, start: int, size: int) -> None:
        _require(size <= _MAX_BLOCK_BYTES)
        data = self._source.read_at(start, size)
        for kind, *bounds in _children(data, 0, len(data)):
            for field, first, stop in _children(data, *bounds) if kind == _TRACK else ():
                if field == _TRACK_NUMBER:
                    self.tracks.append(int.from_bytes(data[first:stop]))

    def _walk(
        self, offset: int, data: bytes
    ) -> tuple[list[int], list[int], list[tuple[int, int, int]], dict[int, bool], int, int]:
        """The blocks that lie wholly in `data`, how far that leads, and the bytes that the next one takes.

        A mark has the number of a block, and the place and time of the cluster from there on. `groups` says
        of each block that is in one whether it is a keyframe.
        """
        starts, stops, groups = list[int](), list[int](), dict[int, bool]()
        marks, at, length = [(0, self._cluster, self._time)], 0, len(data)
        safe = length - _HEADER_BYTES
        limit = length if offset + length == self._source.size else safe
        while at < limit:
            # Nearly all elements are these, so they are spared every call.
            end = min(self._end - offset, safe) if self._end else safe
            while at < end and data[at] == _SIMPLE_BLOCK and (first := data[at + 1]) >= 0x40:
                if first >= 0x80:
                    start = at + 2
                    stop = start + first - 0x80
                else:
                    start = at + 3
                    stop = start + (first - 0x40 << 8 | data[at + 2])
                if stop > end:
                    break
                starts.append(start)
                stops.append(at := stop)
            if at >= limit:
                break
            kind, start, size = _header(data, at)
            stop, is_inside = start + (size or 0), not self._end or offset + at < self._end
            if kind == CLUSTER:
                _require(offset + at >= self._end)
                self._cluster, self._time, self._end = offset + at, -1, 0 if size is None else offset + stop
                marks.append((len(starts), self._cluster, -1))
                at = start
                continue
            _require(
                size is not None and (not is_inside or offset + stop <= (self._end or self._source.size))
            )
            if not is_inside or kind not in (_TIME, _SIMPLE_BLOCK, _GROUP):
                may_be_outside = not (is_inside and self._end)
                _require((is_inside and kind in _IN_CLUSTER) or (may_be_outside and kind in _IN_SEGMENT))
                if kind not in _IN_CLUSTER:
                    self._end = offset + stop
            elif stop > length:
                return starts, stops, marks, groups, at, stop - at + _HEADER_BYTES
            elif kind == _TIME:
                _require(stop - start < 8)
                self._time = int.from_bytes(data[start:stop])
                marks.append((len(starts), self._cluster, self._time))
            else:
                bounds = start, stop
                if kind == _GROUP:
                    bounds, groups[len(starts)] = _block_of_group(data, start, stop)
                starts.append(bounds[0])
                stops.append(bounds[1])
            at = stop
        return starts, stops, marks, groups, at, 0

    def _of_track(
        self,
        track: int,
        offset: int,
        data: bytes,
        bounds: tuple[list[int], list[int]],
        marks: list[tuple[int, int, int]],
        groups: dict[int, bool],
    ) -> BlockRun:
        starts, stops = np.array(bounds, np.int64)
        _require(bool((stops - starts > BLOCK_HEADER_BYTES).all()))
        headers = np.frombuffer(data, np.uint8)[starts[:, None] + np.arange(BLOCK_HEADER_BYTES)]
        tracks, keys = headers[:, 0] ^ 0x80, headers[:, 3] >= 0x80
        keys[list(groups)] = list(groups.values())
        firsts, places, times = np.array(marks, np.int64).T
        ours = np.flatnonzero(tracks == track)
        mark = np.searchsorted(firsts, ours, "right") - 1
        shown = times[mark] + headers[ours, 1:3].copy().view(">i2")[:, 0]
        _require(set(tracks.tolist()) <= set(self.tracks) and not (headers[ours, 3] & _LACED).any())
        # FFmpeg gives a frame no time if its cluster has none, or if it would be below zero.
        _require(bool((times[mark] >= 0).all() and (shown >= 0).all()))
        starts = starts[ours] + BLOCK_HEADER_BYTES
        return BlockRun(offset, memoryview(data), starts, stops[ours], shown, keys[ours], places[mark])


def _require(is_regular: bool) -> None:
    if not is_regular:
        raise Irregular


def _header(data: bytes, at: int) -> tuple[int, int, int | None]:
    """An element's ID, where its content starts, and its size if that is stated."""
    middle = at + 9 - data[at].bit_length()
    if middle - at > 4 or middle >= len(data) or not data[middle]:
        raise Irregular
    start = middle + 9 - data[middle].bit_length()
    unknown = (1 << 7 * (start - middle)) - 1
    size = int.from_bytes(data[middle:start]) & unknown
    return int.from_bytes(data[at:middle]), start, None if size == unknown else size


def _children(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The ID, start and stop of each."""
    for _ in range(_MAX_ELEMENTS):
        if at == end:
            return
        kind, start, size = _header(data, at)
        if size is None or (at := start + size) > end:
            break
        yield kind, start, at
    raise Irregular


def _block_of_group(data: bytes, at: int, end: int) -> tuple[tuple[int, int], bool]:
    """Where it starts and stops, and whether it is a keyframe."""
    block, is_key = None, True
    for kind, start, stop in _children(data, at, end):
        if kind == _BLOCK and block is None:
            block = start, stop
        elif kind == _REFERENCE:
            is_key = False
        elif kind not in _IN_GROUP:
            raise Irregular
    if block is None:
        raise Irregular
    return block, is_key
