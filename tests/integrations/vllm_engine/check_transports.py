"""`fw.ask` and our gateway in front of the engine, by each transport."""

import json
from contextlib import closing

import pytest

import framewire as fw
from framewire.errors import ModelError
from tests.integrations.vllm_engine.prompts import QUESTION, answered, chat, true_seconds
from tests.support.needs import media
from tests.support.server import Server

REQUESTS = [
    ("bikes.mp4", {"num_frames": 8}),
    ("bikes.mp4", {"num_frames": 5}),
    ("bikes.mp4", {"indices": [3, 9, 100, 104, 240]}),
    ("cursed-vfr.mp4", {"num_frames": 6}),
    ("chrome57.webm", {"num_frames": 6}),
]
# Whole patches, and enough of them that the processor leaves an image as it is.
SIZE, PATCHES = {"width": 384, "height": 192}, 12 * 6


@pytest.fixture(scope="module", params=["images", "frames", "video"])
def transport(request):
    return request.param


@pytest.fixture(scope="module")
def gateway(transport, stock, tmp_path_factory):
    flags = ("--upstream", stock.url, "--upstream-transport", transport, "--workers", "1")
    with Server(tmp_path_factory.mktemp("gateway"), *flags) as server:
        yield server


@pytest.fixture
def backend(transport, stock):
    with closing(fw.open_backend(upstream=stock.url, transport=transport)) as backend:
        yield backend


@pytest.mark.parametrize(("name", "options"), REQUESTS, ids=str)
def test_the_model_gets_every_frame_at_its_time(name, options, transport, gateway, backend):
    video, options = media(name), options | SIZE
    plan = fw.plan(video, **options)
    form = "images" if transport == "images" else plan.form
    seconds = true_seconds(plan, form)
    if (transport, form, plan.num_frames % 2) == ("video", "video", 1):
        # The MP4 repeats an odd last frame one gap later.
        seconds[-1] += (plan.timestamps[-1] - plan.timestamps[-2]) / 2

    prompt = answered(chat(gateway.http, video, **options))
    assert prompt.visual_tokens == len(seconds) * PATCHES
    # Labels have one decimal, and the MP4's one rate may move a frame by half a second.
    assert prompt.seconds == pytest.approx(seconds, abs=0.55 if transport == form == "video" else 0.051)

    reply = fw.ask(video, QUESTION, backend=backend, max_new_tokens=2, **options)
    reply.read()
    assert (reply.finish.prompt_tokens, reply.finish.completion_tokens) == (prompt.length, 2)


def test_only_an_mp4_is_sampled_again(transport, gateway):
    """40 is past the 32 frames that vLLM keeps of a list, and the 2 a second that it takes for Qwen3-VL."""
    prompt = answered(chat(gateway.http, media("bikes.mp4"), num_frames=40, **SIZE))
    assert prompt.visual_tokens == {"images": 40, "frames": 40 // 2, "video": 20 // 2}[transport] * PATCHES


def test_the_gateway_streams_the_engines_reply(gateway):
    body = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 8, "temperature": 0}
    whole = gateway.http.post("/v1/chat/completions", json=body).raise_for_status().json()
    stream = gateway.http.post("/v1/chat/completions", json=body | {"stream": True}).raise_for_status()
    *events, end = [event.removeprefix("data: ") for event in stream.text.split("\n\n") if event]
    choices = [json.loads(event)["choices"][0] for event in events]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    assert (text, end) == (whole["choices"][0]["message"]["content"], "[DONE]")
    assert choices[-1]["finish_reason"] == whole["choices"][0]["finish_reason"]


def test_the_engine_holds_a_reply_to_a_schema(stock):
    with closing(fw.open_backend(upstream=stock.url)) as backend:
        schema = {"enum": ["mauve", "teal"]}
        reply = fw.ask(media("bikes.mp4"), QUESTION, backend=backend, num_frames=2, schema=schema)
        assert json.loads(reply.read()) in schema["enum"]


def test_an_engine_that_refuses_frame_lists_is_explained(documented):
    backend = fw.open_backend(upstream=documented.url, transport="frames")
    with closing(backend), pytest.raises(ModelError, match="Start vLLM with --trust-request-mm-kwargs"):
        fw.ask(media("bikes.mp4"), QUESTION, backend=backend, num_frames=4).read()
