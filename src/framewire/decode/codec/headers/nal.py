"""The units that H.264 and HEVC packets are made of."""

import re
import struct
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from framewire.decode.codec.headers.bitstream import HEAD_BYTES, Bitstream, Data, ParameterSets, Sliced
from framewire.decode.codec.headers.common import BitReader, Unsupported
from framewire.decode.container.boxes import Read
from framewire.media import Indices

_X264_VERSION = re.compile(rb".{16}x264 - core \d{1,4}", re.DOTALL)
_START_CODE = re.compile(b"\0\0\1")
_SLICE_HEADER_BYTES = 128
# x264 names its version within so many bytes of a unit.
_VERSION_BYTES = 64
_HEAD = np.dtype([("length", ">u4"), ("kind", "u1"), ("rest", f"V{_VERSION_BYTES - 1}")])
_MAX_SIFTED_UNITS = 128
_length_and_kind = struct.Struct(">IB").unpack_from


def has_start_codes(data: Sliced) -> bool:
    return data[:4] == b"\0\0\0\1"


class NalStream(Bitstream):
    """H.264 or HEVC, whose units have either a length or a start code in front."""

    # By a unit's first byte.
    _slices: frozenset[int]
    _lasting: frozenset[int]
    # The first byte of the first unit that is not a delimiter.
    _first_unit: re.Pattern[bytes]

    def __init__(self, extradata: bytes) -> None:
        self._length_size, units = self._read_record(extradata) if extradata[:1] == b"\1" else (0, [])
        self.header = self.sets_in(b"".join(b"\0\0\0\1" + unit for unit in units) or extradata)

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

    def is_only_picture(self, data: memoryview) -> bool:
        if self._length_size == 4 and (size := len(data) - 4) > 0:
            length, kind = _length_and_kind(data)
            if length == size:
                return kind in self._slices
        start = self._first_unit.match(data)
        return bool(start and start[1][0] in self._slices)

    def are_only_pictures(self, data: memoryview, starts: Indices, stops: Indices) -> NDArray[np.bool_]:
        if self._length_size != 4:
            return super().are_only_pictures(data, starts, stops)
        heads = np.frombuffer(data, np.uint8).take(starts[:, None] + np.arange(5), mode="clip")
        lengths = heads[:, :4].copy().view(">u4")[:, 0]
        is_one_slice: NDArray[np.bool_] = (lengths == stops - starts - 4) & _members(self._slices)[
            heads[:, 4]
        ]
        return is_one_slice

    def sets_in(self, data: Sliced) -> ParameterSets:
        sets: ParameterSets = {}
        for unit in self._find(data, self._lasting):
            try:
                sets |= self._as_set(unit.rstrip(b"\0"))
            except Unsupported:
                continue
        return sets

    def first_slice(self, data: Sliced) -> bytes:
        """The start of the packet's first slice, if it has one."""
        return next(self._find(data, self._slices, _SLICE_HEADER_BYTES), b"")

    def sift(
        self, read: Read, starts: Indices, sizes: Indices
    ) -> tuple[NDArray[np.bool_], NDArray[np.uint8]]:
        """Which of these packets of a file may bring sets, and the first byte of each one's first slice.

        This follows all packets at once, a unit at a time. Any that is at all odd may bring sets.
        """
        may_bring, first_slices = np.zeros(len(starts), np.bool_), np.zeros(len(starts), np.uint8)
        left, at, stops = np.arange(len(starts)), starts, starts + sizes
        for _ in range(_MAX_SIFTED_UNITS if self._length_size == 4 else 0):
            heads = np.array([read(start, _HEAD.itemsize) for start in at.tolist()], f"S{_HEAD.itemsize}")
            units = heads.view(_HEAD)
            lengths, kinds = units["length"], units["kind"]
            at = at + 4 + lengths
            # A length of 1 is a start code.
            tells = (lengths < 2) | (at > stops)
            for row in _members(self._lasting)[kinds].nonzero()[0].tolist():
                tells[row] |= self._may_be_set(heads[row][4:])
            may_bring[left] = tells
            is_first = _members(self._slices)[kinds] & (first_slices[left] == 0)
            # Marked, since an HEVC slice may begin with a zero.
            first_slices[left[is_first]] = kinds[is_first] | 0x80
            goes_on = ~tells & (at < stops)
            left, at, stops = left[goes_on], at[goes_on], stops[goes_on]
            if not len(left):
                break
        may_bring[left] = True
        return may_bring, first_slices & np.uint8(0x7F)

    def with_sets(self, sets: list[bytes], data: Data) -> bytes:
        step = 0 if has_start_codes(data) else self._length_size
        if not step:
            return b"".join((*(b"\0\0\0\1" + unit for unit in sets), data))
        return b"".join((*(len(it).to_bytes(step) + it for it in sets if len(it) < 256**step), data))

    def headers_only(self, data: Data) -> bytes | None:
        at = next((at for at in self.units(data) if data[at] in self._slices), None)
        step = 0 if has_start_codes(data) else self._length_size
        if at is None or (step and int.from_bytes(data[at - step : at]) <= _SLICE_HEADER_BYTES):
            return None
        length = _SLICE_HEADER_BYTES.to_bytes(step) if step else b""
        return b"".join((data[: at - step], length, data[at : at + _SLICE_HEADER_BYTES]))

    def _find(self, data: Sliced, kinds: frozenset[int], length: int = HEAD_BYTES) -> Iterator[bytes]:
        """So many bytes of each unit of these kinds. Start codes are sought only up to the first slice."""
        step, at, end = self._length_size, 0, len(data)
        head = data[: step + 4]
        if not step or has_start_codes(head):
            head = data[:HEAD_BYTES]
            for match in _START_CODE.finditer(head, 0, len(head) - 2):
                at = match.end()
                if head[at] in kinds:
                    yield bytes(head[at : at + length]).partition(b"\0\0\1")[0]
                if head[at] in self._slices:
                    return
            return
        while len(head) > step and (size := int.from_bytes(head[:step])):
            at += step + size
            if head[step] in kinds and at <= end:
                yield bytes(data[at - size : at - size + min(size, length)])
            head = data[at : at + step + 1] if at < end else b""

    def _read_record(self, record: bytes) -> tuple[int, list[bytes]]:
        """The size of the lengths, and the units, of an MP4's decoder configuration."""
        raise NotImplementedError

    def _as_set(self, unit: bytes) -> ParameterSets:
        raise NotImplementedError

    def _may_be_set(self, start: bytes) -> bool:
        """Given the start of a unit of a lasting kind."""
        return True


class H264Stream(NalStream):
    _slices = frozenset(byte for byte in range(128) if byte & 0x1F in (1, 5))
    _first_unit = re.compile(b"\0\0\0\1(?:\x09.\0\0\0?\1)?(.)", re.DOTALL)
    _lasting = frozenset(byte for byte in range(128) if byte & 0x1F in (6, 7, 8))

    def is_disposable(self, data: Data, sets: ParameterSets) -> bool:
        # The first unit that is not a delimiter, SEI or filler is a non-IDR slice with nal_ref_idc of 0.
        return next((data[at] for at in self.units(data) if data[at] & 0x1F not in (6, 9, 12)), 0) == 1

    def _read_record(self, record: bytes) -> tuple[int, list[bytes]]:
        if len(record) < 7:
            return 0, []
        sequences, at = _sized_units(record, 6, record[5] & 0x1F)
        pictures, _ = _sized_units(record, at + 1, int.from_bytes(record[at : at + 1]))
        return (record[4] & 3) + 1, sequences + pictures

    def _may_be_set(self, start: bytes) -> bool:
        return start[0] & 0x1F != 6 or b"x264" in start

    def _as_set(self, unit: bytes) -> ParameterSets:
        if unit[0] & 0x1F != 6:
            return {_h264_set_id(unit[:16]): unit}
        # Only x264's first packet names its version, and the decoder emulates the bugs of old ones.
        version = _X264_VERSION.search(unit, 0, _VERSION_BYTES) if b"x264" in unit else None
        return {(9, 0): b"\6\5%c%b\x80" % (len(version[0]), version[0])} if version else {}


class HevcStream(NalStream):
    _slices = frozenset(range(0, 64, 2))
    _first_unit = re.compile(b"\0\0\0\1(?:\x46..\0\0\0?\1)?(.)", re.DOTALL)
    _lasting = frozenset((64, 66, 68))

    def is_disposable(self, data: Data, sets: ParameterSets) -> bool:
        at = next((at for at in self.units(data) if data[at] >> 1 not in (35, 38, 39)), None)
        if at is None or data[at] >> 1 not in (0, 2, 4, 6, 8):
            return False
        # "Non-reference" holds only within the picture's own temporal layer, so only the top one can go.
        top = max((unit[2] >> 1 & 7 for (kind, _), unit in sets.items() if kind == 33), default=6)
        return (data[at + 1] & 7) - 1 >= top

    def _read_record(self, record: bytes) -> tuple[int, list[bytes]]:
        if len(record) < 23:
            return 0, []
        units, at = [], 23
        for _ in range(record[22]):
            more, at = _sized_units(record, at + 3, int.from_bytes(record[at + 1 : at + 3]))
            units += more
        return (record[21] & 3) + 1, units

    def _as_set(self, unit: bytes) -> ParameterSets:
        is_base_layer = len(unit) > 2 and not unit[1] >> 3
        return {_hevc_set_id(unit[:160]): unit} if is_base_layer else {}


def payload(unit: Data, header_bytes: int) -> BitReader:
    return BitReader(bytes(unit[header_bytes:]).replace(b"\0\0\3", b"\0\0"))


def skip_hevc_profile(bits: BitReader) -> int:
    """Read a sequence parameter set up to its id. Returns the number of upper temporal layers."""
    bits.take(4)
    upper_layers = bits.take(3)
    bits.take(1 + 96)
    layer_bits = sum(88 * bits.take() + 8 * bits.take() for _ in range(upper_layers))
    bits.take(layer_bits + (2 * (8 - upper_layers) if upper_layers else 0))
    return upper_layers


@cache
def _members(kinds: frozenset[int]) -> NDArray[np.bool_]:
    return np.array([byte in kinds for byte in range(256)])


@lru_cache(64)
def _h264_set_id(start: bytes) -> tuple[int, int]:
    kind, bits = start[0] & 0x1F, payload(start, 1)
    bits.take(24 * (kind == 7))
    return kind, bits.golomb(255)


@lru_cache(64)
def _hevc_set_id(start: bytes) -> tuple[int, int]:
    kind, bits = start[0] >> 1, payload(start, 2)
    if kind == 33:
        skip_hevc_profile(bits)
    return kind, bits.take(4) if kind == 32 else bits.golomb(63)


def _sized_units(record: bytes, at: int, count: int) -> tuple[list[bytes], int]:
    """So many units with two bytes of length each, and where they end."""
    units: list[bytes] = []
    while len(units) < count and at < len(record):
        stop = at + 2 + int.from_bytes(record[at : at + 2])
        units.append(record[at + 2 : stop])
        at = stop
    return units, at
