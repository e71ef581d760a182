"""What not every PyAV can tell the MP4 muxer: where the video ends, how it is turned, and how wide it is.

Each is a field of fixed size in a header that FFmpeg has just written, so it is overwritten in place.
"""

import math
import os
import struct
from pathlib import Path

from framewire.decode.container.boxes import boxes
from framewire.decode.pixels.converter import Orientation

# Fixed point, as a display matrix holds its numbers.
_ONE, _LAST_ONE = 1 << 16, 1 << 30
_MAX_WIDTH = 2**31 - 1


def amend(path: Path, seconds: float, orientation: Orientation, shown_width: float) -> None:
    """The video is the first track, and no other lasts longer."""
    with path.open("rb+") as file:

        def read(at: int, size: int) -> bytes:
            file.seek(at)
            return file.read(size)

        def write(at: int, data: bytes) -> None:
            file.seek(at)
            file.write(data)

        def find(*names: bytes) -> tuple[int, int]:
            """Where a box's content starts, and the bytes that each time in it takes."""
            start, stop = 0, os.fstat(file.fileno()).st_size
            for name in names:
                start, stop = next(box[1:] for box in boxes(read, start, stop) if box[0] == name)
            return start, 8 if read(start, 1) == b"\1" else 4

        movie, width = find(b"moov", b"mvhd")
        scale = int.from_bytes(read(movie + 4 + 2 * width, 4))
        # Rounded up, the edit would reach the first frame after it.
        ticks = max(1, math.floor(seconds * scale + 1e-3))
        write(movie + 8 + 2 * width, ticks.to_bytes(width))
        edits, width = find(b"moov", b"trak", b"edts", b"elst")
        write(edits + 8, ticks.to_bytes(width))
        track, width = find(b"moov", b"trak", b"tkhd")
        write(track + 12 + 2 * width, ticks.to_bytes(width))
        matrix = track + 28 + 3 * width
        size = (
            min(round(shown_width * _ONE), _MAX_WIDTH),
            min(int.from_bytes(read(matrix + 40, 4)), _MAX_WIDTH),
        )
        write(matrix, struct.pack(">9iI", *_display_matrix(orientation, *size), size[0]))


def _display_matrix(orientation: Orientation, width: int, height: int) -> tuple[int, ...]:
    """It sends (x, y) to (ax + cy, bx + dy), and then moves the picture back to the origin."""
    across, down = (-_ONE if flip else _ONE for flip in (orientation.flip_x, orientation.flip_y))
    a, b, c, d = (0, down, across, 0) if orientation.transpose else (across, 0, 0, down)
    width, height = (height, width) if orientation.transpose else (width, height)
    return a, b, 0, c, d, 0, width * orientation.flip_x, height * orientation.flip_y, _LAST_ONE
