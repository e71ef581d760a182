"""Finding the pieces of text on a screen, without reading them. Lengths are in pixels of a 1080p screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from framewire.changes.regions import Box, Grey, Mask, find_boxes

if TYPE_CHECKING:
    from PIL.Image import Image

# Steps in grey level from one pixel to the next: the edge of a letter, and of a pale ruled line.
INK_STEP = 45
RULE_STEP = 14
BORDER_HEIGHT = 21
CARET_HEIGHT = 15
WORD_GAP = 10
MAX_PHRASES = 3000
# The side of the one tile that small models take, so that they do not resize the sheet again.
SHEET_SIDE = 512


@dataclass(frozen=True, eq=False)
class Phrase:
    """Words that stand together on a line.

    `ink` is their picture, from 0 for the background to 255, whatever the colours were. `reach` is the column
    up to which the space on their right belongs to them: a click there is a click on them.
    """

    box: Box
    ink: NDArray[np.uint8]
    reach: int

    def looks_like(self, other: "Phrase") -> bool:
        if abs(self.box.width - other.box.width) > 2 or abs(self.box.height - other.box.height) > 2:
            return False
        height, width = np.minimum(self.ink.shape, other.ink.shape)
        mine = self.ink[:height, :width].astype(np.int16)
        theirs = np.pad(other.ink, 2)
        return any(
            np.count_nonzero(np.abs(mine - theirs[y : y + height, x : x + width]) > 140) <= 1
            for y, x in product((2, 1, 3), (2, 1, 3, 0, 4))
        )

    def is_among(self, others: Sequence["Phrase"]) -> bool:
        return any(self.box.touches(other.box) and self.looks_like(other) for other in others)


def find_phrases(grey: Grey, ignore: Box | None = None) -> list[Phrase]:
    """The phrases of a screen in reading order. Icons and controls of the height of text are among them."""
    steps = np.zeros_like(grey)
    steps[:, 1:] = np.abs(np.diff(grey, axis=1))
    rules = _tall_runs(steps > RULE_STEP, BORDER_HEIGHT)
    ink = (steps > INK_STEP) & ~rules
    if ignore:
        ink[ignore.grown(1).slices] = False
    phrases = []
    for found in find_boxes(ink, gap=WORD_GAP, row_gap=1, most=MAX_PHRASES):
        box = _without_caret(ink, found)
        if 7 <= box.height <= 48 and box.width >= 5 and np.count_nonzero(ink[box.slices]) >= 12:
            stops = np.flatnonzero(rules[(box.top + box.bottom) // 2, box.right :])
            reach = box.right + int(stops[0]) if len(stops) else grey.shape[1]
            phrases.append(Phrase(box, _ink_of(grey, box), reach))
    return sorted(phrases, key=lambda phrase: (phrase.box.bottom // 12, phrase.box.left))


def _tall_runs(mask: Mask, height: int) -> Mask:
    """The pixels that belong to an unbroken vertical line of at least `height`."""
    padded = np.pad(mask, ((height, height), (0, 0)))
    counts = np.cumsum(padded, axis=0, dtype=np.int16)
    ends = np.cumsum(counts[height:] - counts[:-height] == height, axis=0, dtype=np.int16)
    ends = np.pad(ends, ((1, 0), (0, 0)))
    return ends[height : height + len(mask)] > ends[: len(mask)]


def _without_caret(ink: Mask, box: Box) -> Box:
    """A caret after the last letter would be read as "l" or "1". It is a bar taller than all of the text."""
    patch = ink[box.slices]
    if box.width < 6 or patch[:, -1].sum() < max(CARET_HEIGHT, box.height - 1):
        return box
    width = box.width - 2
    rows = np.flatnonzero(patch[:, : width - 1].any(axis=1))
    if not len(rows) or rows[-1] - rows[0] + 2 >= box.height:
        return box
    return Box(box.left, box.top + int(rows[0]), box.left + width, box.top + int(rows[-1]) + 1)


def _ink_of(grey: Grey, box: Box) -> NDArray[np.uint8]:
    # The stem of a large first or last letter is tall enough to have been taken for a border.
    margin = box.height // 4 if box.height >= BORDER_HEIGHT else 0
    patch = grey[box.top : box.bottom, max(box.left - 1 - margin, 0) : box.right + margin]
    contrast = np.abs(patch - np.median(grey[box.grown(3).slices]))
    ink: NDArray[np.uint8] = (contrast * (255 / max(contrast.max(), 1))).astype(np.uint8)
    return ink


def draw_sheet(phrases: Sequence[Phrase]) -> "Image":
    """The phrases one below another, black on white and enlarged: the easiest thing that a model can read."""
    from PIL import Image

    spacing = 12
    width = max(phrase.ink.shape[1] for phrase in phrases) + 2 * spacing
    lines = [np.pad(it.ink, ((spacing, 0), (spacing, width - spacing - it.ink.shape[1]))) for it in phrases]
    text = Image.fromarray(255 - np.pad(np.concatenate(lines), ((0, spacing), (0, 0))))
    zoom = min(4.0, max(1.0, SHEET_SIDE / max(text.size)))
    text = text.resize((round(text.width * zoom), round(text.height * zoom)), Image.Resampling.LANCZOS)
    side = max(SHEET_SIDE, *text.size)
    sheet = Image.new("RGB", (side, side), "white")
    sheet.paste(text, ((side - text.width) // 2, (side - text.height) // 2))
    return sheet
