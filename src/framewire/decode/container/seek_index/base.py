"""What reading needs from a container's seek index."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from av.video.stream import VideoStream

from framewire.decode.container.demuxer import SMALL_BUFFER, Demuxer, Packet
from framewire.decode.container.listing.scan import scan
from framewire.decode.container.packet_reader import StretchReader
from framewire.decode.container.packet_table import PacketTable
from framewire.limits import Deadline
from framewire.media import Indices
from framewire.sources.base import ByteSource

# Is told the time of each packet that is shown, and whether it is a keyframe. True ends the listing.
Enough = Callable[[int, bool], bool]
DAMAGED = "it is damaged or cut short"
MISLEADS = "its seek index does not match its packets"
# An index may count time from another origin than the packets do, or by decoding times.
MAX_ERROR_SECONDS = 1.0


class UnusableIndex(Exception):
    """The file has to be scanned. The message completes "because"."""


class SeekIndex(ABC):
    """Points at which listing can begin. All times are in the stream's ticks."""

    # Whether the points are only where keyframes are expected.
    is_guessed = False
    # Of the source, where the true size would be costly to learn.
    guessed_size = 0

    @property
    @abstractmethod
    def times(self) -> Indices:
        """Of the points, ascending. The first is the stream's first keyframe."""

    @abstractmethod
    def prepare(self, stretches: Sequence[tuple[int, int]]) -> None:
        """Announce listings, each from a point up to a time, so that a remote file is fetched for all."""

    @abstractmethod
    def packets_from(self, point: int, enough: Enough) -> PacketTable:
        """The first may be no keyframe. The table is `complete` if it reaches the end of the stream."""

    def placed(self, head: PacketTable) -> PacketTable:
        """The listing of the start, with its places as this index counts them."""
        return head

    def reader(self, table: PacketTable) -> StretchReader | None:
        """None where places are the source's own."""
        return None

    def ending(self) -> PacketTable:
        """The stream's last packets, with the frame that is shown last."""
        return self.packets_from(len(self.times) - 1, lambda *_: False)

    def close(self) -> None:  # noqa: B027
        """Release what is held open. The index can still be used."""


def check_coverage(places: Indices, size: int) -> None:
    """The last point is listed up to the end, which must not come to reading the file twice."""
    if len(places) < 2 or 2 * places[-1] < size:
        raise UnusableIndex("its seek index has no keyframe in the second half of the file")


class SeekingDemuxer:
    """A demuxer that is opened when it is needed, and lists packets from wherever it is sent."""

    def __init__(self, source: ByteSource, stream: int, deadline: Deadline) -> None:
        self._source, self._stream, self._deadline = source, stream, deadline
        self._demuxer: Demuxer | None = None

    def seek(self, *, ticks: int = 0, byte: int | None = None) -> tuple[Demuxer, VideoStream]:
        demuxer = self._demuxer = self._demuxer or Demuxer(self._source, self._deadline, SMALL_BUFFER)
        stream = demuxer.choose_video(self._stream)
        if not demuxer.seek(stream, ticks=ticks, byte=byte):
            raise UnusableIndex(MISLEADS)
        return demuxer, stream

    def packets_from(self, enough: Enough, *, ticks: int = 0, byte: int | None = None) -> PacketTable:
        def stops_at(packet: Packet) -> bool:
            if packet.pts is None:
                raise UnusableIndex("some of its frames have no time")
            return enough(packet.pts, packet.is_keyframe)

        found = scan(self._source, *self.seek(ticks=ticks, byte=byte), stops_at, None, is_midway=True)
        if found.joins or found.recoded:
            raise UnusableIndex("it is joined from several recordings")
        if found.errors:
            raise UnusableIndex(DAMAGED)
        return found.table

    def close(self) -> None:
        demuxer, self._demuxer = self._demuxer, None
        if demuxer:
            demuxer.close()
