"""The packet table of one recording: a scan, a look for what it passed over, and another if that helps."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from av.video.stream import VideoStream

from framewire.decode.container.demuxer import BARE, BROADCAST, Demuxer
from framewire.decode.container.listing import damage
from framewire.decode.container.listing.scan import NewWatcher, Scan, StopCondition, scan
from framewire.decode.container.packet_table import AFTER_GAP, CORRUPT, KEY, MISSING, PacketTable, usual_gap
from framewire.decode.container.pieces import Excerpt, Piece, to_text
from framewire.decode.container.structure import mending
from framewire.decode.container.structure.layouts import WITH_UNITS, layout_of
from framewire.decode.container.structure.programmes import Programmes
from framewire.decode.container.structure.units import Break, UnitLayout, breaks
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.sources.base import ByteSource

# Formats whose demuxers stop at a hole, or make up packets from it.
_MENDED = ("mov", "avi", "flv", "live_flv", "ivf", "yuv4mpegpipe", "dv")
# Formats that count their frames, so that a hole leaves no step in time.
_COUNTED = ("avi", "mxf", "yuv4mpegpipe", "dv")
# Formats with few units, or with no other sign of a hole.
_ALWAYS_WALKED = ("mov", "gif", "yuv4mpegpipe", "dv", "rm")


class CheckedScan:
    """`table` holds only if there are no `joins`, which are the places where other recordings begin."""

    def __init__(
        self,
        source: ByteSource,
        demuxer: Demuxer,
        stream: VideoStream,
        enough: StopCondition | None = None,
        new_watcher: NewWatcher | None = None,
    ) -> None:
        self._source, self._stream, self.new_watcher = source, stream, new_watcher
        self._format, self._deadline = demuxer.format, demuxer.deadline
        found = scan(source, demuxer, stream, enough, new_watcher)
        self.table, self.joins = found.table, list(source.joins or found.joins)
        if source.joins:
            # Each recording is checked by itself. A search would put these joins a few bytes off.
            return
        table = found.table
        first = (max(0, int(table.pos[0])), int(table.size[0])) if len(table) else ()
        layout = layout_of(source, self._format, *first) if first or self._format == "mov" else None
        flaws = self._flaws(layout, found) if layout else []
        if self._format not in (*WITH_UNITS, "matroska"):
            flaws = damage.unaccounted(found)
        self.joins += [start for kind, start, _ in flaws if kind == "join"]
        if self._format in BROADCAST and len(table):
            self.joins += self._changes_of_programme(found)
        if not self.joins:
            if self._format == "mpegts" and layout:
                flaws += damage.lost_units(source, table, layout.reach, stream.id, self._deadline)
            self.table = self._with_damage(layout, flaws)

    def _flaws(self, layout: UnitLayout, found: Scan) -> list[Break]:
        source, table, format = self._source, found.table, self._format

        def walk(start: int, stop: int) -> list[Break]:
            return list(breaks(source, layout, start, stop, self._deadline))

        first = layout.first if layout.first is not None else int(damage.places_of(table)[0])
        end = source.size if table.complete else int(table.pos.max())
        is_miscounted = format in _COUNTED and self._listed(table) != self._stated()
        if format in _ALWAYS_WALKED or is_miscounted or found.errors:
            flaws = walk(first, end)
        elif format == "avi":
            flaws = []
        else:
            stretches = damage.doubtful_stretches(table, layout, source.size, is_even=format in BROADCAST)
            flaws = sorted(
                {flaw for stretch in stretches for flaw in walk(*stretch)}, key=lambda it: it.start
            )
            end = 0
        is_hole = any(kind in ("hole", "join") for kind, _, _ in flaws)
        return (
            walk(first, source.size) if is_hole and end < source.size and format not in BROADCAST else flaws
        )

    def _changes_of_programme(self, found: Scan) -> list[int]:
        table, size = found.table, self._source.size
        programmes, places = Programmes(self._source, self._format, self._deadline), damage.places_of(table)
        before, after, skipped = damage.steps(table, is_even=True)
        is_long = np.abs(skipped) > 4
        pauses = set(zip(places[before[is_long]].tolist(), places[after[is_long]].tolist(), strict=True))
        # Another video may also be put in while our clock stands still.
        spare = np.diff(places) - table.size[:-1]
        for at in np.flatnonzero(spare > 4 * np.sort(np.append(spare, 0))[len(spare) * 19 // 20] + 4096):
            pauses.add((int(places[at]), int(places[at + 1])))
        if table.complete:
            pauses.add((int(places[-1]), size))
        recoded = [programmes.opening(int(places[at - 1]), int(places[at])) for at in found.recoded]
        if not recoded and found.codec:
            # A demuxer that keeps its parser cuts the new codec's packets in the wrong places.
            near = {*before[is_long].tolist(), *np.flatnonzero(table.has(CORRUPT)).tolist(), len(table) - 1}
            bounds = np.append(places, size if table.complete else places[-1]).tolist()
            around = ((bounds[at], bounds[min(at + 4, len(table))]) for at in sorted(near))
            recoded = programmes.other_codec(self._stream.id, found.codec, around)
        return [*programmes.changes(self._stream.id, int(places[0]), sorted(pauses)), *recoded]

    def _with_damage(self, layout: UnitLayout | None, flaws: list[Break]) -> PacketTable:
        source, table, format = self._source, self.table, self._format
        is_short = format in ("avi", "ivf", "mxf") and max(self._listed(table), len(table)) < self._stated()
        holes = [flaw for flaw in flaws if flaw.kind == "hole"]
        ends = [
            flaw
            for flaw in flaws
            if flaw.kind == "junk" and layout and (is_short or not layout.may_end_at(flaw.start))
        ]
        is_cut = any(flaw.kind == "cut" for flaw in flaws)
        marked = holes + ends
        if holes and format in _MENDED:
            # The first scan stands if the holes took what the stream is known by.
            with suppress(InvalidMedia, InvalidRequest):
                # What the header counts beyond a cut was not lost in a hole.
                table, marked = self._mended(holes, ends, None if is_cut or ends else self._stated())
        table = damage.with_holes(table, marked, layout.reach if layout else 0)
        if format == "mjpeg":
            table = damage.with_merged_jpegs(source, table)
        if format == "ogg" and holes:
            table = _with_steps_at_gaps(table)
        if format == "mxf" and holes and not ends and not is_cut and is_short:
            table = self._counted_on(table, holes, self._stated())
        if format in BARE:
            table = replace(table, guessed=True)
        return damage.with_ending(source, format, table, is_cut)

    def _mended(
        self, holes: list[Break], ends: list[Break], stated: int | None
    ) -> tuple[PacketTable, list[Break]]:
        covers = [mending.mp4_cover(hole) if self._format == "mov" else b"" for hole in holes + ends]
        table, moved = self._scan_again(holes + ends, covers)
        if self._format == "avi":
            lost, is_sure = mending.frames_lost(holes, self._listed(table), self._source.size, stated)
            if stated and not any(lost) and stated == self._listed(table):
                # No frame is missing: some capture programs leave bytes between the chunks.
                return table, []
            indexed = mending.avi_frames_lost(self._source, self._stream.index, holes)
            if sum(indexed) == sum(lost):
                lost, is_sure = indexed, True
            counts = zip(holes + ends, lost + [0] * len(ends), strict=True)
            covers = [mending.avi_cover(hole, self._stream.index, count) for hole, count in counts]
            table, moved = self._scan_again(holes + ends, covers)
            flags = table.flags.copy()
            if table.has(KEY).all() and not self._stream.codec_context.codec.intra_only:
                # With its index lost, every frame passes for a keyframe.
                flags[table.pos > moved[0].start] &= 0xFF ^ KEY
            table = replace(table, flags=flags, guessed=not is_sure)
        elif self._format in _COUNTED:
            table = self._counted_on(table, holes, stated, moved)
        return table, moved

    def _scan_again(self, holes: list[Break], covers: list[bytes]) -> tuple[PacketTable, list[Break]]:
        parts, moved = mending.mend(self._source.size, holes, covers)
        mended = Excerpt(self._source, parts)
        with Demuxer(mended, self._deadline) as demuxer:
            stream = demuxer.choose_video(self._stream.index)
            table = scan(mended, demuxer, stream, None, self.new_watcher).table
        return replace(table, pieces=to_text([Piece(parts, self._stream.index, len(table))])), moved

    def _counted_on(
        self, table: PacketTable, holes: list[Break], stated: int | None, moved: list[Break] | None = None
    ) -> PacketTable:
        lost, is_sure = mending.frames_lost(holes, self._listed(table), self._source.size, stated)
        after = np.searchsorted(table.pos, [hole.stop for hole in (moved or holes)[: len(holes)]]).tolist()
        ticks = max(1, table.last_duration)
        table = mending.delayed(table, {at: count * ticks for at, count in zip(after, lost, strict=True)})
        # These have no count but what their size gives, which is short where bytes were taken out.
        is_whole = self._format == "mxf" or all(
            (hole.stop - hole.start) % self._unit(table) == 0 for hole in holes
        )
        return replace(table, guessed=not (is_whole and (is_sure or self._format != "mxf")))

    def _unit(self, table: PacketTable) -> int:
        return int(usual_gap(table.pos.astype(np.float64), 1))

    def _stated(self) -> int:
        """The frames that the header counts."""
        ticks = max(1, self.table.last_duration) if self._format == "dv" else 1
        return self._stream.frames or (self._stream.duration or 0) // ticks

    def _listed(self, table: PacketTable) -> int:
        """The frames that the demuxer counted, with those that the writer dropped."""
        if self._format in ("avi", "ivf", "mxf") and len(table) and MISSING not in table.dts[[0, -1]]:
            return int(table.dts[-1]) + 1 - min(0, int(table.dts[0]))
        return len(table)


def _with_steps_at_gaps(table: PacketTable) -> PacketTable:
    """Ogg times a page by the one before, so that the step in time comes a page after the hole."""
    before, after, _ = damage.steps(table, is_even=True)
    tick = max(1, table.last_duration)
    delays: dict[int, int] = {}
    for gap in np.flatnonzero(table.has(AFTER_GAP)).tolist():
        at = int(np.searchsorted(after, gap))
        if at < len(after) and after[at] > gap and len(set(table.pos[gap : after[at]].tolist())) <= 2:
            ticks = int(table.pts[after[at]]) - int(table.pts[before[at]]) - tick
            delays |= {gap: ticks, int(after[at]): -ticks}
    return mending.delayed(table, delays)
