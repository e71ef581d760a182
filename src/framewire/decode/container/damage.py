"""Damage that FFmpeg's demuxers pass over or misreport: a cut end, and holes in MPEG-TS."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from framewire.decode.container import mp4
from framewire.decode.container.packet_table import AFTER_GAP, CORRUPT, KEY, MISSING, usual_gap
from framewire.media import Indices
from framewire.sources.base import ByteSource

# An Ogg page has the longest header.
_HEADER_BYTES = 27 + 255
_MAX_UNITS = 1024
_ASF_DATA = bytes.fromhex("3626b2758e66cf11")

_TS_UNIT_SIZES = (188, 192, 204)
_MAX_CHECKED_BYTES = 4 << 20


def is_cut_short(source: ByteSource, format: str, last_packet_at: int) -> bool:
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
    if format in _UNIT_SIZES and last_packet_at >= 0:
        return _ends_inside_unit(source, last_packet_at, _UNIT_SIZES[format])
    starts_as_ts = format == "mpegts" and b"G" in source.read_at(0, 5)[::4]
    return starts_as_ts and all(source.size % size for size in _TS_UNIT_SIZES)


def _ends_inside_unit(source: ByteSource, at: int, unit_size: Callable[[bytes], int]) -> bool:
    """Follow units that state their own size. Anything else, such as padding, says nothing."""
    for _ in range(_MAX_UNITS):
        size = unit_size(source.read_at(at, _HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))
        at += size
        if not size or at >= source.size:
            break
    # Some writers leave out the four bytes that follow the last FLV tag.
    return at > source.size + 4


def _flv_tag(header: bytes) -> int:
    if header[0] not in (8, 9, 18) or any(header[8:11]):
        return 0
    return 11 + int.from_bytes(header[1:4]) + 4


def _ogg_page(header: bytes) -> int:
    return 27 + header[26] + sum(header[27 : 27 + header[26]]) if header.startswith(b"OggS") else 0


def _mxf_item(header: bytes) -> int:
    if not header.startswith(b"\x06\x0e\x2b\x34"):
        return 0
    if header[16] < 0x80:
        return 17 + header[16]
    value_at = 17 + header[16] - 0x80
    return value_at + int.from_bytes(header[17:value_at])


_UNIT_SIZES = {"flv": _flv_tag, "live_flv": _flv_tag, "ogg": _ogg_page, "mxf": _mxf_item}


def mark_ts_damage(source: ByteSource, pos: Indices, dts: Indices, flags: NDArray[np.uint8]) -> None:
    """Tell damage from mere joins. The demuxer's flags go by a four-bit counter alone."""
    # Where two streams are joined the counter jumps, and FFmpeg blames the packets before the keyframe.
    for distance in (1, 2):
        flags[:-distance][(flags[distance:] & KEY).astype(bool)] &= 0xFF ^ CORRUPT
    # The counter misses one hole in sixteen, so the bytes are looked at wherever the times skip.
    known = np.flatnonzero((dts != MISSING) & (pos >= 0))
    times = dts[known].astype(np.float64)
    for at in np.flatnonzero(np.diff(times) > 1.5 * usual_gap(times, 1)):
        before, after = known[at], known[at + 1]
        span = int(min(pos[after] - pos[before], _MAX_CHECKED_BYTES))
        if span > 0 and not _keeps_sync(source.read_at(int(pos[before]), span)):
            flags[before] |= CORRUPT
            flags[after] |= AFTER_GAP


def _keeps_sync(data: bytes) -> bool:
    """Every unit starts with "G", which Blu-ray puts after four bytes of time."""
    return any(not data[offset::size].strip(b"G") for size in _TS_UNIT_SIZES for offset in (0, 4))
