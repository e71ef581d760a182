"""A long Matroska file's packets, taken from its blocks, which costs a fraction of having them demuxed.

FFmpeg still lists both ends, and must agree on every packet there. That finds whatever it does to a whole
track: compression, stripped headers, a delay, a scaled clock.
"""

from contextlib import suppress

import av
import numpy as np
from av.video.stream import VideoStream

from framewire.decode.container.demuxer import Demuxer
from framewire.decode.container.listing.clusters import BlockRun, Clusters, Irregular
from framewire.decode.container.listing.frame_types import IS_INVISIBLE, IS_SURE_KEY
from framewire.decode.container.listing.scan import NewWatcher, scan
from framewire.decode.container.matroska import BLOCK_HEADER_BYTES
from framewire.decode.container.packet_table import HIDDEN, KEY, MISSING, PacketTable
from framewire.decode.container.pieces import Excerpt, Part
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource

_CODECS = ("h264", "hevc", "av1", "vp8", "vp9")
# FFmpeg learns the rate from the first packets, so it is shown enough of them to learn the same.
_FIRST_PACKETS = 512
# With fewer frames, nothing is gained.
_MIN_FRAMES = 4 * _FIRST_PACKETS


def list_blocks(
    source: ByteSource, demuxer: Demuxer, stream: VideoStream, new_watcher: NewWatcher | None
) -> PacketTable | None:
    """What a scan would give, but for the decoding times, which Matroska lacks. None if it takes a scan."""
    codec = stream.codec_context.codec.canonical_name
    # A remote file would be fetched twice if its end proved irregular.
    if demuxer.format != "matroska" or codec not in _CODECS or not source.is_local:
        return None
    seconds = (demuxer.container.duration or 0) / av.time_base
    if 0 < seconds * float(stream.guessed_rate or 0) < _MIN_FRAMES:
        return None
    with suppress(Irregular, InvalidMedia, InvalidRequest):
        return _listed(source, stream, codec, new_watcher, demuxer.deadline)
    return None


def _listed(
    source: ByteSource, stream: VideoStream, codec: str, new_watcher: NewWatcher | None, deadline: Deadline
) -> PacketTable:
    clusters, watcher = Clusters(source, deadline), new_watcher(stream) if new_watcher else None
    if stream.index >= len(clusters.tracks):
        raise Irregular
    parts, count = list[Indices](), 0
    for blocks in clusters.blocks(clusters.tracks[stream.index]):
        offset, data, starts, stops, times, keys, places = blocks
        flags = _flags(codec, blocks)
        parts.append(np.stack([offset + starts - BLOCK_HEADER_BYTES, stops - starts, times, flags, places]))
        if watcher:
            watcher.see_many(count, data, starts, stops, times, keys)
        count += len(starts)
    if count < _MIN_FRAMES:
        raise Irregular
    rows = np.concatenate(parts, axis=1)
    last_duration = _compare_ends(source, stream.index, rows, deadline)
    pos, size, pts = map(np.copy, rows[:3])
    table = PacketTable(
        pos=pos,
        size=size,
        pts=pts,
        dts=np.full(count, MISSING),
        flags=rows[3].astype(np.uint8),
        last_duration=last_duration,
    )
    return watcher.annotate(table) if watcher else table


def _flags(codec: str, blocks: BlockRun) -> Indices:
    data, starts, stops, flags = blocks.data, blocks.starts, blocks.stops, KEY * blocks.keys.astype(np.int64)
    # FFmpeg believes the codec, and not a block that claims to be a keyframe.
    if is_key := IS_SURE_KEY.get(codec):
        bounds = zip(starts[blocks.keys].tolist(), stops[blocks.keys].tolist(), strict=True)
        if not all(is_key(data[start:stop]) for start, stop in bounds):
            raise Irregular
    if is_invisible := IS_INVISIBLE.get(codec):
        first_bytes = np.frombuffer(data, np.uint8)[starts]
        suspects = [byte for byte in set(first_bytes.tolist()) if is_invisible(memoryview(bytes((byte, 0))))]
        for at in np.flatnonzero(np.isin(first_bytes, suspects)).tolist():
            flags[at] |= HIDDEN * is_invisible(data[starts.item(at) : stops.item(at)])
    return flags


def _compare_ends(source: ByteSource, stream: int, rows: Indices, deadline: Deadline) -> int:
    """Have FFmpeg list the file without its middle. Returns the duration of the frame that is shown last."""
    _, _, pts, flags, clusters = rows
    shown = np.where(flags & HIDDEN, MISSING, pts)
    first_stop = int(np.searchsorted(clusters, clusters[_FIRST_PACKETS], "right"))
    last_start = int(np.searchsorted(clusters, clusters[shown.argmax()]))
    if not flags[0] & KEY or first_stop > last_start:
        raise Irregular
    stop, start = clusters.item(first_stop), clusters.item(last_start)
    ours = np.concatenate((rows[:4, :first_stop], rows[:4, last_start:]), axis=1)
    ours[0, first_stop:] -= start - stop
    ends = Excerpt(source, [Part(0, stop), Part(start, source.size)])
    with Demuxer(ends, deadline) as demuxer:
        table = scan(ends, demuxer, demuxer.choose_video(stream), None, None).table
    if not np.array_equal(ours, np.stack([table.pos, table.size, table.pts, table.flags.astype(np.int64)])):
        raise Irregular
    return table.last_duration
