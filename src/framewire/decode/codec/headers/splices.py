"""Whether an open GOP's keyframe follows from the packets before it, or was spliced on to them."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from framewire.decode.codec.headers import h264, hevc
from framewire.decode.codec.headers.bitstream import Bitstream, ParameterSets, Sliced
from framewire.decode.codec.headers.common import Unsupported
from framewire.decode.codec.headers.nal import H264Stream, NalStream
from framewire.decode.container.packet_table import MAX_REORDER

# A packet's content, its presentation time, and whether it is a keyframe.
Seen = tuple[Sliced, int | None, bool]
# The picture that is shown last before a keyframe is among so many packets before it.
RECENT = MAX_REORDER + 2


def is_splice(stream: Bitstream, sets: ParameterSets, keyframe: Sliced, before: Iterable[Seen]) -> bool:
    """`before` is in decoding order, and is only gone through for an open GOP."""
    if not isinstance(stream, NalStream):
        return False
    codec = h264 if isinstance(stream, H264Stream) else hevc
    try:
        key = stream.first_slice(keyframe)
        if not codec.is_open(key) or not (recent := list(before)):
            return False
        previous = stream.first_slice(recent[-1][0])
        return all(codec.is_splice(sets, key, previous, stream.first_slice(it)) for it in _latest(recent))
    except (Unsupported, IndexError, KeyError):
        # Damage, which the decoder will meet.
        return False


def may_be_splices(stream: NalStream, first_bytes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which keyframes are of open GOPs, by how their first slices begin."""
    codec = h264 if isinstance(stream, H264Stream) else hevc
    listed = first_bytes.tolist()
    is_open = {byte: codec.is_open(bytes([byte])) for byte in set(listed)}
    return np.fromiter(map(is_open.get, listed), np.bool_, len(listed))


def _latest(recent: list[Seen]) -> list[Sliced]:
    """The packets that may be shown last. Times that never step back may be only those of decoding."""
    recent = recent[max((at for at, seen in enumerate(recent) if seen[2]), default=0) :]
    times = [pts for _, pts, _ in recent if pts is not None]
    if len(times) == len(recent) and any(later < earlier for earlier, later in pairwise(times)):
        return [recent[times.index(max(times))][0]]
    return [data for data, _, _ in reversed(recent)]
