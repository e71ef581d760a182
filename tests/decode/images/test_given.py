"""A caller's own PIL image."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.decode.images.given import picklable
from tests.support import pictures
from tests.support.pictures import blocks, png, saved

RGB, PROFILE = blocks()[:16], pictures.rgb_profile(1.8)


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


def shown(data, edit, is_loaded=False):
    """What a plain call gives, which must be what a worker gives."""
    results = []
    for send in (lambda it: it, lambda it: pickle.loads(pickle.dumps(picklable(it)))):
        image = Image.open(io.BytesIO(data))
        if is_loaded:
            image.load()
        edit(image)
        results.append(np.asarray(fw.load_image(send(image))))
    assert np.array_equal(*results)
    return results[0]


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "AVIF", "WEBP", "GIF", "BMP"])
def test_edits_to_info_count(format, is_loaded):
    data = saved(RGB, format)
    plain = np.asarray(fw.load_image(data))
    for turn in (lambda it: it.info.update(exif=exif(6)), lambda it: it.getexif().update({274: 6})):
        assert np.array_equal(shown(data, turn, is_loaded), np.rot90(plain, -1))
    key = Image.open(io.BytesIO(data)).getpixel((0, 0))
    assert shown(data, lambda it: it.info.update(transparency=key), is_loaded)[0, 0].min() == 255
    if format not in ("GIF", "BMP"):
        tagged = saved(RGB, format, icc_profile=PROFILE, exif=exif(6))
        bare = shown(tagged, lambda it: [it.info.pop(key) for key in ("icc_profile", "exif")], is_loaded)
        assert np.array_equal(bare, np.rot90(fw.load_image(tagged, tone_map=False)))


def test_an_edit_keeps_what_only_the_file_states():
    data = png(RGB, pictures.cicp(9, 16))
    assert np.array_equal(
        shown(data, lambda it: it.info.update(exif=exif(3))), np.rot90(fw.load_image(data), 2)
    )


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "JPEG"])
def test_an_ordinary_image_is_decoded_once(format):
    image = Image.open(file := io.BytesIO(saved(RGB, format)))
    first = fw.load_image(image)
    file.close()
    assert fw.load_image(image).tobytes() == first.tobytes()
