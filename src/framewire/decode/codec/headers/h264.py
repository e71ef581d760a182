"""Whether an H.264 keyframe follows from the pictures before it, by sections 7.3 and 8.2 of H.264."""

from functools import lru_cache
from typing import NamedTuple

from framewire.decode.codec.headers.bitstream import ParameterSets
from framewire.decode.codec.headers.common import BitReader
from framewire.decode.codec.headers.nal import payload

_IDR, _SPS, _PPS = 5, 7, 8
_INTRA_SLICES = (2, 4)
# The others state a chroma format and bit depths.
_PLAIN_PROFILES = (66, 77, 88)


class _SequenceSet(NamedTuple):
    separate_planes: int
    number_bits: int
    order_bits: int
    allows_gaps: int
    has_fields: bool


class _Slice(NamedTuple):
    sps: _SequenceSet
    is_intra: bool
    number: int
    is_field: int
    order_low: int


def is_open(key: bytes) -> bool:
    """Whether the pictures before a keyframe stay in the decoder."""
    return key[0] & 0x1F != _IDR


def is_splice(sets: ParameterSets, key: bytes, previous: bytes, latest: bytes) -> bool:
    """Given the first slices of a keyframe, of the packet before, and of the latest that is shown before."""
    if not (own := _read_slice(sets, key)).is_intra:
        return False
    sps, is_reference = own.sps, previous[0] >> 5 != 0
    skipped = (own.number - _read_slice(sets, previous).number - is_reference) % (1 << sps.number_bits)
    if own.is_field and skipped + 1 == 1 << sps.number_bits:
        # A second field has the number of the first.
        return False
    step = (own.order_low - _read_slice(sets, latest).order_low) % (1 << sps.order_bits)
    goes_back = sps.order_bits and not 0 < step <= 1 << sps.order_bits - 1
    return bool(goes_back or (skipped and not sps.allows_gaps))


def skips_frames(sets: ParameterSets, previous: bytes, own: bytes) -> bool:
    """Given the first slices of two packets in a row. The decoder would make up the frames between them."""
    sps, _, number, *_ = _read_slice(sets, own)
    step = (number - _read_slice(sets, previous).number) % (1 << sps.number_bits)
    # An encoder may count from the start again without a keyframe.
    return step > 1 and number > 1 and not sps.allows_gaps


def _read_slice(sets: ParameterSets, unit: bytes) -> _Slice:
    bits = payload(unit, 1)
    bits.skip_golombs(1)
    is_intra = bits.golomb(9) % 5 in _INTRA_SLICES
    pps = payload(sets[_PPS, bits.golomb(255)][:16], 1)
    pps.skip_golombs(1)
    sps = _read_sps(sets[_SPS, pps.golomb(31)])
    bits.take(2 * sps.separate_planes)
    number, is_field = bits.take(sps.number_bits), bits.take(sps.has_fields)
    bits.take(is_field)
    bits.skip_golombs(unit[0] & 0x1F == _IDR)
    return _Slice(sps, is_intra, number, is_field, bits.take(sps.order_bits))


@lru_cache(16)
def _read_sps(unit: bytes) -> _SequenceSet:
    bits, separate_planes, order_bits = payload(unit, 1), 0, 0
    profile, _, _ = bits.take(8), bits.take(16), bits.golomb()
    if profile not in _PLAIN_PROFILES:
        is_444 = bits.golomb(3) == 3
        separate_planes = bits.take(is_444)
        bits.skip_golombs(2)
        bits.take()
        for matrix in range((8 + 4 * is_444) * bits.take()):
            _skip_scaling_list(bits, (16 if matrix < 6 else 64) * bits.take())
    number_bits, order_type = bits.golomb(12) + 4, bits.golomb(2)
    if order_type == 0:
        order_bits = bits.golomb(12) + 4
    elif order_type == 1:
        bits.take()
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb(255))
    bits.skip_golombs(1)
    allows_gaps = bits.take()
    bits.skip_golombs(2)
    return _SequenceSet(separate_planes, number_bits, order_bits, allows_gaps, not bits.take())


def _skip_scaling_list(bits: BitReader, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb(256)
        scale = (scale + ((code + 1) // 2 if code & 1 else -code // 2)) % 256
        if not scale:
            return
