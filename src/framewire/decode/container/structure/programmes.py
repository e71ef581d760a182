"""Where the video of an MPEG-TS or MPEG-PS goes on under another id, or in another codec.

FFmpeg takes that for a new stream, which PyAV never shows. A video that runs beside ours is no such change.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from framewire.decode.container.structure.units import matches
from framewire.limits import Deadline
from framewire.sources.base import ByteSource

# How a keyframe starts in H.264, HEVC, MPEG-4 and MPEG-2. The number of the group tells the codec.
CODEC_STARTS = re.compile(
    rb"\0\0(?:(\0\x01[\x09\x27\x47\x67])|(\0\x01[\x40\x46]\x01)|"
    rb"(\x01\xb0|\x01\xb3.{3,4}\0\0\x01)|(\x01\xb3))",
    re.DOTALL,
)
_TS_PAYLOAD_START = rb"G[\x40-\x5f].[\x10-\x1f\x30-\x3f](?=.{184}G|.{188}G|.{200}G)"
_VIDEO_START = rb"\0\0\x01[\xe0-\xef]"
# FFmpeg learns of streams from less than this.
_PROBED_BYTES = 8 << 20
_INTERLEAVED_WITHIN = 16


class Programmes:
    def __init__(self, source: ByteSource, format: str, deadline: Deadline) -> None:
        self._source, self._is_ts, self._deadline = source, format == "mpegts", deadline

    def leading(self, best: int) -> int:
        """The id of a video that is over when the `best` one begins, or else that one's."""
        ids = (id for _, id in self._video_starts(0, min(self._source.size, _PROBED_BYTES)))
        before = list(itertools.takewhile(lambda id: id != best, ids))
        is_over = len(before) > 1 and before[0] not in itertools.islice(ids, _INTERLEAVED_WITHIN)
        return before[0] if is_over else best

    def changes(self, own: int, first_at: int, pauses: Iterable[tuple[int, int]]) -> Iterator[int]:
        """Where others take over from stream `own`, and give back. `pauses` run from packet to packet."""
        known = {own}
        for start, stop in pauses:
            for at, id in self._video_starts(start, stop):
                if id in known or any(id == earlier for _, earlier in self._video_starts(first_at, start)):
                    known.add(id)
                    continue
                yield self.opening(start, at)
                if stop < self._source.size:
                    yield self.opening(max(at for at, _ in self._video_starts(at, stop)), stop)
                first_at = stop
                break

    def other_codec(self, own: int, codec: int, stretches: Iterable[tuple[int, int]]) -> list[int]:
        """The first change from `codec`, which is a group of `CODEC_STARTS`, in one of these stretches."""
        for start, stop in stretches:
            starts = [
                at for at, id in self._video_starts(start, min(stop + 1, self._source.size)) if id == own
            ]
            for previous, at in itertools.pairwise(starts):
                data = self._source.read_at(at, 188)
                header = re.search(_VIDEO_START + rb"..[\x80-\xbf].(.)", data, re.DOTALL)
                found = header and CODEC_STARTS.match(data, header.end() + header[1][0])
                if found and found.lastindex != codec:
                    return [self.opening(previous, at)]
        return []

    def opening(self, previous: int, packet_at: int) -> int:
        """Where the tables or the pack begin that lead up to a packet, after the `previous` one."""
        pattern = rb"G\x40\0(?=.{185}G|.{189}G|.{201}G)" if self._is_ts else rb"\0\0\x01\xba"
        at = max(matches(self._source, pattern, previous + 1, packet_at, self._deadline), default=packet_at)
        # Blu-ray puts four bytes before each unit.
        return at - 4 * (self._is_ts and at > 4 and self._source.read_at(at, 385)[::192] == b"GGG")

    def _video_starts(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The place and the stream id of each packet of any video."""
        source, pattern = self._source, _TS_PAYLOAD_START if self._is_ts else _VIDEO_START
        for at in matches(source, pattern, start, stop, self._deadline):
            data = source.read_at(at, 188).ljust(6)
            if self._is_ts:
                if re.match(_VIDEO_START, data[5 + data[4] if data[3] & 0x20 else 4 :]):
                    yield at, int.from_bytes(data[1:3]) & 0x1FFF
            elif source.read_at(min(at + 6 + int.from_bytes(data[4:6]), source.size), 3) in (b"\0\0\1", b""):
                yield at, 0x100 + data[3]
