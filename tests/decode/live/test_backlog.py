"""Slow callers, silent sources, and ending a watch."""

import gc
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import framewire as fw
from framewire.decode.live import decoding, packets
from framewire.decode.live.clock import StreamClock
from tests.support.live import PATIENCE, joined, piped, wait_until


def is_watching():
    return any(thread.name == "framewire-watch" for thread in threading.enumerate())


@pytest.mark.parametrize(("fps", "wanted"), [(None, range(90)), (10, range(0, 90, 3))])
def test_a_slow_caller_gets_the_newest_frames_and_a_count_of_the_rest(stream, fps, wanted):
    with piped(stream("h264.ts")) as pipe, fw.watch(pipe, fps=fps, batch_size=4) as clips:
        first = next(clips)
        wait_until(lambda: not is_watching())
        (last,) = clips
    assert joined([first])[0] == list(wanted[:4])
    assert joined([last])[0] == list(wanted[-4:])
    assert last.report.frames_dropped == len(wanted) - 8


def test_a_caller_can_hold_the_source_back_instead(stream, monkeypatch):
    monkeypatch.setattr(packets, "MAX_HELD_BYTES", 1 << 15)
    data = stream("plain.ts")
    with piped(*[data] * 8) as pipe, fw.watch(pipe, drop=False) as clips:
        taken = [next(clips)]
        assert not pipe.written.wait(0.3)
        taken += clips
    assert joined(taken)[0][-90:] == list(range(90))
    assert not sum(clip.report.frames_dropped for clip in taken)


@pytest.mark.parametrize("fps", [None, 10])
def test_a_decoder_that_falls_behind_goes_on_at_a_keyframe_and_counts_what_it_missed(
    stream, monkeypatch, fps
):
    # Every packet is late, however fast this machine is.
    monkeypatch.setattr(decoding, "_MAX_LAG_SECONDS", -100)
    data, go_on = stream("h264.ts"), threading.Event()
    start = len(data) // 8
    with piped(data[:start], go_on, data[start:]) as pipe, fw.watch(pipe, fps=fps) as clips:
        taken = [next(clips)]
        go_on.set()
        taken += clips
    numbers, times, indices = joined(taken)
    assert numbers == indices
    assert times == pytest.approx(np.array(numbers) / 30, abs=1e-4)
    assert len(numbers) + sum(clip.report.frames_dropped for clip in taken) == (30 if fps else 90)
    assert any("fell behind" in (clip.report.fallback or "") for clip in taken)


def test_the_frames_of_a_burst_are_due_one_by_one_until_the_next_is_expected():
    clock, dues = StreamClock(), []
    for seconds in range(8):
        clock.place(seconds, 100)
        clock.arrived(100, waited=3 * (seconds == 0))
        dues.append(clock.due)
    assert dues == [100, 101, 102, 103, 103, 103, 103, 103]


def test_a_segment_that_comes_early_is_due_after_the_one_before():
    clock, dues = StreamClock(), []
    for seconds, now in enumerate([100, 100, 100, 101, 101, 101, 110]):
        clock.place(seconds, now)
        clock.arrived(now, waited=0, is_segment=True)
        dues.append(clock.due)
    assert dues == [100, 101, 102, 103, 104, 105, 110]


@pytest.mark.parametrize("options", [{"timeout": 0.3}, {"limits": fw.Limits(deadline_seconds=0.3)}])
def test_a_silent_source_meets_the_deadline(options):
    with piped(threading.Event()) as pipe, pytest.raises(fw.DeadlineExceeded, match=r"0\.3 s.*raise timeout"):
        next(fw.watch(pipe, **options))


def test_the_frames_before_a_silence_are_given_first(stream):
    with piped(stream("vp8.webm"), threading.Event()) as pipe:
        clips = fw.watch(pipe, batch_size=100, timeout=1)
        assert len(next(clips)) == 90
        with pytest.raises(fw.DeadlineExceeded):
            next(clips)


def test_a_caller_that_is_slower_than_the_timeout_is_no_silence(stream):
    with piped(stream("plain.ts")) as pipe, fw.watch(pipe, drop=False, fps=1, timeout=0.5) as clips:
        first = next(clips)
        time.sleep(0.6)
        assert joined([first, *clips])[0] == [0, 30, 60]


def test_another_thread_can_close_a_watch_that_waits():
    with piped(threading.Event()) as pipe:
        clips = fw.watch(pipe, timeout=PATIENCE)
        threading.Timer(0.1, clips.close).start()
        assert list(clips) == []
        assert not pipe.closed


def test_a_watch_that_is_left_lets_go_of_its_source(stream):
    gc.disable()
    try:
        with piped(stream("plain.ts"), threading.Event()) as pipe:
            for _ in fw.watch(pipe, drop=False):
                break
            wait_until(lambda: not is_watching())
    finally:
        gc.enable()


@pytest.mark.slow
def test_ctrl_c_ends_a_program_that_waits_for_its_input(stream):
    code = "import sys, framewire as fw\nfor clip in fw.watch(sys.stdin.buffer): print(flush=True)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        child.stdin.write(stream("plain.ts"))
        child.stdin.flush()
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(10) == -signal.SIGINT
        assert child.stderr.read().endswith(b"KeyboardInterrupt\n")
