"""RTSP and live HLS from real programs: ffmpeg plays to mediamtx, which serves."""

import itertools
import logging
import subprocess
import traceback

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip
from tests.support.live import MediaServer, gaps_in, joined, wait_until
from tests.support.needs import need_program

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Forty seconds, with a tone in the second half of each."""
    folder = tmp_path_factory.mktemp("camera")
    video = numbered_clip(folder / "a.mp4", 1000, fps=25, options={"g": "10", "bf": "0", "sc_threshold": "0"})
    beeps = "aevalsrc='sin(2000*t)*gte(mod(t,1),0.5)/2':s=16000:d=40"
    ffmpeg("-i", video, "-f", "lavfi", "-i", beeps, "-c:v", "copy", "-c:a", "aac", folder / "b.mp4")
    return folder / "b.mp4"


def assert_true_times(clips, step=1):
    numbers, times, _ = joined(clips)
    assert np.all(np.diff(numbers) == step)
    assert times - times[0] == pytest.approx((np.array(numbers) - numbers[0]) / 25, abs=0.002)


def assert_whole_beeps(clips):
    """Not their place beside the frames, which FFmpeg's RTSP times put elsewhere on each connection.

    The tests of pipes and of playlists on disk check that.
    """
    samples = np.concatenate([clip.audio.samples[0] for clip in clips if clip.audio])
    is_loud = np.convolve(np.abs(samples), np.ones(160) / 160, "valid") > 0.15
    edges = np.flatnonzero(np.diff(is_loud)) / 16_000
    assert np.diff(edges[np.append(True, np.diff(edges) > 0.02)])[-1] == pytest.approx(0.5, abs=0.02)


def video_gaps(clips):
    return [gap for gap in gaps_in(clips) if not gap.reason.startswith("audio")]


def until_resumed(clips):
    """The clips before a gap, and ten from its end on."""
    before = []
    while not video_gaps([clip := next(clips)]):
        before.append(clip)
    return before, [clip, *itertools.islice(clips, 9)]


def test_rtsp_with_a_password_through_a_restart_of_the_server(camera, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with MediaServer(tmp_path) as server:
        server.publish(camera, "private")
        with pytest.raises(fw.SourceUnavailable, match="401") as refused:
            next(fw.watch(server.private.replace("viewer", "nobody")))
        with fw.watch(server.private, audio=True, drop=False) as clips:
            first = list(itertools.islice(clips, 60))
            server.kill()
            server.start()
            server.publish(camera, "private")
            rest, after = until_resumed(clips)
    assert first[0].timestamps[0] == 0
    assert_true_times(first + rest)
    assert_whole_beeps(first)
    assert_true_times(after)
    gap = video_gaps(after)[0]
    assert (gap.reason, gap.end) == ("the source was lost", after[0].timestamps[0])
    assert gap.end > gap.start > first[-1].timestamps[0]
    assert "Connecting again" in caplog.text
    assert server.PASSWORD not in caplog.text + "".join(traceback.format_exception(refused.value))


def test_after_an_rtsp_server_freezes_time_runs_on_by_the_wall_clock(camera, tmp_path):
    with MediaServer(tmp_path) as server:
        server.publish(camera)
        with fw.watch(server.rtsp, drop=False, timeout=3) as clips:
            first = next(clips)
            server.freeze(1.7)
            _, after = until_resumed(clips)
    # The camera has gone on counting, though it takes the server a moment to catch up with it.
    numbers, times, _ = joined([first, *after])
    assert times[-1] == pytest.approx((numbers[-1] - numbers[0]) / 25, abs=0.7)


@pytest.mark.parametrize("variant", ["mpegts", "lowLatency"])
def test_live_hls_through_a_restart_of_the_camera(camera, tmp_path, variant):
    with MediaServer(tmp_path, variant) as server:
        publisher = server.publish(camera)
        with fw.watch(server.hls, audio=True, drop=False) as clips:
            first = list(itertools.islice(clips, 60))
            publisher.kill()
            server.publish(camera)
            rest, after = until_resumed(clips)
    assert_true_times(first + rest)
    assert_whole_beeps(first)
    assert_true_times(after)
    assert after[0].timestamps[0] == video_gaps(after)[0].end > first[-1].timestamps[0]


def test_a_playlist_that_ffmpeg_is_writing_ends_when_it_does(camera, tmp_path):
    command = [
        need_program("ffmpeg"),
        "-v",
        "error",
        "-nostdin",
        "-re",
        "-i",
        camera,
        "-t",
        "3",
        "-c",
        "copy",
    ]
    with subprocess.Popen([*command, "-hls_time", "0.4", "-hls_list_size", "0", tmp_path / "a.m3u8"]):
        wait_until((tmp_path / "a.m3u8").exists)
        clips = list(fw.watch(tmp_path / "a.m3u8", fps=5, drop=False))
    assert_true_times(clips, step=5)
    assert joined(clips)[0][-1] == 70
