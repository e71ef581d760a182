"""Making a packet table the cheapest way: from an MP4's index, from the cache, or by a scan of the file."""

from dataclasses import replace

from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.container import mp4
from framewire.decode.container.demuxer import BROADCAST_JUMP_SECONDS, Demuxer, Packet
from framewire.decode.container.header import VideoHeader
from framewire.decode.container.listing.blocks import list_blocks
from framewire.decode.container.listing.joins import list_joined
from framewire.decode.container.listing.recording import CheckedScan
from framewire.decode.container.listing.scan import NewWatcher
from framewire.decode.container.listing.scan import StopCondition as StopCondition
from framewire.decode.container.packet_table import FORMAT_VERSION, REORDER_MARGIN, PacketTable
from framewire.sources.base import ByteSource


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
    new_watcher: NewWatcher | None = None,
    boxes: mp4.Boxes | None = None,
    recalls: bool = True,
) -> PacketTable:
    """`in_place` says that the codec needs nothing that the demuxer adds to a packet, such as a palette."""
    if demuxer.format == "mov" and in_place and (table := mp4.read_table(source, stream, boxes)):
        return replace(table, is_followed=True) if mp4.is_followed(source) else table
    stored = source.recall(_cache_name(stream)) if recalls else None
    if stored and (table := PacketTable.from_bytes(stored)):
        return table
    table = None if enough else list_blocks(source, demuxer, stream, new_watcher)
    if table is None:
        found = CheckedScan(source, demuxer, stream, enough, new_watcher)
        if found.joins:
            table = list_joined(source, demuxer, stream, found)
        else:
            table = replace(found.table, is_followed=demuxer.format == "mov" and mp4.is_followed(source))
    remember(source, stream, table)
    return table


def remember(source: ByteSource, stream: VideoStream | VideoHeader, table: PacketTable) -> None:
    # A fallback that only this PyAV needs is not cached, since a newer one may share the cache.
    if table.complete and not table.in_place and pyav.NAME not in table.distrust:
        source.remember(_cache_name(stream), table.to_bytes())


def _cache_name(stream: VideoStream | VideoHeader) -> str:
    return f"packets-v{FORMAT_VERSION}-{stream.index}"
