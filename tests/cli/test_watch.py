"""`framewire watch`, run as a user runs it."""

import base64
import json
import subprocess
import sys

import numpy as np
import pytest

import framewire as fw
from tests.support.clips import numbered_clip, painted_numbers
from tests.support.upstream import event_stream, upstream

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    video = numbered_clip(tmp_path / "a.ts", 40, fps=10).read_bytes()

    def run(*words):
        command = [sys.executable, "-m", "framewire", "watch", "-", "--no-drop", *words]
        return subprocess.run(command, input=video, capture_output=True, cwd=tmp_path)

    return run


def names_its_pictures(body):
    urls = [part["image_url"]["url"] for part in body["messages"][0]["content"] if "image_url" in part]
    frames = np.stack([fw.load_image(base64.b64decode(url.partition(",")[2])) for url in urls])
    return event_stream(f"I see\n{painted_numbers(frames)}\x1b")


def test_frames_are_written_with_their_times_and_never_over_an_earlier_watch(run, tmp_path):
    lines = run("--fps", "1").stdout.decode().splitlines()
    assert lines == [f"{at}.000 s  frames/frame-000000{at}0.jpg" for at in range(4)]
    listed = [json.loads(line) for line in (tmp_path / "frames/frames.jsonl").read_text().splitlines()]
    pictures = np.stack([fw.load_image(tmp_path / "frames" / it["file"]) for it in listed])
    assert painted_numbers(pictures) == [it["index"] for it in listed] == [0, 10, 20, 30]
    assert [it["seconds"] for it in listed] == [0, 1, 2, 3]
    again = run()
    assert (again.returncode, b"another folder" in again.stderr) == (2, True)


def test_a_question_is_asked_about_each_window(run):
    with upstream(names_its_pictures) as model:
        printed = run("What is there?", "--window", "2", "--upstream", model.url).stdout.decode()
    assert printed.splitlines() == [
        r"0.000 to 1.500 s  I see [0, 5, 10, 15]\x1b",
        r"2.000 to 3.500 s  I see [20, 25, 30, 35]\x1b",
    ]


def test_a_question_at_each_change_as_json_lines(run):
    with upstream(names_its_pictures) as model:
        printed = run(
            "What changed?", "--select", "changes", "--end", "0.2", "--json", "--upstream", model.url
        )
    assert [json.loads(line) for line in printed.stdout.splitlines()] == [
        {"start": 0, "end": 0, "answer": "I see\n[0]\x1b", "dropped": 0, "gaps": []},
        {"start": 0, "end": 0.1, "answer": "I see\n[0, 1]\x1b", "dropped": 0, "gaps": []},
    ]


def test_a_models_flag_needs_a_question(run):
    refused = run("--model", "any")
    assert (refused.returncode, refused.stderr) == (
        2,
        b"error: --model is for a question. Give one after the source.\n",
    )
