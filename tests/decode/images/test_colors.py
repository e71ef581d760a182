"""HDR, profiles and crops, where a video or arithmetic gives the answer and a browser does not."""

import functools
import io
import pickle

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

import framewire as fw
from framewire._core.cpus import keeping_priority
from framewire.decode.images.given import picklable
from tests.support import pictures
from tests.support.needs import case
from tests.support.pictures import blocks, png, saved

ADOBE = pictures.rgb_profile()
TAGS = [(9, 16), (9, 18), (12, 16), (9, 14), (12, 13)]


def gap(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    return np.abs(np.asarray(ours, int) - theirs).max()


def heic(values, primaries=1, transfer=13, **options):
    file, mode = io.BytesIO(), "RGBA"[: values.shape[2]] + (";16" if values.itemsize > 1 else "")
    tags = {
        "color_primaries": primaries,
        "transfer_characteristics": transfer,
        "matrix_coefficients": 9 if values.itemsize > 1 else 0,
    }
    image = pillow_heif.from_bytes(mode, values.shape[1::-1], values.tobytes())
    image.save(file, quality=-1, chroma=444, **tags, **options)
    return file.getvalue()


@functools.cache
def av1_video(primaries, transfer, seed):
    """One 10-bit frame as it is read from an MP4, its packet, and the configuration."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as out:
        stream = out.add_stream("libsvtav1", 25, options={"svtav1-params": "lp=1", "preset": "12"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 64, 64, "yuv420p10le"
        encoder.color_primaries, encoder.color_trc, encoder.colorspace = primaries, transfer, 9
        with keeping_priority():
            out.start_encoding()
        frame = av.VideoFrame.from_ndarray(blocks(seed=seed, side=16) // 4 + 90, format="rgb24")
        out.mux(stream.encode(frame) + stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as video:
        packet, config = bytes(next(video.demux())), video.streams[0].codec_context.extradata[:4]
    return fw.load_video(file.getvalue()).frames[0], packet, config


def test_the_pq_case_has_the_colour_of_its_video():
    still, video = case("pq.avif"), case("pq.mp4")
    assert fw.probe(still).hdr
    assert gap(fw.load_image(still), fw.load_video(video).frames[0]) == 0
    assert gap(fw.load_image(still, tone_map=False), fw.load_video(video, tone_map=False).frames[0]) <= 4


def test_the_adobe_rgb_case():
    assert gap(fw.load_image(case("adobe-rgb.jpg")).getpixel((8, 8)), (0, 181, 70)) <= 2
    assert gap(fw.load_image(case("adobe-rgb.jpg"), tone_map=False).getpixel((8, 8)), (90, 180, 80)) <= 1


@pytest.mark.parametrize(("primaries", "transfer"), TAGS)
def test_an_avif_and_a_grid_of_them_equal_the_video(primaries, transfer):
    frames, packets, (config, *_) = zip(*(av1_video(primaries, transfer, n) for n in range(4)), strict=True)
    colr = pictures.box(b"colr", b"nclx", bytes((0, primaries, 0, transfer, 0, 9, 0)))
    for stated in ([colr], []):
        still = pictures.avif(packets[:1], config, (64, 64), *stated, bits=10)
        assert gap(fw.load_image(still), frames[0]) == 0
        assert gap(fw.load_video([Image.open(io.BytesIO(still))]).frames, frames[:1]) == 0
        assert fw.probe(still).hdr == (transfer >= 16)
    grid = fw.load_video(pictures.avif(packets, config, (64, 64), colr, columns=2, bits=10))
    assert gap(grid.frames[0], np.vstack([np.hstack(frames[:2]), np.hstack(frames[2:])])) == 0
    assert grid.report.notes() == []


@pytest.mark.parametrize(("primaries", "transfer"), TAGS)
def test_png_and_heic_equal_the_video(primaries, transfer):
    signal, file = blocks(3, 10, side=16) // 2 + 200, io.BytesIO()
    deep = np.rint(signal * (65535 / 1023)).astype(np.uint16)
    with av.open(file, "w", "matroska") as out:
        stream = out.add_stream("ffv1", 25, width=64, height=64, pix_fmt="gbrp16le")
        stream.codec_context.color_primaries, stream.codec_context.color_trc = primaries, transfer
        frame = av.VideoFrame.from_ndarray(deep - (deep >> 8), format="gbrp16le")
        out.mux(stream.encode(frame) + stream.encode())
    expected = fw.load_video(file.getvalue()).frames[0]
    stills = [png(deep, pictures.cicp(primaries, transfer), bits=16), heic(signal << 6, primaries, transfer)]
    if transfer in (13, 16, 18):
        profile = pictures.rgb_profile(cicp=(primaries, transfer, 0, 1))
        stills.append(png(deep, pictures.iccp(profile), bits=16))
    for still in stills:
        # HEIC goes through 10-bit YUV, whose rounding shows where a channel is almost empty.
        assert (np.abs(fw.load_image(still) - expected.astype(int)) <= np.where(expected < 48, 12, 3)).all()
        assert gap(fw.load_image(still, tone_map=False), deep / 257) <= 2
        assert fw.probe(still).hdr == (transfer >= 16)


def test_hdr_keeps_its_transparency():
    values = np.dstack((blocks(3, 16), np.repeat([[0, 65535]], 16, 1).repeat(32, 0)))
    image = np.asarray(fw.load_image(png(values, pictures.cicp(9, 16), bits=16)))
    opaque = np.asarray(fw.load_image(png(values[..., :3], pictures.cicp(9, 16), bits=16)))
    assert (image[:, :16] == 255).all()
    assert gap(image[:, 16:], opaque[:, 16:]) == 0


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("mirrored", [False, True])
def test_an_avif_is_cropped_and_then_turned_and_mirrored(turns, mirrored):
    _, *packets, config = av1_video(1, 13, 0)
    boxes = [pictures.clap(40, 20, 4, -6), pictures.box(b"irot", bytes([turns]))]
    boxes += [pictures.box(b"imir", b"\1")] * mirrored
    whole = np.asarray(fw.load_image(pictures.avif(packets, config, (64, 64), bits=10)))
    expected = np.rot90(whole[16:36, 16:56], turns)[:, :: -1 if mirrored else 1]
    data = pictures.avif(packets, config, (64, 64), *boxes, bits=10)
    assert gap(fw.load_image(data), expected) == 0
    assert (fw.probe(data).height, fw.probe(data).width) == expected.shape[:2]
    too_large = pictures.avif(packets, config, (64, 64), pictures.clap(80, 20, 0, 0), bits=10)
    assert gap(fw.load_image(too_large), whole) == 0


def test_a_heic_is_cropped():
    # HEVC pads this size, and the file's `clap` box takes the padding off again.
    values = np.ascontiguousarray(blocks()[:21, :27])
    assert b"clap" in heic(values)
    assert gap(fw.load_image(heic(values)), values) <= 1


def test_profiles_in_formats_that_chromium_lacks():
    expected = fw.load_image(png(blocks(), pictures.iccp(ADOBE)))
    assert gap(expected, blocks()) > 20
    for data in (saved(blocks(), "TIFF", icc_profile=ADOBE), heic(blocks(), icc_profile=ADOBE)):
        assert gap(fw.load_image(data), expected) <= 1


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_black_ink_goes_through_the_profile(format):
    data = saved(Image.new("CMYK", (8, 8), (0, 0, 0, 255)), format, icc_profile=pictures.cmyk_profile())
    # The profile gives full black a lightness of 20.
    assert gap(fw.load_image(data).getpixel((0, 0)), (48, 48, 48)) <= 2


def test_premultiplied_alpha():
    straight = blocks(4) | np.array((0, 0, 0, 128), np.uint8)
    expected = 255 - (255 - straight[..., :3]) * (straight[..., 3:] / 255)
    multiplied = Image.fromarray(straight).convert("RGBa")
    stored = np.frombuffer(multiplied.tobytes(), np.uint8).reshape(straight.shape)
    for source in (
        multiplied,
        saved(straight, "AVIF", alpha_premultiplied=True, quality=100, subsampling="4:4:4", speed=10),
        pictures.tiff(stored, extra=1),
        pictures.tiff((stored / 255).astype(np.float32), extra=1),
    ):
        assert gap(fw.load_image(source), expected) <= 3
    assert gap(fw.load_image(Image.new("LA", (1, 1), (100, 128)).convert("La")), [[[177] * 3]]) <= 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP"])
def test_untagged_and_srgb_images_keep_their_pixels(format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for options in ({}, {"icc_profile": srgb}):
        data = saved(blocks(side=3), format, **options)
        image = fw.load_image(data)
        assert image.tobytes() == Image.open(io.BytesIO(data)).tobytes()
        assert "repairs" not in image.info


def test_a_callers_image_is_converted_once_and_left_as_it_was():
    given = Image.fromarray(blocks())
    given.info["icc_profile"] = ADOBE
    once = fw.load_image(given)
    assert gap(once, fw.load_image(png(blocks(), pictures.iccp(ADOBE)))) == 0
    assert gap(fw.load_image(once), once) == gap(fw.load_image(saved(once, "PNG")), once) == 0
    assert (gap(given, blocks()), given.info) == (0, {"icc_profile": ADOBE})


def test_a_broken_profile_is_reported():
    clip = fw.load_video(saved(blocks(), "PNG", icc_profile=ADOBE[:200]))
    assert gap(clip.frames[0], blocks()) == 0
    assert clip.report.repairs == ["the colour profile is broken, and was ignored"]


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_profile_applies_at_any_size(fit):
    data, sizing = png(blocks(side=32), pictures.iccp(ADOBE)), {"width": 64, "height": 40, "fit": fit}
    expected = np.asarray(fw.load_image(fw.load_image(data), **sizing), int)
    assert np.abs(fw.load_image(data, **sizing) - expected).mean() < 1


def test_an_unread_image_keeps_its_tags_on_the_way_to_another_process():
    data = png(blocks(), pictures.cicp(9, 16))
    sent = pickle.loads(pickle.dumps(picklable(Image.open(io.BytesIO(data)))))
    assert gap(fw.load_image(sent), fw.load_image(data)) == 0
