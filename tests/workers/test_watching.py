"""`watch` in a worker process."""

import asyncio
import os
import signal
import threading

import psutil
import pytest

import framewire as fw
from tests.support.clips import numbered_clip
from tests.support.live import StreamServer, free_port, joined, piped, wait_until


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "a.mkv"
    return numbered_clip(path, 60, options={"g": "10", "bf": "0"}, mux={"live": "1"}).read_bytes()


@pytest.fixture(scope="module")
def loader():
    with fw.Loader(1) as loader:
        yield loader


def assert_worker_is_free(loader, data):
    assert len(loader.load_video(data, first=2)) == 2
    assert loader.stats().restarts == 0


def test_a_pipe_gives_its_frames_while_it_is_open(loader, data):
    with (
        piped(data, threading.Event()) as pipe,
        loader.watch(pipe, fps=10, batch_size=5, drop=False) as clips,
    ):
        assert joined([next(clips) for _ in range(4)])[0] == list(range(0, 60, 3))
    assert_worker_is_free(loader, data)


def test_a_slow_caller_gets_the_newest_frame_and_none_that_was_sent_ahead(loader, data):
    with piped(data) as pipe, loader.watch(pipe) as clips:
        first = next(clips)
        wait_until(lambda: not any(it.cpu_percent(0.3) for it in psutil.Process().children()))
        (last,) = clips
    assert (joined([first, last])[0], last.report.frames_dropped) == ([0, 59], 58)


def test_the_async_form_ends_when_its_task_is_cancelled(loader, data):
    async def watch(pipe, taken):
        async for clip in loader.awatch(pipe, drop=False, batch_size=30):
            taken.put_nowait(clip)

    async def main(pipe):
        task = asyncio.create_task(watch(pipe, taken := asyncio.Queue()))
        clips = [await taken.get(), await taken.get()]
        task.cancel()
        return clips

    with piped(data, threading.Event()) as pipe:
        assert joined(asyncio.run(main(pipe)))[0] == list(range(60))
    assert_worker_is_free(loader, data)


def test_another_thread_can_close_it(loader, data):
    with piped(threading.Event()) as pipe:
        threading.Timer(0.3, (clips := loader.watch(pipe)).close).start()
        assert list(clips) == []
    assert_worker_is_free(loader, data)


def test_a_still_picture_is_not_taken_for_a_hung_worker(loader, tmp_path):
    jpeg = fw.encode_image(fw.load_video(numbered_clip(tmp_path / "a.mp4", 1)).frames[0], format="jpeg")
    part = b"--a\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
    with piped(*[part, 0.1] * 22) as pipe:
        assert len(list(loader.watch(pipe, select="changes", limits=fw.Limits(deadline_seconds=1.5)))) == 1


def test_the_loaders_policy_holds(loader, data):
    with StreamServer([data]) as server:
        for url in (server.url, f"rtsp://127.0.0.1:{free_port()}/cam"):
            with pytest.raises(fw.AccessDenied):
                next(loader.watch(url))
        assert not server.requests
        access = fw.Access.untrusted(allow_hosts=["127.0.0.1"])
        assert len(list(loader.watch(server.url, access=access, drop=False))) == 60


def test_a_file_object_that_fails_is_an_error_after_its_frames(loader, data):
    class Failing:
        left = iter([data])

        def read(self, size):
            return next(self.left) if size else b""

    clips = loader.watch(Failing(), batch_size=100)
    assert len(next(clips)) == 60
    with pytest.raises(fw.SourceUnavailable):
        next(clips)


def test_a_worker_that_dies_is_an_error_and_not_a_new_start(data):
    before = set(psutil.Process().children())
    with (
        fw.Loader(1) as loader,
        piped(data, threading.Event()) as pipe,
        loader.watch(pipe, drop=False) as clips,
    ):
        next(clips)
        (worker,) = set(psutil.Process().children()) - before
        os.kill(worker.pid, signal.SIGKILL)
        with pytest.raises(fw.WorkerCrashed):
            next(clips)
