"""GIFs that FFmpeg plays unlike a browser: it paints their background, or takes a flawed end for loss."""

import io
import itertools
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial

from framewire.decode.context import ReadContext
from framewire.decode.images.animation import Animation, Disposal, Layer
from framewire.decode.images.picture import FLAWED, Picture, note_repair
from framewire.decode.images.pillow import as_file, decoded, unless_refused
from framewire.sources.base import ByteSource

# 4 is the specification's 3, as some writers misread it.
_DISPOSALS = {2: Disposal.CLEAR, 3: Disposal.RESTORE, 4: Disposal.RESTORE}
# Browsers show a frame that asks for a hundredth of a second or less for a tenth.
_SHORTEST, _DEFAULT = 1, 10
# Junk of this length may have been a frame with its delay.
_SMALLEST_FRAME = 23
_CONTROL = b"\xf9\x04"
# Most blocks are of these lengths, and a loop in Python is slow to pass them.
_FULL_BLOCKS = re.compile(rb"(?:\xff.{255}|\xfe.{254})*", re.DOTALL)


def unlike_video(
    context: ReadContext, source: ByteSource, most: int | None, *, whole: bool = True
) -> Animation | None:
    """The animation, if all its pixels are there, and its end is flawed or the background shows.

    Only the `most` first frames are looked at. Unless `whole`, it ends with those.
    """
    with unless_refused():
        flaws: list[str] = []
        layers = _layers(context, source, flaws.append)
        if whole and source.is_local and source.read_at(source.size - 1, 1) != b";":
            most = None
        seen = list(itertools.islice(layers, most))
        first, stated = seen[0], struct.unpack("<HH", source.read_at(6, 4))
        # Browsers widen the screen for the first frame, and cut later ones off at its edge.
        size = max(stated[0], first.box[2]), max(stated[1], first.box[3])
        is_bare = size != stated or not (first.blends or first.covers((0, 0, *size)))
        for number, (layer, later) in enumerate(itertools.pairwise(seen)):
            is_cleared = layer.disposal is Disposal.CLEAR or (
                layer.disposal is Disposal.RESTORE and not number
            )
            is_revealed = later.disposal is Disposal.RESTORE or not later.hides(layer.box)
            is_bare = is_bare or (is_cleared and not layer.blends and is_revealed)
        # FFmpeg drops some frames that reach past the screen.
        if flaws or is_bare or any(layer.box[2] > size[0] or layer.box[3] > size[1] for layer in seen):
            animation = Animation(context, size, [*seen, *layers] if whole else seen)
            for flaw in flaws:
                note_repair(context, flaw)
            return animation
    return None


def _layers(context: ReadContext, source: ByteSource, note: Callable[[str], None]) -> Iterator[Layer]:
    file = as_file(source)
    flags = file.read(13)[10]
    palette = bytes((flags, 0, 0)) + file.read(_palette_bytes(flags))
    control = bytes(4)
    while (introducer := file.read(1)) not in (b";", b""):
        context.deadline.check()
        if introducer == b"!":
            head = file.read(6)
            control = head[2:] if head.startswith(_CONTROL) else control
            file.seek(1 - len(head), io.SEEK_CUR)
            if not _skip_blocks(context, file):
                raise EOFError("an extension is cut")
            continue
        if introducer != b",":
            if source.size - file.tell() >= _SMALLEST_FRAME:
                raise ValueError("no block starts here")
            note(FLAWED)
            return
        x, y, width, height, flags = struct.unpack("<4HB", file.read(9))
        start = file.tell() - 1
        file.seek(_palette_bytes(flags) + 1, io.SEEK_CUR)
        has_end = _skip_blocks(context, file)
        size = struct.pack("<HH", width, height)
        head = b"GIF89a" + size + palette + b"!" + _CONTROL + control + b"\0," + bytes(4) + size
        packed, hundredths = struct.unpack("<BHx", control)
        decode = partial(_decode, context, source, head, start, file.tell())
        if not has_end:
            # This raises if more than the empty block is missing.
            decode()
            note(FLAWED)
        yield Layer(
            (x, y, x + width, y + height),
            (hundredths if hundredths > _SHORTEST else _DEFAULT) / 100,
            _DISPOSALS.get(packed >> 2 & 7, Disposal.KEEP),
            bool(packed & 1),
            decode,
        )
        control = bytes(4)


def _decode(context: ReadContext, source: ByteSource, head: bytes, start: int, stop: int) -> Picture:
    """One frame, as a GIF of its own."""
    return Picture(context, decoded(context, head + source.read_at(start, stop - start) + b";", "gif"), {})


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _skip_blocks(context: ReadContext, file: io.BufferedReader) -> bool:
    """Each block starts with its length, and an empty one ends them. False if the file ends first."""
    while (length := file.read(1)) and (size := length[0]):
        context.deadline.check()
        file.seek(size, io.SEEK_CUR)
        if size >= 0xFE and (run := _FULL_BLOCKS.match(file.peek())):
            file.seek(run.end(), io.SEEK_CUR)
    return bool(length)
