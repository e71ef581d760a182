"""Pillow's images, flattened and at the size that was asked for."""

from PIL import Image

from framewire.limits import Limits
from framewire.sampling.options import Sizing
from framewire.sampling.size import Size, output_size, place, region_of


def over_white(rgba: Image.Image) -> Image.Image:
    flat = Image.new("RGB", rgba.size, "white")
    flat.paste(rgba, mask=rgba)
    return flat


def resize(image: Image.Image, sizing: Sizing, limits: Limits) -> Image.Image:
    x, y, *own_sides = region_of(Size(*image.size), sizing)
    own = Size(*own_sides)
    image = image if own == image.size else image.crop((x, y, x + own.width, y + own.height))
    canvas = output_size(own, sizing)
    size, x, y = place(own, canvas, sizing.fit)
    limits.check_frame_size(*canvas)
    limits.check_frame_size(*size)
    limits.check_output_bytes(3 * canvas.width * canvas.height)
    scaled = image if size == own else image.resize(size, Image.Resampling.BICUBIC)
    return scaled if size == canvas else scaled.crop((-x, -y, canvas.width - x, canvas.height - y))
