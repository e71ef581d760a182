import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from framewire.changes.regions import Box
from framewire.understand.grading.pictures import before_and_after, lost_detail, overview


def screen(size, text_height):
    image = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(text_height)
    draw.text((900, 500), "Invoice total 1,250.75", "black", font)
    return np.asarray(image), [Box(*map(int, draw.textbbox((900, 500), "Invoice total 1,250.75", font)))]


@pytest.mark.parametrize(
    ("size", "text_height", "is_lost"),
    [
        ((1280, 720), 10, False),
        ((1920, 1080), 12, False),
        ((2880, 1800), 26, False),
        ((2560, 1440), 12, True),
        ((3840, 2160), 14, True),
    ],
)
def test_a_close_up_is_added_only_where_the_text_would_be_lost(size, text_height, is_lost):
    assert (lost_detail(*screen(size, text_height)) is not None) == is_lost


def test_it_has_the_very_pixels_with_their_surroundings_and_is_no_larger_than_an_overview():
    pixels, _ = screen((3840, 2160), 14)
    detail = lost_detail(pixels, [Box(3000, 10, 3010, 20), Box(900, 500, 1040, 520)])
    assert np.array_equal(detail, pixels[222:798, 458:1482])
    assert np.prod(detail.size) < np.prod(overview(pixels).size)


def test_the_evidence_keeps_places_where_they_are_before_beside_after():
    before, after = np.random.default_rng(0).integers(0, 255, (2, 1080, 1920, 3), np.uint8)
    sheet = np.asarray(before_and_after(before, after, [Box(1000, 500, 1020, 510), Box(900, 400, 920, 410)]))
    assert np.array_equal(sheet[:, :440], before[360:550, 740:1180])
    assert np.array_equal(sheet[:, -440:], after[360:550, 740:1180])
