"""One server with a real vision-language model and a real diffusers pipeline, whose weights are random."""

import json
import shutil

import numpy as np
import pytest

from framewire.understand.backends.local import CPU_MODEL
from tests.server.helpers import Server, data_url, decoded, refused
from tests.support.needs import missing, need_module
from tests.support.pipelines import tiny_lora, tiny_pipeline
from tests.support.server import ServerEnded
from tests.support.speech import WHISPER, spoken
from tests.understand.screens import card, write_video

openai = need_module("openai")


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    (folder / "loras").mkdir()
    shutil.copy(tiny_lora(1), folder / "loras" / "style.safetensors")
    flags = "--vlm", CPU_MODEL, "--generator", tiny_pipeline("wan"), "--allow-weights", folder / "loras"
    flags += "--transcriber", WHISPER
    try:
        # Beside other tests, threads that wait for each other are slower than one.
        server = Server(folder, *flags, env={"OMP_NUM_THREADS": "1"})
    except ServerEnded as exc:
        if not any(f"{model} could not be loaded" in str(exc) for model in (CPU_MODEL, WHISPER)):
            raise
        missing(str(exc))
    with server:
        yield server


@pytest.fixture
def chat(real):
    with openai.OpenAI(base_url=f"{real.url}/v1", api_key="unused") as sdk:
        yield sdk.chat.completions


def test_the_sdk_chats_about_a_video_streamed_and_not(chat, tmp_path):
    def asking(word):
        url = data_url(write_video(tmp_path / f"{word}.mp4", [card(word)] * 10).read_bytes())
        parts = [
            {"type": "video_url", "video_url": {"url": url, "num_frames": 1}},
            {"type": "text", "text": "What word is written?"},
        ]
        return {"model": "any", "messages": [{"role": "user", "content": parts}], "max_tokens": 12}

    whole = chat.create(**asking("LOGIN"))
    type(whole).model_validate(whole.model_dump())
    assert "login" in whole.choices[0].message.content.lower()
    assert (whole.model, whole.usage.prompt_tokens > 64) == (CPU_MODEL, True)
    *chunks, last = chat.create(**asking("ERROR"), stream=True, stream_options={"include_usage": True})
    assert "error" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks).lower()
    assert (chunks[0].choices[0].delta.role, bool(chunks[-1].choices[0].finish_reason)) == ("assistant", True)
    assert (last.choices, last.usage.completion_tokens > 0) == ([], True)


def test_the_model_answers_from_what_is_spoken(chat, tmp_path):
    plain = write_video(tmp_path / "plain.mp4", [card("NEWS")] * 50)
    video = spoken(plain, tmp_path / "news.mp4", {1: "The animal that escaped from the zoo is a monkey."})
    parts = [
        {
            "type": "video_url",
            "video_url": {"url": data_url(video.read_bytes()), "num_frames": 1, "transcribe": True},
        },
        {"type": "text", "text": "Which animal escaped from the zoo?"},
    ]
    reply = chat.create(model="any", messages=[{"role": "user", "content": parts}], max_tokens=16)
    assert "monkey" in reply.choices[0].message.content.lower()


def test_leaving_frees_the_model_and_a_reply_is_held_to_a_schema(real, chat):
    messages = [{"role": "user", "content": "Count to a thousand."}]
    with chat.create(model="any", messages=messages, max_tokens=4000, stream=True) as endless:
        next(endless)
    schema = {
        "type": "object",
        "properties": {"a": {"enum": ["teal"]}},
        "required": ["a"],
        "additionalProperties": False,
    }
    format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    held = chat.create(model="any", messages=messages, response_format=format, timeout=180)
    assert json.loads(held.choices[0].message.content) == {"a": "teal"}
    for name, value in (("n", 2), ("tools", [{"type": "function"}]), ("max_tokens", 0)):
        refused(real.http.post("/v1/chat/completions", json={"messages": messages, name: value}), 400)


def test_the_lora_routes_change_the_video_and_restore_it(real):
    def video(**fields):
        small = {"size": "64x32", "num_frames": 4, "num_inference_steps": 2, "max_sequence_length": 16}
        body = {"prompt": "a cat", "seed": 1, "quality": "lossless", **small, **fields}
        reply = real.http.post("/v1/videos/sync", json=body).raise_for_status()
        assert "4k+1" in reply.headers["X-Notes"]
        return decoded(reply.content)

    def distance(one, other):
        return np.abs(one.astype(int) - other).mean()

    def change(route, **body):
        assert real.http.post(f"/v1/{route}", json=body or None).json()["status"] == "ok"
        return real.http.get("/v1/list_loras").json()

    plain = video()
    styled = video(lora={"lora_name": "once", "local_path": "style.safetensors", "lora_scale": 1.0})
    effect = distance(styled, plain)
    assert effect > 0.5
    # A last bit of the model's arithmetic can tip a level, which a lossy codec then spreads.
    same = effect / 3
    assert distance(video(), plain) < same
    state = change("set_lora", lora_nickname="style", lora_path="style.safetensors", merge_mode="dynamic")
    assert state["loaded_adapters"] == [{"nickname": "style", "path": "style.safetensors"}]
    assert state["active"]["transformer"][0].items() >= {"nickname": "style", "mode": "unmerged"}.items()
    assert distance(video(), styled) < same
    assert change("merge_lora_weights", strength=0.5)["active"]["transformer"][0]["strengths"] == [0.5]
    assert distance(video(), plain) > 0.5
    change("unmerge_lora_weights")
    assert distance(video(), plain) < same
    refused(
        real.http.post("/v1/set_lora", json={"lora_nickname": ["a", "b"], "strength": [1]}), 400, "strength"
    )
    assert real.http.get("/v1/models").json()["data"][1]["id"] == "wan"
