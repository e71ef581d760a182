"""`framewire shots`, run as a user runs it."""

import json
import subprocess
import sys

import pytest

from tests.support.scenes import scenes, write

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    video = write(tmp_path / "a.mp4", scenes(20, 30)).read_bytes()

    def run(*flags):
        command = [sys.executable, "-m", "framewire", "shots", "-", *flags]
        return subprocess.run(command, input=video, capture_output=True, check=True).stdout.decode()

    return run


def test_a_table(run):
    assert run().splitlines() == [
        "shot  start    end  first  last  frames",
        "   1  0.000  0.800      0    19      20",
        "   2  0.800  2.000     20    49      30",
    ]


def test_json_of_a_span(run):
    assert json.loads(run("--json", "--start", "0:00.4", "--end", "1")) == [
        {"start": 0.4, "end": 0.8, "first_index": 10, "last_index": 19},
        {"start": 0.8, "end": 1.0, "first_index": 20, "last_index": 24},
    ]
