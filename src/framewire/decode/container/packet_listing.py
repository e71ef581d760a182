"""Making a packet table the cheapest way: from an MP4's index, from the cache, or by a scan of the file."""

from array import array
from collections.abc import Callable

import numpy as np
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.container import mp4
from framewire.decode.container.damage import is_cut_short, mark_ts_damage
from framewire.decode.container.demuxer import BROADCAST, BROADCAST_JUMP_SECONDS, Demuxer, Packet
from framewire.decode.container.matroska import MatroskaHoles
from framewire.decode.container.packet_table import (
    AFTER_GAP,
    CORRUPT,
    CUT,
    FORMAT_VERSION,
    HIDDEN,
    KEY,
    MISSING,
    REORDER_MARGIN,
    PacketTable,
)
from framewire.sources.base import ByteSource

StopCondition = Callable[[Packet], bool]
# Is given every packet in turn, and returns the parameter sets that are new in it.
NewParameters = Callable[[memoryview], bytes]


def first_frames(count: int, start: float) -> StopCondition:
    """Stop a scan once it has `count` frames from `start` seconds on."""
    origin: float | None = None
    has_key, found, previous = False, 0, 0.0

    def enough(packet: Packet) -> bool:
        nonlocal origin, has_key, found, previous
        has_key = has_key or packet.is_keyframe
        if has_key and start and packet.pts is not None:
            seconds = float(packet.pts * packet.time_base)
            if origin is None:
                origin = seconds
            elif seconds - previous > BROADCAST_JUMP_SECONDS:
                # The timeline may close this gap, so it does not count.
                origin += seconds - previous
            previous = seconds
            found += seconds - origin >= start
        elif has_key and not start:
            found += 1
        return found >= count + REORDER_MARGIN

    return enough


def list_packets(
    source: ByteSource,
    demuxer: Demuxer,
    stream: VideoStream,
    enough: StopCondition | None,
    *,
    in_place: bool,
    new_parameters: NewParameters | None = None,
) -> PacketTable:
    """`in_place` says that the codec needs nothing that the demuxer adds to a packet, such as a palette."""
    if demuxer.format == "mov" and in_place and (table := mp4.read_table(source, stream)):
        return table
    stored = source.recall(_cache_name(stream))
    if stored and (table := PacketTable.from_bytes(stored)):
        return table
    table = _scan(source, demuxer, stream, enough, new_parameters)
    remember(source, stream, table)
    return table


def remember(source: ByteSource, stream: VideoStream, table: PacketTable) -> None:
    # A fallback that only this PyAV needs is not cached, since a newer one may share the cache.
    if table.complete and not table.in_place and pyav.NAME not in table.distrust:
        source.remember(_cache_name(stream), table.to_bytes())


def _cache_name(stream: VideoStream) -> str:
    return f"packets-v{FORMAT_VERSION}-{stream.index}"


def _scan(
    source: ByteSource,
    demuxer: Demuxer,
    stream: VideoStream,
    enough: StopCondition | None,
    new_parameters: NewParameters | None,
) -> PacketTable:
    """List the packets, from a demuxer that has not been read yet, until the end or until `enough`."""
    holes = MatroskaHoles(source) if demuxer.format == "matroska" else None
    if holes is None:
        demuxer.read_only(stream)
    if enough is None:
        source.will_read_all()
    codec = stream.codec_context.codec.canonical_name
    rows, parameters, parameters_at = array("q"), bytearray(), array("q")
    errors, gap, duration, latest, distrust, complete = 0, False, 0, MISSING, "", True
    if not pyav.HAS_PACKET_SIDE_DATA and _may_change_parameters(source, demuxer.format, stream):
        distrust = f"{pyav.NAME} cannot tell where its container changes the codec's parameters"
    for packet in demuxer.packets(*([] if holes else [stream])):
        if (holes and holes.follows_hole(packet)) or demuxer.errors > errors:
            errors, gap = demuxer.errors, True
        if packet.stream_index != stream.index:
            continue
        hidden = packet.is_discard or (codec in ("vp8", "vp9") and _is_invisible(codec, memoryview(packet)))
        flags = KEY * packet.is_keyframe | HIDDEN * hidden | CORRUPT * packet.is_corrupt | AFTER_GAP * gap
        if new_parameters and (found := new_parameters(memoryview(packet))):
            parameters += found
            parameters_at.extend([len(rows) // 5] * len(found))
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
    truncated = complete and (gap or demuxer.errors > errors)
    if complete and not truncated:
        last_at = int(places.max(initial=-1))
        truncated = holes.ends_in_hole() if holes else is_cut_short(source, demuxer.format, last_at)
    misstates_end = demuxer.format == "mov" and not pyav.KEEPS_LAST_DURATION
    if misstates_end and (stated := mp4.read_table(source, stream)):
        duration = stated.last_duration
    if demuxer.format == "mpegts":
        mark_ts_damage(source, places, decoded_at, marks)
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
        parameters=np.array(parameters, np.uint8),
        parameters_at=np.array(parameters_at, np.int64),
    )


def _may_change_parameters(source: ByteSource, format: str, stream: VideoStream) -> bool:
    if format == "mov":
        return not mp4.has_one_description(source, stream)
    return format in ("flv", "live_flv", "nut") and bool(stream.codec_context.extradata)


def _is_invisible(codec: str, data: memoryview) -> bool:
    """Whether a VP8 or VP9 packet only updates reference pictures."""
    if codec == "vp8":
        return not data[0] & 0x10
    if data[-1] & 0xE0 == 0xC0 or data[0] >> 6 != 2:
        # A superframe ends with a frame that is shown.
        return False
    header = data[0] << (data[0] & 0x30 == 0x30)
    return not header & 0b1010
