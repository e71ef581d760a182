"""The one path from a model's output, in whatever form, to chunks of uint8 (T, H, W, C)."""

from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from framewire.encode.options import Layout, PixelOptions
from framewire.encode.tensors.quantize import Quantizer
from framewire.encode.tensors.shapes import (
    as_thwc,
    batch_error,
    find_layout,
    is_array,
    is_image,
    is_list,
    rank,
    split_pair,
)
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Clip, Pixels

_FRAME_LAYOUTS = ("HWC", "CHW")
_STILL_LAYOUTS = (*_FRAME_LAYOUTS, "THWC", "TCHW")


def is_chunked(video: Any) -> bool:
    """Whether `video` hands out its frames over time, as an iterator does."""
    whole = is_array(video) or is_list(video) or isinstance(video, str | bytes | bytearray | dict)
    return isinstance(video, Iterable) and not whole


class PixelReader:
    """Reads the parts of one video, under one range and one layout.

    Its chunks have 1, 3 or 4 channels and any strides, and may share memory with the input.
    With `stills`, the parts are separate images: their sizes may differ, and T is the batch.
    """

    def __init__(self, options: PixelOptions, *, stills: bool = False) -> None:
        self._stated = options.layout
        self._stills = stills
        self._seen_layout = ""
        self._quantizer = Quantizer(options.value_range)
        self.size: tuple[int, int] | None = None

    def read(self, video: Any) -> Iterator[Pixels]:
        """A whole video, or an iterator of its parts. Audio is ignored."""
        video, _ = split_pair(video)
        if is_chunked(video):
            for part in video:
                yield from self.read_part(split_pair(part)[0])
        else:
            yield from self.read_part(video, whole=True)
        self.warn()

    def read_all(self, chunk: Any) -> Generator[Pixels, None, None]:
        """One chunk of a live stream. If it is refused, the reader is as it was before."""
        before = self.size, self._seen_layout
        try:
            for part in chunk if is_chunked(chunk) else [chunk]:
                yield from self.read_part(part)
            self.warn()
        except BaseException:
            self.size, self._seen_layout = before
            raise

    def read_part(self, part: Any, *, whole: bool = False) -> Iterator[Pixels]:
        """An array, an image or a list of frames. Three axes suggest a frame, unless this is `whole`."""
        if isinstance(part, Clip):
            yield from self._chunks(part.frames)
        elif is_image(part):
            yield from self._chunks(as_thwc(*_image_array(part)))
        elif is_array(part):
            yield from self._chunks(self._arrange(part, whole))
        elif is_list(part):
            if len(part) > 1 and not self._stills:
                _refuse_batch(part)
            for item in part:
                yield from self.read_part(item)
        else:
            raise InvalidRequest(
                f"A {type(part).__name__} is no video or frame. Pass a numpy array, a torch tensor, "
                "a PIL image, a list of frames or an iterator of chunks; of a pipeline's output, its frames."
            )

    def warn(self) -> None:
        self._quantizer.warn()

    def _arrange(self, array: Any, whole: bool) -> Any:
        if array.ndim == 5:
            if len(array) != 1:
                raise batch_error(len(array), "videos")
            array = array[0]
        # A short last chunk, such as (3, 4, H, W), is read as the ones before it were.
        favoured = [(self._seen_layout,), _STILL_LAYOUTS if self._stills else () if whole else _FRAME_LAYOUTS]
        self._seen_layout = find_layout(tuple(array.shape), self._stated, favoured)
        return as_thwc(array, self._seen_layout)

    def _chunks(self, video: Any) -> Iterator[Pixels]:
        count, height, width, _ = video.shape
        if not count:
            return
        if not height or not width:
            raise InvalidRequest(f"A frame of {width}x{height} has no pixels.")
        if self.size and self.size != (width, height) and not self._stills:
            raise InvalidRequest(
                f"A frame of {width}x{height} arrived in a video of {self.size[0]}x{self.size[1]}. "
                "Resize it, or begin another video."
            )
        self.size = width, height
        yield from self._quantizer.chunks(video)


def _refuse_batch(items: Any) -> None:
    if is_list(items[0]) and rank(items[0]) >= 3:
        raise batch_error(len(items), "videos")
    if rank(items[0]) >= 4 and rank(items[1]) < 3:
        raise InvalidRequest(
            "This is a video followed by something else. Sound goes in audio=, or in a tuple (video, audio), "
            "as one array; its rate goes in sample_rate."
        )
    if rank(items[0]) >= 4:
        raise InvalidRequest(
            f"A list of {len(items)} clips may be a batch or the chunks of one video. "
            "Write each item of split_batch(output), or join them by passing iter(output)."
        )


def _image_array(image: Any) -> tuple[Any, str]:
    try:
        image.load()
    except (OSError, ValueError) as exc:
        raise InvalidMedia(f"A PIL image could not be loaded: {exc}. It is damaged or closed.") from exc
    if image.mode == "La":
        image = image.convert("LA")
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        array = np.asarray(image)
        return (array.clip(0, 65535).astype(np.uint16) if image.mode == "I" else array), "HW"
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode)), "HW" if mode == "L" else "HWC"


def opaque(pixels: Pixels) -> Pixels:
    """`pixels` with any alpha laid over white. Dropping it would show whatever colours lie beneath."""
    if pixels.shape[-1] != 4:
        return pixels
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    if alpha.min() == 255:
        return colour
    ink = (255 - colour) * alpha.astype(np.uint16)
    return (255 - (ink + 127) // 255).astype(np.uint8)


def packed(pixels: Pixels, channels: int) -> Pixels:
    """`pixels` as C-contiguous RGB (3) or RGBA (4); grey can also stay grey (1)."""
    if channels == 3:
        pixels = opaque(pixels)
    held = pixels.shape[-1]
    if held == channels and pixels.strides[-1] == 1:
        return np.ascontiguousarray(pixels)
    result = np.empty((*pixels.shape[:-1], channels), np.uint8)
    # A plane at a time is several times faster than letting numpy walk three bytes at a time.
    for channel in range(channels):
        result[..., channel] = 255 if channel == 3 and held < 4 else pixels[..., min(channel, held - 1)]
    return result


def iter_pixels(
    video: Any, *, layout: Layout | None = None, value_range: tuple[float, float] | None = None
) -> Iterator[Pixels]:
    """Any model output as C-contiguous uint8 RGB chunks (T, H, W, 3) of a few frames each.

    The input is read only as far as the chunks are. Input that is in this form already is not copied.
    """
    reader = PixelReader(PixelOptions(layout=layout, value_range=value_range))
    return (packed(chunk, 3) for chunk in reader.read(video))
