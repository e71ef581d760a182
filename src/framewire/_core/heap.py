"""Keeping a loop over frames from paying for fresh pages at every frame."""

import numpy as np

# glibc learns nothing from a block of 32 MiB or more.
_MAX_BYTES = 31 << 20
_FRAMES = 4


def expect_frames(frame_bytes: int) -> None:
    """Have malloc keep the memory of a few freed frames, instead of giving it back to the system.

    glibc trims its heap once twice the largest mapped block that was ever freed lies unused. A frame and a
    copy of it just pass that, and the page faults then add half to the cost of decoding. So this frees a
    larger block, which is never touched. It changes no setting, and elsewhere it does nothing.
    """
    np.empty(min(_FRAMES * frame_bytes, _MAX_BYTES), np.uint8)
