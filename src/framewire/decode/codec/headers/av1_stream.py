"""What the start of an AV1 packet tells, and a blank keyframe that stands in for a real one."""

from framewire.decode.codec.headers import av1
from framewire.decode.codec.headers.bitstream import Bitstream, Data, ParameterSets, Sliced
from framewire.decode.codec.headers.common import BitReader, Unsupported, require

# Zeros decode as the largest blocks with the least content. These are enough for a 4K frame.
_BLANK_BYTES = 8192
_FRAME_UNIT = bytes((av1.FRAME << 3 | 2, _BLANK_BYTES & 0x7F | 0x80, _BLANK_BYTES >> 7))
# Not a stored frame, but a keyframe that is shown.
_SHOWN_KEYFRAME = 0b0001


class Av1Stream(Bitstream):
    def __init__(self, extradata: bytes) -> None:
        # dav1d is not given the container's sequence header.
        self.header = {}

    def sets_in(self, data: Sliced) -> ParameterSets:
        head = bytes(data[:256]).removeprefix(b"\x12\0")
        return {(0, 0): head[: 2 + head[1]]} if len(head) > 2 and head[0] == 0x0A and head[1] < 0x80 else {}

    def headers_only(self, data: Data) -> bytes | None:
        """dav1d gives no frame for a keyframe that is cut short, so its picture is replaced."""
        kept: list[Data] = []
        sequence = None
        try:
            for kind, whole, payload in av1.units_of(data):
                if kind == av1.SEQUENCE_HEADER:
                    sequence = av1.read_sequence(payload), payload.take()
                elif kind in (av1.FRAME_HEADER, av1.FRAME):
                    return sequence and b"".join((*kept, _FRAME_UNIT, _blank_like(payload, *sequence)))
                kept.append(whole)
        except (Unsupported, IndexError):
            pass
        return None


def _blank_like(frame: BitReader, sequence: av1.SequenceHeader, has_superres: int) -> bytes:
    """By section 5.9.2 of the specification. Only for a keyframe of the size that the sequence states."""
    require(frame.take(4) == _SHOWN_KEYFRAME)
    frame.take()
    chooses_tools, chooses_motion = (
        it == av1.PER_FRAME for it in (sequence.screen_tools, sequence.integer_motion)
    )
    has_tools = frame.take() if chooses_tools else sequence.screen_tools
    frame.take(has_tools and chooses_motion)
    has_own_size, _, is_scaled = frame.take(), frame.take(sequence.order_bits), frame.take(has_superres + 1)
    require(not has_own_size and not is_scaled)

    # The same fields are all 0 in the blank, and so are those up to the tiles.
    tool_bits = 1 if chooses_tools else sequence.screen_tools * (chooses_motion + 1)
    zeros = 4 + tool_bits + sequence.order_bits + has_superres
    # Uniform tiles, and a last bit that falls within the quantiser's index: 0 there would mean lossless.
    header = f"{_SHOWN_KEYFRAME:04b}{'0' * zeros}1{1:08b}"
    return (int(header, 2) << 64 - len(header)).to_bytes(8).ljust(_BLANK_BYTES, b"\0")
