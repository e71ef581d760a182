"""What a track's first packets tell: how it is shown, how it keeps time, and whether seeking is exact."""

import itertools
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace

import av
import numpy as np
from av.video.stream import VideoStream

from framewire._core import pyav
from framewire.decode.codec.headers.nal import NalStream, has_start_codes
from framewire.decode.codec.track import PLACEHOLDER_BYTES, REORDERING, SEEKABLE, FirstFrame, Track
from framewire.decode.container.demuxer import BARE, BROADCAST, Demuxer, Packet
from framewire.decode.container.packet_reader import PacketReader, as_packet
from framewire.decode.container.packet_table import (
    CUT,
    HIDDEN,
    KEY,
    MAX_REORDER,
    MISSING,
    REORDER_MARGIN,
    PacketTable,
)
from framewire.decode.context import ReadContext
from framewire.decode.index.timestamps import Clock
from framewire.errors import InvalidMedia

_KEYFRAMES_TRIED = 64
_DEFAULT_RATE = 25.0
# Other decoders may learn of interlacing from the container.
_STATE_FIELD_ORDER = (*REORDERING, "prores", "dvvideo", "dnxhd")


def decode_first_frame(
    context: ReadContext,
    label: str,
    track: Track,
    stream: VideoStream,
    table: PacketTable,
    reader: PacketReader,
) -> FirstFrame:
    keys = table.has(KEY).nonzero()[0][:_KEYFRAMES_TRIED].tolist()
    # A blank would pass for an AV1 video's only keyframe although it is damaged, or for encrypted ones,
    # which are never in place.
    may_cut = track.codec != "av1" or (table.in_place and len(keys) > 1)

    def candidates() -> Generator[Packet, None, None]:
        for key in keys:
            stored = reader.one(key)
            # A copy, because a decoder gives no frame for a packet that is outside the edit list.
            whole = bytes(stored) if table.flags[key] & HIDDEN else stored
            cut = track.bitstream.headers_only(memoryview(stored)) if may_cut else None
            for content in filter(None, (cut, whole)):
                packet = as_packet(content, key)
                packet.is_keyframe = True
                yield packet
        with closing(reader.read(0, len(table) - 1)) as packets:
            for number, stored in packets:
                context.deadline.check()
                packet = as_packet(stored, number)
                packet.is_keyframe = False
                yield packet

    with closing(candidates()) as packets:
        first_frame = track.first_frame(stream, packets)
    if first_frame is None:
        why = "it is cut short before its first frame" if table.truncated else "it is damaged or encrypted"
        raise InvalidMedia(f"No {track.codec} frame of {label} decodes: {why}. Send an intact file.")
    return first_frame


def clock_of(demuxer: Demuxer, track: Track, first_frame: FirstFrame) -> Clock:
    stated = [track.stream.average_rate, track.stream.guessed_rate, first_frame.rate]
    if demuxer.format in BARE:
        stated.reverse()
    rate = next((float(rate) for rate in stated if rate and 0 < rate < 1000), _DEFAULT_RATE)
    may_reorder = track.codec in REORDERING or first_frame.reorders
    return Clock(float(track.time_base), rate, may_reorder, demuxer.format in BROADCAST)


def check_packets(
    demuxer: Demuxer, track: Track, table: PacketTable, reader: PacketReader, first_frame: FirstFrame
) -> PacketTable:
    """The table with what a player cannot show hidden, and with `distrust` set if seeking is not exact."""
    table = _hide_cut_packet(track, table, reader)
    if reason := why_not_seekable(demuxer.format, track, table, first_frame):
        return replace(table, distrust=reason)
    return _hide_orphans(track, table, reader)


def why_not_seekable(format: str, track: Track, table: PacketTable, first_frame: FirstFrame) -> str:
    """Why frames cannot be found by the packet table and decoded from a keyframe, or "" if they can."""
    if track.codec not in SEEKABLE:
        return f"{track.codec} is not known to decode exactly from a keyframe"
    if not table.has_any(KEY):
        return "it marks no keyframes"
    if first_frame.reorders and (format == "avi" or (table.pts == MISSING).any()):
        return "it reorders frames, and its container does not say how"
    if first_frame.reorders and _has_ties(table):
        return "it reorders frames, and some of them have the same time"
    if first_frame.interlaced and track.codec in ("h264", "hevc") and format not in ("mov", "matroska"):
        return "its packets may hold fields, not frames"
    if first_frame.interlaced and track.codec not in _STATE_FIELD_ORDER and not pyav.HAS_FIELD_ORDER:
        return f"{pyav.NAME} cannot tell a new decoder the order of its fields"
    if first_frame.waited and track.codec == "h264":
        return "its first keyframe only begins a gradual refresh"
    if track.codec == "mpeg4" and (table.size <= PLACEHOLDER_BYTES).any():
        return "some packets hold no frame"
    return table.distrust


def _has_ties(table: PacketTable) -> bool:
    """Whether times step back, and repeat within a GOP, so that they no longer tell the frames' order."""
    ascending = np.sort(table.pts)
    if not (ascending[1:] == ascending[:-1]).any():
        return False
    visible = ~table.has(HIDDEN)
    pts, group = table.pts[visible], np.cumsum(table.has(KEY))[visible]
    return bool((pts[1:] < pts[:-1]).any()) and any(
        ((pts[n:] == pts[:-n]) & (group[n:] == group[:-n])).any() for n in range(1, MAX_REORDER + 1)
    )


def _hide_orphans(track: Track, table: PacketTable, reader: PacketReader) -> PacketTable:
    """Hide the frames that need an earlier keyframe than the first, which a player cannot show."""
    key = table.first_key
    opening = slice(key, key + REORDER_MARGIN)
    if not key and not table.pts[opening].argmin():
        return table
    flags = table.flags.copy()
    flags[:key] |= HIDDEN
    early = (
        (table.pts[opening] < table.pts[key]) & (table.pts[opening] != MISSING) & ~table.has(HIDDEN)[opening]
    )
    early &= np.cumsum(table.has(KEY)[opening]) == 1
    if track.codec in REORDERING and early.any():
        leading = set((key + np.flatnonzero(early)).tolist())
        if leading & _decodable(track, reader, key, max(leading)):
            return replace(table, distrust="it starts with frames that are shown before their keyframe")
        flags[list(leading)] |= HIDDEN
    return replace(table, flags=flags)


def _hide_cut_packet(track: Track, table: PacketTable, reader: PacketReader) -> PacketTable:
    """Units with start codes decode up to the cut, and players show the result. Others are no frame."""
    if len(table) < 2 or not table.flags[-1] & CUT:
        return table
    if isinstance(track.bitstream, NalStream) and has_start_codes(memoryview(reader.one(0))):
        return table
    return replace(table, flags=np.append(table.flags[:-1], table.flags[-1] | HIDDEN).astype(np.uint8))


def _decodable(track: Track, reader: PacketReader, first: int, last: int) -> set[int | None]:
    decoder = track.new_decoder(1)
    packets = (as_packet(stored, number) for number, stored in reader.read(first, last))
    found: set[int | None] = set()
    for packet in itertools.chain(packets, [None]):
        with suppress(av.FFmpegError):
            found.update(frame.pts for frame in decoder.decode(packet))
    return found
