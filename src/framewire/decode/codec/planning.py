"""Planning: which stretches of packets give the wanted frames, and how many threads each one gets."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from framewire.decode.container.packet_table import SPLICE
from framewire.decode.index.frame_index import FrameIndex
from framewire.media import Indices

# A frame of this many pixels costs as much to reconstruct as one byte does to parse.
_PIXELS_PER_BYTE = 100
# Decoding so many packets again costs clearly more than keeping a decoder ready to go on.
_COSTLY_RESTART = 16
# In a shorter span, frame threads only wait for each other.
_MIN_THREADED = 4


class PacketSpan(NamedTuple):
    """Packets from a keyframe to `last`, for the sake of the `wanted` packets.

    If it `goes_on`, the next read is expected to want the frames that follow.
    """

    first: int
    last: int
    wanted: frozenset[int]
    goes_on: bool = False

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.last - self.first + 1


def plan_spans(
    index: FrameIndex, frames: Indices, *, look_ahead: bool, join: bool = False
) -> list[PacketSpan]:
    """One span for each keyframe that `frames` need, in file order. `join` makes one of those that touch."""
    if len(frames) == 1:
        return [plan_one(index, frames.item(), look_ahead)]
    packets = index.packet_of[frames]
    packets = packets[np.lexsort((packets, index.key_of[packets]))]
    keys = index.key_of[packets]
    starts = np.flatnonzero(np.diff(keys, prepend=-2))
    lasts = np.maximum.reduceat(packets, starts)
    if join:
        apart = np.append(True, keys[starts[1:]] > lasts[:-1] + 1)
        apart |= index.table.flags[keys[starts]] & SPLICE > 0
        starts = starts[apart]
        lasts = np.maximum.reduceat(packets, starts)
    groups = zip(keys[starts].tolist(), lasts.tolist(), np.split(packets, starts[1:]), strict=True)
    return [_span(index, first, last, group.tolist(), look_ahead) for first, last, group in groups]


def plan_one(index: FrameIndex, frame: int, look_ahead: bool) -> PacketSpan:
    """Without arrays, which would cost a tenth as much as a small frame's decoding."""
    packet = index.packet_of.item(frame)
    return _span(index, index.key_of.item(packet), packet, [packet], look_ahead)


def _span(index: FrameIndex, first: int, last: int, wanted: list[int], look_ahead: bool) -> PacketSpan:
    if look_ahead and last + 1 < len(index.key_of) and index.key_of.item(last + 1) != last + 1:
        # A damaged packet tells nothing, and would fail the very frame that stands in for it.
        last += last + 1 not in index.broken
    return PacketSpan(first, last, frozenset(wanted))


def most_threads(span: PacketSpan, cores: int) -> int:
    return 1 if span.count < _MIN_THREADED else min(cores, span.count)


def schedule(
    spans: list[PacketSpan], index: FrameIndex, frame_pixels: int, cores: int
) -> list[tuple[PacketSpan, int]]:
    """The spans, longest first, each with the number of cores that it should spread over.

    One decoder to a core wastes least. A span gets FFmpeg's frame threads only where it would otherwise still
    be going when the other cores have nothing left.
    """
    per_frame = frame_pixels / _PIXELS_PER_BYTE
    costs = [
        float(index.table.size[span.first : span.last + 1].sum()) + span.count * per_frame for span in spans
    ]
    unstarted, busy_until, planned = sum(costs), [0.0] * cores, []
    for cost, span in sorted(zip(costs, spans, strict=True), key=lambda pair: -pair[0]):
        now = heapq.heappop(busy_until)
        left = unstarted + sum(until - now for until in busy_until)
        share = math.ceil(cores * cost / left - 0.1)
        planned.append((span, max(1, min(share, most_threads(span, cores)))))
        heapq.heappush(busy_until, now + cost)
        unstarted -= cost
    return planned


class ReadPattern:
    """Tells from an open video's earlier reads whether the next will follow on from this one.

    A decoder that is to go on cannot be drained or pruned, which costs a read a few more frames. `streak` is
    the number of frames that were read since the latest jump.
    """

    def __init__(self, pruning_gain: int) -> None:
        self.streak, self._pruning_gain = 0, pruning_gain
        self._last: int | None = None
        self._in_a_row = 0

    def in_a_row_before(self, frame: int) -> int:
        """How many frames were read with none left out, if `frame` is the next."""
        return self._in_a_row if self._last == frame - 1 else 0

    def is_lone_jump(self, frame: int, near: int) -> bool:
        """Whether the latest read was a jump, and this frame is not within `near` after it."""
        return not (self.streak or self._last is None or 0 <= frame - self._last <= near)

    def note_lone_jump(self, frame: int) -> None:
        self._last, self._in_a_row = frame, 1

    def forget(self) -> None:
        self.streak, self._last, self._in_a_row = 0, None, 0

    def goes_on(self, first: int, last: int, count: int, spans: Sequence[PacketSpan]) -> bool:
        """Note a read of `count` frames, from `first` to `last`."""
        is_consecutive = last - first == count - 1
        self._in_a_row = (self.in_a_row_before(first) + count) * is_consecutive
        before, self._last, gain = self._last, last, self._pruning_gain
        if before is None:
            return is_consecutive and gain == 1 and spans[-1].count >= _COSTLY_RESTART
        if first >= before and (first - before <= 1 or (first - before) * gain <= spans[0].count):
            self.streak += count
            return True
        # A jump, which is likely to be followed as the one before it was.
        was_followed, self.streak = self.streak > 0, 0
        return was_followed
