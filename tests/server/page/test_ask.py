"""The Understand tab: asking."""

import threading

import pytest

from tests.server.helpers import completion
from tests.server.page.actions import MARKUP, enter, expect, open_video, shown_frames
from tests.support.server import PATIENCE
from tests.support.upstream import event_stream


@pytest.fixture
def unfinished(upstream, monkeypatch):
    """The upstream's next reply is half an answer, and then silence."""
    released, close = threading.Event(), upstream.shutdown_request
    monkeypatch.setattr(upstream, "shutdown_request", lambda it: (released.wait(PATIENCE), close(it)))
    upstream.replies = [event_stream("The man", finish=None)]
    yield released
    released.set()


def test_the_model_is_asked_about_the_very_frames_on_the_page(page, upstream, clip):
    open_video(page, clip, f"{MARKUP}.mp4")
    expect(page, "#frames button").to_have_count(12)
    expect(page, "#source-name").to_have_text(f"{MARKUP}.mp4")
    page.fill("[name=num_frames]", "4")
    expect(page, "#stat-frames").to_have_text("4 of 60")
    assert shown_frames(page) == [0, 19, 39, 59]
    expect(page, "#frames span").to_have_text(["0:00.00", "0:00.633333", "0:01.30", "0:01.966667"])
    page.select_option("[name=preset]", "llava-next-video")
    expect(page, "#stat-tokens").to_have_text("576")
    page.select_option("[name=preset]", "")
    page.get_by_text("By rate").click()
    expect(page, "#frames button").to_have_count(2)
    assert shown_frames(page) == [0, 30]
    page.locator("#frames button").last.click()
    expect(page, "#shown-caption").to_contain_text("frame 30 at 0:01.00")
    page.click("#ask .start")
    expect(page, "#answer").to_have_text("I see [0, 30]")
    upstream.replies = [completion(MARKUP)]
    page.click("#ask .start")
    expect(page, "#answer").to_have_text(MARKUP)
    expect(page, "#ask .stop").to_be_hidden()
    expect(page, "#answer-ending").to_be_hidden()


def test_a_question_waits_for_the_frames_that_were_just_chosen(page, upstream, clip):
    open_video(page, clip)
    held = []
    page.route("**/v1/media/frames", lambda route: held.append(route), times=1)
    page.fill("[name=start]", "1.9")
    page.click("#ask .start")
    expect(page, "#ask .status").to_contain_text("Reading the frames")
    assert not upstream.requests
    # Those frames never come, since the user chooses others.
    enter(page, "start", "1.93")
    expect(page, "#answer").to_have_text("I see [58, 59]")
    assert shown_frames(page) == [58, 59]
    expect(page, "#answer-outdated").to_be_hidden()

    page.fill("[name=start]", "50")
    page.click("#ask .start")
    expect(page, "#ask .error").to_contain_text("“From” is 50.0 s")
    assert len(upstream.requests) == 1
    enter(page, "start", "")
    expect(page, "#answer-outdated").to_be_visible()


def test_a_slow_click_is_not_lost_to_the_frames_being_redrawn(page, upstream, clip):
    page.set_viewport_size({"width": 1280, "height": 1200})
    open_video(page, clip)
    page.fill("[name=start]", "1.93")
    page.click("#ask .start", delay=400)
    expect(page, "#answer").to_have_text("I see [58, 59]")


def test_enter_asks_anew_and_an_answer_without_its_end_says_so(page, upstream, unfinished, clip):
    open_video(page, clip)
    page.click("#ask .start")
    expect(page, "#answer").to_have_text("The man")
    upstream.replies = [event_stream("The dog", finish=None)]
    page.fill("[name=question]", "And then?")
    page.press("[name=question]", "Enter")
    expect(page, "#answer").to_have_text("The dog")
    assert upstream.requests[-1]["body"]["messages"][0]["content"][-1]["text"] == "And then?"
    expect(page, "#answer-ending").to_be_hidden()
    page.click("#ask .stop")
    expect(page, "#answer-ending").to_contain_text("stopped before its end")

    unfinished.set()
    page.click("#ask .start")
    expect(page, "#answer-ending").to_contain_text("broke off")
    expect(page, "#ask .error").to_be_visible()
    upstream.replies = [event_stream("The cat", finish="length")]
    page.click("#ask .start")
    expect(page, "#answer-ending").to_contain_text("limit of tokens")
    upstream.replies = [(400, {}, '{"error": {"message": "Too long."}}')]
    page.click("#ask .start")
    expect(page, "#ask .error").to_contain_text("Too long.")
    expect(page, "#ask .result").to_contain_text("The cat")
    expect(page, "#answer-ending").to_contain_text("limit of tokens")
