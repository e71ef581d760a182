"""Floats and wide integers, from black to white."""

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support import pictures
from tests.support.clips import ffmpeg
from tests.support.needs import case
from tests.support.pictures import blocks, saved

RAMP = np.linspace(0, 1, 256)[None].repeat(2, 0)


def test_the_float_case_is_a_ramp():
    pixels = np.asarray(fw.load_image(case("float-ramp.tif")), float)
    assert (pixels.min(), pixels.max()) == (0, 255)
    assert np.abs(pixels[..., 0] - 255 * np.asarray(Image.open(case("float-ramp.tif")))).max() <= 0.51


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        *(("f4", 0, white) for white in (1, 8, 255, 4000)),
        ("f4", -1, 1),
        *(("i4", 0, white) for white in (255, 65535, 100_000, 2**31 - 1)),
        ("i4", -1000, 3000),
    ],
)
def test_each_usual_range(dtype, black, white):
    values = black + RAMP * (white - black)
    image = Image.fromarray((values if dtype == "f4" else values.round()).astype(dtype))
    files = saved(image, "TIFF"), saved(image, "TIFF", compression="tiff_lzw")
    for source in files if white == 8 else (image, *files):
        clip = fw.load_video(source)
        assert np.abs(clip.frames[0, ..., 1] - RAMP * 255).max() <= 1
        assert bool(clip.report.repairs) == ((black, white) != (0, 1))


def test_a_dim_picture_is_not_stretched():
    for source in (
        Image.fromarray(np.float32([[0, 0.25, np.nan, np.inf, -3e38]])),
        Image.fromarray(np.float32([[0, 64, 0, 255, 0]])),
    ):
        assert np.asarray(fw.load_image(source))[0, :, 0].tolist() == [0, 64, 0, 255, 0]
    assert fw.load_image(b"P5 1 1 65535\n\0\xff").getpixel((0, 0)) == (1, 1, 1)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u4", "i2"])
def test_tiff_layouts(dtype, channels):
    levels = blocks(channels, side=9)
    levels[0, 0] = 255
    is_float = dtype[0] == "f"
    values = (levels / 255 * (1 if is_float else np.iinfo(dtype).max)).astype(dtype)
    expected = np.asarray(fw.load_image(levels), int)
    predictor = 3 if is_float else 2
    for layout in (
        {},
        {"order": ">", "predictor": predictor},
        {"planar": True, "predictor": predictor},
        {"tile": 16, "predictor": predictor},
        {"tile": 16, "planar": True, "order": ">"},
    ):
        image = fw.load_image(pictures.tiff(values, **layout, extra=2 if channels == 4 else None))
        assert np.abs(image - expected).max() <= 1, layout


def test_libtiffs_own_float_predictor():
    data = saved(RAMP.astype("f4"), "TIFF", compression="tiff_adobe_deflate", tiffinfo={317: 3, 274: 3})
    assert np.asarray(fw.load_image(data))[0, :, 0].tolist() == list(range(255, -1, -1))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("exr", ("-pix_fmt", "gbrpf32le", "-format", "half")),
        ("exr", ("-pix_fmt", "gbrapf32le")),
        ("dpx", ("-pix_fmt", "gbrp10le")),
        ("pam", ()),
    ],
)
def test_formats_that_only_ffmpeg_reads(tmp_path, suffix, options):
    levels = np.tile(np.uint8([(200, 100, 60), (255, 255, 255), (90, 120, 150), (60, 70, 80)]), (8, 2, 1))
    Image.fromarray(levels).save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", *options, tmp_path / f"a.{suffix}")
    is_linear = suffix == "exr"
    expected = 255 * (1.055 * (levels / 255) ** (1 / 2.4) - 0.055) if is_linear else levels
    assert np.abs(np.asarray(fw.load(tmp_path / f"a.{suffix}"), int) - expected).max() <= 2


def test_radiance_is_linear_light():
    # A pixel is three mantissas and their exponent: 0.5, 0.25 and 0, then 2 in each.
    data = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 2\n" + bytes((128, 64, 0, 128, 128, 128, 128, 130))
    assert np.asarray(fw.load_image(data)).tolist() == [[[188, 137, 0], [255, 255, 255]]]


@pytest.mark.parametrize(("scale", "dtype"), [(b"-1.0", "<f4"), (b"1.0", ">f4")])
def test_a_pfm_is_stored_from_the_bottom_up(scale, dtype):
    data = b"PF\n32 32\n" + scale + b"\n" + (blocks()[::-1] / 255).astype(dtype).tobytes()
    assert np.array_equal(fw.load_image(data), blocks())


@pytest.mark.parametrize("levels", [(20.5, 31.5, 32.5), (0, 0.9, 8.5, 255), (2.5,)])
def test_a_callers_floats_to_255_give_what_pillow_gives(levels):
    frames = [Image.new("F", (8, 8), level) for level in levels]
    clip = fw.load_video(frames)
    assert np.array_equal(clip.frames, [frame.convert("RGB") for frame in frames])
    assert any("255 for white" in note for note in clip.report.repairs)


@pytest.mark.parametrize(
    ("mode", "levels"), [("I", (200, 255, 256, 60000)), ("F", (20.5, 31.5, 32.5)), ("F", (0.5, 1.4, 2, 40))]
)
def test_one_range_holds_whichever_frames_are_chosen(mode, levels):
    images = [Image.new(mode, (8, 8), level) for level in levels]
    for frames in (images, [saved(image, "TIFF") for image in images]):
        clip = fw.load_video(frames)
        shown = clip.frames[:, 0, 0, 0].tolist()
        assert shown == sorted(shown)
        assert [fw.load_video(frames, indices=[n]).frames.max() for n in range(len(frames))] == shown
        assert any("no range" in note for note in clip.report.repairs)


def test_an_xbms_set_bits_are_black():
    data = b"#define a_width 8\n#define a_height 1\nstatic char a_bits[] = {\n0x03};\n"
    assert np.asarray(fw.load_image(data))[0, :, 0].tolist() == [0] * 2 + [255] * 6
