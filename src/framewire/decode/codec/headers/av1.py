"""Which AV1 frames depend on which, by section 5 of its specification.

A packet holds one frame to show, often after several hidden ones, so packets are trimmed as well as dropped.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from framewire.decode.codec.headers.bitstream import Data
from framewire.decode.codec.headers.common import BitReader, Trimmed, closure, require

SEQUENCE_HEADER, FRAME_HEADER, _TILE_GROUP, FRAME, _REPEATED_HEADER = 1, 3, 4, 6, 7
_KEY, _INTRA_ONLY, _SWITCH = 0, 2, 3
PER_FRAME = 2
_ALL_SLOTS = 0xFF
_HEADER_BYTES = 64


class SequenceHeader(NamedTuple):
    screen_tools: int
    integer_motion: int
    order_bits: int


class _FrameHeader(NamedTuple):
    reads: list[int]
    writes: int
    shown: bool


def prune(packets: Sequence[Data], wanted: Collection[int]) -> dict[int, Trimmed]:
    sequence = None
    slots: dict[int, int] = {}
    needs: list[list[int]] = []
    shown: list[int] = []
    # Each packet's units, with the frame that each belongs to, if any.
    contents: list[list[tuple[int | None, Data]]] = []
    for data in packets:
        contents.append([])
        for kind, whole, payload in units_of(data):
            if kind == SEQUENCE_HEADER:
                sequence = read_sequence(payload)
            elif kind in (FRAME_HEADER, FRAME):
                require(sequence)
                assert sequence is not None
                frame = _read_frame(payload, sequence)
                needs.append([slots[slot] for slot in frame.reads])
                slots.update((slot, len(needs) - 1) for slot in range(8) if frame.writes >> slot & 1)
                shown += [len(needs) - 1] * frame.shown
            of_frame = kind in (FRAME_HEADER, FRAME, _TILE_GROUP, _REPEATED_HEADER)
            contents[-1].append((len(needs) - 1 if of_frame else None, whole))
        require(len(shown) == len(contents))

    kept = closure(needs, (shown[number] for number in (0, *wanted)))
    replacements = {}
    for number, units in enumerate(contents):
        if any(frame is not None and frame not in kept for frame, _ in units):
            is_needed = any(frame in kept or whole[0] >> 3 == SEQUENCE_HEADER for frame, whole in units)
            parts = [whole for frame, whole in units if frame is None or frame in kept]
            replacements[number] = Trimmed(b"".join(parts), shown[number] in kept) if is_needed else Trimmed()
    return replacements


def units_of(data: Data) -> Iterator[tuple[int, Data, BitReader]]:
    """Each unit's type, its bytes, and the start of its payload."""
    data, at = memoryview(data), 0
    while at < len(data):
        header, start = data[at], at
        has_layers, has_size = header & 4, header & 2
        require(has_size and not has_layers)
        size, shift, at = 0, 0, at + 1
        while True:
            size, shift, at = size | (data[at] & 0x7F) << shift, shift + 7, at + 1
            require(shift <= 56)
            if data[at - 1] < 0x80:
                break
        require(at + size <= len(data))
        yield header >> 3, data[start : at + size], BitReader(bytes(data[at : at + min(size, _HEADER_BYTES)]))
        at += size


def read_sequence(bits: BitReader) -> SequenceHeader:
    bits.take(3)
    is_still, has_timing = bits.take(2), bits.take()
    require(not is_still)
    if has_timing:
        bits.take(64)
        bits.skip_golombs(bits.take())
        has_decoder_model = bits.take()
        require(not has_decoder_model)
    has_delays = bits.take()
    for _ in range(bits.take(5) + 1):
        bits.take(12)
        bits.take(bits.take(5) > 7)
        bits.take(4 * bits.take(has_delays))
    bits.take(bits.take(4) + bits.take(4) + 2)
    has_frame_ids = bits.take()
    require(not has_frame_ids)
    bits.take(7)
    has_order = bits.take()
    bits.take(2 * has_order)
    screen_tools = PER_FRAME if bits.take() else bits.take()
    integer_motion = PER_FRAME if not screen_tools or bits.take() else bits.take()
    return SequenceHeader(screen_tools, integer_motion, bits.take(3) + 1 if has_order else 0)


def _read_frame(bits: BitReader, sequence: SequenceHeader) -> _FrameHeader:
    shows_stored_frame = bits.take()
    if shows_stored_frame:
        return _FrameHeader([bits.take(3)], 0, True)
    kind, shown = bits.take(2), bool(bits.take())
    # Showing a hidden keyframe later would write every slot.
    require(shown or kind != _KEY)
    bits.take(not shown)
    resets = kind in (_KEY, _SWITCH)
    resilient = resets or bits.take()
    bits.take()
    screen_tools = bits.take() if sequence.screen_tools == PER_FRAME else sequence.screen_tools
    bits.take(screen_tools and sequence.integer_motion == PER_FRAME)
    bits.take((kind != _SWITCH) + sequence.order_bits + 3 * (kind != _INTRA_ONLY and not resilient))
    writes = _ALL_SLOTS if resets else bits.take(8)
    if kind == _KEY:
        return _FrameHeader([], writes, shown)
    # A resilient frame states what every slot should hold, and the short form of naming references looks at
    # all.
    if sequence.order_bits and (resilient or (kind != _INTRA_ONLY and bits.take())):
        return _FrameHeader(list(range(8)), writes, shown)
    return _FrameHeader([] if kind == _INTRA_ONLY else [bits.take(3) for _ in range(7)], writes, shown)
