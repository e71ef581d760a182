import asyncio
import os
import signal
import zlib
from pathlib import Path

import psutil
import pytest

import framewire as fw
from framewire.cutting.calls import SentCut
from framewire.workers.cuts import CutReceiver
from tests.support.clips import painted_numbers
from tests.support.disk import disk_with_room_for
from tests.workers.loaders import Loader
from tests.workers.watching import allow_a_slow_stop, eventually


@pytest.fixture(scope="module")
def loader(clip):
    with Loader(1, access=fw.Access.untrusted(allow_folders=[clip.parent])) as loader:
        yield loader


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.mp4").write_bytes(b"old")
    yield path
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.parametrize("copy", [False, True])
def test_the_file_is_that_of_the_plain_call_and_the_caller_parses_nothing(
    loader, clip, tmp_path, copy, monkeypatch
):
    options, counts = {"start": 0.5, "end": 1, "copy": copy, "threads": 1}, []
    plain = fw.cut(clip, tmp_path / "plain.mp4", **options)
    assert painted_numbers(fw.load_video(plain.path).frames) == list(range(15, 30))
    monkeypatch.delattr("av.open")
    monkeypatch.chdir(tmp_path)
    with clip.open("rb") as file:
        for cut in (
            loader.cut(clip, "new/a.mp4", progress=lambda *count: counts.append(count), **options),
            asyncio.run(loader.acut(file, "b.mp4", **options)),
        ):
            assert cut.path.read_bytes() == plain.path.read_bytes()
            assert (cut.start, cut.end, cut.num_frames, cut.copied) == (0.5, 1, 15, copy)
    assert (cut.path, counts[-1]) == (Path("b.mp4"), (15, 15))


def test_the_policy_and_the_limits_hold(loader, clip, old):
    for source, options, error in (
        (__file__, {}, fw.AccessDenied),
        (b"not a video", {}, fw.InvalidMedia),
        (old, {}, fw.InvalidRequest),
        (clip, {"strat": 1}, fw.InvalidRequest),
        (clip, {"limits": fw.Limits(max_output_bytes=2000)}, fw.LimitExceeded),
        (clip, {"limits": fw.Limits(max_output_frames=59)}, fw.LimitExceeded),
        (clip, {"limits": fw.Limits(deadline_seconds=1e-4)}, fw.DeadlineExceeded),
    ):
        with pytest.raises(error):
            loader.cut(source, old, **options)
        with pytest.raises(error):
            asyncio.run(loader.acut(source, old, **options))


def test_a_full_disk_at_the_destination(loader, clip, old):
    loader.probe(clip)
    with pytest.raises(fw.WriteFailed, match="old"), disk_with_room_for(5000):
        loader.cut(clip, old)


def test_a_cancelled_cut_leaves_nothing(loader, steady, old, monkeypatch):
    allow_a_slow_stop(monkeypatch)

    async def cancel_midway():
        loop = asyncio.get_running_loop()
        task = loop.create_task(
            loader.acut(steady.read_bytes(), old, progress=lambda *_: loop.call_soon_threadsafe(task.cancel))
        )
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel_midway())
    eventually(lambda: not loader.stats().busy)


def test_a_killed_worker_leaves_no_file_anywhere(loader, steady, old):
    worker, files = psutil.Process(loader._run(os.getpid)), []

    def kill(done, total):
        if not files:
            worker.send_signal(signal.SIGSTOP)
            files.extend(path.readlink() for path in Path(f"/proc/{worker.pid}/fd").iterdir())
            worker.kill()

    with pytest.raises(fw.WorkerCrashed):
        loader.cut(steady.read_bytes(), old, progress=kill, codec_options={"preset": "placebo"})
    assert any(str(path).endswith("(deleted)") for path in files)
    assert not any("framewire-" in path.name and path.exists() for path in files)


def test_chunks_from_two_different_encodes_are_not_joined(old):
    with pytest.raises(fw.WorkerCrashed), CutReceiver(old, fw.Limits()) as receiver:
        for item in (b"one", b"TWO", SentCut(None, zlib.crc32(b"ONETWO"))):
            receiver.take(item)
        receiver.commit()
