"""Our loader inside the engine."""

import json

import pytest

import framewire as fw
from tests.integrations.vllm_engine.prompts import answered, chat, true_seconds
from tests.support.needs import media

VIDEOS = ("bikes.mp4", "cursed-vfr.mp4", "chrome57.webm")
OURS = {"video_backend": "framewire", "preset": "qwen3-vl"}


def assert_as_planned(response, video, **options):
    prompt, plan = answered(response), fw.plan(video, **options)
    print(f"{video.name}: {prompt.visual_tokens} visual tokens, {plan.visual_tokens} planned, {plan.form}")
    assert prompt.visual_tokens == plan.visual_tokens
    assert prompt.seconds == pytest.approx(true_seconds(plan), abs=0.051)


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_is_answered_with_the_planned_tokens_and_times(name, documented, documented_command):
    options = json.loads(documented_command[-1])["video"]
    assert options.pop("video_backend") == "framewire"
    assert_as_planned(chat(documented.http, media(name)), media(name), **options)


def test_vllms_own_loader_is_still_the_default_and_refuses_a_browsers_recording(stock):
    assert answered(chat(stock.http, media("bikes.mp4"))).visual_tokens > 0
    assert chat(stock.http, media("chrome57.webm")).status_code == 400


@pytest.mark.parametrize(
    "options",
    [
        {"num_frames": 5},
        {"first": 1},
        {"indices": [3, 9, 100, 104, 240]},
        {"start": 4, "end": 8},
        {"max_visual_tokens": 150},
        {"max_visual_tokens": 8},
    ],
    ids=str,
)
def test_a_request_may_name_the_loader_and_its_options(options, stock):
    video = media("bikes.mp4")
    assert_as_planned(chat(stock.http, video, **OURS, **options), video, preset="qwen3-vl", **options)


def test_the_engines_cache_tells_two_sizes_of_the_same_frames_apart(stock):
    video = media("bikes.mp4")
    for width in (320, 480):
        response = chat(stock.http, video, **OURS, width=width)
        assert_as_planned(response, video, preset="qwen3-vl", width=width)


@pytest.mark.parametrize("count", [32, -1])
def test_without_a_preset_the_prompt_is_that_of_vllms_default_loader(count, stock):
    ours, theirs = (
        answered(chat(stock.http, media("bikes.mp4"), video_backend=loader, num_frames=count))
        for loader in ("framewire", "opencv")
    )
    assert ours == theirs


def test_a_bad_file_or_option_is_the_clients_error(stock):
    assert chat(stock.http, b"no video at all" * 20, **OURS).status_code == 400
    response = chat(stock.http, media("bikes.mp4"), **OURS, fpss=2)
    assert (response.status_code, "fpss" in response.text) == (400, True)
