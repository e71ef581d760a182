"""Checking what a decoder gives against what the index promised.

A frame is handed on only when every packet before it has given its frame, in the promised order. Anything
else is a `SeekFailure`.
"""

from collections import deque
from collections.abc import Iterator

import av
from av.video.frame import PictureType

from framewire.decode.container.packet_table import CUT
from framewire.decode.index.frame_index import FrameIndex

INTRA = (PictureType.I, PictureType.SI, PictureType.NONE)


class SeekFailure(Exception):
    """`packet` is the one that the decoder objected to, or None if it gave the wrong frames in silence."""

    def __init__(self, reason: str, packet: int | None = None) -> None:
        self.reason, self.packet = reason, packet


class OutputChecker:
    """For one decoder, from the keyframe `first` on. It holds each wanted frame until that is beyond doubt.

    With `look_ahead`, a frame also waits for the packet after its own.
    """

    def __init__(self, index: FrameIndex, first: int, *, look_ahead: bool, checks_corrupt: bool) -> None:
        self._index, self._first = index, first
        self._look_ahead, self._checks_corrupt = look_ahead, checks_corrupt
        self._wanted: set[int] = set()
        self._keep_from = 0
        # The frames that have not come out yet, by packet.
        self._awaited: dict[int, int] = {}
        self._held: deque[tuple[int, int, av.VideoFrame]] = deque()
        self._latest: tuple[int, int, av.VideoFrame] | None = None
        self._last_sent = -1

    @property
    def is_waiting(self) -> bool:
        return bool(self._awaited)

    @property
    def is_done(self) -> bool:
        return not self._wanted

    def want(self, packets: frozenset[int], keep_from: int) -> None:
        """Frames from `keep_from` on are held for a later read."""
        self._wanted, self._keep_from = set(packets), keep_from
        if self._latest and self._latest[0] in packets:
            self._held.appendleft(self._latest)
        if self._held and any(
            packet not in packets and number < keep_from for packet, number, _ in self._held
        ):
            self._held = deque(it for it in self._held if it[0] in packets or it[1] >= keep_from)

    def has(self, packet: int) -> bool:
        """Whether the frame of a packet that was passed is still to be had."""
        return (
            packet in self._awaited
            or any(it[0] == packet for it in self._held)
            or (self._latest is not None and self._latest[0] == packet)
        )

    def is_orphan(self, packet: int) -> bool:
        """Whether the packet needs a GOP before the first, so that it may fail without being damaged."""
        return bool(self._index.key_of.item(packet) < self._first)

    def sent(self, packet: int, number: int) -> None:
        self._last_sent = packet
        if number >= 0 and not self.is_orphan(packet):
            self._awaited[packet] = number

    def received(self, frame: av.VideoFrame, last_fed: int) -> None:
        packet = frame.pts
        if packet is None or not self._first <= packet <= last_fed:
            raise SeekFailure("its frames do not match its packets")
        number = self._awaited.get(packet)
        if number is None and self.is_orphan(packet):
            return
        if frame.is_corrupt and self._checks_corrupt and not self._index.table.flags[packet] & CUT:
            raise SeekFailure("a frame is corrupt", packet)
        if packet == self._first and frame.pict_type not in INTRA:
            raise SeekFailure("a frame that is marked as a keyframe is not one")
        if number is None and self._index.frame_of[packet] < 0:
            return
        if number is None or number != min(self._awaited.values()):
            raise SeekFailure("its frames do not come in the order of their times")
        del self._awaited[packet]
        if packet in self._wanted or number >= self._keep_from:
            self._held.append((packet, number, frame))

    def release(self, *, at_end: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        """The wanted frames that are beyond doubt, with their numbers."""
        if at_end and self._awaited:
            first = next(iter(self._awaited))
            raise SeekFailure(
                "some packets hold no frame", first if self._index.table.flags[first] & CUT else None
            )
        held, doubtful = self._held, next(iter(self._awaited), self._last_sent + 1)
        while held and held[0][0] in self._wanted and (at_end or held[0][0] + self._look_ahead < doubtful):
            self._latest = packet, number, frame = held.popleft()
            self._wanted.remove(packet)
            yield number, frame
