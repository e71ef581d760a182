"""Planning: which stretches of packets give the wanted frames, and how many threads each one gets."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from framewire.decode.container.packet_table import SPLICE
from framewire.decode.index.frame_index import FrameIndex
from framewire.media import Indices

# A frame of this many pixels costs as much to reconstruct as one byte does to parse.
_PIXELS_PER_BYTE = 100


@dataclass(frozen=True)
class PacketSpan:
    """Packets from a keyframe to `last`, for the sake of the `wanted` packets."""

    first: int
    last: int
    wanted: frozenset[int]

    @property
    def count(self) -> int:
        return self.last - self.first + 1


def plan_spans(
    index: FrameIndex, frames: Indices, *, look_ahead: bool, join: bool = False
) -> list[PacketSpan]:
    """One span for each keyframe that `frames` need, in file order. `join` makes one of those that touch."""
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
    spans = []
    for group, first, last in zip(
        np.split(packets, starts[1:]), keys[starts].tolist(), lasts.tolist(), strict=True
    ):
        if look_ahead and last + 1 < len(index.table) and index.key_of[last + 1] != last + 1:
            last += 1
        spans.append(PacketSpan(first, last, frozenset(group.tolist())))
    return spans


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
        planned.append((span, max(1, min(share, cores, span.count))))
        heapq.heappush(busy_until, now + cost)
        unstarted -= cost
    return planned
