import base64
import errno
import io
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from framewire import InvalidRequest, MissingExtra
from framewire.encode.images import encode_image, save_images
from framewire.encode.text import to_base64, to_data_url
from framewire.encode.video.files import encode_video, save_video
from framewire.errors import WriteFailed
from tests.encode import playback
from tests.encode.playback import bar_error, colour_bars, numbered, numbers, streams, tone
from tests.support.disk import disk_with_room_for

NOISE = np.random.default_rng(0).integers(0, 256, (12, 64, 64, 3), np.uint8)


def test_the_default_is_h264_tagged_bt709_with_its_index_first():
    data = encode_video(numbered(30), fps=24)
    (video,) = streams(data)
    assert (video["codec_name"], video["pix_fmt"], video["color_range"]) == ("h264", "yuv420p", "tv")
    assert [video[f"color_{tag}"] for tag in ("space", "transfer", "primaries")] == ["bt709"] * 3
    assert float(video["duration"]) == 1.25
    assert playback.boxes(data).index("moov") < playback.boxes(data).index("mdat")
    assert numbers(playback.frames(data)) == list(range(30))


@pytest.mark.parametrize(
    ("name", "codec", "stored"),
    [
        ("a.mp4", None, "h264"),
        ("a.mp4", "hevc", "hevc"),
        ("a.mp4", "av1", "av1"),
        ("a.webm", None, "vp9"),
        ("a.webm", "av1", "av1"),
        ("a.MOV", None, "h264"),
        ("a.mkv", None, "h264"),
    ],
)
def test_colour_bars_come_back_within_three_levels(tmp_path, name, codec, stored):
    # As an iterator, whose packets wait for any sound before they are muxed.
    path = save_video(iter(colour_bars(5)), tmp_path / name, fps=24, codec=codec)
    (video,) = streams(path)
    assert (video["codec_name"], video["color_space"], video["nb_read_packets"]) == (stored, "bt709", "5")
    assert codec != "hevc" or video["codec_tag_string"] == "hvc1"
    assert bar_error(playback.frames(path)) <= 3


def test_no_encoder_prints_anything(tmp_path):
    """In a new process, because SVT-AV1 reads its log level once, and other tests use it directly."""
    code = (
        "import numpy as np, framewire as fw\n"
        "for codec, suffix in zip(['h264', 'hevc', 'av1', 'vp9'], ['mkv', 'mov', 'mp4', 'webm']):\n"
        "    fw.save_video(iter(np.zeros((5, 64, 96, 3), 'u1')), 'a.' + suffix, fps=24, codec=codec)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "SVT_LOG"}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1", "vp9"])
def test_videos_shorter_than_the_encoders_delay(codec):
    for count in (1, 2, 3):
        with av.open(io.BytesIO(encode_video(numbered(count), fps=8, codec=codec))) as container:
            packets = [packet for packet in container.demux() if packet.size]
            assert -2 / 8 <= packets[0].dts * packets[0].time_base <= 0
            assert sorted(packet.pts * packet.time_base * 8 for packet in packets) == list(range(count))
            assert container.duration == count * 125_000


def test_planar_floats_are_stored_as_the_bt709_formula_says():
    planar = np.ascontiguousarray(colour_bars(2).transpose(3, 0, 1, 2)) / np.float32(127.5) - 1
    data = encode_video(planar, fps=24, value_range=(-1, 1), quality=100)
    stored = playback.run("ffmpeg", data, "-frames:v", "1", "-f", "rawvideo", "-pix_fmt", "yuv444p", "-")
    red, green, blue = playback.BARS.T / 255
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    due = [16 + 219 * luma, 128 + 224 * (blue - luma) / 1.8556, 128 + 224 * (red - luma) / 1.5748]
    assert np.abs(np.frombuffer(stored, np.uint8).reshape(3, 64, -1)[:, 32, 16::32] - due).max() < 1


@pytest.mark.parametrize("shape", [(2, 48, 64), (1, 2, 48, 64), (2, 48, 50, 1)])
def test_grey_video(shape):
    frames = playback.frames(encode_video(np.full(shape, 0.4, np.float32), fps=8))
    assert len(frames) == 2
    assert np.abs(frames.astype(int) - 102).max() <= 1


@pytest.mark.parametrize("format", ["gif", "webp"])
def test_animations_loop_and_keep_time_size_and_transparency(format):
    video = np.concatenate([numbered(12), np.full((12, 48, 64, 1), 255, np.uint8)], axis=3)[:, :47]
    video[:, 4:6, 8:40, 3] = 0
    with Image.open(io.BytesIO(encode_video(video, fps=24, codec=format))) as image:
        assert (image.format, image.size, image.info["loop"]) == (format.upper(), (64, 47), 0)
        shown = [(np.asarray(f.convert("RGBA")), f.info["duration"]) for f in ImageSequence.Iterator(image)]
    frames, durations = map(np.array, zip(*shown, strict=True))
    assert numbers(frames) == list(range(12))
    assert durations.sum() == pytest.approx(500, abs=10)
    np.testing.assert_array_equal(frames[..., 3], video[..., 3])


@pytest.mark.parametrize(
    ("fps", "rate"),
    [
        (29.97, "30000/1001"),
        ("24000/1001", "24000/1001"),
        (12.5, "25/2"),
        (Fraction(1, 3), "1/3"),
        (np.int64(16), "16/1"),
    ],
)
def test_fractional_rates(fps, rate):
    (video,) = streams(encode_video(numbered(7), fps=fps))
    assert video["r_frame_rate"] == rate
    assert video["duration_ts"] * Fraction(video["time_base"]) == 7 / Fraction(rate)


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1", "vp9", "gif", "webp"])
def test_one_quality_scale_serves_every_codec(codec):
    sizes = [len(encode_video(NOISE[:2], fps=8, codec=codec, quality=quality)) for quality in (0, 50, 100)]
    assert sizes[0] < sizes[1] < sizes[2]


def test_raw_options_reach_the_encoder_and_override_quality():
    assert b"crf=18.0" in encode_video(NOISE, fps=8)
    assert b"crf=33.0" in encode_video(NOISE, fps=8, quality=100, codec_options={"crf": 33})
    assert b"rc=abr" in encode_video(NOISE, fps=8, codec_options={"b": "200k"})
    data = encode_video(colour_bars(), fps=8, codec_options={"pix_fmt": "yuv444p10le"})
    assert streams(data)[0]["pix_fmt"] == "yuv444p10le"
    assert bar_error(playback.frames(data)) <= 3


def test_1080_lines_stay_1080():
    video = np.zeros((1, 1080, 64, 3), np.uint8)
    video[:, 1::2] = 255
    frames = playback.frames(encode_video(video, fps=24))
    assert frames.shape == video.shape
    assert np.abs(frames.astype(int) - video).max() < 16


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("height", "width"), [(33, 64), (32, 45), (17, 19), (1, 1)])
def test_an_odd_size_is_padded_by_one_pixel_not_scaled(height, width, planar):
    grey = NOISE[:2, :height, :width, :1].repeat(3, axis=3)
    video, layout = (grey.transpose(0, 3, 1, 2).copy(), "TCHW") if planar else (grey, "THWC")
    frames = playback.frames(encode_video(video, fps=8, layout=layout, codec_options={"qp": 0}))
    due = np.pad(grey, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)], mode="edge")
    assert frames.shape == due.shape
    assert np.abs(frames.astype(int) - due).max() <= 1


def test_an_iterator_may_reuse_its_buffer():
    buffer = np.empty((3, 2, 48, 64), np.uint8)

    def chunks():
        for start in range(0, 40, 2):
            buffer[...] = numbered(2, start).transpose(3, 0, 1, 2)
            yield buffer

    assert numbers(playback.frames(encode_video(chunks(), fps=24))) == list(range(40))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_video():
    script = """
import re, sys, numpy as np
from framewire import encode_video
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
video = np.broadcast_to(np.full((3, 1, 360, 640), 0.5, np.float32), (3, 300, 360, 640))
options = dict(fps=24, threads=2, codec_options={"preset": "ultrafast"})
encode_video(video[:, :10], **options)
before = peak()
encode_video(video, **options)
encode_video((video[:, start : start + 10] for start in range(0, 300, 10)), **options)
print(peak() - before)
"""
    # As uint8 alone, the clip would take 200 MB.
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 30_000


@pytest.mark.parametrize(
    ("options", "mime_type"),
    [
        ({}, "video/mp4"),
        ({"format": "mov"}, "video/quicktime"),
        ({"format": "mkv"}, "video/x-matroska"),
        ({"codec": "vp9"}, "video/webm"),
        ({"format": "gif"}, "image/gif"),
        ({"format": "webp"}, "image/webp"),
    ],
)
def test_base64_and_data_urls(options, mime_type):
    data = encode_video(numbered(2), fps=8, **options)
    assert base64.b64decode(to_base64(data), validate=True) == data
    assert to_data_url(data) == f"data:{mime_type};base64,{to_base64(data)}"


def test_data_urls_of_images_and_of_anything_else():
    for format in ("png", "jpeg"):
        assert to_data_url(encode_image(NOISE[0], format=format)).startswith(f"data:image/{format};base64,")
    for other in (b"hello", NOISE):
        with pytest.raises(InvalidRequest, match="encode_video"):
            to_data_url(other)


@pytest.mark.parametrize(
    "name", ["out.mp4", "new/folders/out.mp4", "http:a b%03d \u96ea.mp4", "-", "x" * 250 + ".mp4"]
)
def test_a_bare_name_works_and_folders_are_made(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert save_video(numbered(2), name, fps=8) == Path(name)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
    assert playback.boxes(Path(name).read_bytes())[0] == "ftyp"


def test_saving_over_a_link_keeps_the_link_and_the_mode(tmp_path):
    real, link = tmp_path / "real.mp4", tmp_path / "link.mp4"
    real.touch(0o600)
    link.symlink_to(real)
    save_video(numbered(2), link, fps=8)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, real.stat().st_size > 0) == (0o600, True)


@pytest.fixture
def old_file(tmp_path):
    """A file that a failed save must leave as it is, with nothing beside it."""
    path = tmp_path / "old"
    path.write_bytes(b"old")
    yield path
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize("error", [OSError("the model's own"), KeyboardInterrupt()])
def test_a_failing_producer_keeps_the_old_file_and_its_own_error(old_file, error):
    def chunks():
        yield numbered(60)
        raise error

    with pytest.raises(type(error)) as caught:
        save_video(chunks(), old_file, fps=8)
    assert caught.value is error


@pytest.mark.parametrize("format", ["mp4", "mkv", "gif", "webp"])
def test_a_full_disk_keeps_the_old_file_wherever_it_strikes(old_file, format):
    sound = {"audio": tone(1.5, 8000), "sample_rate": 8000} if format in ("mp4", "mkv") else {}
    options = {"fps": 8, "format": format, "quality": 100, **sound}
    size = len(encode_video(NOISE, **options))
    for room in (0, size // 2, size - 200, size - 1):
        with pytest.raises(WriteFailed, match="old") as caught, disk_with_room_for(room):
            save_video(NOISE, old_file, **options)
        assert caught.value.errno == errno.EFBIG


def test_a_full_disk_leaves_none_of_several_images(old_file):
    with pytest.raises(WriteFailed), disk_with_room_for(2000):
        save_images([NOISE[0] * 0, NOISE[1]], old_file)


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("a.mp4", {"fps": 0}, "fps must be"),
        ("a.mp4", {"fps": float("nan")}, "fps must be"),
        ("a.mp4", {"fps": "1/0"}, "fps must be"),
        ("a.mp4", {"quality": 101}, "from 0 to 100"),
        ("a.mp4", {"qualty": 1}, "Did you mean quality"),
        ("a.mp4", {"codec": "h263"}, "codec must be one of"),
        ("a.mp4", {"device": "gpu"}, "device must be one of"),
        ("a.mp4", {"format": "webm"}, "contradicts"),
        ("a.mp4", {"codec_options": "crf=18"}, "must map names"),
        ("a.mp4", {"codec_options": {"pix_fmt": "rgb24"}}, "planar YUV"),
        ("a.mp4", {"audio": np.zeros(9)}, "sample_rate"),
        ("a.webm", {"codec": "h264"}, "Write a .mp4"),
        ("a.gif", {"fps": 60}, "at most 50 frames"),
        ("a.mp4", {"fps": 300, "codec": "av1"}, "at most 240 frames"),
        ("a.avi", {}, "Use one of .mp4"),
        ("folder/", {}, "Add a file name"),
    ],
)
def test_a_bad_request_fails_before_any_frame_is_made(tmp_path, name, options, advice):
    video = iter(NOISE)
    with pytest.raises(InvalidRequest, match=advice):
        save_video(video, f"{tmp_path}/new/{name}", **{"fps": 8} | options)
    assert (len(list(video)), list(tmp_path.iterdir())) == (len(NOISE), [])


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"codec_options": {"crff": 18}}, "no option 'crff'"),
        ({"codec_options": {"preset": "warp"}}, "refuses.*warp"),
        ({"codec_options": {"pix_fmt": "yuv499p"}}, "refuses.*yuv499p"),
        ({"codec_options": {"max_colors": 999}, "codec": "gif"}, "max_colors must be"),
    ],
)
def test_bad_raw_options_fail_at_the_first_frame(old_file, options, advice):
    video = iter(NOISE)
    with pytest.raises(InvalidRequest, match=advice):
        save_video(video, old_file, fps=8, **options)
    assert len(list(video)) == len(NOISE) - 1


@pytest.mark.parametrize("video", [[], NOISE[:0], iter([])])
def test_no_frames_is_an_error(old_file, video):
    with pytest.raises(InvalidRequest, match="no frames"):
        save_video(video, old_file, fps=8)


def test_a_path_that_cannot_be_a_file(old_file):
    with pytest.raises(WriteFailed, match="Not a directory"):
        save_video(NOISE, old_file / "a.mp4", fps=8)
    with pytest.raises(InvalidRequest, match="not a regular file"):
        save_video(NOISE, old_file.parent, fps=8)


def test_an_ffmpeg_without_x264(monkeypatch):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libx264"})
    with pytest.raises(MissingExtra, match="no libx264"):
        encode_video(NOISE, fps=8)
    assert encode_video(NOISE[:1], fps=8, codec="vp9")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_writing_av1_gives_no_thread_real_time_priority():
    """Only a privileged user, as in CI, could be given it."""
    script = """
import os, numpy as np, framewire as fw
def frames():
    for _ in range(3):
        yield np.zeros((2, 64, 64, 3), np.uint8)
    print(*{os.sched_getscheduler(int(thread)) for thread in os.listdir("/proc/self/task")})
fw.encode_video(frames(), fps=8, codec="av1")
print(os.sched_getscheduler(0))
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.split() == [str(os.sched_getscheduler(0))] * 2
