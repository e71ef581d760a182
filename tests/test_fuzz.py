"""A few of the fuzzer's cases, and that it tells a failure."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("resource")


def fuzz(folder, target, before=""):
    # In a process of its own, since it bounds that process's memory and ends it on a hang.
    program = f"import framewire as fw; from tests import fuzz; {before}fuzz.main()"
    command = [sys.executable, "-c", program, target, "--cases", "15", "--keep", folder]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)


@pytest.mark.parametrize("target", ["mp4", "hevc"])
def test_spoilt_files_give_frames_or_a_typed_error(tmp_path, target):
    done = fuzz(tmp_path, target)
    assert done.returncode == 0, done.stderr
    assert "15 cases: " in done.stdout
    assert "'frames" in done.stdout
    assert not list(tmp_path.iterdir())


def test_another_error_fails_and_leaves_its_input(tmp_path):
    done = fuzz(tmp_path, "matroska", before="fw.load_video = None; ")
    assert (done.returncode, "TypeError" in done.stderr) == (1, True)
    assert (tmp_path / "matroska-0.bin").stat().st_size
