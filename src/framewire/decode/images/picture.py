"""From an image's stored pixels and tags to upright RGB in sRGB, over white."""

import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from framewire.decode.context import ReadContext
from framewire.decode.images import samples
from framewire.decode.images.colors import COLOR_TAGS, Deep, Profile, color_space, is_hdr
from framewire.decode.pixels import rgb16
from framewire.decode.pixels.images import over_white

# What Pillow's readers raise on bad bytes.
FAILURES = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError),
    *(ArithmeticError, AssertionError, struct.error),
)
FLAWED = "the image has flaws outside its pixels, which were passed over"
Box = tuple[int, int, int, int]
Resize = Callable[[Image.Image], Image.Image]

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Counterclockwise. As in FFmpeg, a mirrored picture is judged by where its first row points.
_DEGREES = {_TURNS[code]: degrees for code, degrees in {2: 180, 3: 180, 5: -90, 6: -90, 7: 90, 8: 90}.items()}
_XMP = ("xmp", "XML:com.adobe.xmp")
_EXIF = ("exif", "Raw profile type exif")
# The keys of `Image.info` that bear on how a picture looks.
SHOWN_BY = (*COLOR_TAGS, *_EXIF, "transparency")


class Still(NamedTuple):
    """A picture as a video's frame. `pixels` are upright RGB, of 8 bits or 16."""

    pixels: NDArray[Any]
    hdr: bool
    stored_size: tuple[int, int]
    rotation: int


def unchanged(image: Image.Image) -> Image.Image:
    return image


def note_repair(context: ReadContext, what: str) -> None:
    if what not in context.report.repairs:
        context.report.repairs.append(what)


def from_numbers(context: ReadContext, values: NDArray[Any]) -> Image.Image:
    return samples.from_numbers(values, context, partial(note_repair, context))


@dataclass
class Picture:
    """`image` may be the caller's, and is never changed. `tags` state its colours, as `info` does.

    `words` gives the samples of a 16-bit picture of which `image` has only 8 bits, as (H, W, 1 or 3).
    """

    context: ReadContext
    image: Image.Image
    tags: dict[Any, Any]
    deep: Deep = lambda: None
    crop: Box | None = None
    words: Callable[[], rgb16.Words] | None = None

    def __post_init__(self) -> None:
        self._note = partial(note_repair, self.context)
        self._space = color_space(self.image, self.tags, self._note)
        self.hdr = is_hdr(self._space)

    def shown(self, resize: Resize = unchanged) -> Image.Image:
        image, space = self.image, self._space
        is_photo = isinstance(space, Profile) and image.mode == "RGB" and not image.has_transparency_data
        if space is not None and is_photo and self._converts():
            # A profile costs several times what decoding a JPEG does, so it gets the smaller picture.
            converted = space.apply(resize(self.upright(image)), lambda: None)
            converted.info.clear()
            return converted
        return resize(self.upright(self.in_srgb()))

    def as_still(self) -> Still:
        """With 16 bits, if the call asks for them and the picture has more than 8."""
        deep = self._deep_pixels() if self.context.colors.dtype == "uint16" else None
        return self.still_of(np.asarray(self.shown()) if deep is None else deep, self.image.size)

    def still_of(self, pixels: NDArray[Any], stored_size: tuple[int, int]) -> Still:
        turn = _orientation(self.image)[0]
        return Still(pixels, self.hdr, stored_size, 0 if turn is None else _DEGREES.get(turn, 0))

    def has_words(self) -> bool:
        image = self.image
        return bool(self.words) or image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")

    def _deep_pixels(self) -> rgb16.Words | None:
        image, space = self.image, self._space
        image.load()
        if self.has_words():
            words = self.words() if self.words else np.asarray(image).astype(np.uint16)[..., None]
            planes = list(np.moveaxis(words, 2, 0))
        elif deep := self.deep():
            planes = [rgb16.stretched(plane) for plane in deep]
        else:
            return None
        if space is not None and self._converts():
            if isinstance(space, Profile):
                self.context.note_fallback("8 bits were kept, to apply the colour profile")
                return None
            planes = list(np.moveaxis(space.apply_deep(rgb16.for_mapping(planes)), 2, 0))
        if image.has_transparency_data:
            alpha = rgb16.widened(np.asarray(self.in_srgb().getchannel("A")), 8)
            planes = [rgb16.over_white(plane, alpha) for plane in planes]
        return rgb16.packed([np.asarray(self._turned(Image.fromarray(plane))) for plane in planes])

    def _turned(self, image: Image.Image) -> Image.Image:
        image = image if self.crop is None else image.crop(self.crop)
        turn = _orientation(self.image)[0]
        return image if turn is None else image.transpose(turn)

    def in_srgb(self) -> Image.Image:
        """RGB, or RGBA where there may be transparency."""
        image, deep = self.image, self.deep
        image.load()
        if image.mode == "F" or image.mode.startswith("I"):
            image, deep = self._grey_bytes()
        if image.mode == "La":
            image = image.convert("LA")
        if image.has_transparency_data and image.mode != "RGBA":
            image = image.convert("RGBA")
        if self._space is not None and self._converts():
            alpha = image.getchannel("A") if image.mode == "RGBA" else None
            image = self._space.apply(image, deep)
            if alpha is not None:
                image = image.convert("RGB")
                image.putalpha(alpha)
        return image if image.mode in ("RGB", "RGBA") else image.convert("RGB")

    def upright(self, image: Image.Image) -> Image.Image:
        """What `in_srgb` gives, as a new image: over white, cropped and turned."""
        given, image = image, self._turned(over_white(image) if image.mode == "RGBA" else image)
        is_tagged = _orientation(self.image)[1]
        image = image.copy() if image is given else image
        # The next program must not apply these, or not again.
        is_converted = self._converts() or self.image.mode == "CMYK"
        spent = [key for key in COLOR_TAGS if is_converted or key not in self.tags]
        for key in ("exif", "transparency", "repairs", *spent, *((*_EXIF, *_XMP) if is_tagged else ())):
            image.info.pop(key, None)
        return image

    def edited(self, edits: Mapping[str, Any]) -> "Picture":
        """For an image that is not the caller's: with these entries of `info` set, or gone where None."""
        for stated in (self.image.info, self.tags):
            stated.update(edits)
            for key in edits:
                if edits[key] is None:
                    del stated[key]
        return replace(self)

    def _converts(self) -> bool:
        return self._space is not None and self.context.decoding.tone_map

    def _grey_bytes(self) -> tuple[Image.Image, Deep]:
        """Pillow's own conversion clips these instead of scaling them."""
        image, values = self.image, np.asarray(self.image)
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            return samples.from_numbers(values[..., None], self.context, self._note, is_given=True), self.deep
        grey = Image.fromarray(samples.to_bytes(values, 65535))
        if isinstance(clear := image.info.get("transparency"), int):
            grey.putalpha(Image.fromarray(values != clear))
        return grey, partial(samples.to_planes, values)


class Drawn(NamedTuple):
    """A frame of an animation: the whole `canvas` in sRGB, with `top` as the last picture drawn on it."""

    top: Picture
    canvas: Image.Image
    is_whole: bool

    def shown(self, resize: Resize = unchanged) -> Image.Image:
        return resize(self.top.upright(self.canvas))

    def as_still(self) -> Still:
        top = self.top
        if top.context.colors.dtype == "uint16" and top.has_words():
            if self.is_whole:
                return top.as_still()
            top.context.note_fallback("8 bits were kept of frames that are drawn on earlier ones")
        return top.still_of(np.asarray(self.shown()), self.canvas.size)


T = TypeVar("T")
# Takes what is wanted of a picture, while its errors are still being translated.
Show = Callable[[Picture | Drawn], T]


def as_still(picture: Picture | Drawn) -> Still:
    return picture.as_still()


def info_of(image: Image.Image) -> dict[Any, Any]:
    """A copy of `info`, with any orientation that was set through `getexif` alone."""
    info = dict(image.info)
    if getattr(image, "_exif", None) is not None and (turn := _orientation(image)[0]) != _turn_in(info):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = next((key for key in _TURNS if _TURNS[key] == turn), 1)
        info["exif"] = exif.tobytes()
    return info


def _turn_in(info: Mapping[Any, Any]) -> Image.Transpose | None:
    bare = Image.Image()
    bare.info = {key: info[key] for key in _EXIF if key in info}
    return _orientation(bare)[0]


def _orientation(image: Image.Image) -> tuple[Image.Transpose | None, bool]:
    """The turn that EXIF asks for, and whether Pillow sees any. It heeds XMP too, which browsers do not."""
    with suppress(*FAILURES):
        # A PNG's own `getexif` would decode the pixels.
        exif, stated = Image.Image.getexif(image), image.info.get("exif")
        # Pillow keeps what it parsed first, whatever becomes of `info`.
        if stated != getattr(exif, "_loaded_exif", stated) and (stated or not image.info.keys() & _EXIF):
            exif.load(stated or b"")
        turn = _TURNS.get(exif.get(ExifTags.Base.Orientation, 1))
        if turn is not None and any(b"tiff:Orientation" in _as_bytes(image.info.get(key)) for key in _XMP):
            return _turn_in(image.info), True
        return turn, turn is not None
    return None, False


def _as_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")
