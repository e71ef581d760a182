"""What a container says about each packet of one video stream."""

import io
import zipfile
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray

from framewire.media import Indices, Seconds

MISSING = np.iinfo(np.int64).min

# No codec reorders frames by more than this, so the order of a frame is settled by twice as many after it.
MAX_REORDER = 16
REORDER_MARGIN = 2 * MAX_REORDER

KEY = 1
# Decoded for the sake of other frames, and never shown: outside an edit list, or a VP8 alternate reference.
HIDDEN = 2
CORRUPT = 4
AFTER_GAP = 8
# The end of the file falls inside it.
CUT = 16
# A hole in the file takes part of it.
TORN = 32
# The first of one of several recordings that are joined.
JOINED = 64
# A keyframe of an open GOP, before which packets were cut away or another encode ends.
SPLICE = 128

# Part of the name that a cache keeps a table under. Raise it when a field or a flag changes its meaning.
# A table of version 1 may come from a short read, and list only the start of its file.
FORMAT_VERSION = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class PacketTable:
    """Packets in decoding order, with times in the stream's ticks.

    `in_place` means that a packet is just the `size` bytes at `pos`. `complete` is false where only the start
    of the stream was listed. `distrust` says why decoding cannot begin at a keyframe, if it cannot.

    `is_followed` means that another file is joined on and was left out, and `guessed` that the times after a
    hole are estimates. `pieces` is empty where one demuxer over the whole file gives these packets.

    `parameters` has a line with the codec's parameter sets for the first keyframe, and for later ones where
    they have changed. `parameters_at` has, for each of its bytes, the number of that keyframe.

    `shown` and `failed` come from decoding everything: the packet of each frame that came out, in order, and
    the packets that gave errors.
    """

    pos: Indices
    size: Indices
    pts: Indices
    dts: Indices
    flags: NDArray[np.uint8]
    last_duration: int = 0
    in_place: bool = False
    complete: bool = True
    truncated: bool = False
    is_followed: bool = False
    guessed: bool = False
    distrust: str = ""
    pieces: str = ""
    parameters: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    parameters_at: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    shown: Indices | None = None
    failed: Indices | None = None
    first_key: int = field(init=False)
    _all_flags: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "first_key", int(self.has(KEY).argmax()) if len(self) else 0)
        object.__setattr__(self, "_all_flags", int(np.bitwise_or.reduce(self.flags)))

    def __len__(self) -> int:
        return len(self.flags)

    def has(self, flag: int) -> NDArray[np.bool_]:
        return (self.flags & flag).astype(np.bool_)

    def visible(self) -> Indices:
        """The packets that are not hidden."""
        return np.flatnonzero(~self.has(HIDDEN)) if self.has_any(HIDDEN) else np.arange(len(self))

    def has_any(self, flag: int) -> bool:
        return bool(self._all_flags & flag)

    @property
    def nbytes(self) -> int:
        """With all of a larger array, where a column is a view of one."""
        arrays = (value for value in vars(self).values() if isinstance(value, np.ndarray))
        owners = (array.base if isinstance(array.base, np.ndarray) else array for array in arrays)
        return sum({id(owner): owner.nbytes for owner in owners}.values())

    @property
    def changes_parameters(self) -> bool:
        return bool(len(self.parameters_at) and self.parameters_at[-1] > self.parameters_at[0])

    def to_bytes(self) -> bytes:
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.init}
        out = io.BytesIO()
        np.savez(out, **{name: value for name, value in values.items() if value is not None})
        return out.getvalue()

    @staticmethod
    def from_bytes(data: bytes) -> "PacketTable | None":
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as stored:
                return PacketTable(**{name: v if v.ndim else v.item() for name, v in stored.items()})
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
            return None


def usual_gap(ascending: Seconds, rate: float) -> float:
    gaps = ascending[1:] - ascending[:-1]
    gaps = gaps[gaps > 0]
    # np.median would import numpy.ma, which takes longer than decoding a short clip.
    return float(np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]) if len(gaps) else 1 / rate
