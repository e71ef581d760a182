"""How much two thumbnails differ: as they are, and once motion and light are allowed for."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# (3, HEIGHT, WIDTH), whatever the picture's shape. Y runs from 0 to `WHITE`, and U and V lie around 0.
Thumbnail: TypeAlias = NDArray[np.float32]
WIDTH, HEIGHT, WHITE = 72, 48, 219
# The side of the blocks that are matched, and how far each may move apart from the whole picture.
_BLOCK, _REACH = 12, 3
_BLOCKS = HEIGHT // _BLOCK, WIDTH // _BLOCK
# Less contrast or detail than this, in levels of Y, may be noise.
_NOISE = 1.0
# No pixel of a black bar is brighter.
_BAR_LEVEL = 3
_TAPER = np.outer(np.hanning(HEIGHT), np.hanning(WIDTH)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Picture:
    number: int
    seconds: float
    pixels: Thumbnail

    @cached_property
    def brightness(self) -> float:
        return float(self.pixels[0].sum()) / (WIDTH * HEIGHT)

    @cached_property
    def contrast(self) -> float:
        return float(_without_bars(self, self)[0][0].std())


def difference(one: Picture, other: Picture) -> float:
    """In levels a pixel. This is all that most frames cost."""
    return float(np.abs(one.pixels - other.pixels).sum()) / (WIDTH * HEIGHT)


def changed_area(one: Picture, other: Picture) -> float:
    """The part of the picture that differs noticeably, for its contrast."""
    before, after = _without_bars(one, other)
    changes = np.abs(before - after).reshape(3, _BLOCKS[0], _BLOCK, -1).sum((0, 2))
    changes = changes.reshape(-1, _BLOCK).sum(1) / _BLOCK**2
    least = max(0.1 * (max(one.contrast, other.contrast) + _NOISE), 0.25 * float(changes.mean()))
    return np.count_nonzero(changes > least) / len(changes)


def novelty(one: Picture, other: Picture) -> float:
    """The part of the detail that neither motion nor light explains: from 0 to about 1 for unrelated ones."""
    before, after = _without_bars(one, other)
    contrasts = float(before[0].std()) + _NOISE, float(after[0].std()) + _NOISE
    first, second = _smoothed(before[0]) / contrasts[0], _smoothed(after[0]) / contrasts[1]
    blocks = _blocks(first[::2, ::2])
    left = _unmatched(blocks, second, 0, 0)
    if max(map(abs, shift := _shift(first, second))) > 1:
        left = np.minimum(left, _unmatched(blocks, second, *shift))
    detail = (np.abs(blocks).sum() + np.abs(_blocks(second[::2, ::2])).sum()) / 2
    return float(left.sum() / (detail + blocks.size * _NOISE / max(contrasts)))


def washed_out(picture: Picture) -> float:
    """The part of the picture that is white."""
    return float((_without_bars(picture, picture)[0][0] > 0.95 * WHITE).mean())


def _without_bars(one: Picture, other: Picture) -> tuple[Thumbnail, Thumbnail]:
    """Both, stretched so as to lose their common black bars, whose edges would match in any two shots."""
    is_lit = np.maximum(one.pixels[0], other.pixels[0]) > _BAR_LEVEL
    rows, columns = _between_bars(is_lit.any(1)), _between_bars(is_lit.any(0))
    if not (rows[0] or columns[0]):
        return one.pixels, other.pixels
    return one.pixels[:, rows][:, :, columns], other.pixels[:, rows][:, :, columns]


def _between_bars(is_lit: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Bars come in pairs, and leave at least a quarter. The line at the edge of each is partly lit."""
    length, bar = len(is_lit), int((is_lit | is_lit[::-1]).argmax())
    bar = min(bar + (bar > 0), length * 3 // 8)
    return bar + np.arange(length) * (length - 2 * bar) // length


def _smoothed(luma: Thumbnail) -> Thumbnail:
    wide = luma.take(np.arange(-1, HEIGHT + 1), 0, mode="clip").take(np.arange(-1, WIDTH + 1), 1, mode="clip")
    rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def _shift(first: Thumbnail, second: Thumbnail) -> tuple[int, int]:
    """How far the whole picture moved, down and to the right, by phase correlation."""
    spectra = np.fft.rfft2(np.stack([first - first.mean(), second - second.mean()]) * _TAPER)
    cross = spectra[1] * spectra[0].conj()
    y, x = divmod(int(np.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-6)).argmax()), WIDTH)
    return (y + HEIGHT // 2) % HEIGHT - HEIGHT // 2, (x + WIDTH // 2) % WIDTH - WIDTH // 2


def _blocks(halved: Thumbnail) -> Thumbnail:
    """(samples, ..., blocks) from (..., rows, columns). Each block loses its mean, and so its own light."""
    side = _BLOCK // 2
    split = halved.reshape(-1, _BLOCKS[0], side, _BLOCKS[1], side).transpose(2, 4, 0, 1, 3)
    blocks = split.reshape(side * side, *halved.shape[:-2], -1)
    centred: Thumbnail = blocks - blocks.sum(0) / len(blocks)
    return centred


def _unmatched(blocks: Thumbnail, second: Thumbnail, y: int, x: int) -> Thumbnail:
    """What is left of each block at its best place in `second`, near this shift."""
    rows, columns = np.arange(y - _REACH, y + HEIGHT + _REACH), np.arange(x - _REACH, x + WIDTH + _REACH)
    around = second.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    places = _blocks(sliding_window_view(around, (HEIGHT, WIDTH))[..., ::2, ::2])
    places -= blocks[:, None, None]
    left: Thumbnail = np.abs(places, out=places).sum(0).min((0, 1))
    return left
