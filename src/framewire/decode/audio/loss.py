"""Telling audio that was lost from audio that was never there."""

from functools import cached_property
from typing import Any

from framewire._core import pyav
from framewire.decode.audio import bare
from framewire.decode.container import mp4
from framewire.decode.container.demuxer import BROADCAST, Demuxer, Packet
from framewire.decode.container.matroska import MatroskaHoles
from framewire.decode.container.structure.layouts import layout_of
from framewire.decode.container.structure.units import Break, UnitLayout, breaks
from framewire.sources.base import ByteSource

MISSING = "part of the file is missing"
# Formats that count their samples, and have no pauses.
_UNBROKEN = ("flac", "wv", "tta")
_AVI_CHUNK_HEADER = 8
_PADDING_BYTES = 64
_LONG_FLAC_FRAME = 1 << 17


class Losses:
    """Follows a track's packets in order, and looks at the bytes between two of them if they are suspect."""

    def __init__(self, source: ByteSource, demuxer: Demuxer, stream: Any) -> None:
        self._source, self._demuxer, self._stream, self._format = source, demuxer, stream, demuxer.format
        self._errors = 0
        self._previous: Packet | None = None
        self._latest: Packet | None = None
        self._first_at = self._longest_step = 0
        self._is_flagged = self._is_far = self._is_followed = False

    def forget(self) -> None:
        """After a seek."""
        self._previous, self._latest, self._errors = None, None, self._demuxer.errors

    def see(self, packet: Packet) -> float:
        """The seconds that were lost before this packet, where its timestamp leaves them out."""
        latest, errors, self._errors = self._latest, self._errors, self._demuxer.errors
        self._is_flagged = self._errors > errors or packet.is_corrupt or bool(latest and latest.is_corrupt)
        if packet.pos is None or (latest and packet.pos == latest.pos):
            return 0
        self._previous, self._latest = latest, packet
        self._first_at = self._first_at or packet.pos
        step = packet.pos - (latest.pos or 0) if latest else 0
        self._is_far = step > 1.5 * self._longest_step
        if self._is_far and self._format == "avi" and latest and self.follows_hole():
            return self._lost_in_avi(latest, packet)
        self._longest_step = max(self._longest_step, step)
        return 0

    def is_lost(self, packet: Packet, *, has_begun: bool) -> bool:
        """Of a packet that does not decode. A recording may begin within a frame."""
        if self._format in bare.FORMATS:
            # One byte pads a WAV file's odd length.
            return has_begun and packet.size > 1 and not bare.holds_tag(packet)
        return not packet.is_discard and (has_begun or self._format not in BROADCAST)

    def follows_hole(self) -> bool:
        """Whether damage lies before the latest packet."""
        before, after = self._previous, self._latest
        if self._is_flagged or self._format in _UNBROKEN:
            return True
        if before is None or after is None:
            return False
        if self._format == "matroska":
            holes = MatroskaHoles(self._source)
            holes.follows_hole(before)
            return holes.follows_hole(after)
        if self._format == "nut":
            return self._is_far and not self._demuxer.video_streams()
        start, stop = before.pos or 0, after.pos or 0
        # Ogg may time a page by the one before, so that the step comes a page after the hole.
        start = max(self._first_at, start - self._longest_step * 2) if self._format == "ogg" else start
        return any(it.kind == "hole" and it.stop >= start for it in self._breaks(start, stop))

    def is_cut_short(self) -> bool:
        """Asked once the packets have run out."""
        source, latest = self._source, self._latest
        if latest is None or self._demuxer.errors > self._errors:
            return latest is not None
        if self._format == "wav":
            # A stream that is still being written claims nearly all that the field holds.
            return source.size + _PADDING_BYTES < int.from_bytes(source.read_at(4, 4), "little") < 0x7F00_0000
        if self._format == "matroska":
            holes = MatroskaHoles(source)
            holes.follows_hole(latest)
            is_cut, self._is_followed = holes.ends_in_hole(), bool(holes.joins)
            return is_cut
        at, layout = latest.pos or 0, self._layout
        if self._format == "mov" and mp4.is_truncated(source):
            return True
        if self._format == "mpegts" and layout and (source.size - at) % layout.reach:
            return True
        later = [it for it in self._breaks(at, source.size) if it.stop > at]
        self._is_followed = any(it.kind == "join" for it in later)
        if not later or not layout:
            return False
        kind, start, stop = later[0]
        is_hole = kind == "hole" and stop - start > _PADDING_BYTES
        return is_hole or kind == "cut" or (kind == "junk" and not layout.may_end_at(start))

    def ends_with_flac_frame(self) -> bool:
        """Whether the file ends with its last frame's checksum, which a cut would hardly leave."""
        last = self._latest
        if last is None or (last.pos or 0) + last.size != self._source.size or last.size > _LONG_FLAC_FRAME:
            return False
        data, crc = bytes(last), 0
        for byte in data:
            crc ^= byte << 8
            for _ in range(8):
                crc = crc << 1 ^ (0x18005 if crc & 0x8000 else 0)
        # Zeros after a frame would keep its sum.
        return not crc and any(data[-2:])

    def may_go_on(self) -> bool:
        """Asked after that: whether another recording may follow the track's last packet."""
        unread = self._source.size - ((self._latest.pos or 0) if self._latest else 0)
        return self._is_followed or (self._format in BROADCAST and unread > 4 * self._longest_step + 4096)

    @cached_property
    def _layout(self) -> UnitLayout | None:
        # The units of these are told by a packet of video.
        if self._format in ("dv", "rm"):
            return None
        return layout_of(self._source, self._format, self._first_at)

    @cached_property
    def _fragment_breaks(self) -> list[Break]:
        """A sample's place does not lead to its box, so these are found from the first box on."""
        source, layout = self._source, self._layout
        return (
            list(breaks(source, layout, layout.first or 0, source.size, self._demuxer.deadline))
            if layout
            else []
        )

    def _breaks(self, start: int, stop: int) -> list[Break]:
        """From the unit that holds `start` on."""
        if (layout := self._layout) is None:
            return []
        if self._format == "mov":
            return [it for it in self._fragment_breaks if it.start < stop]
        if self._format == "avi":
            start, stop = start - _AVI_CHUNK_HEADER, stop - _AVI_CHUNK_HEADER
        elif self._format == "ogg":
            start += max(0, self._source.read_at(start, 1 << 16).find(layout.marker))
        # FFmpeg splits a long unit into several packets.
        if self._format in ("avi", "mxf") and not layout.size_at(start):
            return []
        return list(breaks(self._source, layout, start, stop, self._demuxer.deadline))

    def _lost_in_avi(self, before: Packet, after: Packet) -> float:
        """By the chunks that the index lists in the hole, or else by its share of the file."""
        start, stop, tick = before.pos or 0, after.pos or 0, float(self._stream.time_base)
        entries = self._stream.index_entries if pyav.HAS_INDEX_ENTRIES else ()
        if sizes := [entry.size for entry in entries if start < entry.pos < stop - _AVI_CHUNK_HEADER]:
            ticks = len(sizes) if before.duration == 1 else sum(sizes) * (before.duration or 0) / before.size
        else:
            ticks = (stop - start) * (before.pts or 0) / max(1, start - self._first_at) - (
                before.duration or 0
            )
        return float(max(0, round(ticks)) * tick)
