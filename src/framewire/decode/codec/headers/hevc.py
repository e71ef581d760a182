"""Which HEVC pictures depend on which, by sections 7.3 and 8.3 of H.265.

A picture's reference set names all that the decoder must keep, but only the first few of them enter its
reference lists. The others can be missing without changing a pixel.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from framewire.decode.codec.headers.bitstream import Data, ParameterSets
from framewire.decode.codec.headers.common import BitReader, Trimmed, closure, require
from framewire.decode.codec.headers.nal import NalStream, payload, skip_hevc_profile

_SPS, _PPS, _END_OF_SEQUENCE, _END_OF_STREAM = 33, 34, 36, 37
_RASL, _IDR, _CRA, _FIRST_IRAP, _FIRST_NON_SLICE = (8, 9), (19, 20), 21, 16, 32
_B_SLICE, _I_SLICE = 0, 2
_HEADER_BYTES = 96
_PARAMETER_BYTES = 2048

# (order count relative to the picture's own, whether the picture may use it), nearest first, past then
# future.
ReferenceSet = list[tuple[int, bool]]


class _Sps(NamedTuple):
    separate_planes: int
    has_chroma: bool
    order_bits: int
    offset_filter: int
    reference_sets: list[ReferenceSet]
    long_term: int
    temporal_motion: int


class _Pps(NamedTuple):
    sps: int
    output_flag: int
    extra_bits: int
    list_lengths: tuple[int, int]
    lists_may_change: int


class _Picture(NamedTuple):
    kind: int
    layer: int
    order_low: int
    order_range: int
    uses: list[int]
    keeps: list[int]

    @property
    def anchors_order(self) -> bool:
        """Whether the next picture's order count is worked out from this one's."""
        return self.layer == 0 and (self.kind >= _FIRST_IRAP or self.kind in (1, 3, 5))

    def order_after(self, anchor: int) -> int:
        if self.kind >= _FIRST_IRAP and self.kind != _CRA:
            return self.order_low
        half = self.order_range // 2
        return anchor + half - (half + anchor - self.order_low) % self.order_range


def prune(
    stream: NalStream, sets: ParameterSets, packets: Sequence[Data], wanted: Collection[int]
) -> dict[int, Trimmed]:
    parameters = _Parameters(sets)
    pictures, orders, needs, lasting = [], [], [], {0}
    by_order: dict[int, int] = {}
    anchor = None
    for number, data in enumerate(packets):
        slices = []
        for at in stream.units(data):
            kind = data[at] >> 1
            is_base_layer = not (data[at] & 1 or data[at + 1] >> 3)
            require(is_base_layer and kind not in (_END_OF_SEQUENCE, _END_OF_STREAM))
            if kind < _FIRST_NON_SLICE:
                slices.append(at)
            elif kind <= _PPS:
                parameters.read(bytes(data[at : at + _PARAMETER_BYTES]))
                lasting.add(number)
        require(all(data[at + 2] < 0x80 for at in slices[1:]))
        picture = parameters.picture(data[slices[0] : slices[0] + _HEADER_BYTES], len(slices))
        order = picture.order_low if anchor is None else picture.order_after(anchor)
        if picture.kind >= _FIRST_IRAP:
            lasting.add(number)
        # Only the leading pictures of an open GOP may name what came before the span.
        used = [order + delta for delta in picture.uses]
        needs.append([by_order[other] for other in used if other in by_order or picture.kind not in _RASL])
        if picture.kind in _IDR:
            by_order.clear()
        by_order[order] = number
        anchor = order if picture.anchors_order else anchor
        pictures.append(picture)
        orders.append(order)

    kept = closure(needs, {*wanted, *lasting})
    anchor = orders[0]
    for number in sorted(kept):
        # Headers hold only the low bits of the count, so too long a gap would be misread.
        require(pictures[number].order_after(anchor) == orders[number])
        anchor = orders[number] if pictures[number].anchors_order else anchor
    return {number: Trimmed() for number in range(len(packets)) if number not in kept}


def is_open(key: bytes) -> bool:
    """Whether the pictures before a keyframe stay in the decoder."""
    return key[0] >> 1 == _CRA


def is_splice(sets: ParameterSets, key: bytes, previous: bytes, latest: bytes) -> bool:
    """Given the first slices of a keyframe, of the packet before, and of the latest that is shown before."""
    parameters = _Parameters(sets)
    picture, before = parameters.picture(key, 0), parameters.picture(latest, 0)
    step = picture.order_after(before.order_low) - before.order_low
    # It may keep no picture that is later than the latest.
    return step <= 0 or any(-step < delta < 0 for delta in picture.keeps)


class _Parameters:
    def __init__(self, sets: ParameterSets) -> None:
        self._sps: dict[int, _Sps] = {}
        self._pps: dict[int, _Pps] = {}
        for unit in sets.values():
            self.read(unit[:_PARAMETER_BYTES])

    def read(self, unit: bytes) -> None:
        if unit[0] >> 1 == _SPS:
            self._sps.update([_read_sps(unit)])
        elif unit[0] >> 1 == _PPS:
            self._pps.update([_read_pps(unit)])

    def picture(self, unit: Data, num_slices: int) -> _Picture:
        kind, layer, bits = unit[0] >> 1, (unit[1] & 7) - 1, payload(unit, 2)
        require(bits.take())
        bits.take(kind >= _FIRST_IRAP)
        pps = self._pps[bits.golomb()]
        sps = self._sps[pps.sps]
        bits.take(pps.extra_bits)
        slice_type = bits.golomb(_I_SLICE)
        bits.take(pps.output_flag + 2 * sps.separate_planes)
        if kind in _IDR:
            return _Picture(kind, layer, 0, 1 << sps.order_bits, [], [])
        order_low = bits.take(sps.order_bits)
        sets = sps.reference_sets
        chosen = sets[bits.take((len(sets) - 1).bit_length())] if bits.take() else _read_set(bits, sets, True)
        require(not sps.long_term or not bits.golomb())
        uses = [delta for delta, used in chosen if used]
        # Other slices have lists of their own, which may hold any of the set.
        if num_slices == 1 and slice_type != _I_SLICE:
            bits.take(sps.temporal_motion + sps.offset_filter * (1 + sps.has_chroma))
            uses = _listed(bits, pps, uses, slice_type == _B_SLICE)
        uses, keeps = uses if kind < _FIRST_IRAP else [], [delta for delta, _ in chosen]
        return _Picture(kind, layer, order_low, 1 << sps.order_bits, uses, keeps)


def _listed(bits: BitReader, pps: _Pps, uses: list[int], two_lists: bool) -> list[int]:
    first, second = pps.list_lengths
    if bits.take():
        first, second = bits.golomb(15) + 1, bits.golomb(15) + 1 if two_lists else 0
    if pps.lists_may_change and len(uses) > 1 and bits.take(1 + two_lists):
        return uses
    future_first = sorted(uses, key=lambda delta: delta < 0)
    return uses[:first] + future_first[: second * two_lists]


def _read_set(bits: BitReader, earlier: list[ReferenceSet], in_slice: bool) -> ReferenceSet:
    found = []
    if earlier and bits.take():
        base = earlier[-1 - (bits.golomb() if in_slice else 0)]
        shift = (1 - 2 * bits.take()) * (bits.golomb() + 1)
        for delta in [*(delta for delta, _ in base), 0]:
            used = bool(bits.take())
            if (used or bits.take()) and delta + shift:
                found.append((delta + shift, used))
        return sorted(found, key=lambda entry: (entry[0] > 0, abs(entry[0])))
    for sign, count in ((-1, bits.golomb(16)), (1, bits.golomb(16))):
        delta = 0
        for _ in range(count):
            delta += sign * (bits.golomb() + 1)
            found.append((delta, bool(bits.take())))
    return found


@lru_cache(16)
def _read_sps(unit: bytes) -> tuple[int, _Sps]:
    bits = payload(unit, 2)
    upper_layers = skip_hevc_profile(bits)
    number, chroma_format = bits.golomb(), bits.golomb()
    separate_planes = bits.take(chroma_format == 3)
    bits.skip_golombs(2)
    bits.skip_golombs(4 * bits.take() + 2)
    order_bits = bits.golomb(12) + 4
    bits.skip_golombs(3 * (1 + upper_layers * bits.take()) + 6)
    if bits.take() and bits.take():
        _skip_scaling_lists(bits)
    bits.take()
    offset_filter = bits.take()
    if bits.take():
        bits.take(8)
        bits.skip_golombs(2)
        bits.take()
    sets: list[ReferenceSet] = []
    for _ in range(bits.golomb(64)):
        sets.append(_read_set(bits, sets, False))
    long_term = bits.take()
    require(not long_term or not bits.golomb())
    has_chroma = chroma_format > 0 and not separate_planes
    return number, _Sps(separate_planes, has_chroma, order_bits, offset_filter, sets, long_term, bits.take())


@lru_cache(16)
def _read_pps(unit: bytes) -> tuple[int, _Pps]:
    bits = payload(unit, 2)
    number, sps = bits.golomb(), bits.golomb()
    _, output_flag, extra_bits, _ = bits.take(), bits.take(), bits.take(3), bits.take(2)
    list_lengths = bits.golomb(15) + 1, bits.golomb(15) + 1
    bits.skip_golombs(1)
    bits.take(2)
    bits.skip_golombs(bits.take() + 2)
    bits.take(4)
    has_tiles, _ = bits.take(), bits.take()
    if has_tiles:
        borders = bits.golomb(64) + bits.golomb(64)
        bits.skip_golombs(0 if bits.take() else borders)
        bits.take()
    bits.take()
    if bits.take():
        bits.take()
        bits.skip_golombs(0 if bits.take() else 2)
    if bits.take():
        _skip_scaling_lists(bits)
    return number, _Pps(sps, output_flag, extra_bits, list_lengths, bits.take())


def _skip_scaling_lists(bits: BitReader) -> None:
    for matrices, values in ((6, 16), (6, 64), (6, 65), (2, 65)):
        for _ in range(matrices):
            bits.skip_golombs(values if bits.take() else 1)
