"""An animation whose frames are drawn on each other, as those of a GIF or an APNG are."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from PIL import Image

from framewire.decode.context import ReadContext
from framewire.decode.images.picture import Box, Drawn, Picture
from framewire.media import Damage


class Disposal(Enum):
    """What becomes of a frame's area before the next is drawn."""

    KEEP = auto()
    CLEAR = auto()
    RESTORE = auto()


class Layer(NamedTuple):
    """One frame as it is stored. Unless it `blends`, it replaces its area, transparent pixels and all."""

    box: Box
    seconds: float
    disposal: Disposal
    blends: bool
    decode: Callable[[], Picture]
    is_intact: bool = True

    def covers(self, box: Box) -> bool:
        left, top, right, bottom = self.box
        return left <= box[0] and top <= box[1] and right >= box[2] and bottom >= box[3]

    def hides(self, box: Box) -> bool:
        return not self.blends and self.covers(box)


class Animation:
    """`lost` marks the frames that damage touches. `is_cut` tells that later ones are missing."""

    def __init__(
        self, context: ReadContext, size: tuple[int, int], layers: Sequence[Layer], *, is_cut: bool = False
    ) -> None:
        context.limits.check_frame_size(*size)
        self._context, self._size, self.layers, self._is_cut = context, size, layers, is_cut
        self.durations = [layer.seconds for layer in layers]
        self.lost: list[bool] = []
        is_spoilt = False
        for layer in layers:
            self.lost.append(not layer.is_intact or (is_spoilt and not layer.hides((0, 0, *size))))
            is_spoilt = is_spoilt if layer.disposal is Disposal.RESTORE else self.lost[-1]
        # What the layer numbered `_next` is drawn on. None is transparent.
        self._canvas: Image.Image | None = None
        self._next, self._tone_map = 0, context.decoding.tone_map

    def damage(self) -> list[Damage]:
        found, now, start = [], 0.0, None
        for seconds, is_lost in zip(self.durations, self.lost, strict=True):
            if start is not None and not is_lost:
                found.append(Damage(start=start, end=now, reason="a frame is damaged"))
            start = (now if start is None else start) if is_lost else None
            now += seconds
        if start is not None or self._is_cut:
            reason = "the file is damaged or cut short"
            found.append(Damage(start=now if start is None else start, end=None, reason=reason))
        return found

    def frame(self, number: int) -> Drawn:
        start, tone_map = self._next, self._context.decoding.tone_map
        if number < start or tone_map != self._tone_map:
            self._canvas, start, self._tone_map = None, 0, tone_map
        # If this fails halfway, the next call has to start again.
        self._next = len(self.layers)
        whole = (0, 0, *self._size)
        needed = []
        for layer in reversed(self.layers[start:number]):
            if layer.disposal is not Disposal.RESTORE:
                needed.append(layer)
                if layer.hides(whole):
                    break
        last = self.layers[number]
        if last.disposal is Disposal.RESTORE or not last.hides(whole):
            for layer in reversed(needed):
                self._context.deadline.check()
                if layer.is_intact:
                    self._dispose(layer, self._drawn(layer, layer.decode()))
        picture = last.decode()
        drawn = self._drawn(last, picture)
        self._dispose(last, drawn)
        self._next = number + 1
        return Drawn(picture, drawn, last.hides(whole))

    def _drawn(self, layer: Layer, picture: Picture) -> Image.Image:
        image = picture.in_srgb()
        if layer.box == (0, 0, *self._size) and not layer.blends:
            return image
        below = Image.new("RGBA", self._size) if self._canvas is None else self._canvas
        canvas = below.copy() if below.mode == image.mode else below.convert("RGBA")
        if layer.blends and image.mode == "RGBA":
            canvas.alpha_composite(image, layer.box[:2])
        else:
            canvas.paste(image, layer.box[:2])
        return canvas

    def _dispose(self, layer: Layer, drawn: Image.Image) -> None:
        if layer.disposal is Disposal.KEEP:
            self._canvas = drawn
        elif layer.disposal is Disposal.CLEAR:
            self._canvas = drawn.convert("RGBA")
            self._canvas.paste((0, 0, 0, 0), layer.box)
