"""Image files that follow each other in one stream."""

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.pictures import blocks, saved


@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "RGB"), ("BMP", "RGB"), ("PPM", "RGB"), ("PPM", "L"), ("PPM", "1")]
)
def test_they_are_a_video(format, mode):
    images = [Image.fromarray(blocks(seed=seed)[:, :29]).convert(mode) for seed in range(4)]
    data, expected = b"".join(saved(it, format) for it in images), [it.convert("RGB") for it in images]
    clip = fw.load(data, strict=True)
    assert np.array_equal(clip.frames, expected)
    assert (clip.timestamps.tolist(), len(clip.report.repairs)) == ([0, 0.04, 0.08, 0.12], 1)
    assert np.array_equal(fw.load_image(data), expected[0])
    cut = fw.load_video(data[:-40])
    assert np.array_equal(cut.frames, expected[:3])
    assert [(it.start, it.end) for it in cut.report.damage] == [(0.12, None)]


def test_a_thumbnail_is_no_frame():
    assert np.array_equal(fw.load(saved(blocks(), "PNG") + saved(blocks()[:8, :8], "PNG")), blocks())
