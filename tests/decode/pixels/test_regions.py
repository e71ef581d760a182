"""`crop` and `short_side`, against slices of whole frames and against Pillow's resizing of those."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire._core import pyav
from tests.decode.container.test_cropping import with_aperture
from tests.support.clips import ffmpeg, numbered_clip, paint, plain_decode
from tests.support.needs import case
from tests.support.pictures import saved

SOURCE = ("-f", "lavfi", "-i", "testsrc2=s=128x96:r=25:d=0.08")
FFV1 = ("-c:v", "ffv1", "-pix_fmt")
HDR = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
KINDS = {
    "420.mkv": (*FFV1, "yuv420p"),
    "410.mkv": (*FFV1, "yuv410p"),
    "10-bit.mkv": (*FFV1, "yuv420p10le"),
    "grey.mkv": (*FFV1, "gray12le"),
    "rgb.mov": ("-c:v", "png", "-pix_fmt", "rgb24"),
    "rgba64.mov": ("-c:v", "png", "-pix_fmt", "rgba64be"),
    "interleaved.nut": ("-c:v", "rawvideo", "-pix_fmt", "nv12"),
    "packed.avi": ("-c:v", "rawvideo", "-pix_fmt", "uyvy422"),
    "upwards.avi": ("-c:v", "rawvideo", "-pix_fmt", "bgr24"),
    "bits.mov": ("-c:v", "png", "-pix_fmt", "monob"),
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
    return np.abs(ours.astype(float) - theirs).mean()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("name", KINDS)
def test_a_region_is_the_slice_of_the_whole_frame(clips, name, dtype):
    with fw.open_video(clips / name, first=1, dtype=dtype) as video:
        whole = video.read().frames
        for crop in regions(*whole.shape[2:0:-1], 5):
            assert np.array_equal(video.read(crop=crop).frames, cut(whole, crop)), crop


@pytest.mark.parametrize("name", KINDS)
def test_a_resized_region_is_the_resized_slice(clips, name):
    crops, sizes = [(16, 8, 64, 80), (16, 9, 65, 80), (17, 9, 65, 79)], [(32, 40), (100, 120)]
    with fw.open_video(clips / name, first=1) as video:
        whole = video[0]
        for crop, size in product(crops, sizes):
            sizing = {"crop": crop, "width": size[0], "height": size[1]}
            assert_is_resized_slice(video.read(**sizing).frames[0], whole, crop, size)
            assert_is_resized_slice(video.read(**sizing, dtype="uint16").frames[0] / 257, whole, crop, size)


def assert_is_resized_slice(frame, whole, crop, size):
    """It is near, and nearer than to the slices one pixel away."""
    x, y, *sides = crop
    here, *beside = (
        distance(frame, resized(cut(whole, (x + dx, y + dy, *sides)), size))
        for dx, dy in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    )
    assert here < min(*beside, 8), (crop, size, frame.dtype)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("side", [20, 100])
@pytest.mark.parametrize("crop", [(9, 9, 40, 40), (8, 8, 41, 41), (9, 9, 41, 41)])
def test_colours_stay_with_their_pixels_at_odd_edges(crop, side, dtype):
    """Cb rises evenly to the right and Cr downwards, so a pixel's colour tells where it came from."""
    ramp = np.tile(64 + 4 * np.arange(32, dtype=np.uint8), (32, 1))
    data = b"YUV4MPEG2 W64 H64 F25:1 C420jpeg\nFRAME\n" + b"\x80" * 4096 + ramp.tobytes() + ramp.T.tobytes()
    frame = (
        fw.load_video(data, crop=crop, width=side, height=side, dtype=dtype).frames[0] / np.iinfo(dtype).max
    )
    luma = frame @ (0.299, 0.587, 0.114)
    cb, cr = (frame[..., 2] - luma) / 1.772 * 224, (frame[..., 0] - luma) / 1.402 * 224
    centres, inner = crop[0] + (np.arange(side) + 0.5) * crop[2] / side, slice(side // 5, -side // 5)
    for chroma in (cb[inner].mean(axis=0), cr[:, inner].mean(axis=1)):
        pixels_off = (chroma / 2 + 33 - centres)[inner]
        assert abs(pixels_off.mean()) < 0.25
        assert np.abs(pixels_off).max() < 0.7


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_region_is_of_the_turned_picture(clips, degrees, mirrored):
    data = bytearray((clips / "interlaced.mp4").read_bytes())
    cos, sin = round(np.cos(np.radians(degrees))), round(np.sin(np.radians(degrees)))
    flip, at = -1 if mirrored else 1, data.rindex(b"tkhd") + 44
    data[at : at + 20] = (np.array([cos * flip, sin, 0, -sin * flip, cos]) << 16).astype(">i4").tobytes()
    crop = (5, 12, 60, 30)
    with fw.open_video(data) as video:
        part = cut(video[0], crop)
        assert np.array_equal(video.read(first=1, crop=crop).frames[0], part)
        assert distance(video.read(first=1, crop=crop, short_side=20).frames[0], resized(part, (40, 20))) < 8


def test_a_region_lies_within_the_containers_crop():
    whole, _ = plain_decode(case("cropped.mov"))
    frames = fw.load_video(case("cropped.mov"), first=2, crop=(3, 5, 50, 41)).frames
    assert np.array_equal(frames, whole[:2, 21:62, 23:73])


@pytest.mark.parametrize("format", ["yuv420p10le", "yuv422p10le"])
def test_a_container_may_crop_deep_chroma_at_an_odd_column(tmp_path, format):
    path = with_aperture(tmp_path / "a.mov", 62, 1, 32, 1, 0, 1, 0, 1, pix_fmt=format)
    whole = fw.load_video(numbered_clip(tmp_path / "b.mov", 5, pix_fmt=format)).frames
    assert distance(fw.load_video(path).frames, whole[:, 16:48, 17:79]) < 6


@pytest.mark.parametrize("later", [(96, 64), (96, 32), (384, 128)])
def test_a_region_keeps_its_place_when_the_resolution_changes(tmp_path, later):
    data = b"".join(
        numbered_clip(tmp_path / f"{n}.ts", 3, size=size).read_bytes()
        for n, size in enumerate(((192, 64), later))
    )
    with fw.open_video(data, indices=[1, 4]) as video:
        whole = video.read().frames
        for crop in ((0, 0, 20, 64), (31, 7, 100, 50), (60, 20, 64, 32)):
            assert np.array_equal(video.read(crop=crop).frames, cut(whole, crop))
            halves = video.read(crop=crop, width=crop[2] // 2).frames
            assert distance(halves[1], resized(cut(whole[1], crop), halves.shape[2:0:-1])) < 8


@pytest.mark.parametrize(
    ("sizing", "size"),
    [
        ({"short_side": 48}, (64, 48)),
        ({"crop": (0, 0, 40, 80), "short_side": 20}, (20, 40)),
        ({"crop": (0, 0, 40, 80), "short_side": 50, "multiple_of": 16}, (48, 96)),
        ({"crop": (8, 8, 80, 40), "max_pixels": 800}, (40, 20)),
        ({"crop": (8, 8, 80, 40), "width": 30, "height": 30, "fit": "pad"}, (30, 30)),
        ({"crop": (8, 8, 80, 40), "width": 30, "height": 30, "fit": "crop"}, (30, 30)),
    ],
)
def test_sizes_apply_to_the_region_in_every_call(clips, sizing, size):
    path = clips / "stills.png"
    image, frame = fw.load_image(path, **sizing), fw.load_video(path, **sizing).frames[0]
    plan = fw.plan(path, **sizing)
    assert (
        image.size == frame.shape[1::-1] == (plan.width, plan.height) == fw.load(path, **sizing).size == size
    )
    assert distance(frame, np.asarray(image)) < 5
    assert np.array_equal(next(fw.iter_video([path], **sizing)).frames[0], frame)


def test_an_image_is_cropped_after_it_is_turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.fromarray(paint(5)), "PNG", exif=exif)
    assert np.array_equal(fw.load_image(data, crop=(3, 70, 20, 11)), np.rot90(paint(5), -1)[70:81, 3:23])
    info = fw.probe(data)
    assert (info.width, info.stored_width, info.stored_height, info.rotation) == (64, 96, 64, -90)


def test_a_preset_sizes_the_region(clips):
    with_crop = fw.load_video(clips / "420.mkv", preset="qwen2-vl", crop=(0, 0, 40, 90))
    alone = fw.load_video(np.zeros((2, 90, 40, 3), np.uint8), preset="qwen2-vl")
    assert with_crop.frames.shape[1:] == alone.frames.shape[1:]


def test_changes_are_looked_for_within_the_region():
    frames = np.zeros((12, 64, 128, 3), np.uint8)
    frames[3:, :, :64], frames[8:, :, 64:] = 255, 255
    for x, moment in ((0, 3), (64, 8)):
        clip = fw.load_video(frames, select="changes", num_frames=2, crop=(x, 0, 64, 64), dtype="uint16")
        assert clip.indices.tolist() == [0, moment]


@pytest.mark.parametrize("call", [fw.load_video, fw.plan, fw.load_image])
@pytest.mark.parametrize("crop", [(100, 0, 29, 10), (0, 96, 1, 1)])
def test_a_region_outside_the_picture_is_refused(clips, call, crop):
    with pytest.raises(fw.InvalidRequest, match="outside the 128x96 picture"):
        call(clips / "stills.png", crop=crop)


def test_filters_are_made_for_a_clip_and_not_for_each_frame(tmp_path, monkeypatch):
    made, new_graph = [], pyav.new_graph
    monkeypatch.setattr(pyav, "new_graph", lambda: made.append(1) or new_graph())
    with fw.open_video(
        numbered_clip(tmp_path / "a.mp4", 12), crop=(3, 3, 41, 41), width=20, threads=1
    ) as video:
        video.read(first=1)
        made.clear()
        with ThreadPoolExecutor(1) as elsewhere:
            elsewhere.submit(video.read).result()
    assert not made


def test_shrinking_rgb_of_an_odd_width_takes_nothing_from_beyond_its_rows():
    picture = np.full((32, 64, 3), (255, 0, 0), np.uint8)
    picture[:, :33] = 128
    frames = fw.load_video([picture], crop=(0, 0, 33, 32), width=12).frames
    assert np.abs(frames.astype(int) - 128).max() <= 1
