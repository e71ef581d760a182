"""Streams with no times, such as MP3, ADTS, AC-3 and what a WAV file holds. Only their bytes tell."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from framewire.decode.container.demuxer import Demuxer, Packet
from framewire.sources.base import ByteSource

# FFmpeg makes up their times, and after a seek it goes by a bit rate that is often misstated.
FORMATS = (
    *("mp3", "aac", "loas", "ac3", "eac3", "dts", "amr", "gsm"),
    *("wav", "w64", "aiff", "au", "nistsphere", "sox", "ircam", "xwma"),
)
_FRAMED = ("mp3", "mp2", "aac", "ac3", "eac3")
_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX|LYRICSBEGIN|^TAG|TAG.{125}\Z", re.DOTALL)
_HEADER = re.compile(rb"(Info|Xing)\0\0\0\x0f(?P<frames>....)(?P<bytes>....).{104}(?P<lame>.{24})", re.DOTALL)
# Frames at one bit rate differ by a word of padding.
_PADDING_BYTES = 2
_LONGEST_MP3_FRAME = 1441
# By which an MP3 decoder delays its output.
_MP3_DELAY = 529
# Noise passes for a frame now and then, but not so often in a row.
_SOUND_IN_A_ROW = 4
_SEARCHED_BYTES = 1 << 16


def holds_tag(packet: Packet) -> bool:
    return bool(_TAG.search(bytes(packet)))


class Holes:
    """Measures a hole by its bytes, which is exact at a constant bit rate and an estimate otherwise."""

    def __init__(self, source: ByteSource, codec: str) -> None:
        self._source, self._codec = source, codec
        self._bytes = self._frames = self._dropped = 0
        self._expected_at: int | None = None
        self._latest = b"", 0
        self._tag = range(0)
        # Of the hole at hand: where it began, the frames counted since, and the sound ones in a row.
        self._start: int | None = None
        self._counted = self._sound = 0

    def frames_before(self, packet: Packet, *, is_last: bool) -> int | None:
        """How many more frames than packets lie before this one. None if it is a tag, or a few last bytes."""
        if self._codec not in _FRAMED or packet.pos is None:
            return 0
        if is_last and packet.size < _LONGEST_MP3_FRAME and memoryview(packet)[0] not in b"\xff\x0b":
            return None
        at, expected_at = self._find(packet, packet.pos), self._expected_at
        self._expected_at = at + packet.size
        is_sound = self._is_one_frame(packet)
        if self._start is None:
            if at in self._tag:
                return None
            if expected_at is None or (is_sound and (at <= expected_at or self._codec != "aac")):
                self._bytes, self._frames = self._bytes + packet.size, self._frames + 1
                return 0
            if expected_at in self._tag or self._finds_tag(expected_at, at + packet.size):
                return None if at in self._tag else 0
            self._start, self._counted, self._sound = expected_at, 0, 0
        missing = round((at - self._start) * self._frames / self._bytes) - self._counted
        self._sound = self._sound + 1 if is_sound else 0
        # At a variable rate, each sound frame after a hole would seem to move its end.
        missing *= self._sound < 2
        self._counted += missing + 1
        if self._sound == _SOUND_IN_A_ROW:
            self._start = None
        return missing

    def forget(self) -> None:
        """After a seek."""
        self._start = self._expected_at = None

    def _finds_tag(self, start: int, stop: int) -> bool:
        """Files are joined, and end, with their tags still on. A picture in one may pass for frames."""
        data = self._source.read_at(start, min(stop - start, 4096) + 32)
        if found := re.search(rb"ID3[\2-\4]\0.([\0-\x7f]{4})", data, re.DOTALL):
            size = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(found[1])))
        elif found := re.search(rb"APETAGEX....(....)", data, re.DOTALL):
            size = 32 + int.from_bytes(found[1], "little")
        else:
            return bool(_TAG.search(data))
        self._tag = range(start + found.start(), start + found.start() + size)
        return True

    def _is_one_frame(self, packet: Packet) -> bool:
        """FFmpeg's parsers hand on what lies between two frames together with one of them."""
        head, (before, size_before) = bytes(memoryview(packet)[:6]), self._latest
        self._latest = head, packet.size
        if self._codec == "aac" and self._start is not None:
            return head[:3] == before[:3]
        if self._codec == "aac":
            return packet.size == int.from_bytes(head[3:]) >> 5 & 0x1FFF or not head.startswith(b"\xff")
        if self._codec.startswith("mp"):
            return head >= b"\xff\xe0"
        # AC-3 may change its bit rate, and then this part of its header changes too.
        sized = slice(4, 5) if self._codec == "ac3" else slice(2, 4)
        return head[sized] != before[sized] or packet.size < 1.5 * size_before

    def _find(self, packet: Packet, stated: int) -> int:
        """The ADTS parser leaves bytes out without counting them."""
        at = stated + self._dropped
        if self._codec != "aac" or self._source.read_at(at, 8) == (head := bytes(memoryview(packet)[:8])):
            return at
        for offset in range(at, self._source.size, _SEARCHED_BYTES):
            if (found := self._source.read_at(offset, _SEARCHED_BYTES + 8).find(head)) >= 0:
                self._dropped = offset + found - stated
                return offset + found
        self._codec = ""
        return at


class ConstantRate(NamedTuple):
    """A stream whose packets all take `size` bytes and `samples` samples, from the byte `start` on.

    `stop` is the sample of those packets at which the encoder's padding begins. `slack` is how many bytes a
    packet may be out of step, since the pattern of padding starts anew where frames were joined.
    """

    start: int
    size: float
    samples: int
    stop: int | None = None
    slack: float = _PADDING_BYTES

    def seek(self, demuxer: Demuxer, stream: Any, number: int, checked: int) -> tuple[int, Iterator[Packet]]:
        """A packet's number, soon after `number`, and the packets from it on, if they are in step."""
        demuxer.seek(stream, byte=int(self.start + number * self.size))
        # A parser takes a packet or two to find its footing.
        packets = itertools.islice(demuxer.packets(stream), 2, None)
        first = list(itertools.islice(packets, checked))
        places = [packet.pos or 0 for packet in first]
        number = round((places[0] - self.start) / self.size) if places else 0
        if len(first) < checked or not self.holds(places, number):
            return 0, iter(())
        return number, itertools.chain(first, packets)

    def holds(self, places: Sequence[int], number: int) -> bool:
        """Whether these are the bytes at which the packets from `number` on begin."""
        offsets = [place - self.start - count * self.size for count, place in enumerate(places, number)]
        return abs(offsets[0]) <= self.slack and max(offsets) - min(offsets) <= _PADDING_BYTES


def constant_rate(
    source: ByteSource, codec: str, places: Sequence[int], samples: int, rate: int
) -> ConstantRate | None:
    """`places` are where the first packets begin. None if they, or the file's header, speak against it."""
    size = (places[-1] - places[0]) / max(1, len(places) - 1)
    if codec in _FRAMED:
        kilobit = 125 * samples / rate
        size = round(size / kilobit) * kilobit
    elif not (codec.startswith(("pcm_", "adpcm_")) and size.is_integer()):
        return None
    found = ConstantRate(places[0], size, samples)
    if size <= 0 or codec == "aac" or not found.holds(places, 0):
        return None
    if codec.endswith("ac3"):
        return found._replace(slack=size / 8)
    return _by_header(source, found) if codec == "mp3" else found


def is_cut_short(source: ByteSource, start: int) -> bool:
    """By the size in the header of an MP3 whose frames begin at `start`. Some count their tags in."""
    header = _HEADER.search(_before(source, start))
    return bool(header and int.from_bytes(header["bytes"]) > source.size + _LONGEST_MP3_FRAME)


def _before(source: ByteSource, start: int) -> bytes:
    """An MP3's first frame may be a header, which FFmpeg does not hand on."""
    return source.read_at(max(0, start - _LONGEST_MP3_FRAME), min(start, _LONGEST_MP3_FRAME))


def _by_header(source: ByteSource, stream: ConstantRate) -> ConstantRate | None:
    if not (header := _HEADER.search(before := _before(source, stream.start))):
        return None if re.search(rb"Xing|VBRI|Info\0\0\0", before) else stream
    frames, padding = int.from_bytes(header["frames"]), int.from_bytes(header["lame"][-2:]) & 0xFFF
    stop, slack = round(stream.start + frames * stream.size), int(stream.size / 8)
    # Only a tag may follow the frames.
    if abs(source.size - stop) > slack and b"TAG" not in source.read_at(stop - slack, 2 * slack + 8):
        return None
    is_stated = header["lame"].startswith((b"LAME", b"Lavf", b"Lavc"))
    samples = frames * stream.samples - max(0, padding - _MP3_DELAY)
    return stream._replace(stop=samples if is_stated else None, slack=slack)
