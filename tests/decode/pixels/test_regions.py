"""`crop` and `short_side`, against slices of whole frames and against Pillow's resizing of those."""

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import ffmpeg

SOURCE = ("-f", "lavfi", "-i", "testsrc2=s=128x96:r=25:d=0.08")
FFV1 = ("-c:v", "ffv1", "-pix_fmt")
HDR = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
KINDS = {
    "420.mkv": (*FFV1, "yuv420p"),
    "410.mkv": (*FFV1, "yuv410p"),
    "10-bit.mkv": (*FFV1, "yuv420p10le"),
    "grey.mkv": (*FFV1, "gray12le"),
    "odd.mkv": ("-vf", "scale=127:95", *FFV1, "yuv420p"),
    "alpha.mkv": ("-vf", "format=yuva420p,colorkey=red:0.3:0.5", *FFV1, "yuva420p"),
    "hdr.mkv": ("-vf", HDR, *FFV1, "yuv420p10le"),
    "interlaced.mp4": ("-flags", "+ildct+ilme", "-c:v", "libx264"),
    "wide-pixels.mkv": ("-vf", "setsar=4/3", *FFV1, "yuv420p"),
    "palette.gif": (),
    "stills.png": ("-frames:v", "1"),
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regions")
    ffmpeg(*SOURCE, *(word for name, options in KINDS.items() for word in (*options, folder / name)))
    return folder


def regions(width, height, count):
    random = np.random.default_rng(1)
    yield from ((0, 0, width, height), (0, 0, 1, 1), (width - 1, height - 1, 1, 1), (32, 16, 32, 48))
    for _ in range(count):
        x, y = random.integers((width - 8, height - 8))
        yield x, y, *random.integers(8, (width - x + 1, height - y + 1))


def cut(frames, crop):
    x, y, width, height = crop
    return frames[..., y : y + height, x : x + width, :]


def resized(frame, size):
    return np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC))


def distance(ours, theirs):
    return np.abs(ours.astype(int) - theirs).mean()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("name", KINDS)
def test_a_region_is_the_slice_of_the_whole_frame(clips, name, dtype):
    whole = fw.load_video(clips / name, first=1, dtype=dtype).frames
    for crop in regions(*whole.shape[2:0:-1], 5):
        frames = fw.load_video(clips / name, first=1, crop=crop, dtype=dtype).frames
        assert np.array_equal(frames, cut(whole, crop)), crop


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("crop", [(16, 8, 64, 80), (17, 9, 65, 79)])
@pytest.mark.parametrize("size", [(32, 40), (100, 120)])
def test_a_resized_region_is_the_resized_slice(clips, name, crop, size):
    whole = fw.load_video(clips / name, first=1).frames[0]
    frame = fw.load_video(clips / name, first=1, crop=crop, width=size[0], height=size[1]).frames[0]
    x, y, *sides = crop
    here, *beside = (
        distance(frame, resized(cut(whole, (x + dx, y + dy, *sides)), size))
        for dx, dy in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    )
    assert here < min(*beside, 8)
