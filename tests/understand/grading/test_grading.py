"""Grading with a scripted judge, which shows what is sent and what is made of each kind of reply."""

import csv
import io
import json
import os
import threading

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.changes.regions import Box
from framewire.understand.backends.base import Capacity
from framewire.understand.grading.closeup import close_up
from framewire.understand.grading.grader import grade
from framewire.understand.grading.grades import csv_report
from tests.support.browser import chromium
from tests.support.needs import need_module
from tests.support.upstream import ScriptedBackend
from tests.understand.screens import card, counting, judge, text_of, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("grading") / "count.mp4", counting(8))


def judging(verdicts):
    answer = judge(verdicts)
    return ScriptedBackend(lambda messages, schema: answer(text_of(messages)))


def test_verdicts_are_joined_across_windows(video):
    verdicts = {
        ("A", "0:02"): "done",
        ("B", "0:16"): "done",
        ("C", "0:06"): "done",
        ("D", "0:08"): "done",
        ("E", "0:04"): "done",
        ("E", "0:14"): "undone",
        ("F", "0:10"): "wrong",
        ("G", "0:12"): "unclear",
        ("H", "0:02"): "wrong",
        ("H", "0:16"): "done",
    }
    backend = judging(verdicts)
    steps = grade(video, list("ABCDEFGHIJKL"), backend=backend).steps
    assert [it.completed for it in steps] == [True] * 4 + [False, False, None, True] + [False] * 4
    assert [it.description for it in steps if it.out_of_order] == ["B"]
    assert [it.description for it in steps if it.undone] == ["E"]
    assert [int(it.timestamp) for it in steps[:8]] == [2, 16, 6, 8, 14, 10, 12, 16]
    assert (steps[8].timestamp, steps[8].evidence) == (None, None)
    assert max(len(schema["properties"]) for _, _, schema in backend.calls) == 10
    assert max(text_of(messages).count("After change") for messages, _, _ in backend.calls) == 6


def test_the_evidence_is_a_frame_that_the_model_was_shown(video):
    backend = judging({("A", "0:04"): "done"})
    [step] = grade(video, ["A"], backend=backend).steps
    clip = fw.load_video(video, timestamps=[step.timestamp])
    assert clip.indices[0] == step.frame_index
    shown = [np.asarray(part) for part in backend.calls[0][0][0].parts if not isinstance(part, str)]
    assert any(np.array_equal(picture, clip.frames[0]) for picture in shown)
    assert np.abs(np.asarray(Image.open(io.BytesIO(step.evidence.frame)), int) - clip.frames[0]).mean() < 1


def test_a_close_up_has_the_very_pixels_before_and_after():
    before, after = np.random.default_rng(0).integers(0, 255, (2, 1080, 1920, 3), np.uint8)
    sheet = np.asarray(close_up(before, after, [Box(1000, 500, 1020, 510)]))
    assert np.array_equal(sheet[:, :340], before[460:550, 840:1180])
    assert np.array_equal(sheet[:, -340:], after[460:550, 840:1180])


def test_the_schema_admits_a_good_reply_and_refuses_a_change_that_was_not_shown(video):
    validator = need_module("jsonschema").Draft202012Validator
    backend = judging({})
    grade(video, ["A"], backend=backend, end=5)
    check = validator(backend.calls[0][2]).is_valid
    assert [check({"1": {"notes": "", "status": "done", "change": n}}) for n in range(4)] == [0, 1, 1, 0]
    assert not check({})


@pytest.mark.parametrize(
    "reply",
    [
        "Yes, all done!",
        "",
        '{"1": {"status": "done", "change": 99}}',
        '{"1": {"status": ["done"], "change": 1}}',
    ],
)
def test_an_unusable_reply_is_asked_for_again_and_then_cannot_tell(video, reply):
    backend = ScriptedBackend(reply)
    grades = grade(video, ["A"], backend=backend, end=5)
    assert [it.completed for it in grades.steps] == [None]
    assert len(backend.calls) == 2
    assert "could not be used" in grades.warnings[0]


def test_good_entries_survive_a_fence_and_a_cut_and_only_the_rest_is_asked_again(video):
    replies = ['```json\n{"1": {"status": "wrong", "change": 2}, "2": {"sta', '{"2": {"status": "not_seen"}}']
    backend = ScriptedBackend(lambda messages, schema: replies.pop(0))
    grades = grade(video, ["A", "B"], backend=backend, end=5)
    assert [(it.completed, it.frame_index is None) for it in grades.steps] == [(False, False), (False, True)]
    assert list(backend.calls[1][2]["properties"]) == ["2"]


def test_a_model_that_passes_everything_passes_nothing(video):
    [step] = grade(video, ["A"], backend=ScriptedBackend('{"1": {"status": "done", "change": 1}}')).steps
    assert step.completed is None
    assert "blank" in step.notes


def test_too_many_changes_are_reported(video):
    grades = grade(video, ["A"], backend=judging({}), max_changes=3)
    assert grades.changes <= 3
    assert "max_changes" in grades.warnings[0]


def test_a_small_model_reads_a_screen_and_judges_a_camera(video, tmp_path):
    backend = ScriptedBackend("{}", Capacity(is_small=True))
    assert grade(video, ["A"], backend=backend, end=5).method == "read"
    scene = np.kron(
        np.random.default_rng(0).integers(0, 255, (12, 60, 3), np.uint8), np.ones((8, 8, 1), np.uint8)
    )
    pan = write_video(tmp_path / "pan.mp4", [scene[:, 3 * n : 3 * n + 160].copy() for n in range(80)])
    grades = grade(pan, ["A"], backend=backend)
    assert grades.method == "judge"
    assert "too small" in grades.warnings[0]
    assert 6 <= grades.changes <= 12


@pytest.mark.parametrize("method", ["read", "judge"])
def test_a_video_of_one_frame_is_graded(tmp_path, method):
    still = write_video(tmp_path / "still.mp4", [card("Hi")])
    assert grade(still, ["Click Save"], backend=judging({}), method=method).steps[0].completed is False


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
