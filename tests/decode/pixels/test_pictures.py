"""Geometry and colour, against arithmetic done here or against the ffmpeg command."""

import io

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip, paint, painted_numbers

COLOURS = np.array(
    [(200, 30, 30), (30, 200, 30), (30, 30, 200), (220, 220, 40), (16, 16, 16), (240, 240, 240)]
)
# The weights of red and blue in each matrix, by its H.273 number.
WEIGHTS = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}


def write_bars(path, rgb, *, size=(96, 32), matrix=1, full=False, bits=8, tags=None):
    """Bars of `rgb` (0..1) as lossless video, converted by hand."""
    red, blue = WEIGHTS[matrix]
    luma = rgb @ (red, 1 - red - blue, blue)
    chroma = np.stack([(rgb[:, 2] - luma) / (2 - 2 * blue), (rgb[:, 0] - luma) / (2 - 2 * red)])
    step, top = 2 ** (bits - 8), 2**bits - 1
    planes = (
        [luma * top, *(chroma * top + 128 * step)]
        if full
        else [(luma * 219 + 16) * step, *((chroma * 224 + 128) * step)]
    )
    row = np.rint(planes)[:, np.arange(size[0]) * len(rgb) // size[0]]
    with av.open(str(path), "w") as out:
        stream = out.add_stream("libx264", 25, options={"qp": "0", "preset": "ultrafast"})
        encoder = stream.codec_context
        (encoder.width, encoder.height), encoder.pix_fmt = size, "yuv444p" if bits == 8 else "yuv444p10le"
        frame = av.VideoFrame(*size, encoder.pix_fmt)
        for plane, values in zip(frame.planes, row, strict=True):
            kind = np.uint8 if bits == 8 else np.uint16
            np.frombuffer(plane, kind).reshape(size[1], -1)[:, : size[0]] = values
        for name, value in (
            {"colorspace": matrix, "color_range": 1 + full} if tags is None else tags
        ).items():
            setattr(encoder, name, value)
        out.mux(stream.encode(frame) + stream.encode())
    return path


def read_bars(path, count, **options):
    frame = fw.load_video(path, **options).frames[0]
    return frame[len(frame) // 2, ((np.arange(count) + 0.5) * frame.shape[1] / count).astype(int)].astype(int)


@pytest.mark.parametrize("width", [None, 60])
@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("matrix", WEIGHTS)
def test_each_matrix_and_range(tmp_path, matrix, full, bits, width):
    path = write_bars(tmp_path / "a.mp4", COLOURS / 255, matrix=matrix, full=full, bits=bits)
    assert np.abs(read_bars(path, 6, width=width) - COLOURS).max() <= 2


@pytest.mark.parametrize(("size", "matrix"), [((720, 576), 6), ((1280, 480), 1), ((600, 800), 1)])
def test_untagged_video_is_bt709_only_when_large(tmp_path, size, matrix):
    path = write_bars(tmp_path / "a.mp4", COLOURS / 255, size=size, matrix=matrix, tags={})
    assert np.abs(read_bars(path, 6) - COLOURS).max() <= 2


def pq(nits):
    power = (np.asarray(nits) / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hdr_bars(path, signal, transfer):
    tags = {"colorspace": 9, "color_range": 1, "color_primaries": 9, "color_trc": transfer}
    return write_bars(path, signal, size=(192, 32), matrix=9, bits=10, tags=tags)


def test_pq_keeps_shadows_true_and_highlights_apart(tmp_path):
    nits = np.array([0, 5, 36, 203, 400, 1000, 4000, 10_000])
    path = hdr_bars(tmp_path / "a.mp4", np.repeat(pq(nits)[:, None], 3, axis=1), 16)
    bars = read_bars(path, 8)
    assert np.ptp(bars, axis=1).max() <= 2
    assert bars[:3, 1] == pytest.approx(255 * (nits[:3] / 203) ** (1 / 2.4), abs=2)
    assert (np.diff(bars[:, 1]) >= 8).all()
    assert bars[-1, 1] >= 253
    assert read_bars(path, 8, tone_map=False)[:, 1] == pytest.approx(255 * pq(nits), abs=2)
    assert fw.probe(path).hdr


def test_hlg_reference_levels(tmp_path):
    # BT.2408 puts an 18% grey card at a signal of 38%, which a 1000-nit display shows at 26 nits.
    bars = read_bars(
        hdr_bars(tmp_path / "a.mp4", np.repeat([[0.38], [0.75], [0.9], [1.0]], 3, axis=1), 18), 4
    )
    assert bars[0] == pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=2)
    assert (np.diff(bars[:, 1]) >= 12).all()


def test_wide_gamut_returns_to_bt709(tmp_path):
    to_bt2020 = np.array([(0.6274, 0.3293, 0.0433), (0.0691, 0.9195, 0.0114), (0.0164, 0.0880, 0.8956)])
    colours = np.array([(160, 80, 80), (80, 160, 80), (80, 80, 160)])
    signal = pq(203 * (colours / 255) ** 2.4 @ to_bt2020.T)
    assert np.abs(read_bars(hdr_bars(tmp_path / "a.mp4", signal, 16), 3) - colours).max() <= 4


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_all_eight_orientations(tmp_path, degrees, mirrored):
    plain = numbered_clip(tmp_path / "a.mp4", 3)
    data = bytearray(plain.read_bytes())
    cos, sin = round(np.cos(np.radians(degrees))), round(np.sin(np.radians(degrees)))
    flip = -1 if mirrored else 1
    at = data.rindex(b"tkhd") + 44
    data[at : at + 20] = (np.array([cos * flip, sin, 0, -sin * flip, cos]) << 16).astype(">i4").tobytes()
    (tmp_path / "b.mp4").write_bytes(data)

    expected = np.rot90(fw.load_video(plain).frames, -degrees // 90, axes=(1, 2))[:, :, ::flip]
    clip = fw.load_video(data)
    assert np.array_equal(clip.frames, expected)
    assert (clip.info.height, clip.info.width) == expected.shape[1:3]
    theirs = ffmpeg("-i", tmp_path / "b.mp4", "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert (
        np.abs(np.frombuffer(theirs, np.uint8).reshape(expected.shape) - clip.frames.astype(int)).mean() < 2
    )


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_wide_pixels_change_the_width(tmp_path, suffix):
    ffmpeg(
        "-i",
        numbered_clip(tmp_path / "a.mov", 9),
        "-vf",
        "setsar=3/2",
        "-c:v",
        "libx264",
        tmp_path / f"b.{suffix}",
    )
    clip = fw.load_video(tmp_path / f"b.{suffix}", last=1)
    assert (clip.frames.shape, painted_numbers(clip.frames)) == ((1, 64, 144, 3), [8])


def test_a_change_of_shape_gets_bars(tmp_path):
    parts = [numbered_clip(tmp_path / f"{w}.ts", 10, size=(w, 64)).read_bytes() for w in (192, 96)]
    clip = fw.load_video(b"".join(parts), indices=[9, 17])
    assert clip.frames.shape == (2, 64, 192, 3)
    assert painted_numbers(clip.frames[:1]) + painted_numbers(clip.frames[1:, :, 48:144]) == [9, 7]
    assert not clip.frames[1, :, :48].any()


@pytest.mark.parametrize(("codec", "suffix"), [("libx264", "mp4"), ("libx264", "ts"), ("mpeg2video", "ts")])
def test_interlaced_video_has_no_combing(tmp_path, codec, suffix):
    moving = "color=black:128x96:r=50:d=0.4[a];color=white:24x96:r=50[b];[a][b]overlay=n*4:0:shortest=1"
    path = tmp_path / f"a.{suffix}"
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        moving,
        "-vf",
        "interlace=lowpass=0",
        "-flags",
        "+ildct+ilme",
        "-c:v",
        codec,
        "-q:v",
        2,
        path,
    )
    clip = fw.load_video(path)
    assert len(clip) == 10
    assert np.abs(np.diff(clip.frames.astype(int), axis=1)).mean() < 1
    assert np.array_equal(fw.load_video(path, indices=[7]).frames[0], clip.frames[7])


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("webm", ("libvpx-vp9", "-pix_fmt", "yuva420p")),
        ("webm", ("libvpx", "-pix_fmt", "yuva420p", "-auto-alt-ref", 0)),
        ("mov", ("prores_ks", "-profile:v", 4)),
        ("mov", ("qtrle",)),
        ("apng", ("apng",)),
    ],
)
def test_alpha_is_composited_over_white(tmp_path, suffix, codec):
    rgba = np.zeros((32, 96, 4), np.uint8)
    rgba[..., 3] = np.repeat([0, 128, 255], 32)
    Image.fromarray(rgba).save(tmp_path / "a.png")
    ffmpeg("-loop", 1, "-i", tmp_path / "a.png", "-frames:v", 3, "-c:v", *codec, tmp_path / f"b.{suffix}")
    bars = read_bars(tmp_path / f"b.{suffix}", 3, last=1, width=48)
    assert np.abs(bars - [[255], [127], [0]]).max() <= 3
    assert np.asarray(fw.load_image(tmp_path / "a.png"))[0, ::32, 0].tolist() == [255, 127, 0]


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_fit_agrees_with_pillow(tmp_path, fit):
    from PIL import ImageOps

    path = numbered_clip(tmp_path / "a.mkv", 1, size=(161, 97), codec="ffv1", pix_fmt="bgr0")
    picture = Image.fromarray(paint(0, (161, 97)))
    theirs = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}[fit](
        picture, (50, 50)
    )
    sizing = {"width": 50, "height": 50, "fit": fit}
    for ours in (
        fw.load_video(path, **sizing).frames[0],
        fw.load_video([picture], **sizing).frames[0],
        fw.load_image(picture, **sizing),
    ):
        assert np.abs(np.asarray(ours, int) - theirs).mean() < 6


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (2000, 1), (37, 11)])
def test_shrinking_averages_at_any_ratio(size):
    stripes = np.tile(np.arange(1000)[None, :, None] % 2 * 255, (600, 1, 3)).astype(np.uint8)
    frame = fw.load_video([stripes], width=size[0], height=size[1]).frames[0]
    assert frame.shape == (size[1], size[0], 3)
    assert frame.mean() == pytest.approx(127, abs=4)
    assert size[0] > 1000 or frame.std() < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(
    ("orientation", "turn"), [(1, np.array), (2, np.fliplr), (6, lambda a: np.rot90(a, -1)), (8, np.rot90)]
)
def test_exif_orientation(format, orientation, turn):
    stored, exif, file = Image.fromarray(paint(5)), Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    if format == "HEIF":
        heif = pillow_heif.from_pillow(stored)
        heif.info["exif"] = exif.tobytes()
        heif.save(file, quality=95)
    else:
        stored.save(file, format, exif=exif, **({} if format == "TIFF" else {"quality": 95}))
    image = fw.load(file.getvalue())
    assert image.mode == "RGB"
    assert np.abs(np.asarray(image, int) - turn(paint(5))).mean() < 9


def test_sixteen_bit_grey_is_scaled():
    file = io.BytesIO()
    Image.fromarray(np.full((4, 4), 32896, np.uint16)).save(file, "PNG")
    assert fw.load_image(file.getvalue()).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "AVIF"])
def test_animations_are_video_and_stills_are_not(format):
    frames, moving, still = [Image.fromarray(paint(n)) for n in range(4)], io.BytesIO(), io.BytesIO()
    frames[0].save(moving, format, save_all=True, append_images=frames[1:], duration=[100, 500, 40, 200])
    frames[0].save(still, format)
    clip = fw.load(moving.getvalue())
    assert painted_numbers(clip.frames) == [0, 1, 2, 3]
    assert [*clip.timestamps, clip.info.duration] == pytest.approx([0, 0.1, 0.6, 0.64, 0.84])
    assert isinstance(fw.load(still.getvalue()), Image.Image)
    assert len(fw.load_video(still.getvalue())) == 1
    assert painted_numbers([fw.load_image(moving.getvalue())]) == [0]
