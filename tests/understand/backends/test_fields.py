"""The fields that an upstream is sent beside the messages."""

import pytest

import framewire as fw
from framewire.understand.backends.base import ReplyOptions
from tests.support.upstream import answering, reasoning_model, upstream

HELLO = [fw.Message("Hello")]


def test_a_reasoning_model_gets_the_fields_that_it_takes_and_refuses_each_only_once(caplog):
    with upstream(reasoning_model(answering({"content": "Fine."}))) as server:
        backend = fw.open_backend("any-name", upstream=server.url)
        for _ in range(2):
            assert backend.chat(HELLO, ReplyOptions(max_new_tokens=9), schema={}).read() == "Fine."
        assert len(server.requests) == 5
        body = server.requests[-1]["body"]
        assert (body["max_completion_tokens"], "response_format" in body) == (9, True)
        assert "takes no temperature" in caplog.text
        # Leaving this one out would change the answer.
        with pytest.raises(fw.ModelError, match="'stop' is not supported"):
            backend.chat(HELLO, ReplyOptions(stop="x")).read()


def test_extra_fields_add_replace_and_remove():
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "max_completion_tokens": 5, "top_p": None}
    with upstream() as server:
        fw.open_backend("m", upstream=server.url, extra_body=extra | {"temperature": 1}).chat(HELLO).read()
    body = server.requests[0]["body"]
    assert (body["chat_template_kwargs"], body["temperature"]) == ({"enable_thinking": False}, 1)
    assert {"max_completion_tokens", "max_tokens", "top_p"} & set(body) == {"max_completion_tokens"}


@pytest.mark.parametrize(
    ("extra", "words"),
    [([1], "must map"), ({"messages": []}, "messages cannot"), ({"a": {1}}, "JSON"), ({"a": 1e999}, "JSON")],
)
def test_bad_extra_fields_are_refused(extra, words):
    with upstream() as server, pytest.raises(fw.InvalidRequest, match=words):
        fw.open_backend(upstream=server.url, extra_body=extra)


def test_a_local_model_takes_no_extra_fields():
    with pytest.raises(fw.InvalidRequest, match="for a server"):
        fw.open_backend(extra_body={"top_k": 1})
