"""A file as a demuxer has to see it to read past its holes, and true times where frames are only counted."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from framewire.decode.container.packet_table import MISSING, PacketTable
from framewire.decode.container.pieces import Excerpt, Part
from framewire.decode.container.structure.layouts import layout_of
from framewire.decode.container.structure.units import Break, breaks
from framewire.limits import Deadline
from framewire.sources.base import ByteSource

_MAX_INDEX_BYTES = 64 << 20


def mend(size: int, holes: Sequence[Break], covers: Sequence[bytes]) -> tuple[list[Part], list[Break]]:
    """The parts of the mended file, and where its holes lie. One with no cover is cut out.

    A cover is a header that has the demuxer step over the hole, so that the offsets in an index still hold.
    """
    parts, moved, at, shift = [], [], 0, 0
    for (kind, start, stop), cover in zip(holes, covers, strict=True):
        parts.append(Part(at, start, cover.hex()))
        at = min(start + len(cover), stop) if cover else stop
        earlier, shift = shift, shift + len(cover) - (at - start)
        moved.append(Break(kind, start + earlier, stop + shift))
    return [*parts, Part(at, size)], moved


def mp4_cover(hole: Break) -> bytes:
    return (1).to_bytes(4) + b"free" + max(16, hole.stop - hole.start).to_bytes(8)


def avi_cover(hole: Break, stream: int, lost: int) -> bytes:
    """An empty chunk stands for a dropped frame, so later times and keyframe flags come out true."""
    dropped = (b"%02ddc" % stream + bytes(4)) * lost
    return (
        dropped
        + b"JUNK"
        + min(max(0, hole.stop - hole.start - len(dropped) - 8), 2**32 - 2).to_bytes(4, "little")
    )


def mended_fragments(source: ByteSource, deadline: Deadline) -> ByteSource | None:
    """For an MP4 that FFmpeg refuses because of one fragment, or of a second file. None if it has neither."""
    if (layout := layout_of(source, "mov")) is None:
        return None
    holes = []
    for found in breaks(source, layout, layout.first or 0, source.size, deadline):
        holes.append(found._replace(stop=source.size) if found.kind == "join" else found)
        if found.kind == "join":
            break
    return Excerpt(source, mend(source.size, holes, list(map(mp4_cover, holes)))[0]) if holes else None


def frames_lost(holes: Sequence[Break], listed: int, size: int, stated: int | None) -> tuple[list[int], bool]:
    """How many frames each hole took, and whether that is certain. `stated` is the count with them."""
    sizes = np.array([stop - start for _, start, stop in holes], np.float64)
    total = listed * sizes.sum() / max(1, size - sizes.sum())
    # A header's count may be anything, and each lost frame takes some memory.
    is_stated = stated is not None and 0 <= stated - listed <= 16 * (listed + total)
    total = stated - listed if stated is not None and is_stated else total
    lost = np.diff(np.rint(np.cumsum(sizes) / sizes.sum() * min(total, 1 << 20)), prepend=0)
    return lost.astype(np.int64).tolist(), is_stated and len(holes) == 1


def avi_frames_lost(source: ByteSource, stream: int, holes: Sequence[Break]) -> list[int]:
    """How many frames the index has in each hole. All 0 if there is no index where it should be."""
    found = re.search(rb"LIST(....)movi", source.read_at(0, 1 << 16), re.DOTALL)
    at = min(found.start() + 8 + int.from_bytes(found[1], "little"), source.size) if found else 0
    header = source.read_at(at, 8)
    size = min(int.from_bytes(header[4:], "little"), _MAX_INDEX_BYTES) if header[:4] == b"idx1" else 0
    data = source.read_at(at + 8, size) if size and at + 8 < source.size else b""
    entries = np.frombuffer(data, "S2,S2,<u4,<u4,<u4", len(data) // 16)
    # Offsets count from the start of the file or of the list. Either way the first is the list's first chunk.
    places = entries["f3"].astype(np.int64)
    places = (places - places[:1] + (found.end() if found else 0))[entries["f0"] == b"%02d" % stream]
    bounds = np.searchsorted(np.sort(places), [(start, stop) for _, start, stop in holes])
    return [int(stop - start) for start, stop in bounds]


def delayed(table: PacketTable, delays: dict[int, int]) -> PacketTable:
    """The table with each of these packets, and all after it, later by so many ticks."""
    shifts = np.zeros(len(table) + 1, np.int64)
    shifts[list(delays)] = list(delays.values())
    shifts = np.cumsum(shifts)[:-1]
    pts, dts = (np.where(times == MISSING, times, times + shifts) for times in (table.pts, table.dts))
    return replace(table, pts=pts, dts=dts)
