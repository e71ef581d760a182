"""The packet table of any container, from reading through it without decoding."""

from array import array
from collections.abc import Callable

import numpy as np
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.codec.bitstream import is_invisible
from framewire.decode.container import mp4, transport
from framewire.decode.container.demuxer import BROADCAST, Demuxer, Packet
from framewire.decode.container.endings import is_cut_short
from framewire.decode.container.matroska import HoleFinder
from framewire.decode.container.packet_table import AFTER_GAP, CORRUPT, CUT, HIDDEN, KEY, MISSING, PacketTable
from framewire.sources.base import ByteSource

StopCondition = Callable[[Packet], bool]


def scan(
    source: ByteSource, demuxer: Demuxer, stream: VideoStream, enough: StopCondition | None
) -> PacketTable:
    """List the packets, from a demuxer that has not been read yet, until the end or until `enough`."""
    holes = HoleFinder(source) if demuxer.format == "matroska" else None
    if holes is None:
        demuxer.read_only(stream)
    if enough is None:
        source.will_read_all()
    codec = stream.codec_context.codec.canonical_name
    rows = array("q")
    errors, gap, duration, latest, distrust, complete = 0, False, 0, MISSING, "", True
    if not pyav.HAS_PACKET_SIDE_DATA and _may_change_parameters(source, demuxer.format, stream):
        distrust = f"{pyav.NAME} cannot tell where its container changes the codec's parameters"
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
        if pyav.HAS_PACKET_SIDE_DATA and packet.has_sidedata("new_extradata"):
            distrust = "the container changes the codec's parameters midway"
        if enough and not hidden and enough(packet):
            complete = False
            break

    places, sizes, shown_at, decoded_at, bits = np.frombuffer(rows, np.int64).reshape(-1, 5).T.copy()
    marks = bits.astype(np.uint8)
    if codec == "mpeg1video" and demuxer.format in BROADCAST:
        # A picture that shares its pack has no times, and FFmpeg makes some up as if none were reordered.
        shown_at[places < 0] = decoded_at[places < 0] = MISSING
    truncated = complete and (
        gap
        or demuxer.errors > errors
        or (
            holes.ends_in_hole()
            if holes
            else is_cut_short(source, demuxer.format, int(places.max(initial=-1)))
        )
    )
    if (
        demuxer.format == "mov"
        and not pyav.KEEPS_LAST_DURATION
        and (stated := mp4.read_table(source, stream))
    ):
        duration = stated.last_duration
    if demuxer.format == "mpegts":
        transport.mark_damage(source, places, decoded_at, marks)
    elif complete and len(marks) and (marks[-1] & CORRUPT or (truncated and codec == "gif")):
        marks[-1] = marks[-1] & (0xFF ^ CORRUPT) | CUT
        truncated = True
    return PacketTable(
        pos=places,
        size=sizes,
        pts=shown_at,
        dts=decoded_at,
        flags=marks,
        last_duration=duration,
        complete=complete,
        truncated=truncated,
        distrust=distrust,
    )


def _may_change_parameters(source: ByteSource, format: str, stream: VideoStream) -> bool:
    if format == "mov":
        return not mp4.has_one_description(source, stream)
    return format in ("flv", "live_flv", "nut") and bool(stream.codec_context.extradata)
