"""A picture with all its pixels is given, and one without is refused or reported."""

import contextlib
import io

import numpy as np
import pytest
from PIL import Image, ImageFile

import framewire as fw
from tests.support import pictures
from tests.support.needs import case
from tests.support.pictures import blocks, png, saved

NOISE = np.random.default_rng(0).integers(0, 256, (40, 48, 3), np.uint8)
FRAMES = [blocks(seed=seed) for seed in range(6)]


def pixels(data):
    return Image.open(io.BytesIO(data)).convert("RGB").tobytes()


def test_the_case_without_an_end_marker():
    path = case("no-end-marker.jpg")
    whole = pixels(path.read_bytes() + b"\xff\xd9")
    with Image.open(path) as given:
        assert fw.load_image(given).tobytes() == whole
    image, clip = fw.load_image(path), fw.load_video(path)
    assert image.tobytes() == clip.frames.tobytes() == whole
    assert image.info["repairs"] == clip.report.repairs != []
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(mode, options):
    data = saved(Image.fromarray(NOISE).convert(mode), "JPEG", **options)
    for cut in (1, 2):
        assert fw.load_image(data[:-cut]).tobytes() == pixels(data)
    markers = [at for at in range(len(data) - 2) if data[at] == 0xFF and data[at + 1]]
    for stop in (*markers[1:], *range(9, len(data) - 3, 97), len(data) - 4):
        with pytest.raises(fw.InvalidMedia):
            fw.load_image(data[:stop])


@pytest.mark.parametrize("format", ["PNG", "GIF", "WEBP", "BMP", "AVIF", "TIFF"])
def test_missing_pixels_are_refused(format):
    data = saved(NOISE, format)
    for stop in (len(data) // 2, len(data) - 40):
        with pytest.raises(fw.InvalidMedia):
            fw.load_image(data[:stop])


@pytest.mark.parametrize("count", [1, 3])
def test_a_webp_cut_in_its_metadata(count):
    first, *rest = map(Image.fromarray, FRAMES[:count])
    data = saved(first, "WEBP", save_all=True, append_images=rest, lossless=True, xmp=b"<a/>" * 20)
    clip = fw.load_video(data[:-30], strict=True)
    assert np.array_equal(clip.frames, FRAMES[:count])
    assert np.array_equal(fw.load_image(data[:-30]), FRAMES[0])
    assert clip.report.repairs


def test_an_apng_without_its_end_is_whole():
    data = pictures.apng([(frame, 0, 0, 0, 0) for frame in FRAMES])
    for cut in (4, 12, 14):
        assert np.array_equal(fw.load_video(data[:-cut], strict=True).frames, FRAMES)


def test_loss_in_an_apng_is_reported():
    data = pictures.apng([(frame, 0, 0, 0, 0) for frame in FRAMES])
    for at in range(data.index(b"fdAT"), len(data) - 40, 7):
        for damaged in (data[:at], data[:at] + bytes(20) + data[at + 20 :]):
            clip = fw.load_video(damaged)
            assert np.array_equal(clip.frames, np.array(FRAMES)[clip.indices])
            assert clip.timestamps == pytest.approx(clip.indices / 10)
            assert len(clip) < len(FRAMES)
            assert clip.report.damage
            with pytest.raises(fw.InvalidMedia):
                fw.load_video(damaged, strict=True)


def test_frames_drawn_on_a_damaged_one_are_lost_too():
    sides = (32, 32, 16, 16, 32, 16)
    whole = pictures.apng(
        [(frame[:side, :side], 0, 0, 0, 0) for frame, side in zip(FRAMES, sides, strict=True)]
    )
    data = bytearray(whole)
    data[data.index(b"fdAT") + 20] ^= 1
    clip = fw.load_video(data)
    assert np.array_equal(clip.frames, fw.load_video(whole, indices=[0, 4, 5]).frames)
    assert [(each.start, each.end) for each in clip.report.damage] == [pytest.approx((0.1, 0.4))]


def test_a_png_in_an_icon_is_held_to_the_limit():
    data = b"\0\0\1\0\1\0\x10\x10\0\0\1\0\x20\0\0\1\0\0\x16\0\0\0" + png(NOISE)[:60]
    with pytest.raises(fw.LimitExceeded):
        fw.load_image(data, limits=fw.Limits(max_frame_pixels=1000))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(8))
def test_changed_bytes_give_only_typed_errors(seed):
    first, *rest = (Image.fromarray(blocks(4, seed=each)) for each in range(2))
    data = [
        pictures.apng([(frame, 0, 0, 1, 1) for frame in FRAMES[:2]], pictures.cicp(9, 16)),
        pictures.gif((40, 40), [(FRAMES[0][..., 0] // 2, 0, 0, 2, None)] * 2),
        pictures.tiff(np.float32(FRAMES[0] / 255), tile=16, predictor=3),
        pictures.bmp_with_masks(blocks(1, 16)[..., 0], (0xF00, 0xF0, 0xF, 0xF000)),
        saved(FRAMES[0], "JPEG", icc_profile=pictures.rgb_profile())[:-2],
        saved(first, "WEBP", save_all=True, append_images=rest),
        saved(first, "AVIF", save_all=True, append_images=rest, speed=10),
        pictures.with_nclx(saved(FRAMES[0], "AVIF", speed=10), 9, 16),
    ][seed]
    random, read = np.random.default_rng(seed), 0
    for _ in range(60):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[random.integers(0, len(data), 2)] = random.integers(0, 256, 2)
        with contextlib.suppress(fw.FramewireError):
            read += bool(fw.load(changed.tobytes(), limits=fw.Limits(max_frame_pixels=1 << 16)))
    assert read


def test_a_gif_without_its_trailer_is_whole():
    for disposal in (1, 2):
        frames = [
            (frame[:side, :side, 0] // 2, 0, 0, disposal, None)
            for frame, side in zip(FRAMES, (32, 16, 8), strict=False)
        ]
        data = pictures.gif((32, 32), frames)
        clip = fw.load_video(data[:-1], strict=True)
        assert len(clip) == 3
        assert np.array_equal(clip.frames, fw.load_video(data).frames)


def test_an_image_whose_file_is_closed(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        pass
    with pytest.raises(fw.InvalidMedia, match="closed"):
        fw.load_image(image)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF", "TIFF"])
def test_a_callers_image_gives_the_frame_that_it_is_at(format):
    first, *rest = (Image.new("RGB", (16, 16), (level,) * 3) for level in (0, 100, 200))
    image = Image.open(io.BytesIO(saved(first, format, save_all=True, append_images=rest)))
    for number in (0, 2, 1, 0):
        image.seek(number)
        assert fw.load_image(image).getpixel((0, 0)) == pytest.approx((100 * number,) * 3, abs=2)


def test_ffmpegs_formats_are_held_to_the_limit():
    data = b"P7\nWIDTH 400\nHEIGHT 400\nDEPTH 1\nMAXVAL 255\nTUPLTYPE GRAYSCALE\nENDHDR\n" + bytes(400 * 400)
    assert fw.load_image(data).size == (400, 400)
    with pytest.raises(fw.LimitExceeded):
        fw.load_image(data, limits=fw.Limits(max_frame_pixels=1000))


@pytest.mark.parametrize("count", [1, 3])
def test_a_gif_may_end_in_any_way_after_its_pixels(count):
    images = [Image.fromarray(np.roll(NOISE, shift, 0)) for shift in range(count)]
    data = saved(images[0], "GIF", save_all=True, append_images=images[1:], duration=50)
    whole = fw.load_video(data)
    for flawed in (data[:-2], data[:-1] + b"junk", data[:-1] + b"\0\0junk"):
        for options in ({}, {"first": count}):
            clip = fw.load_video(flawed, strict=True, **options)
            assert np.array_equal(clip.frames, whole.frames)
            assert np.allclose(clip.timestamps, whole.timestamps)
            assert clip.report.repairs
    for stop in range(len(data) - 300, len(data) - 6, 1 if count == 1 else 50):
        with pytest.raises(fw.InvalidMedia):
            fw.load_video(data[:stop], strict=True)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    ("codec", "layout", "options"),
    [
        *((*still, {}) for still in pictures.FFMPEG_STILLS.items()),
        ("exr", "gbrpf32le", {"compression": "zip16"}),
        ("tiff", "ya16le", {}),
    ],
)
def test_a_cut_still_is_refused_or_has_every_pixel(codec, layout, options):
    grey = NOISE[..., :1].repeat(3, 2)
    grey[-8:] = 200
    data = pictures.by_ffmpeg(grey, codec, layout, **options)
    whole, levels = np.asarray(fw.load_image(data, strict=True), int), grey / 255
    if codec in ("exr", "hdr"):
        levels = np.where(levels < 0.003, 12.92 * levels, 1.055 * levels ** (1 / 2.4) - 0.055)
    assert np.abs(whole - 255 * levels).max() <= 2
    for stop in (len(data) // 3, len(data) * 9 // 10, *range(len(data) - 60, len(data))):
        with contextlib.suppress(fw.InvalidMedia):
            assert np.array_equal(fw.load_image(data[:stop]), whole), stop


def test_a_hole_between_a_webps_frames_is_reported():
    images = [Image.fromarray(frame) for frame in FRAMES]
    data = saved(images[0], "WEBP", save_all=True, append_images=images[1:], duration=50, lossless=True)
    at = data.rindex(b"ANMF")
    clip = fw.load_video(data[:at] + bytes(16) + data[at + 16 :])
    assert np.array_equal(clip.frames, FRAMES[:-1])
    assert clip.report.damage
