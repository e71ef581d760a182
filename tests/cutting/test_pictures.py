"""A cut looks like its source: turned, shaped and coloured alike, or else it says so."""

import av
import numpy as np
import pytest

import framewire as fw
from framewire.cutting import mp4_header
from framewire.decode.pixels.converter import Orientation
from tests.cutting.judging import described, difference, played
from tests.support.clips import ffmpeg, numbered_clip, paint, painted_numbers
from tests.support.needs import case

LOSSLESS = {"codec_options": {"qp": 0}}
TAGS = ("color_space", "color_range", "color_primaries", "color_transfer")


def frames_of(source, **options):
    return fw.load_video(source, stride=1, **options).frames


def roughly(source, **options):
    """Small, so that neither compression nor the way that chroma is scaled shows."""
    return frames_of(source, width=24, **options)


@pytest.mark.parametrize("turn", range(1, 8))
def test_every_rotation_and_flip(tmp_path, turn):
    source = numbered_clip(tmp_path / "a.mp4", 6)
    upright, orientation = frames_of(source), Orientation(*(bool(turn >> bit & 1) for bit in range(3)))
    mp4_header.amend(source, 0.2, orientation, 96)
    shown = np.stack([orientation.apply(frame) for frame in upright])[3:]
    for name, copy in (("b.mp4", False), ("c.mov", True), ("d.mkv", "auto")):
        cut = fw.cut(source, tmp_path / name, start=0.1, copy=copy, **{} if copy is True else LOSSLESS)
        assert np.array_equal(frames_of(cut.path), shown)
        assert ("pixels were turned" in str(cut.report.repairs)) == (name == "d.mkv")
    assert difference(played(tmp_path / "b.mp4", sound=False).frames, shown) < 3


@pytest.mark.parametrize(
    ("name", "copy"), [("b.mp4", False), ("b.mp4", True), ("b.mkv", "auto"), ("b.webm", False)]
)
def test_wide_pixels(tmp_path, talk, name, copy):
    ffmpeg("-i", talk, "-t", 0.4, "-an", "-c", "copy", "-aspect", 3, source := tmp_path / "a.mp4")
    cut = fw.cut(source, tmp_path / name, start=0.2, copy=copy)
    assert difference(roughly(cut.path), roughly(source, start=0.2)) < 3
    (stream,) = described(cut.path)
    assert (stream["width"], stream.get("sample_aspect_ratio", "1:1")) == (
        (96, "2:1") if name == "b.mp4" else (192, "1:1")
    )


COLOURS = {
    "full range": ("yuvj420p", "smpte170m", "pc", "smpte432", "iec61966-2-1"),
    "hlg": ("yuv420p10le", "bt2020nc", "tv", "bt2020", "arib-std-b67"),
}


@pytest.mark.parametrize("codec", [None, "h264", pytest.param("av1", marks=pytest.mark.slow)])
@pytest.mark.parametrize("colour", COLOURS)
def test_colour_and_depth_are_kept(tmp_path, out, colour, codec):
    format, *tags = COLOURS[colour]
    options = dict(zip(("colorspace", "color_range", "color_primaries", "color_trc"), tags, strict=True))
    source = numbered_clip(tmp_path / "a.mp4", 4, pix_fmt=format, options=options)
    cut = fw.cut(source, out, codec=codec, quality=100)
    (stream,) = described(out)
    assert [stream[name] for name in TAGS] == tags
    assert stream["codec_name"] == codec or stream["codec_name"] == ("hevc" if colour == "hlg" else "h264")
    assert ("10" in stream["pix_fmt"]) == (colour == "hlg")
    assert difference(*(roughly(it, tone_map=False)[:1] for it in (out, source))) < 1
    assert cut.report.notes() == []


def test_samples_do_not_pass_through_rgb(tmp_path, out):
    """Noise is full of colours that RGB does not have."""
    planes = np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8)
    with av.open(str(source := tmp_path / "a.mkv"), "w") as file:
        stream = file.add_stream("ffv1", 10, width=96, height=64)
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")), *stream.encode()])
    fw.cut(source, out, codec_options={"qp": 0})
    assert ffmpeg("-i", out, "-f", "rawvideo", "-") == planes.tobytes()


def test_hdr10_keeps_its_mastering_display(tmp_path, out):
    display = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"color_trc": "smpte2084", "x265-params": f"log-level=none:{display}:max-cll=900,300"}
    source = numbered_clip(tmp_path / "a.mp4", 3, codec="libx265", pix_fmt="yuv420p10le", options=options)

    for codec in ("hevc", "h264"):
        assert fw.cut(source, out, codec=codec).report.notes() == []
        with av.open(str(out)) as new, av.open(str(source)) as old:
            ours, theirs = (next(it.decode()).side_data for it in (new, old))
            for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
                assert bytes(ours.get(kind)) == bytes(theirs.get(kind))
    webm = fw.cut(source, out.with_suffix(".webm"))
    assert (fw.probe(webm.path).pixel_format, fw.probe(webm.path).hdr) == ("yuv420p10le", True)
    assert webm.report.notes() == ["its mastering display metadata was left out"]


def test_fewer_bits_or_less_chroma_are_reported(tmp_path, out):
    source = numbered_clip(tmp_path / "a.mp4", 3, pix_fmt="yuv444p10le")
    assert fw.cut(source, out).report.notes() == ["its yuv444p10le was reduced to yuv420p10le"]
    assert fw.cut(source, out, codec_options={"pix_fmt": "yuv444p10le"}).report.notes() == []
    assert fw.probe(out).pixel_format == "yuv444p10le"


def test_an_odd_size_is_kept_in_vp9_and_padded_in_h264(tmp_path, out):
    source = numbered_clip(tmp_path / "a.webm", 4, size=(97, 65), codec="libvpx-vp9")
    original = frames_of(source)
    assert difference(frames_of(fw.cut(source, tmp_path / "b.webm").path), original) < 3
    assert "odd side" in fw.cut(source, out).report.repairs[0]

    def luma(path, height, width):
        return np.frombuffer(
            ffmpeg("-i", path, "-vf", "extractplanes=y", "-f", "rawvideo", "-"), "u1"
        ).reshape(-1, height, width, 1)

    padded = np.pad(luma(source, 65, 97), ((0, 0), (0, 1), (0, 1), (0, 0)), "edge")
    assert difference(luma(out, 66, 98), padded) < 2


def test_a_picture_that_changes_its_shape_gets_bars(tmp_path, out):
    parts = [
        numbered_clip(tmp_path / f"{size[0]}.h264", 5, size=size) for size in ((96, 64), (48, 64), (192, 128))
    ]
    source = b"".join(part.read_bytes() for part in parts)
    assert "changes its size" in str(fw.cut(source, out, **LOSSLESS).report.repairs)
    assert difference(roughly(out), roughly(source)) < 3
    assert np.array_equal(frames_of(out, first=10), frames_of(source, first=10))


def test_interlaced_frames_are_those_of_a_read(tmp_path, talk, out):
    combed = ("-vf", "tinterlace=interleave_top,setfield=tff", "-flags", "+ilme+ildct", "-q:v", 2, "-an")
    ffmpeg("-i", talk, "-t", 0.5, *combed, "-c:v", "mpeg2video", "-r", 25, source := tmp_path / "a.ts")
    assert fw.cut(source, out, **LOSSLESS).report.notes() == ["interlaced frames were deinterlaced"]
    assert np.array_equal(frames_of(out), frames_of(source))


@pytest.mark.parametrize("name", ["cropped.mov", "pixel-shape-changes.ts"])
def test_what_only_the_container_or_a_later_frame_tells(out, name):
    assert not fw.cut(case(name), out, copy="auto", **LOSSLESS).copied
    assert difference(roughly(out), roughly(case(name))) < 1


def test_rgb_sources(tmp_path, out):
    pictures = [paint(number) for number in range(5)]
    for source in (pictures, fw.encode_video(pictures, fps=1, format="gif")):
        cut = fw.cut(source, out, start=1, end=4, copy="auto")
        assert (painted_numbers(frames_of(out)), fw.probe(out).duration, cut.copied) == ([1, 2, 3], 3, False)
