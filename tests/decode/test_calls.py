"""Sources, buffers, batches, limits and threads."""

import base64
import io
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, paint, painted_numbers, plain_decode
from tests.support.needs import need_module


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_clip(
        tmp_path_factory.mktemp("calls") / "a clip: 100%.mp4", 100, fps=25, options={"g": "20"}
    )


@pytest.mark.parametrize(
    "form",
    [
        str,
        lambda path: path.as_uri(),
        lambda path: path.read_bytes(),
        lambda path: io.BytesIO(path.read_bytes()),
        lambda path: base64.b64encode(path.read_bytes()).decode(),
        lambda path: "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode(),
    ],
)
def test_every_form_of_source(video, form):
    clip = fw.load(form(video))
    assert (
        painted_numbers(clip.frames) == clip.indices.tolist() == np.linspace(0, 99, 32).astype(int).tolist()
    )
    assert clip.timestamps.tolist() == (clip.indices / 25).tolist()
    assert clip.frames.flags.c_contiguous
    assert clip.frames.flags.writeable
    assert clip.report.bytes_read > 0
    assert {"open", "index", "decode"} <= set(clip.report.stage_seconds)


def test_given_frames_pass_through_sampling_and_sizing():
    frames = [paint(number) for number in range(10)]
    for source in (frames, np.stack(frames)):
        clip = fw.load_video(source, num_frames=4, width=48)
        assert (clip.frames.shape, painted_numbers(clip.frames)) == ((4, 32, 48, 3), [0, 3, 6, 9])
    with pytest.raises(fw.InvalidRequest, match="uint8"):
        fw.load_video([np.zeros((4, 4, 3))])


def test_decoding_into_a_buffer(video):
    exact, roomy, raw = (
        np.empty((3, 64, 96, 3), np.uint8),
        np.zeros((5, 64, 96, 3), np.uint8),
        bytearray(10**5),
    )
    assert fw.load_video(video, last=3, out=exact).frames is exact
    assert len(fw.load_video(video, last=3, out=roomy)) == 3
    fw.load_video(video, last=3, out=raw)
    assert painted_numbers(exact) == [97, 98, 99]
    assert roomy[:3].tobytes() == raw[: exact.size] == exact.tobytes()
    assert not roomy[3:].any()


@pytest.mark.parametrize(
    "out",
    [
        np.empty((2, 64, 96, 3), np.uint8),
        np.empty((3, 96, 64, 3), np.uint8),
        np.empty((3, 64, 96, 3), np.float32),
        np.empty((6, 64, 96, 3), np.uint8)[::2],
        bytes(10**5),
        [],
    ],
)
def test_an_unfit_buffer_is_refused(video, out):
    with pytest.raises(fw.InvalidRequest, match=r"\(3, 64, 96, 3\)"):
        fw.load_video(video, last=3, out=out)


@pytest.mark.extras
def test_torch_and_pil(video):
    torch = need_module("torch")
    out = torch.empty((2, 64, 96, 3), dtype=torch.uint8)
    clip = fw.load_video(video, indices=torch.tensor([7, 3]), out=out)
    assert clip.to_torch().data_ptr() == out.data_ptr()
    assert painted_numbers(out.numpy()) == painted_numbers(clip.to_pil()) == [7, 3]


@pytest.mark.slow
def test_batches_decode_each_frame_once_in_constant_memory(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", 600, size=(192, 128), options={"preset": "ultrafast"})
    numbers = []
    tracemalloc.start()
    for batch in fw.iter_video(path, batch_size=7, start=1):
        numbers += painted_numbers(batch.frames)
        assert len(batch) == 7 or numbers[-1] == 599
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert numbers == list(range(30, 600))
    assert batch.report.frames_decoded == 600
    assert peak < 600 * 192 * 128 * 3 / 8


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")  # noqa: PTH112
def test_nothing_stays_open(video, tmp_path):
    def resources():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))  # noqa: PTH208

    other = numbered_clip(tmp_path / "a.mkv", 100)
    before = resources()
    for path in (video, other):
        fw.load_video(path)
        batches = fw.iter_video(path, batch_size=2)
        next(batches)
        batches.close()
    assert all(now <= then for now, then in zip(resources(), before, strict=True))


def test_calls_at_once_do_not_disturb_each_other(video):
    pixels, _ = plain_decode(video)
    with ThreadPoolExecutor(8) as pool:
        for clip in pool.map(lambda count: fw.load_video(video, num_frames=count), range(1, 33)):
            assert np.array_equal(clip.frames, pixels[clip.indices])


def test_progress_counts_up_and_one_thread_means_one(video):
    seen = []
    fw.load_video(
        video, num_frames=9, threads=1, progress=lambda *counts: seen.append((*counts, threading.get_ident()))
    )
    assert seen == [(done, 9, threading.get_ident()) for done in range(1, 10)]


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ({"max_source_bytes": 1000}, {}),
        ({"max_frame_pixels": 6000}, {"width": 10}),
        ({"max_output_frames": 31}, {}),
        ({"max_output_bytes": 100_000}, {}),
        ({"max_frame_pixels": 1 << 27}, {"width": 10**6}),
        ({"max_output_frames": 100_000}, {"fps": 1e12, "repeat": True}),
        ({"max_output_bytes": 8 << 30}, {"width": 10_000, "num_frames": 100}),
    ],
)
def test_limits_are_checked_before_memory_is_spent(video, limit, options):
    with pytest.raises(fw.LimitExceeded, match=next(iter(limit))):
        fw.load_video(video, limits=fw.Limits(**limit), out=lambda shape: pytest.fail("allocated"), **options)


def test_a_picture_that_grows_midway_meets_the_limit(tmp_path):
    parts = [numbered_clip(tmp_path / f"{w}.ts", 3, size=(w, w)).read_bytes() for w in (64, 128)]
    with pytest.raises(fw.LimitExceeded, match="128x128"):
        fw.load_video(b"".join(parts), limits=fw.Limits(max_frame_pixels=10_000))


def test_the_deadline_stops_decoding(video):
    with pytest.raises(fw.DeadlineExceeded):
        fw.load_video(
            video, limits=fw.Limits(deadline_seconds=0.2), progress=lambda *_: threading.Event().wait(0.05)
        )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fps": 0}, "fps"),
        ({"fps": float("nan")}, "fps"),
        ({"num_frames": 2.5}, "whole number"),
        ({"indices": [100]}, "0 to 99"),
        ({"indices": [-1]}, "indices"),
        ({"timestamps": [4.5]}, "past the end"),
        ({"start": 9}, "ends at 4"),
        ({"start": 2, "end": 1}, "after start"),
        ({"num_frames": 4, "fps": 1}, "only one"),
        ({"max_frame": 4}, "Did you mean max_frames"),
        ({"width": 0}, "width"),
        ({"fit": "cover"}, "crop"),
        ({"threads": 0}, "threads"),
        ({"limits": {}}, "Limits"),
        ({"device": "tpu"}, "cuda"),
    ],
)
def test_senseless_options(video, options, words):
    with pytest.raises(fw.InvalidRequest, match=words):
        fw.load_video(video, **options)


def test_numpy_scalars_mean_what_plain_numbers_do(tmp_path):
    path = numbered_clip(tmp_path / "a.mp4", 10)
    assert fw.load_video(path, last=np.uint8(3), strict=np.True_).indices.tolist() == [7, 8, 9]
    assert len(fw.load_video(path, fps=np.float64(1e200))) == 10
    assert len(fw.load_video(path, limits=fw.Limits(max_frame_pixels=np.int32(2**30)))) == 10
    with pytest.raises(fw.InvalidRequest, match="max_pixels"):
        fw.load_video(path, width=np.uint8(200), height=np.uint8(200), max_pixels=100)


INTERRUPTED = """
import signal, sys
import framewire as fw

signal.signal(signal.SIGALRM, signal.default_int_handler)
fw.probe(sys.argv[1])
for step in range(1, 100):
    try:
        signal.setitimer(signal.ITIMER_REAL, step / 20_000)
        fw.probe(sys.argv[1])
        signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException as exc:  # The standard library's own clean-up may fail in its turn.
        print(type(exc).__name__)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_an_interrupt_is_not_lost_inside_ffmpeg(tmp_path):
    path = numbered_clip(tmp_path / "a.ts", 100)
    result = subprocess.run([sys.executable, "-c", INTERRUPTED, path], capture_output=True, text=True)
    assert (result.returncode, "KeyboardInterrupt" in result.stdout) == (0, True), result.stderr
    # PyAV prints what it drops.
    assert "av.container" not in result.stderr
