"""The packet table of any container, from reading through it without decoding."""

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
from av.video.stream import VideoStream

from framewire.decode import mp4
from framewire.decode.bitstream import is_invisible
from framewire.decode.demuxer import BROADCAST, Demuxer, Packet
from framewire.decode.matroska import HoleFinder
from framewire.decode.table import AFTER_GAP, CORRUPT, CUT, HIDDEN, KEY, MISSING, PacketTable
from framewire.sources import ByteSource

Enough = Callable[[Packet], bool]


def scan(source: ByteSource, demuxer: Demuxer, stream: VideoStream, enough: Enough | None) -> PacketTable:
    """List the packets, from a demuxer that has not been read yet, until the end or until `enough`."""
    holes = HoleFinder(source) if demuxer.format == "matroska" else None
    if holes is None:
        demuxer.read_only(stream)
    if enough is None:
        source.will_read_all()
    codec = stream.codec_context.codec.canonical_name
    rows = array("q")
    errors, gap, duration, latest, distrust, complete = 0, False, 0, MISSING, "", True
    for packet in demuxer.packets(*([] if holes else [stream])):
        if (holes and holes.follows_hole(packet)) or demuxer.errors > errors:
            errors, gap = demuxer.errors, True
        if packet.stream_index != stream.index:
            continue
        hidden = packet.is_discard or (codec in ("vp8", "vp9") and is_invisible(codec, memoryview(packet)))
        flags = KEY * packet.is_keyframe | HIDDEN * hidden | CORRUPT * packet.is_corrupt | AFTER_GAP * gap
        pts, dts, pos = packet.pts, packet.dts, packet.pos
        pts, dts = MISSING if pts is None else pts, MISSING if dts is None else dts
        rows.extend((-1 if pos is None else pos, packet.size, pts, dts, flags))
        gap = False
        if not hidden and pts >= latest:
            latest, duration = pts, packet.duration or 0
        if packet.has_sidedata("new_extradata"):
            distrust = "the container changes the codec's parameters midway"
        if enough and not hidden and enough(packet):
            complete = False
            break

    pos_, size, pts_, dts_, flags_ = np.frombuffer(rows, np.int64).reshape(-1, 5).T.copy()
    marks = flags_.astype(np.uint8)
    truncated = complete and (gap or demuxer.errors > errors or _ends_early(source, demuxer.format, holes))
    if demuxer.format in BROADCAST:
        _forgive_joins(marks)
    elif complete and len(marks) and marks[-1] & CORRUPT:
        marks[-1] ^= CORRUPT | CUT
        truncated = True
    return PacketTable(
        pos=pos_,
        size=size,
        pts=pts_,
        dts=dts_,
        flags=marks,
        last_duration=duration,
        complete=complete,
        truncated=truncated,
        distrust=distrust,
    )


def _ends_early(source: ByteSource, format: str, holes: HoleFinder | None) -> bool:
    if holes:
        return holes.ends_in_hole()
    if format == "mov":
        return mp4.is_truncated(source)
    if format == "avi":
        return source.size < int.from_bytes(source.read_at(4, 4), "little") < 0xFFFFFFFF
    if format == "mpegts":
        starts_whole = b"G" in source.read_at(0, 5)[::4]
        return starts_whole and all(source.size % packet_size for packet_size in (188, 192, 204))
    return False


def _forgive_joins(flags: Any) -> None:
    """Where two transport streams are joined, the counters jump and FFmpeg blames the packets before."""
    for distance in (1, 2):
        flags[:-distance][(flags[distance:] & KEY).astype(bool)] &= 0xFF ^ CORRUPT
