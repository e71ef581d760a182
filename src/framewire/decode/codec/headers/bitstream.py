"""What the first bytes of a packet tell, without decoding it."""

import re
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from framewire.media import Indices

Data = bytes | memoryview
# The units that a decoder keeps for later packets, by kind and id. Sorted, they are in an order that decodes.
ParameterSets = dict[tuple[int, int], bytes]

# How far into a packet its headers are looked for, and the longest of them.
HEAD_BYTES = 1 << 14
_MPEG2_PICTURE = re.compile(b"\0\0\1\0.(.)", re.DOTALL)
# A picture's header, its coding extension, and a slice.
_MPEG2_ONLY_PICTURE = re.compile(b"\0\0\1\0.{4,6}?(\0\0\1\xb5[\x80-\x8f].{4,7}?)?\0\0\1\1", re.DOTALL)
_MPEG2_SLICE = re.compile(b"\0\0\1[\1-\xaf]")
# A sequence header, its two extensions, and a picture's quantiser matrices.
_MPEG2_LASTING = re.compile(b"\0\0\1(?:\xb3|\xb5[\x10-\x3f]).*?(?=\0\0\1|\\Z)", re.DOTALL)
_MPEG4_PICTURE = re.compile(b"\0\0\1[\xb3\xb6]")


class Sliced(Protocol):
    """A packet's bytes, which may be read from the file only as they are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Data: ...


class Bitstream:
    """A codec whose packets are opaque: each may be needed by the next.

    `header` has the parameter sets that the container gives every new decoder.
    """

    def __init__(self, extradata: bytes = b"") -> None:
        self.header = self.sets_in(extradata)

    def is_disposable(self, data: Data, sets: ParameterSets) -> bool:
        """Whether no other frame refers to this packet's, while `sets` are in force."""
        return False

    def is_only_picture(self, data: memoryview) -> bool:
        """A quick test that a packet which is no keyframe brings no sets. False may also mean "unsure"."""
        return True

    def are_only_pictures(self, data: memoryview, starts: Indices, stops: Indices) -> NDArray[np.bool_]:
        """`is_only_picture` for each packet that lies in `data`."""
        packets = map(data.__getitem__, map(slice, starts.tolist(), stops.tolist()))
        return np.fromiter(map(self.is_only_picture, packets), np.bool_, len(starts))

    def sets_in(self, data: Sliced) -> ParameterSets:
        return {}

    def with_sets(self, sets: list[bytes], data: Data) -> bytes:
        """The packet, with these in front of its own units."""
        return b"".join((*sets, data))

    def headers_only(self, data: Data) -> bytes | None:
        """A keyframe cut down to what still makes the decoder give a frame that has all but the pixels."""
        return None


class Mpeg2Stream(Bitstream):
    def is_only_picture(self, data: memoryview) -> bool:
        return bool(_MPEG2_ONLY_PICTURE.match(data))

    def is_disposable(self, data: Data, sets: ParameterSets) -> bool:
        picture = _MPEG2_PICTURE.search(data)
        return bool(picture and picture[1][0] >> 3 & 7 == 3)

    def sets_in(self, data: Sliced) -> ParameterSets:
        sets: ParameterSets = {}
        head = data[:HEAD_BYTES]
        first_slice = _MPEG2_SLICE.search(head)
        for match in _MPEG2_LASTING.finditer(head, 0, first_slice.start() if first_slice else len(head)):
            if match[0][3] == 0xB3:
                # A sequence header resets the quantiser matrices that a picture has loaded.
                sets |= {(0, 0): match[0], (3, 0): b""}
            else:
                sets[match[0][4] >> 4, 0] = match[0]
        return sets


class Mpeg4Stream(Bitstream):
    def is_only_picture(self, data: memoryview) -> bool:
        return bytes(data[:4]) == b"\0\0\1\xb6"

    def is_disposable(self, data: Data, sets: ParameterSets) -> bool:
        return len(data) > 4 and data[:4] == b"\0\0\1\xb6" and data[4] >> 6 == 2

    def sets_in(self, data: Sliced) -> ParameterSets:
        head = data[:HEAD_BYTES]
        picture = _MPEG4_PICTURE.search(head)
        headers = bytes(head[: picture.start()] if picture else head)
        # With the layer's header goes the encoder's name, by which the decoder emulates known bugs.
        return {(0, 0): headers} if headers and re.search(b"\0\0\1[\x20-\x2f]", headers) else {}


class JpegStream(Bitstream):
    """A frame may leave out the tables that an earlier one gave."""

    def sets_in(self, data: Sliced) -> ParameterSets:
        sets: ParameterSets = {}
        head, at = bytes(data[:HEAD_BYTES]), 2
        while at + 5 < len(head) and head[at] == 0xFF and head[at + 1] != 0xDA:
            stop = at + 2 + int.from_bytes(head[at + 2 : at + 4])
            if head[at + 1] in (0xC4, 0xDB) and stop <= len(head):
                sets[head[at + 1], head[at + 4]] = head[at:stop]
            at = stop
        return sets

    def with_sets(self, sets: list[bytes], data: Data) -> bytes:
        return b"".join((data[:2], *sets, data[2:]))
