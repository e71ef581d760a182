"""Input that is nearly right: it works, or gets a typed error, and never harms the process."""

import io
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.encode.tensors.saved import load_saved
from tests.encode.playback import numbered, tone

SMALLEST = """
import numpy as np, framewire as fw
from framewire._core.pyav import MIN_AV1_SIDE as side
for codec, width, height in ("hevc", 64, 16), ("av1", side, side), ("h264", 2, 2), ("vp9", 2, 2):
    video = np.random.default_rng(0).integers(0, 256, (6, height, width, 3), np.uint8)
    assert fw.probe(fw.encode_video(video, fps=10, codec=codec, layout="THWC")).num_frames == 6
"""


@pytest.mark.parametrize(("codec", "size"), [("hevc", (48, 64)), ("hevc", (64, 8)), ("av1", (16, 2))])
def test_frames_that_would_overrun_an_encoder_are_refused(codec, size):
    with pytest.raises(fw.InvalidRequest, match="at least"):
        fw.encode_video(numbered(6, size=size), fps=10, codec=codec, layout="THWC")


def test_the_smallest_frames_that_are_taken_leave_the_heap_whole():
    checks = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    subprocess.run([sys.executable, "-c", SMALLEST], env=os.environ | checks, check=True, timeout=120)


def test_a_list_of_sounds_is_split_with_its_batch():
    videos, sounds = np.stack([numbered(5), numbered(5, 9)]), [tone(0.5, 8000)[0], tone(0.4, 8000)[0]]
    pairs = fw.split_batch((videos, sounds))
    assert [(video.shape, len(sound)) for video, sound in pairs] == [
        (videos[0].shape, n) for n in (4000, 3200)
    ]


def test_sound_in_the_wrong_place_is_not_called_a_batch():
    for output in [numbered(5), tone(1, 8000)], (numbered(5), tone(1, 8000), 8000), (numbered(5), "a.wav"):
        with pytest.raises(fw.InvalidRequest, match="Sound goes in audio="):
            fw.encode_video(output, fps=10)


@pytest.mark.parametrize("format", ["jpeg", "webp"])
def test_a_quality_may_come_from_numpy(format):
    made = [fw.encode_image(numbered(1), format=format, quality=quality) for quality in (50, np.int64(50))]
    assert made[0] == made[1]


def test_pil_images_that_are_damaged_or_premultiplied():
    png = fw.encode_image(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    with pytest.raises(fw.InvalidMedia, match="damaged"):
        fw.encode_video([Image.open(io.BytesIO(png[:3000]))], fps=1)
    assert (next(fw.iter_pixels(Image.new("La", (8, 8), (90, 255)))) == 90).all()


def test_a_stream_refuses_options_that_would_garble_it():
    with pytest.raises(fw.InvalidRequest, match="annexb"):
        fw.StreamEncoder(fps=10, codec_options={"x264-params": "annexb=0"}).write(numbered(2))


def test_odd_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fw.save_images(numbered(1), "~draft.png") == [Path("~draft.png")]
    for name in "..", "a\ud800.png":
        with pytest.raises(fw.InvalidRequest):
            fw.save_images(numbered(1), name)


def test_saved_arrays_with_a_broken_header_or_senseless_rates(tmp_path):
    np.save(tmp_path / "a.npy", numbered(2))
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:40] + bytes(300))
    np.savez(tmp_path / "b.npz", frames=numbered(2), sample_rate=np.inf)
    np.savez(tmp_path / "c.npz", frames=numbered(2), fps=1j)
    for name in "a.npy", "b.npz", "c.npz":
        with pytest.raises(fw.InvalidMedia, match=name):
            load_saved(tmp_path / name)


def test_an_option_of_the_encoder_is_pointed_to_codec_options():
    with pytest.raises(fw.InvalidRequest, match=r'codec_options=\{"crf": \.\.\.\}'):
        fw.encode_video([], fps=24, crf=18)


def test_a_fraction_for_fps_stays_exact():
    data = fw.encode_video(np.zeros((3, 16, 16, 3), np.uint8), fps=Fraction(100, 7))
    with av.open(io.BytesIO(data)) as container:
        assert container.streams.video[0].average_rate == Fraction(100, 7)


def test_none_means_the_default_quality():
    frames = np.zeros((1, 16, 16, 3), np.uint8)
    assert fw.encode_video(frames, fps=1, quality=None, device=None) == fw.encode_video(frames, fps=1)
    assert fw.encode_image(frames, format="jpg", quality=None) == fw.encode_image(frames, format="jpeg")
