"""Still images, as bytes or as files."""

import io
import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

from framewire._core.options import field_names, pick, takes
from framewire._core.suggestions import refuse_unknown
from framewire.encode.destination import PathLike, numbered, replacing, to_path, writing
from framewire.encode.options import EncodeImageKeywords, ImageOptions, PixelOptions
from framewire.encode.tensors.pixels import PixelReader, packed
from framewire.errors import InvalidRequest
from framewire.media import Pixels

FORMAT_OF_SUFFIX = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}
_LONGEST_SIDE = {"png": 2**31 - 1, "jpeg": 65_500, "webp": 16_383}


@takes(PixelOptions, ImageOptions)
def encode_image(image: Any, **options: Unpack[EncodeImageKeywords]) -> bytes:
    """An array, a tensor or a PIL image as the bytes of a PNG, or of another `format`."""
    pixel_options, image_options = _split_options(options)
    first, *others = itertools.islice(_stills(image, pixel_options), 2)
    if others:
        raise InvalidRequest("This holds several images. Encode each by itself, or call save_images.")
    return compress(first, image_options)


@takes(PixelOptions, ImageOptions)
def save_images(images: Any, path: PathLike, **options: Unpack[EncodeImageKeywords]) -> list[Path]:
    """Write one image to `path`, or several to `name-0000.png` and so on, and give the paths written.

    No file is put in place until all have been written. A path without a suffix gets the format's.
    """
    path = to_path(path)
    named = FORMAT_OF_SUFFIX.get(path.suffix.lower())
    if named is None and path.suffix and options.get("format") is None:
        raise InvalidRequest(
            f"The suffix {path.suffix!r} names no image format that can be written. "
            f"Use one of {', '.join(FORMAT_OF_SUFFIX)}, or state the format."
        )
    pixel_options, image_options = _split_options({**options, "format": options.get("format") or named})
    if named not in (None, image_options.format_name):
        raise InvalidRequest(
            f"format={image_options.format_name!r} contradicts the suffix {path.suffix!r}. Give only one."
        )
    if not path.suffix:
        path = path.with_suffix("." + image_options.format_name.replace("jpeg", "jpg"))
    # Compressed at once, because an iterator may fill one buffer again for its next image.
    files = (compress(still, image_options) for still in _stills(images, pixel_options))
    head = list(itertools.islice(files, 2))
    paths = []
    with ExitStack() as files_in_progress:
        for number, data in enumerate(itertools.chain(head, files)):
            paths.append(numbered(path, number) if len(head) > 1 else path)
            temporary = files_in_progress.enter_context(replacing(paths[-1]))
            with writing(paths[-1]):
                temporary.write_bytes(data)
    return paths


def _split_options(keywords: Mapping[str, Any]) -> tuple[PixelOptions, ImageOptions]:
    refuse_unknown(keywords, field_names(PixelOptions, ImageOptions))
    given = {name: value for name, value in keywords.items() if value is not None}
    return pick(PixelOptions, given), pick(ImageOptions, given)


def _stills(images: Any, options: PixelOptions) -> Iterator[Pixels]:
    reader = PixelReader(options, stills=True)
    for chunk in reader.read(images):
        yield from chunk
    if reader.size is None:
        raise InvalidRequest("There is no image to write. If this is an iterator, it may have been used up.")


def compress(pixels: Pixels, options: ImageOptions, *, realtime: bool = False) -> bytes:
    """One (H, W, C) frame as a file. A `realtime` one is quick to make, and keeps full colour in JPEG."""
    from PIL import Image

    height, width, channels = pixels.shape
    if max(height, width) > _LONGEST_SIDE[options.format_name]:
        raise InvalidRequest(
            f"The image is {width}x{height}, and {options.format_name} allows "
            f"{_LONGEST_SIDE[options.format_name]} pixels a side. Write a PNG."
        )
    pixels = packed(pixels, min(channels, 3) if options.format_name == "jpeg" else channels)
    quality = options.quality
    settings: dict[str, dict[str, Any]] = {
        "png": {"compress_level": options.compress_level},
        # Halving the colour's resolution would be the most visible loss at high quality.
        "jpeg": {"quality": quality, "subsampling": 0 if realtime or quality >= 90 else 2},
        "webp": {"quality": quality, "lossless": quality == 100, "method": 0 if realtime else 4},
    }
    image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    return _file_bytes(image, options.format_name, settings[options.format_name])


def png_of_uint16(frame: Pixels) -> bytes:
    """One uint16 (H, W, 3) frame with all of its bits. Pillow writes RGB in 8 bits only."""
    import av

    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width, _ = frame.shape
    encoder.pix_fmt, encoder.thread_count = "rgb48be", 1
    encoder.options = {"compression_level": str(ImageOptions.compress_level), "pred": "up"}
    packets = [*encoder.encode(av.VideoFrame.from_ndarray(frame, "rgb48be")), *encoder.encode(None)]
    return b"".join(map(bytes, packets))


def pil_to_png(image: Any) -> bytes:
    """A PIL image as it is: unlike `encode_image`, this keeps its mode, its depth and its EXIF tags."""
    return _file_bytes(image, "png", {"compress_level": ImageOptions.compress_level, "exif": image.getexif()})


def _file_bytes(image: Any, format: str, settings: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    with writing("the image"):
        image.save(file, format, **settings)
    return file.getvalue()
