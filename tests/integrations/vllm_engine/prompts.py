"""Sending a video to a chat route, and reading what the engine made of it."""

import base64
import re
from typing import NamedTuple

QUESTION = "What happens?"


class Prompt(NamedTuple):
    visual_tokens: int
    seconds: list[float]
    length: int


def video_message(video):
    data = video if isinstance(video, bytes) else video.read_bytes()
    url = f"data:video/mp4;base64,{base64.b64encode(data).decode()}"
    parts = [{"type": "video_url", "video_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    return {"role": "user", "content": parts}


def chat(http, video, **video_options):
    body = {"messages": [video_message(video)], "max_tokens": 2, "ignore_eos": True, "return_token_ids": True}
    options = {"media_io_kwargs": {"video": video_options}} if video_options else {}
    return http.post("/v1/chat/completions", json=body | options, timeout=600)


def answered(response):
    """The prompt behind a reply of two tokens."""
    assert response.status_code == 200, response.text
    assert response.json()["usage"]["completion_tokens"] == 2
    return read_prompt(response.json()["prompt_token_ids"])


def read_prompt(token_ids):
    from tests.presets.processors import processor

    text = processor("qwen3-vl").tokenizer.decode(token_ids)
    seconds = [float(found) for found in re.findall(r"([\d.]+) s(?:econds>|:)", text)]
    return Prompt(text.count("<|video_pad|>") + text.count("<|image_pad|>"), seconds, len(token_ids))


def true_seconds(plan, form=None):
    """The times that Qwen3-VL should be told: a frame's own, or the mean of a fused pair's."""
    times = plan.timestamps.tolist()
    if (form or plan.form) != "video":
        return times
    times += times[-1:] * (len(times) % 2)
    return [(first + second) / 2 for first, second in zip(times[::2], times[1::2], strict=True)]
