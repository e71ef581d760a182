"""The delay that FFmpeg gives the video, and not the audio, of MP4 fragments such as CMAF's.

Their reordered frames may be shown before they are decoded. FFmpeg makes all of them later until none is.
"""

from framewire.decode.container.boxes import boxes, children
from framewire.decode.container.packet_table import MISSING, PacketTable
from framewire.sources.base import ByteSource

_MAX_HEADER_BYTES = 1 << 20
# Flags of a `trun`, for the fields that it has.
_BEFORE_SIZE, _SIZE, _FLAGS, _OFFSET = 0x105, 0x200, 0x400, 0x800


def added_ticks(source: ByteSource, table: PacketTable) -> int:
    pts, dts = int(table.pts[0]), int(table.dts[0])
    if MISSING in (pts, dts) or pts <= dts:
        return 0
    return ticks_added_to(source, pts, dts, int(table.pos[0]), int(table.size[0]))


def ticks_added_to(source: ByteSource, pts: int, dts: int, position: int, size: int) -> int:
    """By how much the first packet's two times lie further apart than its fragment states."""
    if source.read_at(4, 4) != b"ftyp":
        return 0
    for kind, start, stop in boxes(source.read_at, 0, position):
        if kind != b"moof" or stop - start > _MAX_HEADER_BYTES:
            continue
        tracks = children(memoryview(source.read_at(start, stop - start)))
        for run in (box for name, track in tracks if name == b"traf" for box in children(track)):
            if run[0] == b"trun" and (offset := _first_offset(run[1], size)) is not None:
                return max(0, pts - dts - offset)
    return 0


def _first_offset(run: memoryview, size: int) -> int | None:
    """From decoding time to presentation time, unless the run begins with a sample of another size."""
    flags = int.from_bytes(run[1:4])
    at = 8 + 4 * (flags & _BEFORE_SIZE).bit_count()
    if not flags & _OFFSET or (flags & _SIZE and int.from_bytes(run[at : at + 4]) != size):
        return None
    at += 4 * (flags & (_SIZE | _FLAGS)).bit_count()
    return int.from_bytes(run[at : at + 4], signed=True)
