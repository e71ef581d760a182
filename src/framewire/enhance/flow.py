"""In-between frames and scene cuts from dense optical flow (OpenCV's DIS), which needs no weights."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framewire._core.extras import import_extra
from framewire.media import Pixels

Flow = NDArray[np.float32]

# DIS refuses, or crashes on, pictures much smaller than this.
_SMALLEST_SIDE = 32
# Cuts are judged at one size, so that their thresholds mean the same for every video.
_THUMBNAIL_PIXELS = 320 * 180


def _opencv() -> Any:
    return import_extra("cv2", extra="enhance")


class FlowInterpolator:
    """Moves both neighbours to the wanted moment along the motion between them, and mixes them there."""

    def __init__(self, scale: float) -> None:
        _opencv()
        self._scale = scale

    def __call__(self, first: Pixels, second: Pixels, moments: list[float]) -> Iterator[Pixels]:
        cv2 = _opencv()
        forward, backward = _flows(first, second, self._scale)
        for t in moments:
            # Each flow is wrong where its own frame is being covered up, so both are averaged.
            estimates = [
                cv2.addWeighted(
                    _sample(first, motion, -t, sharp=True),
                    1 - t,
                    _sample(second, motion, 1 - t, sharp=True),
                    t,
                    0,
                    dtype=cv2.CV_32F,
                )
                for motion in (_carried(forward, t), -_carried(backward, 1 - t))
            ]
            yield cv2.addWeighted(estimates[0], 0.5, estimates[1], 0.5, 0, dtype=cv2.CV_8U)


def is_scene_cut(first: Pixels, second: Pixels) -> bool:
    """Whether no motion explains the change. A fast pan differs as much as a cut, but its flow fits."""
    cv2 = _opencv()
    height, width, _ = first.shape
    shrink = (_THUMBNAIL_PIXELS / (width * height)) ** 0.5
    if shrink < 1:
        size = max(1, round(width * shrink)), max(1, round(height * shrink))
        first, second = (cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in (first, second))
    # Measured against the pictures' own contrast, so that a cut between two dark scenes counts too.
    contrast = sum(float(cv2.meanStdDev(frame)[1].mean()) for frame in (first, second)) / 2
    tolerated = max(4.0, 0.25 * contrast)
    if _difference(first, second) < tolerated:
        return False
    forward, backward = _flows(first, second, 1.0)
    unexplained = min(
        _difference(first, _sample(second, forward, 1)), _difference(second, _sample(first, backward, 1))
    )
    if unexplained < tolerated:
        return False
    if unexplained > min(32.0, 0.6 * contrast):
        return True
    # What is left is fast motion or a cut between like scenes. In motion, the two flows cancel out.
    miss = np.linalg.norm(forward + _sample(backward, forward, 1), axis=2)
    lost = np.mean(miss > 1 + 0.25 * np.linalg.norm(forward, axis=2))
    return bool(lost > 0.6)


def _difference(first: Pixels, second: Pixels) -> float:
    cv2 = _opencv()
    return float(cv2.norm(first, second, cv2.NORM_L1) / first.size)


def _flows(first: Pixels, second: Pixels, scale: float) -> tuple[Flow, Flow]:
    """For each pixel of each frame, the (x, y) step to its place in the other."""
    cv2 = _opencv()
    height, width, _ = first.shape
    size = max(_SMALLEST_SIDE, round(width * scale)), max(_SMALLEST_SIDE, round(height * scale))
    one, other = (
        cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        for frame in (first, second)
    )

    def between(source: Pixels, target: Pixels) -> Flow:
        flow: Flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(source, target, None)
        if size != (width, height):
            flow = cv2.resize(flow, (width, height)) * np.array([width / size[0], height / size[1]], "f4")
        return flow

    return between(one, other), between(other, one)


def _carried(flow: Flow, t: float) -> Any:
    """`flow` as seen from the places that its pixels have reached at `t`, by two fixed-point steps."""
    return _sample(flow, _sample(flow, flow, -t), -t)


def _sample(picture: Any, flow: Flow, amount: float, *, sharp: bool = False) -> Any:
    """`picture` read at each pixel's position plus `amount` times its flow."""
    cv2 = _opencv()
    positions = cv2.scaleAdd(flow, amount, _grid(*flow.shape[:2]))
    kernel = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return cv2.remap(picture, positions, None, kernel, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=2)
def _grid(height: int, width: int) -> Flow:
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
