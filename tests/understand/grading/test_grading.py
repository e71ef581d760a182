"""What is common to both methods: the choice between them, the evidence, and the reports."""

import csv
import io
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.understand.backends.base import Capacity
from framewire.understand.grading.grader import grade
from framewire.understand.grading.grades import csv_report
from tests.support.browser import chromium
from tests.support.needs import need_module
from tests.support.upstream import ScriptedBackend
from tests.understand.screens import card, counting, judging, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("grading") / "count.mp4", counting(8))


def test_the_evidence_is_where_a_state_that_the_model_was_shown_comes_to_rest(video):
    backend = judging({("A", "0:04"): "done"})
    [step] = grade(video, ["A"], backend=backend).steps
    clip = fw.load_video(video, timestamps=[step.timestamp])
    assert clip.indices[0] == step.frame_index
    shown = [np.asarray(part) for part in backend.calls[0][0][0].parts if not isinstance(part, str)]
    assert sum(np.abs(picture.astype(int) - clip.frames[0]).mean() < 0.1 for picture in shown) == 1
    assert step.timestamp == pytest.approx(4.1)
    assert np.abs(np.asarray(Image.open(io.BytesIO(step.evidence.frame)), int) - clip.frames[0]).mean() < 1


def test_too_many_changes_are_reported_and_an_unseen_step_may_be_among_them(video):
    grades = grade(video, ["A"], backend=judging({}), max_changes=3)
    assert grades.changes <= 3
    assert grades.steps[0].completed is None
    assert "max_changes" in grades.warnings[0]


def test_a_small_model_is_not_asked_and_the_result_says_how_to_name_a_larger_one(video):
    backend = ScriptedBackend("{}", Capacity(is_small=True))
    grades = grade(video, ["Click Save"], backend=backend, end=5)
    assert (grades.method, grades.steps[0].completed, backend.calls) == ("read", None, [])
    for report in (grades.to_text(), grades.to_html(), grades.to_json(), csv_report([("a", grades)], [])):
        assert "needs a larger vision-language model. Name one with --model or --upstream" in report


@pytest.mark.parametrize("ocr", [True, False])
def test_with_neither_a_model_nor_torch_it_reads_if_it_can(video, ocr):
    need_module("rapidocr")
    hidden = ["torch"] + ["rapidocr"] * (not ocr)
    code = f"import sys, framewire as fw; sys.modules.update(dict.fromkeys({hidden})); "
    code += "print(fw.grade(sys.argv[1], ['Click Save'], end=1).method)"
    result = subprocess.run([sys.executable, "-c", code, video], capture_output=True, text=True)
    assert result.stdout == "read\n" if ocr else '".[models]"' in result.stderr


def test_camera_footage_is_judged_at_even_times(tmp_path):
    scene = np.kron(
        np.random.default_rng(0).integers(0, 255, (12, 60, 3), np.uint8), np.ones((8, 8, 1), np.uint8)
    )
    pan = write_video(tmp_path / "pan.mp4", [scene[:, 3 * n : 3 * n + 160].copy() for n in range(80)])
    assert 6 <= grade(pan, ["A"], backend=judging({})).changes <= 12
    assert grade(pan, ['Show "EXIT"'], method="read").steps[0].completed is None


@pytest.mark.parametrize(("method", "completed"), [("read", None), ("judge", False)])
def test_a_video_of_one_frame_is_graded(tmp_path, method, completed):
    still = write_video(tmp_path / "still.mp4", [card("Hi")])
    assert grade(still, ["Click Save"], backend=judging({}), method=method).steps[0].completed is completed


def test_the_grades_repeat_what_was_assumed_about_the_rubric(video):
    steps = fw.parse_rubric("1. A\n2. B\n\nThen save")
    [warning] = grade(video, steps, backend=judging({}), end=1).warnings
    assert 'not graded: line 4 ("Then save")' in warning


def test_a_pipe_and_a_loader_give_the_same_grades(video):
    backend = judging({("A", "0:04"): "done"})
    expected = grade(video, ["A"], backend=backend).to_dict()
    reading, writing = os.pipe()

    def send():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(video.read_bytes())

    threading.Thread(target=send).start()
    with os.fdopen(reading, "rb") as pipe, fw.Loader(workers=1) as loader:
        assert grade(pipe, ["A"], backend=backend, reader=loader).to_dict() == expected
        with pytest.raises(fw.AccessDenied):
            grade(video, ["A"], backend=backend, reader=loader)


def test_progress_may_stop_the_work(video):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    backend = judging({})
    with pytest.raises(KeyboardInterrupt):
        grade(video, ["A"], backend=backend, progress=stop)
    assert len(backend.calls) == 1


@pytest.mark.parametrize(
    "options", [{"max_change": 3}, {"max_changes": 0}, {"method": "guess"}, {"start": 99}]
)
def test_bad_options_are_refused(video, options):
    with pytest.raises(fw.InvalidRequest):
        grade(video, ["A"], backend=judging({}), **options)


def test_rubric_and_model_text_stay_text(video):
    markup, formula = '<img src=x onerror="document.title=1"><b>', "=SUM(A1:A2)"
    grades = grade(video, [markup, formula], backend=judging({(markup, "0:04"): "done"}), end=5)
    assert json.loads(grades.to_json())["steps"][0]["notes"] == f"saw {markup}"
    rows = list(csv.DictReader(io.StringIO(csv_report([("@home\x1b.mp4", grades)], []))))
    assert [row["description"] for row in rows] == [markup, f"'{formula}"]
    assert rows[0]["video"] == "'@home .mp4"
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(grades.to_html(markup))
        assert page.title() == markup
        assert page.locator("h2").all_inner_texts() == [f"1. {markup}", f"2. {formula}"]
        assert page.evaluate("[...document.images].map(it => it.naturalWidth > 0)") == [True, True]
