"""Leaving out the packets that no wanted frame depends on, without knowing those that are to come."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from framewire.decode.codec.headers import h264
from framewire.decode.codec.headers.nal import NalStream
from framewire.decode.codec.spans import sets_in
from framewire.decode.codec.track import INTRA_ONLY, Track
from framewire.decode.live.packets import MAX_HELD_BYTES, VideoPacket, cost_of

_HEVC_IDR = (19, 20)
_RECENT = 17


class _Held(NamedTuple):
    item: VideoPacket
    is_disposable: bool


class Skipper:
    """Packets before the next wanted frame are held while a keyframe is expected first, which voids them.

    Otherwise they are decoded as they come, so that the wanted frame need not wait for them. `sets` are the
    parameter sets in force, and `on_skip` is told the time of each packet that is left out.
    """

    def __init__(self, track: Track, on_skip: Callable[[float], None]) -> None:
        self.sets = dict(track.bitstream.header)
        self._track, self._on_skip = track, on_skip
        self._held: deque[_Held] = deque()
        self._held_bytes = 0
        # The ids of the sets that held packets change.
        self._changed: set[tuple[int, int]] = set()
        self._recent: deque[float] = deque(maxlen=_RECENT)
        self._key_at, self._key_interval = -math.inf, math.inf

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def offer(self, item: VideoPacket, tick: float, *, is_wanted: bool) -> Iterator[VideoPacket]:
        """What to decode now. The frame on screen at `tick` is the next that is wanted."""
        bitstream, content = self._track.bitstream, memoryview(item.packet)
        own = sets_in(bitstream, content)
        if item.packet.is_keyframe and self._is_closed(content):
            self._key_at, self._key_interval = item.seconds, item.seconds - self._key_at
            if item.seconds <= tick and self._changed <= own.keys():
                self.discard()
        changed = {key for key, unit in own.items() if self.sets.get(key) != unit}
        self.sets |= own
        self._changed |= changed
        self._recent.append(item.seconds)
        self._held.append(_Held(item, not changed and bitstream.is_disposable(content, self.sets)))
        self._held_bytes += cost_of(item)
        next_key = self._key_at + self._key_interval
        if is_wanted or self._held_bytes > MAX_HELD_BYTES:
            yield from self.release(tick)
        elif not item.seconds < next_key <= tick:
            yield from self.release(tick, is_urgent=False)

    def release(self, tick: float, *, is_urgent: bool = True) -> Iterator[VideoPacket]:
        """A frame that none refers to is left out once a later one is known to come before the tick."""
        on_screen = max((seconds for seconds in self._recent if seconds <= tick), default=-math.inf)
        while self._held:
            item, is_disposable = self._held[0]
            is_replaced = is_disposable and item.seconds < on_screen
            if is_disposable and not (is_replaced or is_urgent or len(self._held) > _RECENT):
                return
            self._held.popleft()
            self._held_bytes -= cost_of(item)
            if is_replaced:
                self._on_skip(item.seconds)
            else:
                yield item
        self._changed.clear()

    def discard(self) -> None:
        for item, _ in self._held:
            self._on_skip(item.seconds)
        self._held.clear()
        self._held_bytes = 0

    def _is_closed(self, key: memoryview) -> bool:
        """Whether nothing after this keyframe refers to anything before it."""
        bitstream, codec = self._track.bitstream, self._track.codec
        if not isinstance(bitstream, NalStream):
            return codec in (*INTRA_ONLY, "vp8", "vp9", "av1")
        first = bitstream.first_slice(key)
        return bool(first) and (first[0] >> 1 in _HEVC_IDR if codec == "hevc" else not h264.is_open(first))
