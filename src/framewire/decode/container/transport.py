"""Telling damage from mere joins in an MPEG transport stream."""

import numpy as np
from numpy.typing import NDArray

from framewire.decode.container.packet_table import AFTER_GAP, CORRUPT, KEY, MISSING
from framewire.decode.index.timestamps import usual_gap
from framewire.media import Indices
from framewire.sources.base import ByteSource

_UNIT_SIZES = (188, 192, 204)
_MOST_CHECKED_BYTES = 4 << 20


def is_truncated(source: ByteSource) -> bool:
    starts_whole = b"G" in source.read_at(0, 5)[::4]
    return starts_whole and all(source.size % size for size in _UNIT_SIZES)


def mark_damage(source: ByteSource, pos: Indices, dts: Indices, flags: NDArray[np.uint8]) -> None:
    """Correct the demuxer's flags, which go by a four-bit counter alone."""
    # Where two streams are joined the counter jumps, and FFmpeg blames the packets before the keyframe.
    for distance in (1, 2):
        flags[:-distance][(flags[distance:] & KEY).astype(bool)] &= 0xFF ^ CORRUPT
    # The counter misses one hole in sixteen, so the bytes are looked at wherever the times skip.
    known = np.flatnonzero((dts != MISSING) & (pos >= 0))
    times = dts[known].astype(np.float64)
    for at in np.flatnonzero(np.diff(times) > 1.5 * usual_gap(times, 1)):
        before, after = known[at], known[at + 1]
        span = int(min(pos[after] - pos[before], _MOST_CHECKED_BYTES))
        if span > 0 and not _keeps_sync(source.read_at(int(pos[before]), span)):
            flags[before] |= CORRUPT
            flags[after] |= AFTER_GAP


def _keeps_sync(data: bytes) -> bool:
    """Every unit starts with "G", which Blu-ray puts after four bytes of time."""
    return any(not data[offset::size].strip(b"G") for size in _UNIT_SIZES for offset in (0, 4))
