"""What clients see of an upstream that fails, is silent, or is particular about its fields."""

import json
import re

import pytest

from tests.server.helpers import Server, completion, data_url, passing_first_step, picture, refused
from tests.support.needs import need_module
from tests.support.server import eventually
from tests.support.upstream import NO_ANSWERS, answering, error_event, reasoning_model
from tests.support.upstream import upstream as scripted_upstream

openai = need_module("openai")
HELLO = [{"role": "user", "content": "Hello"}]


def chat(server, **fields):
    return server.http.post("/v1/chat/completions", json={"messages": HELLO, **fields})


@pytest.mark.parametrize(("reply", "words"), NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_a_reply_that_is_no_answer_is_an_error(server, sdk, upstream, reply, words):
    upstream.replies = [reply]
    handled = server.http.post("/", json={"inputs": data_url(picture(1))})
    for error in (refused(chat(server), 500), refused(handled, 500)):
        assert (error["code"], bool(re.search(words, error["message"]))) == ("model_error", True)
    reasons = set()
    with pytest.raises(openai.APIError, match=words):
        for chunk in sdk.chat.completions.create(model="m", messages=HELLO, stream=True):
            reasons |= {choice.finish_reason for choice in chunk.choices}
    # Only the usage tells of OpenAI's reasoning, and it comes last.
    assert reasons <= {None} or reply is NO_ANSWERS["OpenAI's reasoning"][0]


def test_reasoning_and_a_tool_call_are_an_answer(sdk, upstream):
    calls = [{"index": 0, "id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    upstream.replies = [answering({"reasoning": "Hm", "tool_calls": calls}, "tool_calls")]
    whole = sdk.chat.completions.create(model="m", messages=HELLO).choices[0].message
    assert (whole.reasoning, whole.tool_calls[0].id) == ("Hm", "1")
    chunks = list(sdk.chat.completions.create(model="m", messages=HELLO, stream=True))
    assert chunks[-2].choices[0].finish_reason == "tool_calls"


def test_one_sample_of_only_reasoning_does_not_lose_the_others(sdk, upstream):
    choices = [
        {"index": 0, "message": {"reasoning": "Hm"}, "finish_reason": "length"},
        {"index": 1, "message": {"reasoning": "Hm", "content": "A fox"}, "finish_reason": "stop"},
    ]
    upstream.replies = [(200, {}, json.dumps({"choices": choices}))]
    reply = sdk.chat.completions.create(model="m", messages=HELLO, n=2)
    assert [choice.message.content for choice in reply.choices] == [None, "A fox"]


@pytest.mark.parametrize("text", ["<html>", "data: [DONE]", "[]", "{}", '{"choices": [1]}'])
def test_a_success_that_is_no_completion_is_a_502(server, upstream, text):
    upstream.replies = [(200, {}, text)]
    assert refused(chat(server), 502)["code"] == "upstream_error"


def test_retry_after_is_handed_on_by_every_route(server, upstream, slides):
    for status in (429, 503):
        upstream.replies = [(status, {"Retry-After": "120"}, "{}")]
        for reply in (
            chat(server),
            chat(server, stream=True),
            server.http.post("/", json={"inputs": data_url(picture(1))}),
            server.http.post("/v1/grade", files={"file": slides.read_bytes()}, data={"rubric": "Wave"}),
        ):
            refused(reply, status)
            assert (reply.headers["Retry-After"], reply.headers.get("X-Should-Retry")) == ("120", None)


def test_a_reasoning_model_gets_the_fields_that_it_takes_and_the_client_is_told(server, upstream):
    upstream.replies = [reasoning_model(completion("Fine."))]
    for stream in (False, True):
        reply = chat(server, model="thinker", max_tokens=9, temperature=0, stream=stream).raise_for_status()
        assert json.loads(reply.headers["X-Notes"]) == [
            "The model takes no temperature, so it sampled with its own."
        ]
    assert [request["body"].get("max_completion_tokens") for request in upstream.requests] == [None, 9, 9, 9]
    chat(server, model="thinker", max_tokens=9, max_completion_tokens=None).raise_for_status()
    assert upstream.requests[-1]["body"]["max_completion_tokens"] == 9
    upstream.replies = [completion("Fine.")]
    assert "X-Notes" not in chat(server, model="other", max_tokens=9, temperature=0).headers
    assert upstream.requests[-1]["body"].items() >= {"max_tokens": 9, "temperature": 0}.items()


def test_grading_gives_more_room_to_a_model_that_only_reasoned(server, upstream, slides):
    upstream.replies = [answering({"reasoning": "Hm"}, "length"), completion(passing_first_step)]
    reply = server.http.post("/v1/grade", files={"file": slides.read_bytes()}, data={"rubric": "Show two"})
    assert reply.json()["steps"][0]["completed"]
    first, second = (request["body"]["max_tokens"] for request in upstream.requests)
    assert second > first


def test_a_rejection_inside_a_stream_makes_grading_send_less_and_keeps_its_code(server, upstream, slides):
    def limited(body):
        if body["max_tokens"] >= upstream.requests[0]["body"]["max_tokens"]:
            return error_event(400, "Too long")
        return completion(passing_first_step)(body)

    upstream.replies = [limited]
    reply = server.http.post("/v1/grade", files={"file": slides.read_bytes()}, data={"rubric": "Show two"})
    assert reply.json()["steps"][0]["completed"]
    assert any("Too long" in warning for warning in reply.json()["warnings"])
    upstream.replies = [error_event(400, "Too long")]
    assert refused(server.http.post("/", json={"inputs": data_url(picture(1))}), 500)["code"] == "model_error"


def test_an_upstream_that_is_silent_then_serves_two_models_then_one(tmp_path, clip):
    def listed():
        return server.http.get("/v1/models").json()["data"][0]

    extra = {"chat_template_kwargs": {"enable_thinking": False}, "top_k": 5}
    with (
        scripted_upstream(completion("Fine."), models=("a", "b")) as model,
        Server(
            tmp_path,
            "--upstream",
            f"{model.url}/v1?v=1",
            "--upstream-extra-body",
            json.dumps(extra),
            "--workers",
            1,
        ) as server,
    ):
        model.awake.clear()
        entry = listed()
        assert (entry["id"], "did not answer" in entry["warning"]) == ("upstream", True)
        model.awake.set()
        eventually(lambda: "lists 2 models" in listed()["warning"])
        video = {"type": "video_url", "video_url": {"url": data_url(clip.read_bytes())}}
        chat(server, model="b", top_k=7, messages=[{"role": "user", "content": [video]}]).raise_for_status()
        [request] = model.requests
        assert (request["path"], model.listings[0]) == ("/v1/chat/completions?v=1", "/v1/models?v=1")
        assert request["body"].items() >= (extra | {"model": "b", "top_k": 7}).items()
        model.models = ("a",)
        chat(server, model="upstream", chat_template_kwargs={"enable_thinking": True}).raise_for_status()
        body = model.requests[1]["body"]
        assert (body["model"], body["chat_template_kwargs"]) == ("a", {"enable_thinking": True})
        assert (listed()["id"], "warning" in listed()) == ("a", False)
