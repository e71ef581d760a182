"""Damage that FFmpeg's demuxers pass over or misreport: a cut end, and holes.

A hole shows as a step in time, or as fewer frames than the header states. So does a variable frame rate, so
the bytes there have to confirm it. An intact file at an even rate is looked at only at its two ends.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from framewire.decode.container import mp4
from framewire.decode.container.listing.scan import Scan
from framewire.decode.container.packet_table import AFTER_GAP, CORRUPT, CUT, KEY, MISSING, TORN, PacketTable
from framewire.decode.container.structure.continuity import skips
from framewire.decode.container.structure.layouts import TS_UNIT_SIZES
from framewire.decode.container.structure.units import Break, UnitLayout
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource

Stretch = tuple[int, int]

_ASF_DATA = bytes.fromhex("3626b2758e66cf11")
# These demuxers fail at the end of a whole file too.
_TRAILERS = {"gxf": rb"\0\x01\xfb\0\0\0\x10\0{4}\xe1\xe2\Z", "mpjpeg": rb"\xff\xd9\s*(--\S+\s*)?\Z"}
# A unit has less than this around its packet.
_UNIT_OVERHEAD = 32


def places_of(table: PacketTable) -> Indices:
    """A packet with no position of its own lies in the unit of the one before."""
    return table.pos[np.maximum.accumulate(np.arange(len(table)) * (table.pos >= 0))].clip(0)


def steps(table: PacketTable, *, is_even: bool = False) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """The packets before and after each place where time skips or goes back, and by how many frames."""
    times = table.dts if (table.dts != MISSING).any() else table.pts
    known = np.flatnonzero((times != MISSING) & (table.pos >= 0))
    rises, counts = np.diff(times[known].astype(np.float64)), np.diff(known)
    gaps = (rises / counts)[rises > 0]
    # Where the rate varies, one lost frame leaves a step of only twice the shortest gap.
    rank = len(gaps) // (2 if is_even else 10)
    skipped = rises / np.partition(gaps, rank)[rank] - counts if len(gaps) else np.zeros(len(rises))
    found = np.flatnonzero((skipped > 0.75) | (rises < 0))
    return known[found], known[found + 1], skipped[found]


def doubtful_stretches(table: PacketTable, layout: UnitLayout, size: int, *, is_even: bool) -> list[Stretch]:
    """From unit to unit: around each step in time, and before the first packet and after the last."""
    places = places_of(table)
    before, after, _ = steps(table, is_even=is_even)
    starts, stops = places[before], places[after]
    last = places.max()
    if layout.reach:
        # The first unit after a hole may still be timed by those before it.
        starts = np.minimum(starts, places[(np.searchsorted(places, starts) - 1).clip(0)])
        last = places[places < last].max(initial=places.min())
    else:
        is_explained = (stops > starts) & (stops - starts - table.size[before] <= _UNIT_OVERHEAD)
        starts, stops = starts[~is_explained], stops[~is_explained]
    found = list(zip(starts.tolist(), stops.tolist(), strict=True))
    if layout.first is not None:
        found.append((layout.first, int(places[0])))
    if table.complete:
        found.append((int(last), size))
    return _merged(found)


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, stop in sorted(stretches):
        if merged and start <= merged[-1][1]:
            start, earlier = merged.pop()
            stop = max(stop, earlier)
        merged.append((start, stop))
    return merged


def unaccounted(found: Scan) -> list[Break]:
    """For any format: a step in time, across many more bytes than the packets hold."""
    table = found.table
    before, _, skipped = steps(table, is_even=True)
    if not len(before):
        return []
    # An uneven clock steps all the time, so it takes more of both.
    frames, least = (3, 16 * _UNIT_OVERHEAD) if 10 * len(before) > len(table) else (0, _UNIT_OVERHEAD)
    places = places_of(table)
    # By place, since a parser hands out each packet only when the next one begins.
    others = found.others[found.others[:, 0].argsort()]
    ahead = np.searchsorted(others[:, 0], places)
    other_bytes = np.diff(np.append(0, others[:, 1].cumsum())[ahead])
    # Sound goes on while the picture pauses, and each of its packets has a wrapping too.
    spare = (np.diff(places) - table.size[:-1] - other_bytes) / (1 + np.diff(ahead).clip(0))
    large = np.flatnonzero(spare > 2 * max(np.sort(spare)[len(spare) * 3 // 4], least))
    # Where frames are reordered, the step may come a few packets late.
    is_hole = np.isin(large[:, None] + np.arange(4), before[skipped > frames]).any(axis=1)
    return [Break("hole", int(places[at] + table.size[at]), int(places[at + 1])) for at in large[is_hole]]


def lost_units(
    source: ByteSource, table: PacketTable, unit_size: int, pid: int, deadline: Deadline
) -> Iterator[Break]:
    """In an MPEG-TS, around each corrupt packet and each step in time: FFmpeg leaves many unmarked."""
    places = places_of(table)
    before, after, skipped = steps(table, is_even=True)
    # Counters also skip where whole streams or segments are joined, which is always between two packets.
    whole = set(places.tolist()) - set(places[after[(skipped > 0) & ~table.has(KEY)[after]]].tolist())
    corrupt = np.flatnonzero(table.has(CORRUPT))
    starts = places[(np.append(before, corrupt) - 1).clip(0)]
    stops = places[np.append(after, corrupt + 3).clip(max=len(table) - 1)]
    for start, stop in _merged(zip(starts.tolist(), stops.tolist(), strict=True)):
        for previous, at in skips(source, unit_size, pid, start, stop, deadline):
            if at not in whole:
                yield Break("hole", previous + unit_size, at)


def with_holes(table: PacketTable, holes: Iterable[Break], reach: int) -> PacketTable:
    """The packets that a hole touches are torn, and the next one comes after a gap."""
    flags, places, truncated = table.flags.copy(), np.maximum.accumulate(places_of(table)), table.truncated
    ends = np.maximum.accumulate(places + table.size) + _UNIT_OVERHEAD
    for _, start, stop in holes:
        after = int(np.searchsorted(places, stop))
        first = (
            np.searchsorted(places, start - reach, "right") - 1
            if reach
            else np.searchsorted(ends, start, "right")
        )
        flags[max(0, int(first)) : after] |= TORN
        flags[after : after + 1] |= AFTER_GAP
        truncated = truncated or (table.complete and after == len(table) and not (flags[-1:] & TORN).any())
    return replace(table, flags=flags, truncated=truncated)


def with_merged_jpegs(source: ByteSource, table: PacketTable) -> PacketTable:
    """In bare Motion JPEG, a hole makes one packet of two pictures or more, and the first decodes."""

    def is_flawed(number: int) -> bool:
        data = source.read_at(int(table.pos[number]), int(table.size[number])).partition(b"\xff\xda")[2]
        return bytes(32) in data.rstrip(b"\0") or bool(re.search(rb"\xff[\x01-\xbf]", data))

    flags, last = table.flags.copy(), len(table) - 1
    beside = np.maximum(np.append(0, table.size[:-1]), np.append(table.size[1:], 0))
    for number in np.flatnonzero((table.size > 1.7 * beside) & (beside > 0) & (table.pos >= 0)).tolist():
        if is_flawed(number) and not is_flawed(number + 1 if number < last else number - 1):
            flags[number] |= TORN
    return replace(table, flags=flags)


def with_ending(source: ByteSource, format: str, table: PacketTable, is_cut: bool) -> PacketTable:
    """Tell a cut from other damage, and damage from mere joins."""
    flags = table.flags.copy()
    truncated = table.complete and (table.truncated or is_cut or _is_cut_short(source, format))
    if truncated and format in _TRAILERS:
        truncated = not re.search(_TRAILERS[format], source.read_at(max(0, source.size - 96), 96))
    if format == "mpegts":
        # Where two streams are joined the counter jumps, and FFmpeg blames the packets before the keyframe.
        for distance in (1, 2):
            flags[:-distance][(flags[distance:] & KEY).astype(bool)] &= 0xFF ^ CORRUPT
    elif table.complete and len(flags) and (flags[-1] & CORRUPT or (truncated and format == "gif")):
        flags[-1] = flags[-1] & (0xFF ^ CORRUPT) | CUT
        truncated = True
    return replace(table, flags=flags, truncated=truncated)


def _is_cut_short(source: ByteSource, format: str) -> bool:
    """Many demuxers just stop, with no error, when the cut spares the last picture."""
    if format == "mov":
        return mp4.is_truncated(source)
    if format == "avi":
        return source.size < int.from_bytes(source.read_at(4, 4), "little") < 0xFFFFFFFF
    if format == "gif":
        # A frame ends with a zero byte. The trailer after the last one is often left out, or padded.
        tail = source.read_at(max(0, source.size - 256), 256)
        return not (tail.endswith(b"\0") or b"\0;" in tail)
    if format == "asf":
        data_at = min(int.from_bytes(source.read_at(16, 8), "little"), source.size)
        header = source.read_at(data_at, 24)
        return header.startswith(_ASF_DATA) and data_at + int.from_bytes(header[16:], "little") > source.size
    starts_as_ts = format == "mpegts" and b"G" in source.read_at(0, 5)[::4]
    return starts_as_ts and all(source.size % size for size in TS_UNIT_SIZES)
