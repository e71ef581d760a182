"""The text on a screen, by PP-OCR. From one state to the next, only what has changed is read again."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from framewire._core.extras import import_extra
from framewire.changes.regions import Box, Grey, changed_boxes, merge, to_grey
from framewire.media import Pixels

NAME = "PP-OCRv6"
# What the detector needs to see above and below a line, in pixels.
_MARGIN = 16
# How far the detector's box for the same line may be from the last one.
_JITTER = 4
_SETTINGS = {
    "Global.log_level": "error",
    "Global.use_cls": False,
    "Global.text_score": 0.0,
    # By default a thin strip is enlarged or padded to many times its size, and so is a short word.
    "Global.use_preprocess_img": False,
    "Global.use_vertical_padding": False,
    "Det.limit_type": "max",
    "Det.limit_side_len": 2560,
    "Rec.rec_img_shape": [3, 48, 96],
    # One thread takes the least CPU time, and leaves no pool for a fork to lose.
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
}


@dataclass(frozen=True)
class ScreenLine:
    text: str
    box: Box
    confidence: float


def is_installed() -> bool:
    return bool(find_spec("rapidocr") and find_spec("onnxruntime"))


class TextReader:
    """For one thread at a time."""

    def __init__(self) -> None:
        import_extra("onnxruntime", extra="ocr")
        self._engine = import_extra("rapidocr", extra="ocr").RapidOCR(params=_SETTINGS)
        self._recent: deque[tuple[ScreenLine, Grey]] = deque(maxlen=1024)

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that it can read."""
        self.read_line(np.zeros((48, 48, 3), np.uint8), Box(0, 0, 48, 48))
        return frozenset(self._engine.text_rec.postprocess_op.character)

    def read_states(self, frames: Iterable[Pixels]) -> Iterator[list[ScreenLine]]:
        lines: list[ScreenLine] = []
        before = None
        for pixels in frames:
            grey = to_grey(pixels)
            changes = [Box(0, 0, *grey.shape[::-1])] if before is None else changed_boxes(before, grey)
            lines, before = self._updated(lines, pixels, grey, changes), grey
            yield lines

    def read_line(self, pixels: Pixels, box: Box) -> ScreenLine:
        result = self._engine(_bgr(pixels[box.slices]), use_det=False, use_rec=True)
        [text], [confidence] = result.txts or [""], result.scores or [0]
        return ScreenLine(text.strip(), box, float(confidence))

    def _updated(
        self, lines: list[ScreenLine], pixels: Pixels, grey: Grey, changes: list[Box]
    ) -> list[ScreenLine]:
        stale = [line.box for line in lines if line.box.touches_any(changes, 0)]
        changes = [*changes, *stale]
        # Whole rows, so that no line is cut.
        bands = merge(Box(0, box.top, pixels.shape[1], box.bottom).grown(_MARGIN) for box in changes)
        found = [box for band in bands for box in self._find(pixels, band) if box.touches_any(changes, 0)]
        kept = [line for line in lines if line.box not in stale and not _is_within(line.box, found)]
        fresh = (self._recall(pixels, grey, box) for box in found)
        return kept + [line for line in fresh if line.text]

    def _recall(self, pixels: Pixels, grey: Grey, box: Box) -> ScreenLine:
        """Most lines come back as they were, when a menu closes or a toolbar wakes."""
        for line, patch in self._recent:
            is_there = max(abs(old - new) for old, new in zip(line.box, box, strict=True)) <= _JITTER
            if is_there and not changed_boxes(patch, grey[line.box.slices]):
                return line
        line = self.read_line(pixels, box)
        self._recent.appendleft((line, grey[box.slices].copy()))
        return line

    def _find(self, pixels: Pixels, band: Box) -> list[Box]:
        # The detector resizes to multiples of 32, which would blur small text.
        strip = pixels[band.slices]
        padding = [(0, -side % 32) for side in strip.shape[:2]]
        result = self._engine(_bgr(np.pad(strip, [*padding, (0, 0)], "edge")), use_det=True, use_rec=False)
        boxes = []
        for corners in [] if result.boxes is None else result.boxes:
            left, top = np.maximum(corners.min(axis=0), 0).astype(int).tolist()
            right, bottom = np.minimum(corners.max(axis=0) + 1, strip.shape[1::-1]).astype(int).tolist()
            # What is about square is an icon, or one character, which proves nothing.
            if right - left > 1.2 * (bottom - top) > 0:
                boxes.append(Box(left, band.top + top, right, band.top + bottom))
        return boxes


def _is_within(box: Box, others: Sequence[Box]) -> bool:
    x, y = (box.left + box.right) // 2, (box.top + box.bottom) // 2
    return Box(x, y, x + 1, y + 1).touches_any(others, 0)


def _bgr(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(pixels[..., ::-1])
