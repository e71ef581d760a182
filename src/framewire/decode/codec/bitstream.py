"""What the first bytes of a packet tell, without decoding it."""

import re
from collections.abc import Iterator

Data = bytes | memoryview
_SLICE_HEADER_BYTES = 128
_START_CODE = re.compile(b"\0\0\1")
_MPEG2_PICTURE = re.compile(b"\0\0\1\0.(.)", re.DOTALL)
# Sequence headers and quantiser matrices outlive the picture that carries them.
_MPEG2_LASTING = re.compile(b"\0\0\1(\xb3|\xb5[\x30-\x3f])")


def has_start_codes(data: Data) -> bool:
    return bytes(data[:4]) == b"\0\0\0\1"


class Bitstream:
    """A codec whose packets are opaque: each may be needed by the next."""

    def is_disposable(self, data: Data) -> bool:
        """Whether no other frame depends on this packet."""
        return False

    def has_parameters(self, data: Data) -> bool:
        """Whether the packet brings parameter sets, which later keyframes may rely on."""
        return False

    def headers_only(self, data: Data) -> bytes | None:
        """A keyframe cut down to what still makes the decoder give a frame that has all but the pixels."""
        return None


class _Mpeg2(Bitstream):
    def is_disposable(self, data: Data) -> bool:
        picture = _MPEG2_PICTURE.search(data)
        return bool(picture and picture[1][0] >> 3 & 7 == 3 and not _MPEG2_LASTING.search(data))


class _Mpeg4(Bitstream):
    def is_disposable(self, data: Data) -> bool:
        return len(data) > 4 and bytes(data[:4]) == b"\0\0\1\xb6" and data[4] >> 6 == 2


class NalStream(Bitstream):
    """H.264 or HEVC, whose units have either a length or a start code in front."""

    def __init__(self, length_size: int) -> None:
        self._length_size = length_size

    def units(self, data: Data) -> Iterator[int]:
        """Where each unit's header is. A packet whose lengths do not add up has none."""
        step, end = self._length_size, len(data)
        if not step or has_start_codes(data):
            return (match.end() for match in _START_CODE.finditer(data) if match.end() + 2 < end)
        starts, at = [], 0
        while at + step < end:
            if at + step + 2 < end:
                starts.append(at + step)
            at += step + int.from_bytes(data[at : at + step])
        return iter(starts if at == end else ())


class _H264(NalStream):
    def is_disposable(self, data: Data) -> bool:
        # A non-IDR slice with nal_ref_idc of 0.
        return self._first_significant(data) == 1

    def has_parameters(self, data: Data) -> bool:
        return self._first_significant(data) & 0x1F in (7, 8)

    def headers_only(self, data: Data) -> bytes | None:
        at = next((at for at in self.units(data) if data[at] & 0x1F in (1, 5)), None)
        step = 0 if has_start_codes(data) else self._length_size
        if at is None or (step and int.from_bytes(data[at - step : at]) <= _SLICE_HEADER_BYTES):
            return None
        length = _SLICE_HEADER_BYTES.to_bytes(step) if step else b""
        return b"".join((data[: at - step], length, data[at : at + _SLICE_HEADER_BYTES]))

    def _first_significant(self, data: Data) -> int:
        """The header of the first unit that is not a delimiter, SEI or filler."""
        return next((data[at] for at in self.units(data) if data[at] & 0x1F not in (6, 9, 12)), 0)


class _Hevc(NalStream):
    def __init__(self, length_size: int, headers: Data) -> None:
        super().__init__(length_size)
        # With no sequence parameter set at hand, only the highest layer that there can be is safe to drop.
        sps = re.search(b"\x42\x01(.)", headers, re.DOTALL)
        self._top_layer = sps[1][0] >> 1 & 7 if sps else 6

    def is_disposable(self, data: Data) -> bool:
        # "Non-reference" in HEVC means only within the picture's own temporal layer.
        kind, layer = self._first_significant(data)
        return kind in (0, 2, 4, 6, 8) and layer >= self._top_layer

    def has_parameters(self, data: Data) -> bool:
        return self._first_significant(data)[0] in (32, 33, 34)

    def _first_significant(self, data: Data) -> tuple[int, int]:
        for at in self.units(data):
            if data[at] >> 1 not in (35, 38, 39):
                return data[at] >> 1, (data[at + 1] & 7) - 1
        return -1, 0


def bitstream_of(codec: str, extradata: bytes) -> Bitstream:
    in_record = extradata[:1] == b"\1"
    if codec == "h264":
        return _H264((extradata[4] & 3) + 1 if in_record and len(extradata) > 6 else 0)
    if codec == "hevc":
        in_record = in_record and len(extradata) > 22
        return _Hevc((extradata[21] & 3) + 1 if in_record else 0, extradata[22 * in_record :])
    if codec in ("mpeg1video", "mpeg2video"):
        return _Mpeg2()
    return _Mpeg4() if codec == "mpeg4" else Bitstream()
