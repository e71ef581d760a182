"""The packet table of a plain MP4, from its index alone.

FFmpeg's own index has no presentation times, so the sample tables are read here. How an edit list applies is
left to FFmpeg, and any disagreement with it sends the file to the ordinary scan.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from av.video.stream import VideoStream

from framewire.decode.table import CUT, HIDDEN, KEY, PacketTable
from framewire.media import Indices
from framewire.sources import ByteSource

Read = Callable[[int, int], bytes]
_MAX_INDEX_BYTES = 256 << 20
# Frames are reordered by at most 16, so an edit's ragged edge is no longer than this.
_EDGE = 32


class _NotPlain(Exception):
    pass


def read_table(source: ByteSource, stream: VideoStream) -> PacketTable | None:
    """None for a fragmented or encrypted file, several edits or sample descriptions, or a faulty index."""
    try:
        return _table(_track_boxes(source, stream.id), stream.index_entries, source.size)
    except (_NotPlain, KeyError, ValueError, IndexError, StopIteration):
        return None


def is_truncated(source: ByteSource) -> bool:
    return any(
        stop > source.size and kind in (b"mdat", b"moof")
        for kind, _, stop in _boxes(source.read_at, 0, source.size)
    )


def _boxes(read: Read, at: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's type, and where its content starts and stops."""
    while at + 8 <= end:
        header = read(at, 16)
        size, start = int.from_bytes(header[:4]), at + 8
        if size == 1:
            size, start = int.from_bytes(header[8:]), at + 16
        stop = at + size if size else end
        if stop < start or not header[4:8].strip(b"\0"):
            return
        yield header[4:8], start, stop
        at = stop


def _children(box: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    for kind, start, stop in _boxes(lambda at, size: bytes(box[at : at + size]), 0, len(box)):
        yield kind, box[start:stop]


def _track_boxes(source: ByteSource, track_id: int) -> dict[bytes, memoryview]:
    start, stop = next(box[1:] for box in _boxes(source.read_at, 0, source.size) if box[0] == b"moov")
    if stop - start > _MAX_INDEX_BYTES:
        raise _NotPlain
    movie = list(_children(memoryview(source.read_at(start, stop - start))))
    if any(kind == b"mvex" for kind, _ in movie):
        raise _NotPlain
    for track in (dict(_children(box)) for kind, box in movie if kind == b"trak"):
        header = track[b"tkhd"]
        if int.from_bytes(header[20:24] if header[0] else header[12:16]) == track_id:
            inner = track
            for kind in (b"mdia", b"minf", b"stbl"):
                inner = dict(_children(inner[kind]))
            return inner | dict(_children(track.get(b"edts", memoryview(b""))))
    raise _NotPlain


def _rows(box: memoryview, columns: int = 1, dtype: str = ">u4", at: int = 4) -> Indices:
    count = int.from_bytes(box[at : at + 4])
    return np.frombuffer(box, dtype, count * columns, at + 4).astype(np.int64).reshape(count, columns)


def _expand(runs: Indices, total: int) -> Indices:
    """One value a sample, from (count, value) rows."""
    if runs[:, 0].sum() != total:
        raise _NotPlain
    return np.repeat(runs[:, 1], runs[:, 0])


def _positions(boxes: dict[bytes, memoryview], sizes: Indices) -> Indices:
    offsets = (_rows(boxes[b"stco"]) if b"stco" in boxes else _rows(boxes[b"co64"], dtype=">u8"))[:, 0]
    layout = _rows(boxes[b"stsc"], 3)
    layout[:, 0] = np.diff(layout[:, 0], append=len(offsets) + 1)
    if (layout[:, 0] < 0).any():
        raise _NotPlain
    per_chunk = _expand(layout, len(offsets))
    ends = np.concatenate(([0], np.cumsum(sizes)))
    chunk_starts = offsets - ends[np.cumsum(per_chunk) - per_chunk]
    positions: Indices = _expand(np.column_stack((per_chunk, chunk_starts)), len(sizes)) + ends[:-1]
    return positions


def _table(boxes: dict[bytes, memoryview], entries: Any, file_size: int) -> PacketTable:
    descriptions = bytes(boxes[b"stsd"][:16])
    if int.from_bytes(descriptions[4:8]) != 1 or descriptions[12:16] == b"encv":
        raise _NotPlain
    if b"elst" in boxes:
        width = 20 if boxes[b"elst"][0] else 12
        starts_empty = boxes[b"elst"][width : width + 4] == b"\xff" * 4
        if int.from_bytes(boxes[b"elst"][4:8]) > 1 + starts_empty:
            raise _NotPlain
    same_size, total = int.from_bytes(boxes[b"stsz"][4:8]), int.from_bytes(boxes[b"stsz"][8:12])
    if same_size and total > 2 * len(entries):
        raise _NotPlain
    sizes = np.full(total, same_size) if same_size else _rows(boxes[b"stsz"], at=8)[:, 0]
    positions = _positions(boxes, sizes)
    durations = _expand(_rows(boxes[b"stts"], 2), total)
    flags = np.full(total, 0 if b"stss" in boxes else KEY, np.uint8)
    if b"stss" in boxes:
        flags[_rows(boxes[b"stss"])[:, 0] - 1] = KEY

    first = int(np.flatnonzero(positions == entries[0].pos)[0])
    kept = slice(first, first + len(entries))
    positions, sizes, durations, flags = positions[kept], sizes[kept], durations[kept], flags[kept]
    dts = np.cumsum(durations) - durations + entries[0].timestamp
    for at in {0, len(entries) // 2, len(entries) - 1}:
        if (entries[at].pos, entries[at].size, entries[at].timestamp) != (positions[at], sizes[at], dts[at]):
            raise _NotPlain
    if not sizes.all() or positions.min() < 0 or durations.max() >> 31:
        raise _NotPlain
    pts = dts
    if b"ctts" in boxes:
        offsets = _rows(boxes[b"ctts"], 2)
        offsets[:, 1] = offsets[:, 1].astype(np.int32)
        # FFmpeg lowers decoding times by the most negative offset, but not presentation times.
        pts = dts + _expand(offsets, total)[kept] - min(0, offsets[:, 1].min())
    flags[_outside_edit(entries)] |= HIDDEN

    missing = np.flatnonzero(positions + sizes > file_size)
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
            elif shown_in_a_row > _EDGE:
                break
    return hidden
