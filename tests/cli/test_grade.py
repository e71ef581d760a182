import csv
import json
import shutil
import subprocess
import sys

import pytest

from tests.support.upstream import event_stream, upstream
from tests.understand.screens import counting, judge, write_video


@pytest.fixture
def run(tmp_path):
    (tmp_path / "class" / "late").mkdir(parents=True)
    write_video(tmp_path / "class" / "a.mp4", counting(2))
    (tmp_path / "rubric.txt").write_text("1. Café\n2. Other\n", "utf-8")
    answer = judge({("Café", "0:04"): "done"})

    def reply(body):
        return event_stream(answer("".join(part.get("text", "") for part in body["messages"][0]["content"])))

    def run(video, *flags, rubric="rubric.txt"):
        command = [sys.executable, "-m", "framewire", "grade", video, rubric, "--upstream", server.url]
        return subprocess.run(
            [*command, *flags], capture_output=True, encoding="utf-8", cwd=tmp_path, timeout=120
        )

    with upstream(reply) as server:
        yield run


def test_the_format_follows_the_output(run, tmp_path):
    assert "1. Café\n   completed, at 0:04" in run("class/a.mp4").stdout
    run("class/a.mp4", "-o", "new/grades.json")
    steps = json.loads((tmp_path / "new" / "grades.json").read_text("utf-8"))["steps"]
    assert [step["completed"] for step in steps] == [True, False]
    run("class/a.mp4", "-o", "grades.html")
    assert "data:image/jpeg" in (tmp_path / "grades.html").read_text("utf-8")


def test_a_folder_gives_one_csv_in_which_a_broken_video_has_its_rows(run, tmp_path):
    shutil.copy(tmp_path / "class" / "a.mp4", tmp_path / "class" / "late" / "no-suffix")
    for name in ("broken.mp4", "notes.txt", "._a.mp4"):
        (tmp_path / "class" / name).write_text("not a video")
    result = run("class", "-o", "grades.csv")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    with (tmp_path / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [
            (row["video"], row["verdict"]) for row in csv.DictReader(file) if row["description"] == "Café"
        ]
    assert rows == [("a.mp4", "completed"), ("broken.mp4", "error"), ("late/no-suffix", "completed")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["class/a.mp4", "-o", "rubric.txt"], "one of the inputs"),
        (["class", "-o", "grades.html"], "one CSV"),
        (["class/late"], "no videos"),
    ],
)
def test_mistakes(run, arguments, message):
    result = run(*arguments)
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("video", "rubric", "message"),
    [
        ("class/a.mp4", "rubrik.txt", "'rubrik.txt' could not be read: No such file or directory.\n"),
        ("rubric.txt", "class/a.mp4", "a.mp4 is not a rubric. The recording comes first"),
        ("rubric.txt", "class", "class is not a rubric. The recording comes first"),
    ],
)
def test_a_wrong_rubric_argument_is_named(run, video, rubric, message):
    assert message in run(video, rubric=rubric).stderr


def test_steps_that_could_not_be_told_do_not_read_as_a_score_of_zero(run):
    assert run("class/a.mp4", "--method", "read").stdout.endswith(
        "No score: 2 of 2 steps could not be told.\n"
    )
