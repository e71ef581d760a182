"""Choosing the header reader for a codec."""

from collections.abc import Collection, Sequence

from framewire.decode.codec.bitstream import Bitstream, Data, NalStream
from framewire.decode.codec.references import av1, hevc
from framewire.decode.codec.references.common import Trimmed, Unsupported

PRUNABLE = ("hevc", "av1")


def prune(
    bitstream: Bitstream, extradata: bytes, packets: Sequence[Data], wanted: Collection[int]
) -> dict[int, Trimmed]:
    """What to decode in place of some of `packets`, which start at a keyframe. All are known by position.

    Nothing is replaced in a stream that is damaged, or that uses a feature that is not followed here.
    """
    try:
        if isinstance(bitstream, NalStream):
            return hevc.prune(bitstream, extradata, packets, wanted)
        return av1.prune(extradata, packets, wanted)
    except (Unsupported, IndexError, KeyError):
        return {}
