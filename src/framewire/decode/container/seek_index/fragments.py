"""A fragmented MP4, by its `mfra` or `sidx` box.

FFmpeg shows neither, and reads every fragment's header when it opens most such files. A header lists all of
its samples, so they are read here, and compared with what FFmpeg makes of the file's start.
"""

import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from framewire.decode.container.boxes import children
from framewire.decode.container.header import VideoHeader
from framewire.decode.container.packet_table import KEY, PacketTable
from framewire.decode.container.seek_index.base import (
    DAMAGED,
    MAX_ERROR_SECONDS,
    MISLEADS,
    Enough,
    SeekIndex,
    UnusableIndex,
    check_coverage,
)
from framewire.decode.container.structure.units import UnitLayout
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource

_MAX_BOX_BYTES = 64 << 20
_MAX_SAMPLES = 1 << 20
# Enough for the header of a fragment of some hundred frames.
_HEADER_BYTES = 4096
_BASE_IS_FRAGMENT = 0x20000
# A sample that is no sync sample, or that depends on others.
_NOT_KEY = 0x1010000
_MALFORMED = (KeyError, ValueError, IndexError, OverflowError, struct.error)
_UNUSUAL = "its fragments are of an unusual kind"
_POS, _SIZE, _PTS, _DTS, _FLAGS, _DURATION = range(6)


class _Defaults(NamedTuple):
    """What a sample has unless its run says otherwise."""

    description: int
    duration: int
    size: int
    flags: int


class FragmentedFile:
    """The boxes after the movie's own. `layout` is that of `layout_of`."""

    def __init__(self, source: ByteSource, layout: UnitLayout, deadline: Deadline) -> None:
        self.source, self._layout, self._deadline = source, layout, deadline

    def boxes(self, at: int | None = None) -> Iterator[tuple[bytes, int, int]]:
        """The type, start and stop of each, from `at` or else from the first."""
        stated, at = at, (self._layout.first or 0) if at is None else at
        while at < self.source.size:
            self._deadline.check()
            if not 0 < (size := self._layout.size_at(at)) <= self.source.size - at:
                raise UnusableIndex(MISLEADS if at == stated else DAMAGED)
            yield self.source.read_at(at + 4, 4), at, at + size
            at += size

    def start_of(self, fragment: int) -> int:
        """The file's size if it has too few."""
        starts = (start for kind, start, _ in self.boxes() if kind == b"moof")
        return next(itertools.islice(starts, fragment, None), self.source.size)

    def content(self, start: int, stop: int) -> memoryview:
        if stop - start > _MAX_BOX_BYTES:
            raise UnusableIndex(_UNUSUAL)
        return dict(children(memoryview(self.source.read_at(start, stop - start)))).popitem()[1]


class Fragments(SeekIndex):
    """`head` lists the first packets of the `track`, up to some that are in a fragment."""

    def __init__(
        self, file: FragmentedFile, movie: memoryview, track: int, header: VideoHeader, head: PacketTable
    ) -> None:
        self._file, self._track, self._delay = file, track, 0
        self._max_error, first = MAX_ERROR_SECONDS / header.time_base, file.start_of(0)
        try:
            extends = children(dict(children(movie))[b"mvex"])
            rows = (struct.unpack_from(">5I", box, 4) for kind, box in extends if kind == b"trex")
            self._defaults = {id: _Defaults(*rest) for id, *rest in rows}
            seconds, places = self._random_access(header) or self._segments() or (None, None)
        except _MALFORMED as exc:
            raise UnusableIndex(MISLEADS) from exc
        if seconds is None or places is None:
            raise UnusableIndex("it has no mfra or sidx box")
        if places.min() < 0 or places.max() >= file.source.size or (np.diff(places) <= 0).any():
            raise UnusableIndex(MISLEADS)
        check_coverage(np.append(first, places), file.source.size)
        # The movie's own box may list the first packets.
        self._opening = np.stack([head.pos, head.size, head.pts, head.dts, head.flags, 0 * head.size], 1)
        self._opening, seen = np.split(self._opening, [np.searchsorted(head.pos, first)])
        self._compare(first, seen)
        last = next(self._fragments(places.item(-1)), None)
        if last is None or np.abs(ticks := (seconds - seconds[-1]) / float(header.time_base)).max() > 2**60:
            raise UnusableIndex(MISLEADS)
        times = last[0, _PTS] + np.rint(ticks).astype(np.int64)
        is_later = (times > head.pts[head.first_key]) & (places > head.pos[head.first_key])
        self._times = np.append(head.pts[head.first_key], times[is_later])
        self._places = np.append(first, places[is_later])
        if (np.diff(self._times) < 0).any():
            raise UnusableIndex(MISLEADS)

    @property
    def times(self) -> Indices:
        return self._times

    def prepare(self, stretches: Sequence[tuple[int, int]]) -> None:
        if self._file.source.is_local:
            return
        lasts = np.searchsorted(self._times, [time for _, time in stretches], "right").tolist()
        places = (self._places[first:last] for (first, _), last in zip(stretches, lasts, strict=True))
        self._file.source.will_read([(at, at + _HEADER_BYTES) for part in places for at in part.tolist()])

    def packets_from(self, point: int, enough: Enough) -> PacketTable:
        parts: list[Indices] = []
        opening = [self._opening] if len(self._opening) and not point else []
        complete = True
        for rows in itertools.chain(opening, self._fragments(self._places.item(point))):
            if point and not parts and abs(rows[0, _PTS] - self._times[point]) > self._max_error:
                raise UnusableIndex(MISLEADS)
            parts.append(rows)
            if any(map(enough, rows[:, _PTS].tolist(), (rows[:, _FLAGS] == KEY).tolist())):
                complete = False
                break
        if not parts:
            raise UnusableIndex(MISLEADS)
        pos, size, pts, dts, flags, durations = np.concatenate(parts).T.copy()
        if (np.diff(dts[sum(map(len, opening)) :]) <= 0).any():
            # FFmpeg hides the samples that overlap.
            raise UnusableIndex("its fragments overlap in time")
        return PacketTable(
            pos=pos,
            size=size,
            pts=pts,
            dts=dts,
            flags=flags.astype(np.uint8),
            last_duration=durations.item(pts.argmax()),
            in_place=True,
            complete=complete,
        )

    def _compare(self, first: int, seen: Indices) -> None:
        """FFmpeg moves all times by an edit list, and by the offsets that are below zero."""
        ours = np.zeros((0, 6), np.int64)
        for rows in self._fragments(first):
            if len(ours := np.concatenate((ours, rows))) >= len(seen):
                break
        if not 0 < len(seen) <= len(ours):
            raise UnusableIndex(_UNUSUAL)
        self._delay = seen.item(0, _PTS) - ours.item(0, _PTS)
        ours[:, _PTS] += self._delay
        if not np.array_equal(ours[: len(seen), :_DTS], seen[:, :_DTS]):
            raise UnusableIndex(_UNUSUAL)

    def _random_access(self, header: VideoHeader) -> tuple[np.ndarray, Indices] | None:
        """The seconds and places in `mfra`, whose size is the file's last four bytes."""
        source = self._file.source
        trailer = source.read_at(source.size - 16, 16)
        at = source.size - int.from_bytes(trailer[12:])
        if trailer[4:8] != b"mfro" or at < 0 or source.read_at(at + 4, 4) != b"mfra":
            return None
        for kind, box in children(self._file.content(at, source.size)):
            track, lengths, count = struct.unpack_from(">3I", box, 4) if kind == b"tfra" else (0, 0, 0)
            if count and track == self._track:
                number = ">i8" if box[0] else ">u4"
                rest = 3 + sum(lengths >> shift & 3 for shift in (0, 2, 4))
                entries = np.frombuffer(box, f"{number},{number},V{rest}", count, 16)
                # A fragment may have several keyframes.
                kept = entries[np.append(True, entries["f1"][1:] != entries["f1"][:-1])]
                return kept["f0"] * float(header.time_base), kept["f1"].astype(np.int64)
        return None

    def _segments(self) -> tuple[np.ndarray, Indices] | None:
        """The seconds and places in the track's `sidx` before the first fragment."""
        for kind, start, stop in itertools.takewhile(lambda box: box[0] != b"moof", self._file.boxes()):
            if kind != b"sidx":
                continue
            box = self._file.content(start, stop)
            form = struct.Struct(">4xIIQQ2xH" if box[0] else ">4xIIII2xH")
            track, rate, _, offset, count = form.unpack_from(box)
            if track == self._track and rate and count:
                entries = np.frombuffer(box, ">u4", 3 * count, form.size).astype(np.int64).reshape(-1, 3)
                # The top bit marks a reference to another `sidx`, which its fragments follow.
                sizes, durations = entries[:, 0] & 0x7FFFFFFF, entries[:, 1]
                return (durations.cumsum() - durations) / rate, stop + offset + sizes.cumsum() - sizes
        return None

    def _fragments(self, at: int) -> Iterator[Indices]:
        """For each fragment that has samples of the track, a row for each."""
        for kind, start, stop in self._file.boxes(at):
            try:
                runs = list(self._runs(start, stop)) if kind == b"moof" else []
            except _MALFORMED as exc:
                raise UnusableIndex(_UNUSUAL) from exc
            if runs:
                rows = np.concatenate(runs)
                if not rows[:, _SIZE].all() or rows[0, _POS] < stop:
                    raise UnusableIndex(_UNUSUAL)
                if (rows[:, _POS] + rows[:, _SIZE]).max() > self._file.source.size:
                    raise UnusableIndex(DAMAGED)
                yield rows

    def _runs(self, start: int, stop: int) -> Iterator[Indices]:
        """By section 8.8 of ISO/IEC 14496-12. One track's data may be placed by the end of another's."""
        data_end, left = start, _MAX_SAMPLES
        for boxes in (
            list(children(it)) for kind, it in children(self._file.content(start, stop)) if kind == b"traf"
        ):
            by_kind = dict(boxes)
            track, base, defaults = self._track_header(by_kind[b"tfhd"], start, data_end)
            if track == self._track and b"tfdt" not in by_kind:
                raise UnusableIndex("its fragments do not state their times")
            if track == self._track and defaults.description != 1:
                raise UnusableIndex("the container changes the codec's parameters midway")
            stated = by_kind.get(b"tfdt", memoryview(bytes(8)))
            dts = int.from_bytes(stated[4 : 12 if stated[0] else 8], signed=bool(stated[0])) + self._delay
            for number, run in enumerate(box for kind, box in boxes if kind == b"trun"):
                left -= int.from_bytes(run[4:8])
                # FFmpeg does not let a run with no offset follow the one before, as the standard does.
                if left < 0 or (number and not run[3] & 1):
                    raise UnusableIndex(_UNUSUAL)
                if len(rows := _samples(run, base, dts, defaults)):
                    data_end = rows.item(-1, _POS) + rows.item(-1, _SIZE)
                    dts = rows.item(-1, _DTS) + rows.item(-1, _DURATION)
                    if track == self._track:
                        yield rows

    def _track_header(self, box: memoryview, start: int, data_end: int) -> tuple[int, int, _Defaults]:
        """The track, the place that its runs count from, and its defaults."""
        flags, track = struct.unpack_from(">2I", box)
        base, at = start if flags & _BASE_IS_FRAGMENT else data_end, 8
        if flags & 1:
            base, at = int.from_bytes(box[8:16]), 16
        values = list(self._defaults[track])
        for field, flag in enumerate((0x2, 0x8, 0x10, 0x20)):
            if flags & flag:
                values[field], at = int.from_bytes(box[at : at + 4]), at + 4
        if base > self._file.source.size:
            raise UnusableIndex(DAMAGED)
        return track, base, _Defaults(*values)


def _samples(run: memoryview, base: int, dts: int, defaults: _Defaults) -> Indices:
    flags, count = struct.unpack_from(">2I", run)
    base += int.from_bytes(run[8:12], signed=True) * (flags & 1)
    at = 8 + 4 * (flags & 0b101).bit_count()
    stated = [field for field in range(4) if flags & 0x100 << field]
    values = np.tile(np.array([*defaults[1:], 0], np.int64), (count, 1))
    if flags & 4:
        values[:1, 2] = int.from_bytes(run[at - 4 : at])
    values[:, stated] = np.frombuffer(run, ">u4", count * len(stated), at).reshape(count, len(stated))
    durations, sizes, bits, offsets = values.T
    times = dts + durations.cumsum() - durations
    # Offsets are signed, whatever the box's version says.
    shown, is_key = times + offsets.astype(np.int32), bits & _NOT_KEY == 0
    return np.stack([base + sizes.cumsum() - sizes, sizes, shown, times, KEY * is_key, durations], 1)
