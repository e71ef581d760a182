"""How much two thumbnails differ: as they are, and once motion and light are allowed for."""

import math
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Levels: TypeAlias = NDArray[np.float32]
# A thumbnail is flat: Y at this size whatever the picture's shape, and then U and V at half of each side.
WIDTH, HEIGHT = 72, 48
PIXELS = WIDTH * HEIGHT
# Y runs from 0 to this. U and V lie around 0, and are multiplied by the 4 pixels that each stands for.
WHITE = 219
# The side of the blocks that are matched, and how far each may move apart from the whole picture.
_BLOCK, _REACH = 12, 3
_ROWS, _COLUMNS = HEIGHT // _BLOCK, WIDTH // _BLOCK
# What a shift of up to this part of a side takes out of view is not missed.
_KNOCK = 1 / 8
# Less contrast or detail than this, in levels of Y, may be noise.
_NOISE = 1.0
# No pixel of a black bar is brighter.
_BAR_LEVEL = 3
_TAPER = np.outer(np.hanning(HEIGHT), np.hanning(WIDTH)).astype(np.float32)


class Thumbnail:
    """Of one frame. What is worked out from it is kept, since it is compared with several others."""

    def __init__(self, number: int, seconds: float, levels: Levels, *, is_key: bool = False) -> None:
        self.number, self.seconds, self.levels, self.is_key = number, seconds, levels, is_key
        self._details: dict[tuple[int, int], _Detail] = {}

    @cached_property
    def brightness(self) -> float:
        return float(self.levels[:PIXELS].sum()) / PIXELS

    @cached_property
    def contrast(self) -> float:
        return self.detail(self.bars).contrast

    @cached_property
    def tones(self) -> Levels:
        """Some of its levels of Y, of U and of V, each in order. Motion hardly changes these."""
        return np.sort(np.append(self.levels[:PIXELS:4], self.levels[PIXELS:]).reshape(3, -1)[:, ::5])

    @property
    def washed_out(self) -> float:
        """The part of the picture that is white."""
        return int(np.count_nonzero(self.detail(self.bars).luma > 0.95 * WHITE)) / PIXELS

    @cached_property
    def bars(self) -> tuple[int, int]:
        """The black rows and columns at each edge. Their edges would match in any two shots."""
        is_lit = self.levels[:PIXELS].reshape(HEIGHT, WIDTH) > _BAR_LEVEL
        return _bar(is_lit.max(1)), _bar(is_lit.max(0))

    def detail(self, bars: tuple[int, int]) -> "_Detail":
        if bars not in self._details:
            self._details[bars] = _Detail(_within(self.levels[:PIXELS].reshape(HEIGHT, WIDTH), bars))
        return self._details[bars]


class _Detail:
    def __init__(self, luma: Levels) -> None:
        self.luma, self._centred = luma, luma - luma.sum() / PIXELS
        self.contrast = math.sqrt(np.square(self._centred).sum() / PIXELS)

    @cached_property
    def smooth(self) -> Levels:
        """At a contrast of about 1. Every other pixel of it is enough."""
        wide = _around(self._centred, 0, 0, 1)
        rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
        sums: Levels = rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]
        return sums / np.float32(16 * (self.contrast + _NOISE))

    @cached_property
    def blocks(self) -> Levels:
        return _blocks(self.smooth, 1)

    @cached_property
    def amount(self) -> float:
        return float(np.abs(self.blocks).sum())

    @cached_property
    def spectrum(self) -> NDArray[np.complexfloating]:
        return np.fft.rfft2((self.smooth * _TAPER)[::2, ::2])


def difference(one: Thumbnail, other: Thumbnail) -> float:
    """In levels a pixel. This is all that most frames cost."""
    change = one.levels - other.levels
    return float(np.add.reduce(np.abs(change, out=change))) / PIXELS


def tone_difference(one: Thumbnail, other: Thumbnail) -> float:
    return float(np.abs(one.tones - other.tones).sum())


def changed_area(one: Thumbnail, other: Thumbnail, usual: float) -> float:
    """The part of the picture that differs noticeably, for its contrast and the `usual` difference."""
    change = np.abs(one.levels - other.levels)
    chroma = change[PIXELS:].reshape(2, HEIGHT // 2, WIDTH // 2)
    change = change[:PIXELS].reshape(HEIGHT, WIDTH)
    change[::2, ::2] += chroma[0] + chroma[1]
    rows = _within(change, _common_bars(one, other)).reshape(_ROWS, _BLOCK, WIDTH).sum(1)
    blocks = rows.reshape(-1, _BLOCK).sum(1) / _BLOCK**2
    mean, contrast = float(blocks.sum()) / len(blocks), max(one.contrast, other.contrast) + _NOISE
    least = max(0.1 * contrast, 0.25 * mean, min(2 * usual, 0.6 * mean))
    return int(np.count_nonzero(blocks > least)) / len(blocks)


def novelty(one: Thumbnail, other: Thumbnail) -> float:
    """The part of the detail that neither motion nor light explains: from 0, to about 1 if none is shared."""
    bars = _common_bars(one, other)
    first, second = one.detail(bars), other.detail(bars)
    left = _unmatched(first, second, 0, 0)
    if max(map(abs, shift := _shift(first, second))) >= _REACH:
        left = np.minimum(left, _unmatched(first, second, *shift))
    noise = first.blocks.size * _NOISE / (max(first.contrast, second.contrast) + _NOISE)
    return float(left.sum()) / ((first.amount + second.amount) / 2 + noise)


def _bar(is_lit: NDArray[np.bool_]) -> int:
    """Bars come in pairs, and leave at least a quarter. The line at the edge of each is partly lit."""
    is_lit, widest = is_lit | is_lit[::-1], len(is_lit) * 3 // 8
    bar = int(is_lit.argmax())
    return min(bar + (bar > 0), widest) if is_lit[bar] else widest


def _common_bars(one: Thumbnail, other: Thumbnail) -> tuple[int, int]:
    return min(one.bars[0], other.bars[0]), min(one.bars[1], other.bars[1])


def _within(levels: Levels, bars: tuple[int, int]) -> Levels:
    """Stretched so as to lose the bars."""
    for axis, (bar, length) in enumerate(zip(bars, (HEIGHT, WIDTH), strict=True)):
        levels = levels.take(bar + np.arange(length) * (length - 2 * bar) // length, axis) if bar else levels
    return levels


def _around(levels: Levels, y: int, x: int, margin: int) -> Levels:
    """Shifted, and with a margin. The edges are repeated."""
    rows, columns = np.arange(y - margin, y + HEIGHT + margin), np.arange(x - margin, x + WIDTH + margin)
    return levels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def _shift(first: _Detail, second: _Detail) -> tuple[int, int]:
    """How far the whole picture moved, down and to the right, by phase correlation."""
    cross = second.spectrum * first.spectrum.conj()
    y, x = divmod(int(np.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-6)).argmax()), WIDTH // 2)
    return (2 * y + HEIGHT // 2) % HEIGHT - HEIGHT // 2, (2 * x + WIDTH // 2) % WIDTH - WIDTH // 2


def _blocks(levels: Levels, shifts: int) -> Levels:
    """(samples, shifts, blocks), for so many shifts each way. Each block loses its mean, its own light."""
    (row, pixel), side = levels.strides, _BLOCK // 2
    shape = side, side, shifts, shifts, _ROWS, _COLUMNS
    strides = 2 * row, 2 * pixel, row, pixel, _BLOCK * row, _BLOCK * pixel
    blocks: Levels = np.ndarray(shape, np.float32, levels, strides=strides).copy()
    blocks = blocks.reshape(side * side, shifts * shifts, -1)
    blocks -= blocks.sum(0) / len(blocks)
    return blocks


def _unmatched(first: _Detail, second: _Detail, y: int, x: int) -> Levels:
    """What is left of each block of `first` at its best place in `second`, near this shift."""
    places = _blocks(_around(second.smooth, y, x, _REACH), 2 * _REACH + 1)
    places -= first.blocks
    if 0 < max(abs(y) / HEIGHT, abs(x) / WIDTH) <= _KNOCK:
        places *= _stays_in_view(y, x)
    left: Levels = np.abs(places, out=places).sum(0).min(0)
    return left


@cache
def _stays_in_view(y: int, x: int) -> Levels:
    """1 for the samples of `_blocks` that this shift leaves within the picture, and 0 for the others."""
    rows, columns, side = np.arange(y, y + HEIGHT, 2), np.arange(x, x + WIDTH, 2), _BLOCK // 2
    is_within = np.outer((rows >= 0) & (rows < HEIGHT), (columns >= 0) & (columns < WIDTH))
    blocks = is_within.reshape(_ROWS, side, _COLUMNS, side).transpose(1, 3, 0, 2)
    return blocks.reshape(side * side, 1, -1).astype(np.float32)
