"""The sample at which each frame begins, the same whether reading began at the start or with a seek.

Timestamps are rounded, or jitter, so frames are placed by counting samples. A seek loses that count. But the
frames of most files lie on a lattice, with their length as its step, and the timestamps of a steady run of
frames tell which points those are. Such a run is placed there by every read, so all agree from it on.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import av

# So many frames make a run.
RUN = 16
# Recorders stamp packets with this much jitter. A larger step that lasts is a real gap or overlap.
_JITTER_SECONDS = 0.04
# A recorder that stalls for longer does not catch up.
_STALL_SECONDS = 0.5


@dataclass(slots=True)
class Block:
    """`samples` samples at `rate`, which are stamped `seconds` and are placed at the sample `position`.

    `frame` is None for audio that is lost or was not decoded, and has more samples where it ends in padding.
    `damage` says why this block is lost, or what was lost just before its frame. `gap` counts the samples
    between the block before and this one, and is negative where they overlap.
    """

    seconds: float
    samples: int
    rate: int
    frame: av.AudioFrame | None = None
    damage: str = ""
    position: int = 0
    gap: int = 0

    @property
    def start(self) -> float:
        return self.position / self.rate

    @property
    def end(self) -> float:
        return (self.position + self.samples) / self.rate


class Lattice(NamedTuple):
    """Frames at `rate` begin at `point` plus a multiple of `step`, and are stamped `bias` samples later."""

    rate: int
    point: int
    step: int
    bias: float


class Placer:
    """`tick` is the timestamps' unit in seconds. `unit` divides every frame's length, or is 0 if unknown."""

    def __init__(self, tick: float, unit: int) -> None:
        self._tick, self._unit = tick, unit
        self.lattice: Lattice | None = None
        # The lattice comes from the first frames or not at all, since a span has to read them too.
        self._tries = 3 * RUN
        # Among the first frames, in samples.
        self.longest = 0

    @property
    def is_settled(self) -> bool:
        return not self._tries

    def place(self, blocks: Iterable[Block], *, found_by: float | None = None) -> Iterator[Block]:
        """After a seek, they begin with the first steady run. None come unless that is `found_by` then."""
        position: int | None = None
        rate = 0
        for run, offsets, counted in _runs(blocks):
            block = run[0]
            if position is not None and block.rate != rate:
                position = round(position * block.rate / rate)
            rate = block.rate
            low, high = min(offsets) + counted, max(offsets) + counted
            is_steady = len(run) == RUN and high - low <= self._tick * rate + 1
            found = self._on_lattice((low + high) / 2, rate) if is_steady else None
            if position is None:
                if found_by is not None and block.seconds > found_by:
                    return
                if found_by is not None and found is None:
                    continue
                position = round(block.seconds * rate) if found is None else found
            if found is None:
                found = self._by_stamp(block, position, low, high)
            if self._tries:
                self._tries -= 1
                # Priming may have shortened the first frame.
                if is_steady and counted:
                    self._find_lattice(run, found, (low + high) / 2)
            block.position, block.gap = found, found - position
            position = found + block.samples
            yield block

    def _find_lattice(self, run: deque[Block], position: int, stamp: float) -> None:
        rate, step = run[0].rate, math.gcd(self._unit, *(block.samples for block in run))
        # Rounded timestamps cannot tell points apart that lie closer together.
        if step >= self._tick * rate * 4 / 3 or math.isclose(self._tick * rate, step):
            self.lattice = Lattice(rate, position, step, stamp - position)
        self._tries, self.longest = 0, max(block.samples for block in run)

    def _on_lattice(self, stamp: float, rate: int) -> int | None:
        if self.lattice is None or self.lattice.rate != rate:
            return None
        _, point, step, bias = self.lattice
        nearest = point + step * round((stamp - bias - point) / step)
        return nearest if abs(stamp - bias - nearest) <= min(self._tick * rate + 1, step / 4) else None

    def _by_stamp(self, block: Block, position: int, low: float, high: float) -> int:
        """`position`, unless the run's stamps, which put the block between `low` and `high`, all disagree."""
        rate = block.rate
        bias = self.lattice.bias if self.lattice and self.lattice.rate == rate else 0.0
        stamp, expected = block.seconds * rate, position + bias
        lasts = max(low - expected, expected - high) > _JITTER_SECONDS * rate
        follows_loss = block.damage and low - expected > block.samples / 2
        if not (lasts or follows_loss or abs(stamp - expected) > _STALL_SECONDS * rate):
            return position
        found = self._on_lattice(stamp, rate)
        return round(stamp - bias) if found is None else found


def _runs(blocks: Iterable[Block]) -> Iterator[tuple[deque[Block], Iterable[float], int]]:
    """Each block with those after it, how far their stamps are ahead of the count, and the count so far."""
    run: deque[Block] = deque()
    offsets: deque[float] = deque()
    taken = given = 0
    for block in itertools.chain(blocks, [None]):
        while run and (block is None or block.rate != run[0].rate or len(run) == RUN):
            yield run, offsets, given
            given += run.popleft().samples
            offsets.popleft()
        if block:
            run.append(block)
            offsets.append(block.seconds * block.rate - taken)
            taken += block.samples
