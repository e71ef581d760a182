"""Judging with a scripted model, which shows what is sent and what is made of each kind of reply."""

import json
import re

import pytest

import framewire as fw
from framewire.understand.backends.base import Capacity
from tests.support.needs import need_module
from tests.support.upstream import ScriptedBackend, event_stream, upstream
from tests.understand.screens import counting, judge, judging, text_of, write_video

# Room for six of the video's pictures.
NARROW = Capacity(max_frames=13)
VERDICTS = {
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
    ("I", "0:08"): "started",
}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("judging") / "count.mp4", counting(8))


def shown(backend):
    return [
        list(map(int, re.findall(r"Picture (\d+),", text_of(messages)))) for messages, _, _ in backend.calls
    ]


@pytest.mark.parametrize(
    ("capacity", "windows"), [(None, [[*range(1, 10)]]), (NARROW, [[*range(1, 7)], [*range(6, 10)]])]
)
def test_one_request_and_overlapping_windows_give_the_same_grades(video, capacity, windows):
    backend = judging(VERDICTS, capacity)
    grades = fw.grade(video, list("ABCDEFGHIJ"), backend=backend)
    steps = grades.steps
    assert [it.completed for it in steps] == [True] * 4 + [False, False, None, True, False, False]
    assert [it.description for it in steps if it.out_of_order] == ["B"]
    assert [it.description for it in steps if it.undone] == ["E"]
    assert [int(it.timestamp) for it in steps[:9]] == [2, 16, 6, 8, 14, 10, 12, 16, 8]
    assert (steps[9].timestamp, steps[9].evidence) == (None, None)
    assert (shown(backend), grades.warnings) == (windows, ())


def test_a_later_window_is_told_what_is_known_and_that_it_holds_the_end(video):
    backend = judging(VERDICTS, NARROW)
    fw.grade(video, ["A", "J"], backend=backend)
    first, last = (text_of(messages) for messages, _, _ in backend.calls)
    assert '1. A\n   Found so far: {"notes": "saw A", "status": "done", "picture": 2}\n2. J\n3.' in last
    assert ["how the recording ends" in prompt for prompt in (first, last)] == [False, True]


def test_a_long_rubric_is_asked_in_parts_under_its_own_numbers(video):
    backend = judging({("S45", "0:02"): "done"})
    steps = fw.grade(video, [f"S{n}" for n in range(1, 51)], backend=backend, end=3).steps
    assert [it.step for it in steps if it.completed] == [45]
    assert [len(schema["properties"]) for _, _, schema in backend.calls] == [41, 11]


@pytest.mark.parametrize(("most", "status"), [(4, 400), (4, 413), (0, 400)])
def test_a_server_that_refuses_so_many_pictures_gets_fewer(video, most, status):
    def reply(body):
        parts = body["messages"][0]["content"]
        if sum(part["type"] == "image_url" for part in parts) > most:
            return status, {}, json.dumps({"error": {"message": f"At most {most} image(s) may be provided"}})
        return event_stream(judge(VERDICTS)("".join(part.get("text", "") for part in parts)))

    with upstream(reply) as server:
        backend = fw.open_backend(upstream=server.url)
        if not most:
            with pytest.raises(fw.ModelError, match="At most 0"):
                fw.grade(video, ["A"], backend=backend)
            return
        grades = fw.grade(video, list("ABE"), backend=backend)
    assert [it.completed for it in grades.steps] == [True, True, False]
    assert re.search("only 3 pictures at a time.*At most 4", *grades.warnings)


def test_the_schema_admits_a_good_reply_and_refuses_a_picture_that_was_not_shown(video):
    validator = need_module("jsonschema").Draft202012Validator
    backend = judging({})
    fw.grade(video, ["A"], backend=backend, end=5)
    check = validator(backend.calls[0][2]).is_valid
    replies = [{it: {"notes": "", "status": "done", "picture": n} for it in "12"} for n in (1, 3, 4)]
    assert list(map(check, [*replies, {}])) == [True, True, False, False]


@pytest.mark.parametrize(
    "reply",
    [
        "Yes, all done!",
        "",
        '{"1": {"status": "done", "picture": 99}}',
        '{"1": {"status": "done", "picture": 0}}',
        '{"1": {"status": ["done"], "picture": 1}}',
        '<think>Perhaps {"1": {"status": "done", "picture": 1}}, but',
    ],
)
def test_an_unusable_reply_is_asked_for_again_and_then_cannot_tell(video, reply):
    backend = ScriptedBackend(reply)
    grades = fw.grade(video, ["A"], backend=backend, end=5)
    assert [it.completed for it in grades.steps] == [None]
    assert len(backend.calls) == 2
    assert "could not be used" in grades.warnings[0]


def test_a_window_that_went_unjudged_leaves_open_what_later_ones_do_not_show(video):
    def answer(messages, schema):
        return "" if "Picture 1," in text_of(messages) else judge(VERDICTS)(text_of(messages))

    steps = fw.grade(video, list("AB"), backend=ScriptedBackend(answer, NARROW)).steps
    assert [it.completed for it in steps] == [None, True]


def test_good_entries_survive_a_fence_and_a_cut_and_only_the_rest_is_asked_again(video):
    replies = [
        '```json\n{"1": {"status": "wrong", "picture": 2}, "2": {"sta',
        '{"2": {"status": "not_seen"}}',
    ]
    backend = ScriptedBackend(lambda messages, schema: replies.pop(0))
    grades = fw.grade(video, ["A", "B"], backend=backend, end=5)
    assert [(it.completed, it.frame_index is None) for it in grades.steps] == [(False, False), (False, True)]
    assert list(backend.calls[1][2]["properties"]) == ["2", "3"]


def test_a_thinking_model_has_room_and_its_drafts_are_ignored(video):
    draft, answer = (
        json.dumps({"1": {"status": it, "picture": 2}, "2": {"status": "Not seen"}})
        for it in ("wrong", "done")
    )
    backend = ScriptedBackend(f"{draft} No, wait.</think>{answer}")
    assert fw.grade(video, ["A"], backend=backend, end=5).steps[0].completed
    assert backend.calls[0][1].max_new_tokens > 8000


def test_thoughts_that_are_cut_off_are_no_answer_and_get_more_room(video):
    draft = json.dumps({"1": {"status": "done", "picture": 2}, "2": {"status": "not_seen"}})
    with upstream(event_stream(f"A first draft: {draft} But wait", finish="length")) as server:
        grades = fw.grade(video, ["A"], backend=fw.open_backend(upstream=server.url), end=5)
    assert grades.steps[0].completed is None
    assert [request["body"]["max_tokens"] for request in server.requests] == [8432, 16624]


@pytest.mark.parametrize("passed", ["12", "1"])
def test_a_model_that_does_not_reject_the_made_up_step_passes_nothing(video, passed):
    yes = json.dumps({it: {"status": "done", "picture": 1} for it in passed})
    grades = fw.grade(video, ["A"], backend=ScriptedBackend(yes), end=5)
    assert (grades.steps[0].completed, grades.steps[0].notes) == (None, "The model's guess is completed.")
    assert re.search("made-up step.*needs a larger", *grades.warnings)


def test_a_small_model_only_guesses(video):
    backend = judging(VERDICTS, Capacity(is_small=True))
    grades = fw.grade(video, list("AEJ"), backend=backend, method="judge")
    assert [(it.completed, it.undone) for it in grades.steps] == [(None, False)] * 3
    assert "too small" in grades.warnings[0]
