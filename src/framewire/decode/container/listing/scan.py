"""One pass of a demuxer: what it says of each packet, and what is seen on the way."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from framewire._core import pyav
from framewire.decode.container import mp4
from framewire.decode.container.demuxer import BROADCAST, Demuxer, Packet
from framewire.decode.container.listing.frame_types import IS_INVISIBLE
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
    def see_many(
        self,
        number: int,
        data: memoryview,
        starts: Indices,
        stops: Indices,
        pts: Indices,
        keys: NDArray[np.bool_],
    ) -> None:
        """In place of `see`, for the packets from `number` on, which lie in `data`."""

    def annotate(self, table: PacketTable) -> PacketTable: ...


NewWatcher = Callable[[VideoStream], PacketWatcher]

# Formats whose packets the demuxer cuts at start codes, so that it takes a hole for part of a packet.
_CUT_AT_START_CODES = ("h264", "hevc", "vvc", "m4v", "mpegvideo", "vc1", "mpeg")
# A packet's place, size, two times and flags, and the place and size of one of another stream.
_ROW, _OTHER = struct.Struct("5q"), struct.Struct("2q")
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
    rows, others, recoded, form = bytearray(), bytearray(), list[int](), 0
    watcher = new_watcher(stream) if new_watcher else None
    count, other_at, errors, gap, duration, latest, distrust, complete = 0, 0, 0, False, 0, MISSING, "", True
    if not pyav.HAS_PACKET_SIDE_DATA and _may_change_parameters(source, format, stream):
        distrust = f"{pyav.NAME} cannot tell where its container changes the codec's parameters"
    # The loop runs a million times for ten hours, so whatever holds for all packets is looked up here.
    index, is_invisible, add_row, add_other = stream.index, IS_INVISIBLE.get(codec), _ROW.pack, _OTHER.pack
    may_bring_parameters = pyav.HAS_PACKET_SIDE_DATA and not _keeps_parameters(source, format, stream)
    for packet in demuxer.packets(*([stream] if is_alone else [])):
        if (holes is not None and holes.follows_hole(packet)) or demuxer.errors > errors:
            errors, gap = demuxer.errors, True
            if holes and holes.is_torn(index):
                *last, flags = _ROW.unpack(rows[-_ROW.size :])
                rows[-_ROW.size :] = add_row(*last, flags | TORN)
        if not is_alone and packet.stream_index != index:
            # One that was cut from a larger unit has no place of its own.
            other_at, other_packet = packet.pos or other_at, packet
            others += add_other(other_at, packet.size)
            continue
        flags = KEY if packet.is_keyframe else 0
        if hidden := packet.is_discard or (is_invisible is not None and is_invisible(memoryview(packet))):
            flags |= HIDDEN
        if packet.is_corrupt:
            flags |= CORRUPT
        if gap:
            flags, gap = flags | AFTER_GAP, False
        if awaits_key or may_hide_holes:
            # A hole in the first keyframe takes its flag, as if the recording had begun between two.
            awaits_key = awaits_key and not flags & KEY
            is_blank = awaits_key and not any(memoryview(packet))
            if is_blank or ((may_hide_holes or awaits_key) and _holds_hole(bytes(packet))):
                flags |= TORN
        if is_broadcast and (start := CODEC_STARTS.match(packet)) and start.lastindex != form:
            recoded += [count] * bool(form)
            form = start.lastindex or 0
        if watcher is not None:
            watcher.see(count, packet)
        pts, dts, pos = packet.pts, packet.dts, packet.pos
        if pts is None:
            pts = MISSING
        rows += add_row(-1 if pos is None else pos, packet.size, pts, MISSING if dts is None else dts, flags)
        count += 1
        if pts >= latest and not hidden:
            latest, duration = pts, packet.duration or 0
        if may_bring_parameters and packet.has_sidedata("new_extradata"):
            distrust = "the container changes the codec's parameters midway"
        if enough is not None and not hidden and enough(packet):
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


def _keeps_parameters(source: ByteSource, format: str, stream: VideoStream) -> bool:
    """Whether the demuxer never sends new ones with a packet. Asking each packet is slow."""
    return format in ("matroska", "mpegts") or (format == "mov" and mp4.has_one_description(source, stream))
