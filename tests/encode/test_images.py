import io

import numpy as np
import pytest
from PIL import Image

from framewire import InvalidRequest
from framewire.encode.images import encode_image, save_images
from tests.encode.playback import bar_error, colour_bars

RGBA = np.random.default_rng(0).integers(1, 256, (3, 9, 11, 4), np.uint8)
RGB = RGBA[..., :3]


def opened(file):
    with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as image:
        return image.format, np.asarray(image)


@pytest.mark.parametrize("image", [RGBA[0], RGB[0], RGB[0, ..., 0]])
def test_png_is_the_default_and_keeps_every_channel(image):
    format, pixels = opened(encode_image(image / 255))
    assert format == "PNG"
    np.testing.assert_array_equal(pixels, image)


def test_png_is_compressed_at_a_fast_level_unless_asked():
    def declared_effort(data):
        return data[data.index(b"IDAT") + 5] >> 6

    assert declared_effort(encode_image(RGB[0])) == 0
    assert declared_effort(encode_image(RGB[0], compress_level=9)) == 3


@pytest.mark.parametrize(("name", "format"), [("a.jpg", "JPEG"), ("a.JPEG", "JPEG"), ("a.webp", "WEBP")])
def test_the_suffix_names_the_format(tmp_path, name, format):
    assert save_images(colour_bars(1), tmp_path / name) == [tmp_path / name]
    found, pixels = opened(tmp_path / name)
    assert found == format
    assert bar_error(pixels[None]) <= 4


def test_quality_and_lossless_webp():
    low, high = (encode_image(RGB[0], format="jpg", quality=quality) for quality in (10, 90))
    assert len(low) < len(high)
    np.testing.assert_array_equal(opened(encode_image(RGBA[0], format="webp", quality=100))[1], RGBA[0])


def test_jpeg_lays_alpha_over_white():
    assert opened(encode_image(np.zeros((8, 8, 4), np.uint8), format="jpeg"))[1].min() == 255


@pytest.mark.parametrize("images", [RGB, RGB.transpose(0, 3, 1, 2) / 255, [Image.fromarray(i) for i in RGB]])
def test_several_are_numbered_and_the_real_paths_returned(tmp_path, images):
    paths = save_images(images, tmp_path / "new" / "cat.png")
    assert [path.name for path in paths] == ["cat-0000.png", "cat-0001.png", "cat-0002.png"]
    assert sorted((tmp_path / "new").iterdir()) == paths
    np.testing.assert_array_equal([opened(path)[1] for path in paths], RGB)


def test_a_missing_suffix_is_added_and_sizes_may_differ(tmp_path):
    paths = save_images([RGB[0], RGB[1, :6]], tmp_path / "cat", format="jpeg")
    assert [(path.name, len(opened(path)[1])) for path in paths] == [("cat-0000.jpg", 9), ("cat-0001.jpg", 6)]


@pytest.mark.parametrize(
    ("images", "name", "options", "advice"),
    [
        (RGB, "a.tiff", {}, "Use one of .png"),
        (RGB, "a.png", {"format": "webp"}, "contradicts"),
        (RGB, "a.png", {"compress_level": 10}, "from 0 to 9"),
        ([], "a.png", {}, "no image"),
        ([*RGB, "oops"], "a.png", {}, "A str is no"),
        (np.zeros((5, 20000), np.uint8), "a.webp", {}, "Write a PNG"),
    ],
)
def test_a_refusal_leaves_no_file(tmp_path, images, name, options, advice):
    with pytest.raises(InvalidRequest, match=advice):
        save_images(images, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_several_images_are_not_one():
    with pytest.raises(InvalidRequest, match="save_images"):
        encode_image(RGB)
