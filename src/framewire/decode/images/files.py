"""The picture in an image file, whatever its format."""

import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageChops

from framewire.decode.context import ReadContext
from framewire.decode.images import bmp, ffmpeg, gif, heif, jpeg, tiff, webp
from framewire.decode.images.picture import FLAWED, Picture, Show, T, from_numbers, note_repair
from framewire.decode.images.pillow import decoded, read_whole, translating_errors, unless_refused
from framewire.decode.images.png import Png
from framewire.sources.base import ByteSource
from framewire.sources.signatures import FFMPEG_IMAGES


def read_image(
    context: ReadContext, source: ByteSource, kind: str, show: Show[T], edits: Mapping[str, Any] | None = None
) -> T:
    """What `show` takes of the picture, or of an animation's first frame.

    `edits` are a caller's changes to what the file states, as `Picture.edited` takes them.
    """
    source.will_read_all()
    with translating_errors(source.label, kind):
        png = Png(context, source) if kind == "png" else None
        animation = png.animation(most=1) if png else None
        if kind == "gif":
            animation = gif.unlike_video(context, source, 1, whole=False)
        if animation and not edits:
            return show(animation.frame(0))
        picture = png.still() if png else _read(context, source, kind)
        return show(picture.edited(edits) if edits else picture)


def _read(context: ReadContext, source: ByteSource, kind: str) -> Picture:
    if kind in FFMPEG_IMAGES:
        return ffmpeg.read(context, read_whole(source), kind)
    if kind == "bmp":
        return bmp.read(context, source)
    if kind == "tiff":
        return tiff.read(context, source)
    if kind == "heic":
        return heif.read_heic(context, source)
    if kind == "avif":
        avif = heif.Avif(context, source)
        return avif.picture(avif.open())
    if kind in ("ico", "cur", "icns"):
        # An icon's directory need not tell the true size of a PNG in it, which Pillow decodes unasked.
        for header in re.finditer(rb"\0\0\0\rIHDR(.{8})", read_whole(source), re.DOTALL):
            context.limits.check_frame_size(*struct.unpack(">II", header[1]))
    image = decoded_despite_flaws(context, source, kind)
    if kind == "xbm":
        # A set bit is ink, which Pillow alone takes for white.
        image = ImageChops.invert(image)
    if image.mode == "F":
        image = from_numbers(context, np.asarray(image)[..., None])
    return as_picture(context, image)


def as_picture(context: ReadContext, image: Image.Image) -> Picture:
    # Chromium heeds a WebP's profile only in a still.
    is_untagged = image.format == "WEBP" and getattr(image, "is_animated", False)
    return Picture(context, image, {} if is_untagged else image.info)


def decoded_despite_flaws(context: ReadContext, source: ByteSource, kind: str) -> Image.Image:
    if kind not in ("jpeg", "webp"):
        return decoded(context, source, kind)
    with unless_refused():
        return decoded(context, source, kind)
    if kind == "jpeg" and (lossless := jpeg.lossless(context, read_whole(source))):
        return lossless
    if kind == "jpeg":
        image = jpeg.repaired(context, read_whole(source))
    else:
        image = decoded(context, webp.whole_chunks(context, source), kind)
    note_repair(context, FLAWED)
    return image
