"""`framewire probe` and `framewire sample`, run as a user runs them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.cli.terminal import read_to_end, read_until
from tests.support.clips import ffmpeg, numbered_clip, painted_numbers
from tests.support.sounds import heard_by_ffmpeg
from tests.support.talks import heard_between, talk


@pytest.fixture
def run(tmp_path):
    numbered_clip(tmp_path / "a.mp4", 50, fps=25)

    def run(*arguments, **options):
        command = [sys.executable, "-m", "framewire", *arguments]
        return subprocess.run(command, cwd=tmp_path, **{"capture_output": True, "text": True, **options})

    return run


def test_probe(run):
    shown = run("probe", "a.mp4").stdout
    assert "frames    50\nduration  2.000 s\n" in shown
    assert "stored    96x64\npixels    yuv420p\nbit rate  " in shown
    info = json.loads(run("probe", "a.mp4", "--json").stdout)
    assert (info["width"], info["height"], info["fps"], info["codec"]) == (96, 64, 25, "h264")


def test_arrays_from_standard_input(run, tmp_path):
    with (tmp_path / "a.mp4").open("rb") as video:
        run("sample", "-", "--indices", "40,2", "--width", "48", "-o", "new/a.npz", stdin=video, check=True)
    with np.load(tmp_path / "new/a.npz") as saved:
        assert painted_numbers(saved["frames"]) == saved["indices"].tolist() == [40, 2]
        assert (saved["frames"].shape, saved["timestamps"].tolist()) == ((2, 32, 48, 3), [1.6, 0.08])


def test_a_folder_of_images(run, tmp_path):
    run("sample", "a.mp4", "--fps", "1.5", "-o", "frames", check=True)
    listed = json.loads((tmp_path / "frames/frames.json").read_text())
    images = [np.asarray(Image.open(tmp_path / "frames" / entry["file"])) for entry in listed]
    assert painted_numbers(images) == [entry["index"] for entry in listed] == [0, 16, 33]
    assert [entry["seconds"] for entry in listed] == [0, 0.64, 1.32]


def test_a_contact_sheet_holds_the_frames_and_their_labels(run, tmp_path):
    run("sample", "a.mp4", "--last", "2", "-o", "sheet.png", check=True)
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert painted_numbers([sheet[6:70, x : x + 96] for x in (6, 144)]) == [48, 49]
    first_label, second_label = (sheet[72:92, x : x + 70] for x in (6, 144))
    assert first_label.max() > 200
    assert not np.array_equal(first_label, second_label)


def test_damage_is_a_warning(run, tmp_path):
    data = numbered_clip(tmp_path / "b.mkv", 50).read_bytes()
    (tmp_path / "b.mkv").write_bytes(data[: len(data) * 3 // 4])
    result = run("sample", "b.mkv")
    assert (result.returncode, result.stderr[:30]) == (0, "warning: the file is cut short")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sample", "missing.mp4"], "missing.mp4"),
        (["sample", "a.mp4", "--fps", "0"], "fps"),
        (["sample", "a.mp4", "--fps", "fast"], "fast"),
        (["sample", "a.mp4", "--frames", "3"], "--frames"),
        (["sample", "a.mp4", "-o", "a.txt"], ".npz"),
        (["sample", "a.mp4", "--max-output-frames", "2"], "max_output_frames"),
        (["probe", __file__], "plain text"),
    ],
)
def test_errors_take_one_line(run, arguments, words):
    result = run(*arguments)
    assert result.returncode in (1, 2)
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert words in line


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_long_work_shows_a_bar_on_a_terminal():
    ours, theirs = os.openpty()
    code = (
        "import sys; from framewire.cli.progress import progress_bar\n"
        "with progress_bar('Decoding') as report: report(3, 8); sys.stdin.read()"
    )
    command, env = [sys.executable, "-c", code], {**os.environ, "TERM": "xterm"}
    with (
        os.fdopen(ours, "rb", 0) as screen,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, env=env) as work,
    ):
        os.close(theirs)
        shown = read_until(screen, b"3/8")
        work.stdin.close()
        read_to_end(screen)
    assert (work.returncode, b"Decoding" in shown) == (0, True)


def test_the_keywords_for_training_and_a_png_of_16_bits(run, tmp_path):
    flags = "--crop 8,0,64,48 --short-side 24 --stride 30 --first 3 --pad --color-matrix bt709 --dtype uint16"
    run("sample", "a.mp4", *flags.split(), "-o", "frames", check=True)
    options = {"crop": (8, 0, 64, 48), "short_side": 24, "color_matrix": "bt709", "dtype": "uint16"}
    expected = fw.load_video(tmp_path / "a.mp4", indices=[0, 30, 30], **options).frames
    written = ffmpeg("-i", tmp_path / "frames/frame-%05d.png", "-f", "rawvideo", "-pix_fmt", "rgb48le", "-")
    assert written == expected.astype("<u2").tobytes()
    refused = run("sample", "a.mp4", "--dtype", "uint16", "--image-format", "jpg", "-o", "frames")
    assert (refused.returncode, "only 8 bits" in refused.stderr) == (2, True)
    assert "X,Y,W,H" in run("sample", "a.mp4", "--crop", "64x48").stderr


@pytest.mark.slow
def test_audio_is_saved_beside_the_frames(run, tmp_path):
    expected = heard_between(talk(tmp_path / "talk.mov", 2), 0.5, 1.5)
    span = ("sample", "talk.mov", "--audio", "--start", "0.5", "--end", "1.5", "--num-frames", "2")
    for output, wav in (("frames/", "frames/audio.wav"), ("sheet.png", "sheet.wav")):
        assert f"2 channels at 48000 Hz, 0.500 to 1.500 s -> {wav}" in run(*span, "-o", output).stdout
        assert np.abs(heard_by_ffmpeg(tmp_path / wav) - expected).max() <= 2**-15
    run(*span, "-o", "a.npz", check=True)
    with np.load(tmp_path / "a.npz") as saved:
        assert np.array_equal(saved["audio"], expected)
        assert (saved["sample_rate"], saved["audio_start"]) == (48_000, 0.5)
    assert "the video has no audio" in run("sample", "a.mp4", "--audio", "--first", "1").stderr
