"""HDR and wide-gamut pictures to SDR BT.709, through small tables, after they have been shrunk."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framewire.media import Pixels

Floats = NDArray[np.float32]
Curve = Callable[[NDArray[Any]], NDArray[Any]]
# Red, green and blue, from 0 to WHITE. That is swscale's full range: 8 bits, shifted up.
Planes = Sequence[NDArray[np.uint16]]
WHITE = 255 << 8
# Transfers, by their H.273 numbers.
SRGB, PQ, HLG = 13, 16, 18
HDR_TRANSFERS = (PQ, HLG)
# Linear RGB in each set of primaries (by its H.273 number: BT.2020 and Display P3) to BT.709.
TO_BT709 = {
    9: ((1.6605, -0.5876, -0.0729), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1188)),
    12: ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0982)),
}
_BT2020_LUMA = np.array((0.2627, 0.6780, 0.0593), np.float32)
# BT.2408's diffuse white, which becomes 1.0, and the brightest that each transfer can be.
_WHITE_NITS = 203
_PEAK = {PQ: 10_000 / _WHITE_NITS, HLG: 1000 / _WHITE_NITS}
# Light below the knee is left alone. All the rest, up to the peak, is fitted in above it.
_KNEE = 0.4
_GAMMA = 2.4
_STEPS = 4096
_SIGNAL = (np.arange(_STEPS) * 16 / WHITE).clip(max=1)
_STRIP_PIXELS = 1 << 15


def to_sdr(rgb: Planes, transfer: int, primaries: int, dtype: str = "uint8") -> Pixels:
    """`rgb` is still in the source's transfer and primaries."""
    matrix = np.array(TO_BT709.get(primaries, np.eye(3)), np.float32)
    return _convert(rgb, _to_light(transfer), matrix, _to_code(dtype, is_srgb=transfer == SRGB), transfer)


def to_srgb(rgb: Planes, to_light: Curve, matrix: NDArray[Any], dtype: str = "uint8") -> Pixels:
    """For SDR with any curve, and a `matrix` from its linear RGB to BT.709's."""
    light = to_light(_SIGNAL).astype(np.float32)
    return _convert(rgb, light, matrix.astype(np.float32), _to_code(dtype, is_srgb=True), SRGB)


def srgb_to_light(signal: NDArray[Any]) -> Any:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def light_to_srgb(light: NDArray[Any]) -> Any:
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def _convert(rgb: Planes, to_light: Floats, matrix: Floats, to_code: Pixels, transfer: int) -> Pixels:
    out = np.empty((*rgb[0].shape, 3), to_code.dtype)
    rows = max(1, _STRIP_PIXELS // out.shape[1])
    for top in range(0, len(out), rows):
        codes = np.stack([plane[top : top + rows] >> 4 for plane in rgb]).reshape(3, -1)
        light = to_light.take(codes)
        if transfer == HLG:
            # HLG holds the scene's light. A 1000-nit display raises its luminance to the power 1.2.
            light *= _mix(_BT2020_LUMA, light) ** np.float32(0.2) * np.float32(_PEAK[HLG])
        light = np.stack([_mix(row, light) for row in matrix]).clip(min=0)
        if transfer in _PEAK:
            light *= _roll_off(light.max(axis=0), _PEAK[transfer])
        # The table is indexed by the square root, which gives the shadows enough steps.
        steps = (np.sqrt(light.clip(max=1)) * (_STEPS - 1) + 0.5).astype(np.uint16)
        out[top : top + rows].reshape(-1, 3)[:] = to_code.take(steps).T
    return out


def _mix(weights: Floats, planes: Floats) -> Floats:
    # A matrix product would wake BLAS, whose threads ignore our budget.
    mixed: Floats = weights[0] * planes[0] + weights[1] * planes[1] + weights[2] * planes[2]
    return mixed


def _roll_off(brightest: Floats, peak: float) -> Floats:
    """The gain for each pixel. It is the same for all three channels, which keeps the hue."""
    bend, above = _bend(peak), np.maximum(brightest, _KNEE)
    gain = np.minimum(_KNEE + bend * np.log1p((above - _KNEE) / bend), 1) / above
    return gain.astype(np.float32, copy=False)


@cache
def _bend(peak: float) -> float:
    """The scale of a logarithm that leaves the knee smoothly and reaches 1 at the peak.

    A logarithm gives each stop of highlight about the same room, where other curves squeeze the brightest.
    """
    bend = 1 - _KNEE
    for _ in range(32):
        bend = (1 - _KNEE) / math.log1p((peak - _KNEE) / bend)
    return bend


@cache
def _to_light(transfer: int) -> Floats:
    signal = _SIGNAL
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light *= _PEAK[PQ]
    elif transfer == HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, upper)
    else:
        light = srgb_to_light(signal) if transfer == SRGB else signal**_GAMMA
    table: Floats = light.astype(np.float32)
    return table


@cache
def _to_code(dtype: str, *, is_srgb: bool) -> Pixels:
    roots = np.linspace(0, 1, _STEPS)
    signal = light_to_srgb(roots**2) if is_srgb else roots ** (2 / _GAMMA)
    codes: Pixels = np.rint(np.iinfo(dtype).max * signal).astype(dtype)
    return codes
