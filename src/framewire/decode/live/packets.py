"""What the reading thread hands to the decoding one."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

from av.video.codeccontext import VideoCodecContext

from framewire._core.cancellation import Cancellation
from framewire.decode.codec.track import Track
from framewire.decode.container.demuxer import Packet

# Some seconds of any stream, so that a segment fits. Each packet also costs its Python objects.
MAX_HELD_BYTES, _PACKET_BYTES, _DEMUXER_BYTES = 16 << 20, 1 << 12, 1 << 17


@dataclass(frozen=True, kw_only=True)
class Opening:
    """The video packets that follow are for `decoder`. Unless `is_timed`, only their order has times."""

    track: Track
    decoder: VideoCodecContext
    container: str
    video_streams: tuple[int, ...]
    has_audio: bool
    is_timed: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class VideoPacket:
    """`seconds`, `step`, `due` and `played` are the clock's. `gap` says why time is missing before it."""

    packet: Packet
    seconds: float
    step: float
    due: float
    played: float
    offset: float
    gap: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class AudioPacket:
    packet: Packet
    seconds: float | None
    decoder: Any


@dataclass(frozen=True)
class Ending:
    error: BaseException | None = None


class NextPart:
    """Stands in the queue for the memory of a fragment's demuxer, which its packets keep."""


Received = Opening | VideoPacket | AudioPacket | NextPart | Ending


def cost_of(item: Received) -> int:
    return _PACKET_BYTES + item.packet.size if isinstance(item, VideoPacket | AudioPacket) else _DEMUXER_BYTES


class PacketQueue:
    """A full one holds the source back. `keyframes` counts those that wait."""

    def __init__(self, closed: Cancellation) -> None:
        self.keyframes = self._bytes = 0
        self._items: deque[Received] = deque()
        self._changed, self._closed = threading.Condition(), closed
        closed.on_cancel(self._wake)

    def put(self, item: Received) -> None:
        with self._changed:
            if self._bytes >= MAX_HELD_BYTES:
                # Waking for each packet would cost a fast source more than reading it.
                self._changed.wait_for(lambda: self._bytes < MAX_HELD_BYTES * 0.9 or self._closed.cancelled)
            self._items.append(item)
            self._count(item, 1)

    def get(self, seconds: float | None) -> Received | None:
        """None if nothing came in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._closed.cancelled, seconds)
            if self._closed.cancelled:
                self._items.clear()
                return Ending()
            if not self._items:
                return None
            self._count(item := self._items.popleft(), -1)
            return item

    def _count(self, item: Received, sign: int) -> None:
        self._bytes += sign * cost_of(item)
        self.keyframes += sign * (isinstance(item, VideoPacket) and item.packet.is_keyframe)
        if self._bytes < MAX_HELD_BYTES * 0.9 or len(self._items) == 1:
            self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
