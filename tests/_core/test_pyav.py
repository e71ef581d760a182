"""What PyAV does differently from one version to the next. `make test-versions` runs these on each."""

import os
import subprocess
import sys

import av
import numpy as np
import pytest

import framewire as fw
from framewire._core import pyav
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers
from tests.support.needs import media

PYAV = tuple(map(int, av.__version__.split(".")[:2]))
SDR = ("-color_primaries", "bt709", "-color_trc", "bt709", "-colorspace", "bt709")
PQ = ("-color_primaries", "bt2020", "-color_trc", "smpte2084", "-colorspace", "bt2020nc")


def pattern(path, *arguments, size="96x64", frames=3):
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=s={size}:r=25", "-frames:v", frames, *arguments, path)
    return path


def by_ffmpeg(path, like, *arguments):
    return np.frombuffer(
        ffmpeg("-i", path, *arguments, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"), np.uint8
    ).reshape(like.shape)


@pytest.mark.parametrize(
    "pix_fmt", ["yuv420p", "yuv422p", "yuv444p12le", "yuv410p", "gray", "gray16le", "gbrp", "bgr0"]
)
@pytest.mark.parametrize("width", [100, 202])
def test_every_column_has_the_colour_that_ffmpeg_gives_it(tmp_path, pix_fmt, width):
    path = pattern(tmp_path / "a.mkv", "-pix_fmt", pix_fmt, "-c:v", "ffv1", size=f"{width}x64", frames=1)
    frames = fw.load_video(path).frames
    assert np.abs(frames - by_ffmpeg(path, frames).astype(int)).mean(axis=(0, 1, 3)).max() < 2


ANY_WIDTH = """
import av, numpy as np, framewire as fw
from framewire.decode.pixels.converter import FrameConverter, View
from framewire.sampling.size import Size
for format in "yuv420p", "yuva420p", "yuv420p10le", "nv12", "rgb24":
    for width in range(2, 70, 4):
        frame = av.VideoFrame(width, 34, format)
        for number, plane in enumerate(frame.planes):
            level = 255 if number == 3 else 128
            kind, scale = (np.uint16, 4) if "10" in format else (np.uint8, 1)
            np.frombuffer(plane, kind)[:] = level * scale
        for shape in (34, width, 3), (15, width // 2 + 1, 3), (50, width + 9, 3):
            canvas = np.zeros(shape, np.uint8)
            converter = FrameConverter(View(Size(width, 34)), "stretch", fw.Limits(), tone_map=True)
            converter.convert(frame, canvas)
            assert 126 <= canvas.min() <= canvas.max() <= 132, (format, width, shape)
"""


def test_any_width_is_filled_and_leaves_the_heap_whole():
    checks = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    subprocess.run([sys.executable, "-c", ANY_WIDTH], env=os.environ | checks, check=True)


@pytest.mark.parametrize("name", ["sar_2x1.mp4", "h265_video.mp4", "hlg10-color-test.mp4"])
def test_the_scale_filter_gives_the_pixels_of_the_reformatter(monkeypatch, name):
    if not pyav._HAS_SAFE_REFORMATTER:
        pytest.skip("this PyAV uses the filter anyway")
    direct = fw.load_video(media(name), first=1, width=200).frames
    monkeypatch.setattr(pyav, "_HAS_SAFE_REFORMATTER", False)
    assert np.array_equal(fw.load_video(media(name), first=1, width=200).frames, direct)


def test_one_scaler_follows_a_change_of_matrix_and_range(tmp_path):
    tags = [("bt709", "tv"), ("bt470bg", "tv"), ("bt709", "pc"), ("bt470bg", "pc"), ("smpte240m", "tv")]
    pieces = [
        pattern(tmp_path / f"{number}.h264", "-colorspace", matrix, "-color_range", range, "-bf", 0, frames=1)
        for number, (matrix, range) in enumerate(tags)
    ]
    frames = fw.load_video(b"".join(piece.read_bytes() for piece in pieces), threads=1).frames
    for frame, piece in zip(frames, pieces, strict=True):
        assert np.abs(frame - by_ffmpeg(piece, frame).astype(int)).mean() < 1


def test_each_frame_is_tone_mapped_by_its_own_tags(tmp_path):
    pieces = [pattern(tmp_path / "sdr.h264", *SDR, frames=9), pattern(tmp_path / "hdr.h264", *PQ, frames=9)]
    apart = np.concatenate([fw.load_video(piece).frames for piece in pieces])
    assert np.abs(apart[:9] - apart[9:].astype(int)).mean() > 5
    assert np.array_equal(fw.load_video(b"".join(piece.read_bytes() for piece in pieces)).frames, apart)


def test_hdr_that_only_the_frames_state(tmp_path):
    tagged = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
    path = pattern(tmp_path / "a.mov", "-vf", tagged, *PQ, "-c:v", "prores_ks")
    bare = path.read_bytes().replace(b"colr", b"free")
    assert fw.probe(bare).hdr
    assert np.array_equal(fw.load_video(bare).frames, fw.load_video(path).frames)


def test_reserved_colour_tags_are_no_tags(tmp_path):
    plain = pattern(tmp_path / "a.mp4")
    reserved = "h264_metadata=colour_primaries=3:transfer_characteristics=3"
    ffmpeg("-i", plain, "-c", "copy", "-bsf:v", reserved, tmp_path / "b.ts")
    assert np.array_equal(fw.load_video(tmp_path / "b.ts").frames, fw.load_video(plain).frames)


def test_tags_that_are_not_utf8_are_no_obstacle(tmp_path):
    path = pattern(tmp_path / "a.mkv", "-metadata", "title=caf#", "-metadata:s:v", "title=caf#")
    assert len(fw.load_video(path.read_bytes().replace(b"caf#", b"caf\xe9"))) == 3


@pytest.mark.parametrize("order", ["tt", "bb"])
@pytest.mark.parametrize("codec", ["v210", "prores_ks", "ffv1"])
def test_interlaced_frames_keep_their_first_field(tmp_path, codec, order):
    woven = f"interlace={'tff' if order == 'tt' else 'bff'}:lowpass=0"
    path = pattern(
        tmp_path / "a.mov", "-vf", woven, "-field_order", order, "-flags", "+ildct", "-c:v", codec, frames=1
    )
    clip = fw.load_video(path)
    right, wrong = (
        np.abs(clip.frames - by_ffmpeg(path, clip.frames, "-vf", f"yadif=parity={parity}").astype(int)).mean()
        for parity in ((0, 1) if order == "tt" else (1, 0))
    )
    assert right < wrong / 2
    assert (f"PyAV {av.__version__}" in str(clip.report.fallback)) == (
        codec != "prores_ks" and PYAV < (18, 1)
    )


def test_parameters_that_an_flv_changes_midway_are_followed(tmp_path):
    halves = [
        numbered_clip(tmp_path / f"{coder}.flv", 90, options={"g": "10", "bf": "0", "coder": coder})
        for coder in ("cabac", "vlc")
    ]
    # The second file's tags, without its 13 bytes of header.
    joined = halves[0].read_bytes() + halves[1].read_bytes()[13:]
    clip = fw.load_video(joined, indices=[175, 85])
    assert painted_numbers(clip.frames) == [85, 85]
    assert "changes the codec's parameters" in clip.report.fallback


def test_no_fallback_that_a_newer_pyav_would_not_need_is_cached(tmp_path, monkeypatch):
    path = numbered_clip(tmp_path / "a.flv", 30)
    for has_side_data in (False, pyav.HAS_PACKET_SIDE_DATA):
        monkeypatch.setattr(pyav, "HAS_PACKET_SIDE_DATA", has_side_data)
        clip = fw.load_video(path, last=1, cache=fw.Cache(folder=tmp_path / "cache"))
        assert (clip.report.fallback is None) == has_side_data


@pytest.mark.parametrize(("span", "count"), [((), 7), (("-t", 0.4), 4)])
def test_the_last_frame_of_a_cut_mov_keeps_its_duration(tmp_path, span, count):
    whole = pattern(tmp_path / "a.mov", "-r", 10, "-c:v", "png", frames=12)
    ffmpeg("-ss", 0.45, "-i", whole, *span, "-c", "copy", tmp_path / "b.mov")
    info = fw.probe(tmp_path / "b.mov")
    assert (info.num_frames, info.duration, info.fps) == pytest.approx((count, count / 10, 10))


def test_a_bare_hevc_stream_that_starts_between_keyframes_has_no_grey_frames(tmp_path):
    options = {"x265-params": "log-level=none:keyint=20:open-gop=0:scenecut=0:repeat-headers=1"}
    whole = numbered_clip(tmp_path / "a.hevc", 60, codec="libx265", options=options)
    units = [b"\0\0\1" + unit for unit in whole.read_bytes().split(b"\0\0\1")[1:]]
    pictures = [at for at, unit in enumerate(units) if unit[3] >> 1 < 32]
    cut = b"".join(unit for at, unit in enumerate(units) if at not in pictures[:7])
    assert painted_numbers(fw.load_video(b"\0" + cut, num_frames=60).frames) == list(range(20, 60))


def test_audio_says_so_when_it_had_to_read_the_video_too(tmp_path):
    path = pattern(tmp_path / "a.mp4", "-qp", 0, size="640x480", frames=50)
    ffmpeg("-i", path, "-f", "lavfi", "-i", "sine=d=2", "-c:v", "copy", tmp_path / "b.mp4")
    report = fw.load_audio(tmp_path / "b.mp4").report
    assert ("read the video's bytes too" in str(report.fallback)) == (PYAV < (17, 1))
