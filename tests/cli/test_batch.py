import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.batch.outputs import contents, numbers
from tests.support.clips import numbered_clip
from tests.workers.watching import eventually, is_gone

COUNT = 200


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    kinds = [numbered_clip(folder / f".{length}.mp4", length) for length in (3, 4, 5)]
    for number in range(COUNT):
        shutil.copy(kinds[number % 3], folder / f"{number:03}.mp4")
    (folder / "010.mp4").write_text("not a video")
    return folder


def start(*arguments):
    command = [sys.executable, "-m", "framewire", "batch", "--num-frames", "2", "--workers", "2", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, output, errors


def lines(out):
    return (out / "manifest.jsonl").read_bytes().count(b"\n") if (out / "manifest.jsonl").exists() else 0


def test_killed_and_resumed_it_gives_what_an_unbroken_run_gives(videos, tmp_path):
    status, output, errors = finish(start(videos, "-o", tmp_path / "whole"))
    assert (status, output) == (3, f"{COUNT - 1} written, 1 failed -> {tmp_path}/whole/manifest.jsonl\n")
    assert "010.mp4 failed: " in errors
    assert [numbers(tmp_path / "whole" / f"{n:03}.npz") for n in range(3)] == [[0, 2], [0, 3], [0, 4]]

    out, finished = tmp_path / "broken", {}
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        process, enough = start(videos, "-o", out), lines(out) + 20
        eventually(lambda: lines(out) >= enough, 90)  # noqa: B023
        workers = psutil.Process(process.pid).children()
        process.send_signal(stop)
        status, _, errors = finish(process)
        assert stop == signal.SIGKILL or (status, errors.splitlines()[-1][:11]) == (130, "Interrupted")
        eventually(lambda: all(is_gone(worker.pid) for worker in workers))  # noqa: B023
        listed = (out / "manifest.jsonl").read_text()
        finished = {p: p.stat().st_mtime_ns for p in out.glob("*.npz") if p.name in listed} | finished

    status, output, _ = finish(start(videos, "-o", out))
    assert output.startswith(f"{COUNT - 1 - len(finished)} written, {len(finished)} done before, 1 failed")
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert contents(out) == contents(tmp_path / "whole")


def test_success_is_zero_and_a_mistake_is_one_line(videos, tmp_path):
    (tmp_path / "list.csv").write_text(f"clip\n{videos}/000.mp4\n")
    status, _, errors = finish(start(tmp_path / "list.csv", "-o", tmp_path / "out"))
    assert (status, errors.count("\n")) == (2, 1)
    assert "--column" in errors
    assert finish(start(tmp_path / "list.csv", "-o", tmp_path / "out", "--column", "clip"))[0] == 0
