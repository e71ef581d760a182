"""Animations that Pillow decodes, read many times from one open video."""

import numpy as np
import pytest
from PIL import Image, WebPImagePlugin

import framewire as fw
from framewire.decode.images.animation import Animation
from tests.support.clips import paint
from tests.support.pictures import gamma, saved


def animation(format):
    """Each frame changes only a little of the one before, so that it is drawn on it."""
    frames = np.stack([paint(0, (48, 16))] * 8)
    for number in range(1, 8):
        frames[number:, 8:, 6 * number : 6 * number + 4] = 30 * number
    first, *rest = map(Image.fromarray, frames)
    data = saved(first, format, save_all=True, append_images=rest, duration=100, lossless=True)
    return data[:33] + gamma(1.0) + data[33:] if format == "PNG" else data


@pytest.mark.parametrize("format", ["WEBP", "PNG"])
def test_any_order_of_reads_gives_the_same_frames(format):
    data, random = animation(format), np.random.default_rng(0)
    expected = {tone_map: fw.load_video(data, tone_map=tone_map).frames for tone_map in (False, True)}
    with fw.open_video(data) as video:
        for _ in range(30):
            indices, tone_map = random.integers(8, size=random.integers(1, 3)), bool(random.integers(2))
            assert np.array_equal(
                video.read(indices=indices, tone_map=tone_map).frames, expected[tone_map][indices]
            )


def test_reading_forward_does_not_start_again(monkeypatch):
    steps, seek = [], WebPImagePlugin.WebPImageFile.seek
    with fw.open_video(animation("WEBP")) as video:
        monkeypatch.setattr(
            WebPImagePlugin.WebPImageFile, "seek", lambda it, to: (steps.append(to), seek(it, to))
        )
        for index in (1, 3, 3, 4, 7):
            video[index]
    assert steps == [1, 2, 3, 4, 5, 6, 7]


def test_a_read_that_fails_halfway_spoils_no_later_one(monkeypatch):
    data, drawn = animation("PNG"), Animation._drawn

    def interrupted(self, layer, picture):
        if layer is self.layers[6]:
            raise KeyboardInterrupt
        return drawn(self, layer, picture)

    with fw.open_video(data) as video:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Animation, "_drawn", interrupted)
            video[7]
        assert np.array_equal(video[2], fw.load_video(data).frames[2])
