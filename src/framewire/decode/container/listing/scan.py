"""One pass of a demuxer: what it says of each packet, and what is seen on the way."""

import re
from array import array
from collections.abc import Callable
from typing import NamedTuple, Protocol

import av
import numpy as np
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.container import mp4
from framewire.decode.container.demuxer import BROADCAST, Demuxer, Packet
from framewire.decode.container.matroska import MatroskaHoles
from framewire.decode.container.packet_table import (
    AFTER_GAP,
    CORRUPT,
    HIDDEN,
    KEY,
    MISSING,
    TORN,
    PacketTable,
)
from framewire.decode.container.structure.layouts import WITH_UNITS
from framewire.decode.container.structure.programmes import CODEC_STARTS
from framewire.media import Indices
from framewire.sources.base import ByteSource

StopCondition = Callable[[Packet], bool]


class PacketWatcher(Protocol):
    """Sees each packet of one scan in turn, and then adds what it found to the table."""

    def see(self, number: int, packet: Packet) -> None: ...
    def annotate(self, table: PacketTable) -> PacketTable: ...


NewWatcher = Callable[[VideoStream], PacketWatcher]

# Formats whose packets the demuxer cuts at start codes, so that it takes a hole for part of a packet.
_CUT_AT_START_CODES = ("h264", "hevc", "vvc", "m4v", "mpegvideo", "vc1", "mpeg")
_ZEROS = bytes(32)
_NOT_ZERO = re.compile(b"[^\0]")


class Scan(NamedTuple):
    """`joins` are places where another file begins, and `recoded` are packets that start another codec.

    `codec` is the group of `CODEC_STARTS` that was seen last.
    Where the format's units are not known, `others` has the place and size of each packet of other streams.
    """

    table: PacketTable
    errors: int
    joins: list[int]
    recoded: list[int]
    codec: int
    others: Indices


def scan(
    source: ByteSource,
    demuxer: Demuxer,
    stream: VideoStream,
    enough: StopCondition | None,
    new_watcher: NewWatcher | None,
    *,
    is_midway: bool = False,
) -> Scan:
    """List the packets until the end or until `enough`. The demuxer is unread, or else `is_midway`."""
    format, codec = demuxer.format, stream.codec_context.codec.canonical_name
    holes = MatroskaHoles(source, is_midway=is_midway) if format == "matroska" else None
    is_alone, is_broadcast, may_hide_holes = (
        format in it for it in (WITH_UNITS, BROADCAST, _CUT_AT_START_CODES)
    )
    awaits_key, other_packet = codec in ("h264", "hevc"), None
    if is_alone:
        demuxer.read_only(stream)
    if enough is None:
        source.will_read_all()
    rows, recoded, form, watcher = array("q"), list[int](), 0, new_watcher(stream) if new_watcher else None
    others = array("q")
    errors, gap, duration, latest, distrust, complete = 0, False, 0, MISSING, "", True
    if not pyav.HAS_PACKET_SIDE_DATA and _may_change_parameters(source, format, stream):
        distrust = f"{pyav.NAME} cannot tell where its container changes the codec's parameters"
    for packet in demuxer.packets(*([stream] if is_alone else [])):
        if (holes and holes.follows_hole(packet)) or demuxer.errors > errors:
            errors, gap = demuxer.errors, True
            if holes and holes.is_torn(stream.index):
                rows[-1] |= TORN
        if packet.stream_index != stream.index:
            # One that was cut from a larger unit has no place of its own.
            others.extend((packet.pos or (others[-2] if others else 0), packet.size))
            other_packet = packet
            continue
        hidden = packet.is_discard or (codec in ("vp8", "vp9") and _is_invisible(codec, memoryview(packet)))
        flags = KEY * packet.is_keyframe | HIDDEN * hidden | CORRUPT * packet.is_corrupt | AFTER_GAP * gap
        # A hole in the first keyframe takes its flag, as if the recording had begun between two.
        awaits_key = awaits_key and not flags & KEY
        is_blank = awaits_key and not any(memoryview(packet))
        if is_blank or ((may_hide_holes or awaits_key) and _holds_hole(bytes(packet))):
            flags |= TORN
        if is_broadcast and (start := CODEC_STARTS.match(memoryview(packet))) and start.lastindex != form:
            recoded += [len(rows) // 5] * bool(form)
            form = start.lastindex or 0
        if watcher:
            watcher.see(len(rows) // 5, packet)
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

    places, sizes, shown_at, decoded_at, bits = map(np.copy, np.frombuffer(rows, np.int64).reshape(-1, 5).T)
    if codec == "mpeg1video" and is_broadcast:
        # A picture that shares its pack has no times, and FFmpeg makes some up as if none were reordered.
        shown_at[places < 0] = decoded_at[places < 0] = MISSING
    if format == "dirac":
        # FFmpeg gives the pictures' numbers as their times.
        shown_at[:] = decoded_at[:] = MISSING
    if format == "mov" and not pyav.KEEPS_LAST_DURATION and (stated := mp4.read_table(source, stream)):
        duration = stated.last_duration
    if format == "nut" and complete and len(places):
        gap = gap or _ends_early(demuxer, latest * float(stream.time_base or 0), other_packet)
    table = PacketTable(
        pos=places,
        size=sizes,
        pts=shown_at,
        dts=decoded_at,
        flags=bits.astype(np.uint8),
        last_duration=duration,
        complete=complete,
        truncated=complete and (bool(holes and holes.ends_in_hole()) or gap or demuxer.errors > errors),
        distrust=distrust,
    )
    return Scan(
        watcher.annotate(table) if watcher else table,
        demuxer.errors,
        holes.joins if holes else [],
        recoded,
        form,
        np.frombuffer(others, np.int64).reshape(-1, 2),
    )


def _ends_early(demuxer: Demuxer, seconds: float, other: Packet | None) -> bool:
    """A NUT's index states its last time. The demuxer just stops at a hole with no sync point after it."""
    if other is not None and other.pts is not None:
        seconds = max(seconds, float(other.pts * other.time_base))
    return (demuxer.container.duration or 0) / av.time_base - seconds > 0.1


def _holds_hole(data: bytes) -> bool:
    """Zeros may pad a stream, but only a start code can follow them."""
    at = data.find(_ZEROS)
    while at >= 0 and (after := _NOT_ZERO.search(data, at)):
        if after[0] != b"\1":
            return True
        at = data.find(_ZEROS, after.end())
    return False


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
