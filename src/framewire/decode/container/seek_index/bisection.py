"""An MPEG-TS, which has no index: the place of a time is found by looking at the times in a few blocks.

Nothing tells where the keyframes are either. Most streams have them at a fixed interval, so they are expected
at multiples of the first one. A wrong guess costs a longer listing.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from framewire.decode.container.demuxer import BROADCAST_JUMP_SECONDS
from framewire.decode.container.listing.damage import lost_units, with_ending
from framewire.decode.container.packet_table import KEY, MISSING, REORDER_MARGIN, PacketTable
from framewire.decode.container.seek_index.base import (
    DAMAGED,
    Enough,
    SeekIndex,
    SeekingDemuxer,
    UnusableIndex,
)
from framewire.decode.container.structure.layouts import layout_of
from framewire.decode.container.structure.units import breaks
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource
from framewire.sources.remote.origin import BLOCK_BYTES

_TICKS_A_SECOND, _WRAP = 90_000, 1 << 33
_JUMP = int(BROADCAST_JUMP_SECONDS * _TICKS_A_SECOND)
_JUMPS = "its clock jumps"
# Blocks that are looked at when the file is opened, and gaps between them that are searched for a jump.
_SURVEYED, _SEARCHED = 16, 4
# A gap that lasts less than this share of what its bytes suggest may hide a jump back.
_LEAST_SHARE = 0.8
# After so many guesses by the bit rate, every other one halves what is left.
_INTERPOLATIONS = 4
_MAX_POINTS = 1 << 20
_UNIT = 188


class Bisection(SeekIndex):
    """`head` lists the first packets of `stream`, whose id is `pid`. It `is_alone` if no other is video."""

    is_guessed = True

    def __init__(
        self,
        source: ByteSource,
        stream: int,
        pid: int,
        head: PacketTable,
        deadline: Deadline,
        *,
        is_alone: bool,
    ) -> None:
        self._source, self._pid, self._deadline, self._is_alone = source, pid, deadline, is_alone
        self._demuxer, key = SeekingDemuxer(source, stream, deadline), head.first_key
        self._first_at, self._first_time, self._key_size = (
            it.item(key) for it in (head.pos, head.pts, head.size)
        )
        self._key_delay = 0 if head.dts[key] == MISSING else self._first_time - head.dts.item(key)
        self._frame = int(np.diff(np.sort(head.pts[key:])).min(initial=_TICKS_A_SECOND))
        layout = layout_of(source, "mpegts", self._first_at)
        if layout is None or layout.first is None or (source.size - layout.first) % layout.reach:
            raise UnusableIndex(DAMAGED)
        self._layout, self._unit, self._phase = layout, layout.reach, layout.first
        # Blu-ray puts four bytes before each unit.
        self._lead = 4 * (
            self._unit == 192 and set(source.read_at(layout.first + 4, 768)[::192]) == set(b"G")
        )
        # The place and the decoding time of each packet that starts in a block that was looked at.
        self._places, self._decoded_at = (
            np.array([self._first_at]),
            np.array([self._first_time - self._key_delay]),
        )
        self._blocks: set[int] = set()
        first, last = self._first_at // BLOCK_BYTES, (source.size - 1) // BLOCK_BYTES
        self._look_at([*np.linspace(first, last, _SURVEYED).astype(int).tolist(), max(first, last - 1)])
        self._search_for_jumps()
        self._last_time = self._decoded_at.item(-1)

    @cached_property
    def times(self) -> Indices:
        first, middle = self._first_time, (self._first_time + self._last_time) // 2
        table = self._listed(self._first_at, lambda pts, is_key: pts > middle or (is_key and pts > first))
        interval = table.pts.item(-1) - first
        if not table.flags[-1] & KEY or interval <= 0:
            raise UnusableIndex("it has one keyframe in its first half")
        interval *= 1 + (self._last_time - first) // interval // _MAX_POINTS
        return np.arange(first, max(first, self._last_time + self._key_delay) + 1, interval)

    def prepare(self, stretches: Sequence[tuple[int, int]]) -> None:
        starts = self._locate([point for point, _ in stretches])
        if not self._source.is_local:
            stops = np.interp([time for _, time in stretches], self._decoded_at, self._places).astype(
                np.int64
            )
            stops = np.maximum(stops, starts + self._key_size)
            self._source.will_read(list(zip(starts.tolist(), stops.tolist(), strict=True)))

    def packets_from(self, point: int, enough: Enough) -> PacketTable:
        return self._listed(self._locate([point]).item(), enough)

    def ending(self) -> PacketTable:
        length = BLOCK_BYTES
        while True:
            start = max(self._first_at, self._source.size - length // self._unit * self._unit)
            table = self._listed(start, lambda *_: False)
            if len(table) > REORDER_MARGIN or start == self._first_at:
                break
            length *= 2
        self._last_time = max(self._last_time, int(table.dts.max(initial=MISSING)))
        return table

    def close(self) -> None:
        self._demuxer.close()

    def _listed(self, start: int, enough: Enough) -> PacketTable:
        source, deadline = self._source, self._deadline
        table = self._demuxer.packets_from(enough, byte=start)
        if len(table) and table.pos.min() >= 0:
            # FFmpeg passes over most holes without a sign.
            holes = breaks(source, self._layout, table.pos.item(0), table.pos.item(-1), deadline)
            if any(itertools.chain(holes, lost_units(source, table, self._unit, self._pid, deadline))):
                raise UnusableIndex(DAMAGED)
        return with_ending(source, "mpegts", table, is_cut=False)

    def _locate(self, points: Sequence[int]) -> Indices:
        """For each point, the place of a packet at or shortly before it. All are sought together."""
        targets = self.times[points] - self._key_delay + self._frame // 2
        for turn in itertools.count():
            before = np.searchsorted(self._decoded_at, targets, "right").clip(1) - 1
            after = np.minimum(before + 1, len(self._places) - 1)
            low, high = self._places[before], self._places[after]
            guesses = np.interp(targets, self._decoded_at, self._places)
            if turn >= _INTERPOLATIONS and turn % 2:
                guesses = (low + high) / 2
            bounds = zip(*(it.astype(np.int64) // BLOCK_BYTES for it in (low, guesses, high)), strict=True)
            # A single block between two is read anyway.
            blocks = [self._unseen(*map(int, it)) for it in bounds if it[2] - it[0] > 2]
            if not self._look_at(block for block in blocks if block is not None):
                break
        return np.where(np.asarray(points) == 0, self._first_at, low)

    def _unseen(self, low: int, guess: int, high: int) -> int | None:
        """A block between two, at or near the guess. One within a large packet tells no time."""
        guess = min(max(guess, low + 1), high - 1)
        nearby = itertools.chain(range(guess, low, -1), range(guess + 1, high))
        return next((block for block in nearby if block not in self._blocks), None)

    def _search_for_jumps(self) -> None:
        """Halve the gaps whose time is least explained by their bytes, or is no whole number of frames."""
        sizes, ticks = np.diff(self._places), np.diff(self._decoded_at)
        is_gap = sizes > BLOCK_BYTES
        if not is_gap.any():
            return
        usual = np.sort((ticks / sizes)[is_gap])[np.count_nonzero(is_gap) // 2]
        # Only a clock that has been exact in all these blocks tells anything by missing a beat.
        steps = ticks[np.diff(self._places // BLOCK_BYTES) == 0]
        beat = steps.item(0) if len(steps) and steps.item(0) and not (steps % steps.item(0)).any() else 1
        for _ in range(self._source.size.bit_length()):
            sizes, ticks = np.diff(self._places), np.diff(self._decoded_at)
            spare = ticks - usual * sizes
            doubt = np.where((spare > 0) | (ticks < _LEAST_SHARE * usual * sizes), np.abs(spare), 0)
            doubt[ticks % beat > 0] = np.inf
            doubt[np.diff(self._places // BLOCK_BYTES) <= 1] = 0
            gaps = [at for at in np.argsort(-doubt)[:_SEARCHED].tolist() if doubt[at] > _JUMP / 2]
            bounds = ((self._places[at : at + 2] // BLOCK_BYTES).tolist() for at in gaps)
            blocks = [self._unseen(low, (low + high) // 2, high) for low, high in bounds]
            if not self._look_at(block for block in blocks if block is not None):
                return

    def _look_at(self, blocks: Iterable[int]) -> bool:
        """Note the times in these blocks, and tell whether any was new."""
        if not (new := sorted(set(blocks) - self._blocks)):
            return False
        self._source.will_read([(block * BLOCK_BYTES, (block + 1) * BLOCK_BYTES) for block in new])
        found = [(self._places, self._decoded_at), *map(self._packet_starts, new)]
        places, kept = np.unique(np.concatenate([places for places, _ in found]), return_index=True)
        times = np.concatenate([times for _, times in found])[kept]
        self._blocks.update(new)
        steps = np.diff(times)
        if (steps < 0).any():
            raise UnusableIndex(_JUMPS)
        for at in np.flatnonzero(steps > _JUMP).tolist():
            low, high = (places[at : at + 2] // BLOCK_BYTES).tolist()
            if self._blocks.issuperset(range(low + 1, high)):
                raise UnusableIndex(_JUMPS)
        self._places, self._decoded_at = places, times
        return True

    def _packet_starts(self, block: int) -> tuple[Indices, Indices]:
        """By sections 2.4.3.2 and 2.4.3.6 of ISO/IEC 13818-1, for the units that lie wholly in the block."""
        self._deadline.check()
        start = max(block * BLOCK_BYTES, self._first_at)
        start += (self._phase - start) % self._unit
        data = (
            self._source.read_at(start, max(0, (block + 1) * BLOCK_BYTES - start))
            if start < self._source.size
            else b""
        )
        units = np.frombuffer(data, np.uint8, len(data) // self._unit * self._unit).reshape(-1, self._unit)
        units = units[:, self._lead : self._lead + _UNIT]
        if (units[:, 0] != ord("G")).any():
            raise UnusableIndex(DAMAGED)
        numbers = np.flatnonzero((units[:, 1] & 0x40 > 0) & (units[:, 3] & 0x10 > 0))
        starts = units[numbers].astype(np.int64)
        payload_at = np.where(starts[:, 3] & 0x20, 5 + starts[:, 4], 4)
        headers = np.take_along_axis(starts, (payload_at[:, None] + np.arange(19)).clip(max=_UNIT - 1), 1)
        is_packet = (headers[:, :3] == (0, 0, 1)).all(axis=1) & (payload_at + 19 <= _UNIT)
        is_ours = (starts[:, 1] & 0x1F) << 8 | starts[:, 2] == self._pid
        if self._is_alone and (is_packet & ~is_ours & (headers[:, 3] >> 4 == 0xE)).any():
            raise UnusableIndex("it is joined from several recordings")
        is_timed = is_packet & is_ours & (headers[:, 7] & 0x80 > 0)
        # The decoding time follows the presentation time, unless they are the same.
        stamps = np.where(headers[:, 7:8] & 0x40, headers[:, 14:19], headers[:, 9:14])[is_timed]
        ticks = (stamps >> (1, 0, 1, 0, 1) & (7, 255, 127, 255, 127)) @ (1 << np.array((30, 22, 15, 7, 0)))
        # As in FFmpeg, a time that is over a minute before the first has wrapped.
        earliest = self._first_time - 60 * _TICKS_A_SECOND
        return start + numbers[is_timed] * self._unit, earliest + (ticks - earliest) % _WRAP
