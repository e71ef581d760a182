"""Which of an upstream's replies count as an answer."""

import pytest

import framewire as fw
from tests.support.upstream import NO_ANSWERS, answering, upstream

each_way = pytest.mark.parametrize("streams", [True, False], ids=["streamed", "whole"])


@pytest.fixture(scope="module")
def chat():
    with upstream() as server:
        backend = fw.open_backend("m", upstream=server.url)

        def chat(reply, streams):
            server.replies = [lambda body: reply(body | {"stream": streams})]
            return backend.chat([fw.Message("Hello")])

        yield chat


@each_way
@pytest.mark.parametrize(("reply", "words"), NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_a_reply_that_is_no_answer_is_an_error(chat, streams, reply, words):
    with pytest.raises(fw.ModelError, match=words):
        chat(reply, streams).read()


@each_way
@pytest.mark.parametrize(
    ("message", "reason", "text"),
    [
        ({"reasoning_content": "Hm", "content": "A fox"}, "length", "A fox"),
        ({"content": "<think>Hm</think>A fox"}, "stop", "<think>Hm</think>A fox"),
        ({"content": [{"type": "thinking"}, {"type": "text", "text": "A fox"}]}, "stop", "A fox"),
        ({"content": "A fox", "refusal": None}, "eos_token", "A fox"),
        ({"content": "It ends with </think>"}, "stop", "It ends with </think>"),
        ({"content": ""}, "stop", ""),
        ({"content": "\n"}, "length", "\n"),
    ],
)
def test_an_answer_passes_with_its_reason(chat, streams, message, reason, text):
    reply = chat(answering(message, reason), streams)
    assert (reply.read(), reply.finish.reason) == (text, reason)


def test_reasoning_that_ran_out_of_tokens_shows_in_the_finish(chat):
    reply = chat(answering({"reasoning": "Hm"}, "length"), True)
    with pytest.raises(fw.ModelError, match="max_new_tokens"):
        reply.read()
    assert reply.finish.reason == "length"
