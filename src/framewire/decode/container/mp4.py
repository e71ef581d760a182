"""The packet table of a plain MP4, from its index alone.

FFmpeg's own index has no presentation times, so the sample tables are read here. How an edit list applies is
left to FFmpeg, and any disagreement with it sends the file to the ordinary scan. Where PyAV does not show
that index, a single edit is applied here by FFmpeg's rules.
"""

import itertools
import math
import struct
from typing import Any, NamedTuple

import numpy as np
from av.stream import Stream
from av.video.stream import VideoStream
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.container.boxes import boxes as boxes_in
from framewire.decode.container.boxes import children
from framewire.decode.container.packet_table import CUT, HIDDEN, KEY, REORDER_MARGIN, PacketTable
from framewire.media import Indices, Seconds
from framewire.sources.base import ByteSource

Boxes = dict[bytes, memoryview]

_MAX_INDEX_BYTES = 256 << 20
_MAX_SAME_SIZED = 1 << 22
# Of edits times samples.
_MAX_EDITED = 1 << 22


class _UnusualLayout(Exception):
    pass


_UNUSUAL = (_UnusualLayout, KeyError, ValueError, IndexError, StopIteration, struct.error)


class _Samples(NamedTuple):
    """A track's samples in stored order. `offsets` lead from decoding times to presentation times.

    FFmpeg lowers decoding times, but not presentation times, by `dts_shift`, to put them first.
    """

    positions: Indices
    sizes: Indices
    durations: Indices
    offsets: Indices
    flags: NDArray[np.uint8]
    dts_shift: int


class _Edit(NamedTuple):
    """The samples that an edit needs, the first one's decoding time, and those of them that are not shown."""

    kept: slice
    first_dts: int
    hidden: list[int]


class ShownSamples(NamedTuple):
    """A track's samples in the order that they are shown, with their times in seconds."""

    positions: Indices
    sizes: Indices
    starts: Seconds
    ends: Seconds


def movie_box(source: ByteSource) -> memoryview:
    """Its content, which is empty if it cannot be found or is too large."""
    found = (box[1:] for box in boxes_in(source.read_at, 0, source.size) if box[0] == b"moov")
    start, stop = next(found, (0, 0))
    return memoryview(source.read_at(start, stop - start) if 0 < stop - start <= _MAX_INDEX_BYTES else b"")


def track_boxes(source: ByteSource, stream: Stream) -> Boxes:
    """The movie's boxes and those within the stream's track, by type. Empty if they cannot be found."""
    try:
        movie = list(children(movie_box(source)))
        tracks = [box for kind, box in movie if kind == b"trak"]
        # Streams are usually in the order of the tracks, which settles it where two have one id.
        in_turn = map(dict, map(children, tracks[stream.index : stream.index + 1] + tracks))
        track = next(track for track in in_turn if _after_dates(track[b"tkhd"]) == stream.id)
        boxes = dict(movie) | track
        for kind in (b"mdia", b"minf", b"stbl"):
            boxes |= children(boxes[kind])
    except _UNUSUAL:
        return {}
    return boxes | dict(children(track.get(b"edts", memoryview(b""))))


def read_table(source: ByteSource, stream: VideoStream, boxes: Boxes | None = None) -> PacketTable | None:
    """None for a fragmented or encrypted file, several edits or sample descriptions, or a faulty index."""
    boxes = track_boxes(source, stream) if boxes is None else boxes
    try:
        samples = _samples(boxes, source.size)
        if pyav.HAS_INDEX_ENTRIES:
            return _table(samples, _edit_in_index(samples, stream.index_entries), source.size)
        return _table(samples, _edit_in_boxes(samples, boxes), source.size)
    except _UNUSUAL:
        return None


def shown_samples(boxes: Boxes, file_size: int) -> ShownSamples | None:
    """For a track of long samples, such as text. None for a fragmented file or a faulty index.

    FFmpeg moves the first whole sample of an edit to the edit's start, which would be seconds off here.
    """
    try:
        if b"mvex" in boxes:
            return None
        sizes, rate = _sizes(boxes, file_size), _after_dates(boxes[b"mdhd"])
        counts, values = _rows(boxes[b"stts"], 2).T
        durations, positions = _expand(counts, values, len(sizes)), _positions(boxes, sizes)
        ends = durations.cumsum()
        starts, movie_rate = ends - durations, _after_dates(boxes[b"mvhd"])
        edits = _edit_list(boxes, most=_MAX_EDITED // max(len(sizes), 1 << 10)) or [(0, 0)]
        if not (rate and movie_rate):
            return None
        parts, at = [], 0.0
        for ticks, first in edits:
            # An edit of no length runs to the end.
            length = ticks * rate / movie_rate if ticks or len(edits) > 1 else math.inf
            (kept,) = np.nonzero((first >= 0) & (ends > first) & (starts < first + length))
            times = ((np.clip(edge[kept] - first, 0, length) + at) / rate for edge in (starts, ends))
            parts.append((positions[kept], sizes[kept], *times))
            at += length
        return ShownSamples(*map(np.concatenate, zip(*parts, strict=True)))
    except _UNUSUAL:
        return None


def has_one_description(source: ByteSource, stream: VideoStream) -> bool:
    return int.from_bytes(track_boxes(source, stream).get(b"stsd", b"")[4:8]) == 1


def is_truncated(source: ByteSource) -> bool:
    return any(
        stop > source.size and kind in (b"mdat", b"moof")
        for kind, _, stop in boxes_in(source.read_at, 0, source.size)
    )


def is_followed(source: ByteSource) -> bool:
    """Whether a second file is joined on, which no player shows."""
    found = (kind for kind, _, _ in boxes_in(source.read_at, 0, source.size))
    # Files with fragments are read on.
    kinds = list(itertools.takewhile(lambda kind: kind != b"moof", found))
    return kinds.count(b"ftyp") > 1 and kinds.count(b"moov") > 1


def _after_dates(header: memoryview) -> int:
    """A track's id in `tkhd`, or the ticks a second in `mvhd` and `mdhd`."""
    return int.from_bytes(header[20:24] if header[0] else header[12:16])


def _rows(box: memoryview, columns: int = 1, dtype: str = ">u4", at: int = 4) -> Indices:
    count = int.from_bytes(box[at : at + 4])
    return np.frombuffer(box, dtype, count * columns, at + 4).astype(np.int64).reshape(count, columns)


def _expand(counts: Indices, values: Indices, total: int) -> Indices:
    """One value a sample, from runs of equal ones."""
    if counts.sum() != total:
        raise _UnusualLayout
    return values.repeat(counts)


def _positions(boxes: Boxes, sizes: Indices) -> Indices:
    offsets = (_rows(boxes[b"stco"]) if b"stco" in boxes else _rows(boxes[b"co64"], dtype=">u8"))[:, 0]
    firsts, samples, _ = _rows(boxes[b"stsc"], 3).T
    # `repeat` refuses a count below zero, which is what runs that are out of order give.
    per_chunk = _expand(np.concatenate((firsts[1:], [len(offsets) + 1])) - firsts, samples, len(offsets))
    ends = np.concatenate(([0], sizes.cumsum()))
    chunk_starts = offsets - ends[per_chunk.cumsum() - per_chunk]
    positions: Indices = _expand(per_chunk, chunk_starts, len(sizes)) + ends[:-1]
    return positions


def _edit_list(boxes: Boxes, most: int = 2) -> list[tuple[int, int]]:
    """Each edit's length in the movie's ticks, and its start in the track's, which is -1 for a pause."""
    if b"elst" not in boxes:
        return []
    box, count = boxes[b"elst"], int.from_bytes(boxes[b"elst"][4:8])
    if count > most:
        raise _UnusualLayout
    row = struct.Struct(">Qq4x" if box[0] else ">Ii4x")
    return [row.unpack_from(box, 8 + at * row.size) for at in range(count)]


def _sizes(boxes: Boxes, file_size: int) -> Indices:
    same_size, total = int.from_bytes(boxes[b"stsz"][4:8]), int.from_bytes(boxes[b"stsz"][8:12])
    # With no table of sizes, nothing else bounds the memory that the count takes.
    if same_size and (total > _MAX_SAME_SIZED or total * same_size > 2 * file_size):
        raise _UnusualLayout
    return np.full(total, same_size) if same_size else _rows(boxes[b"stsz"], at=8)[:, 0]


def _samples(boxes: Boxes, file_size: int) -> _Samples:
    descriptions, edits = bytes(boxes[b"stsd"][:16]), _edit_list(boxes)
    if b"mvex" in boxes or int.from_bytes(descriptions[4:8]) != 1 or descriptions[12:16] == b"encv":
        raise _UnusualLayout
    if len(edits) > 1 and edits[0][1] != -1:
        raise _UnusualLayout
    sizes = _sizes(boxes, file_size)
    total = len(sizes)
    flags = np.full(total, 0 if b"stss" in boxes else KEY, np.uint8)
    if b"stss" in boxes:
        flags[_rows(boxes[b"stss"])[:, 0] - 1] = KEY
    offsets, shift = np.zeros(total, np.int64), 0
    if b"ctts" in boxes:
        counts, values = _rows(boxes[b"ctts"], 2, ">i4").T
        # FFmpeg leaves the last two rows out of that.
        offsets, shift = _expand(counts, values, total), -int(values[:-2].min(initial=0))
    counts, values = _rows(boxes[b"stts"], 2).T
    durations = _expand(counts, values, total)
    return _Samples(_positions(boxes, sizes), sizes, durations, offsets, flags, shift)


def _edit_in_index(samples: _Samples, entries: Any) -> _Edit:
    first, first_dts = int((samples.positions == entries[0].pos).argmax()), entries[0].timestamp
    kept = slice(first, first + len(entries))
    positions, sizes, durations = samples.positions[kept], samples.sizes[kept], samples.durations[kept]
    for at in {0, len(entries) // 2, len(entries) - 1}:
        ours, entry = (positions.item(at), sizes.item(at), first_dts + int(durations[:at].sum())), entries[at]
        if (entry.pos, entry.size, entry.timestamp) != ours:
            raise _UnusualLayout
    return _Edit(kept, first_dts, _outside_edit(entries))


def _edit_in_boxes(samples: _Samples, boxes: Boxes) -> _Edit:
    edits, movie_rate, rate = _edit_list(boxes), _after_dates(boxes[b"mvhd"]), _after_dates(boxes[b"mdhd"])
    if not edits:
        return _Edit(slice(None), -samples.dts_shift, [])
    if not movie_rate or edits[-1][1] < 0 or max(edits[0] + edits[-1]) >> 31:
        raise _UnusualLayout
    *pauses, length = ((ticks * rate + movie_rate // 2) // movie_rate for ticks, _ in edits)
    start, dts = edits[-1][1], np.cumsum(samples.durations) - samples.durations
    times, is_key = dts + samples.offsets, samples.flags == KEY
    shown = (times >= start) & (times < start + length)
    first = int(np.flatnonzero(is_key & (times <= start) & (dts <= start)).max(initial=0))
    # Where frames are reordered, those after the next keyframe may still be within the edit.
    ends = np.flatnonzero(is_key & (times + samples.durations >= start + length))
    ends = ends[ends >= first][int(b"ctts" in boxes) :]
    kept = slice(first, int(ends[0]) + 1 if len(ends) else None)
    # The first frame that is shown comes right after the pause, even if the edit starts before it.
    first_dts = sum(pauses) + int(dts[first] - times[kept][shown[kept]].min()) - samples.dts_shift
    return _Edit(kept, first_dts, np.flatnonzero(~shown[kept]).tolist())


def _table(samples: _Samples, edit: _Edit, file_size: int) -> PacketTable:
    positions, sizes = samples.positions[edit.kept], samples.sizes[edit.kept]
    durations, flags = samples.durations[edit.kept], samples.flags[edit.kept]
    if not sizes.all() or positions.min() < 0 or durations.max() >> 31:
        raise _UnusualLayout
    dts = durations.cumsum() - durations + edit.first_dts
    pts = dts + samples.dts_shift + samples.offsets[edit.kept]
    if edit.hidden:
        flags[edit.hidden] |= HIDDEN

    (missing,) = (positions + sizes > file_size).nonzero()
    count = len(sizes)
    if len(missing):
        count = int(missing[0])
        if positions[count] < file_size:
            sizes[count], flags[count] = file_size - positions[count], flags[count] | CUT
            count += 1
    return PacketTable(
        pos=positions[:count],
        size=sizes[:count],
        pts=pts[:count],
        dts=dts[:count],
        flags=flags[:count],
        last_duration=int(durations[count - 1]),
        in_place=True,
        truncated=bool(len(missing)),
    )


def _outside_edit(entries: Any) -> list[int]:
    """With a single edit these are at the two ends, which saves a visit to every entry."""
    hidden = []
    for order in (range(len(entries)), reversed(range(len(entries)))):
        shown_in_a_row = 0
        for at in order:
            shown_in_a_row += 1
            if entries[at].is_discard:
                hidden.append(at)
                shown_in_a_row = 0
            elif shown_in_a_row > REORDER_MARGIN:
                # Reordering mixes hidden and shown frames only so far from the edit's edge.
                break
    return hidden
