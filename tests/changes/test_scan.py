"""The finder behind a real decoder."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import framewire as fw
from framewire.changes.finder import ChangeFinder
from framewire.changes.regions import changed_boxes, to_grey
from framewire.decode.reader import scan_video
from tests.support.needs import media, need_program

STATES = Path(__file__).parents[2] / "benchmarks" / "grading" / "states"


def encode(path, *options):
    """Two seconds at 30 a second, with a box from the 30th frame on."""
    source = "color=white:s=320x240:r=30:d=2,drawbox=40:80:120:64:black:fill:enable='gte(n,30)'"
    command = [need_program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", source, *options, path]
    subprocess.run(command, check=True)
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("scan") / "box.mp4", "-x264-params", "b-adapt=0:scenecut=0")


@pytest.mark.parametrize(
    "options",
    [["-pix_fmt", "yuv420p10le"], ["-pix_fmt", "bgr0"], ["-vf", "scale=160:240"], ["-vf", "scale=2560:1920"]],
    ids=["10 bits", "RGB", "wide pixels", "large"],
)
def test_the_scan_shows_what_a_player_does(tmp_path, options):
    path = encode(tmp_path / "box.mkv", "-ss", "1.9", "-c:v", "ffv1", *options)
    grey = next(scan_video(fw, path)).frames[0, ..., 0]
    shown = fw.load_video(path, first=1, height=grey.shape[0], width=grey.shape[1]).frames[0]
    assert np.mean((grey < 128) != (to_grey(shown) < 128)) < 0.005


def test_the_scan_decodes_little_but_reference_frames_and_reaches_the_end(video):
    clips = list(scan_video(fw, video))
    looks = np.concatenate([clip.indices for clip in clips])
    assert (looks[0], looks[-1], np.diff(looks).max()) == (0, 59, 4)
    assert clips[-1].report.frames_decoded <= 32


def test_a_loader_scans_alike(video):
    with fw.Loader(1, access=fw.Access.trusted()) as loader:
        theirs = np.concatenate([clip.frames for clip in scan_video(loader, video, start=0.5)])
    assert np.array_equal(theirs, np.concatenate([clip.frames for clip in scan_video(fw, video, start=0.5)]))


def test_the_chosen_frames_are_those_of_a_plain_read(video):
    clip = fw.load_video(video, select="changes", cache=fw.Cache())
    assert clip.indices.tolist() == [0, 36]
    assert np.array_equal(clip.frames, fw.load_video(video, indices=[0, 36]).frames)


def test_noise_round_an_edge_is_no_change_but_ink_is():
    before = np.full((40, 60), 200, np.uint8)
    before[10:30, 20:24] = 40
    noisy, inked = before.copy(), before.copy()
    noisy[10:30:2, 24:28], noisy[11:30:2, 24:28], inked[12:14, 30:38] = 250, 150, 40
    assert changed_boxes(before, noisy) == []
    assert changed_boxes(before, inked) == [(30, 12, 38, 14)]


def test_real_recordings_give_nearly_each_state_and_little_else():
    folder = media("any").parent.with_name("recordings")
    videos = [*folder.glob("*.mp4"), *folder.glob("*.webm")] or pytest.skip("shared/recordings is absent")
    caught, used = [], 0
    for path in videos:
        finder = ChangeFinder()
        for clip in scan_video(fw, path, threads=1):
            finder.feed_clip(clip)
        times = np.array([moment.seconds for moment in finder.moments(24)])
        states = json.loads((STATES / f"{path.stem}.json").read_text("utf-8"))
        caught += [((it["start"] <= times) & (times < it["end"])).any() for it in states]
        used += len(times)
    assert np.mean(caught) >= 0.97
    assert used <= 1.3 * len(caught)


def test_a_decoder_that_scanned_serves_no_later_read(tmp_path):
    noise = "noise=alls=40:allf=t,scale=96:64,scale=320:240"
    path = encode(tmp_path / "rough.mp4", "-vf", noise, "-crf", "40")
    plain = fw.load_video(path, stride=1).frames
    with fw.open_video(path, threads=1) as reader:
        clip = reader.read(select="changes", end=1)
        assert np.array_equal(clip.frames, plain[clip.indices])
        assert np.array_equal(reader.read(start=1, stride=1).frames, plain[30:])
