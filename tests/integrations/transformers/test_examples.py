"""The examples of docs/guides/transformers.md. The first needs SmolVLM2, so it runs where that is loaded."""

import shutil

import pytest

import framewire as fw
from framewire.integrations.transformers import apply_chat_template
from tests.docs.pages import examples_of
from tests.integrations.transformers.chats import asking, assert_same, qwen, video
from tests.support.clips import paint

pytestmark = pytest.mark.extras
_, WITH_A_CLIP, WITH_A_LOADER = examples_of("transformers.md")


def test_a_batch_about_one_clip(steady, tmp_path, monkeypatch):
    shutil.copy(steady, tmp_path / "talk.mp4")
    monkeypatch.chdir(tmp_path)
    names = WITH_A_CLIP.run(processor=(model := qwen()))
    counts = (names["inputs"]["input_ids"] == model.video_token_id).sum(dim=1)
    assert counts.tolist() == [names["clip"].visual_tokens] * 2
    assert names["inputs"]["attention_mask"][:, 0].tolist() == [0, 1]


def test_a_loader_reads_by_its_own_policy(wide, capsys):
    # As pictures, since for a video's file the worker would spend seconds on importing transformers.
    url = fw.to_data_url(fw.encode_image(paint(3)))
    messages = asking(video([url, url]), {"type": "image_url", "image_url": {"url": url}})
    inputs = WITH_A_LOADER.run(processor=qwen(), messages=messages)["inputs"]
    assert_same(inputs, apply_chat_template(qwen(), messages, fps=1))
    assert capsys.readouterr().out == "[]\n"
    with pytest.raises(fw.AccessDenied):
        WITH_A_LOADER.run(processor=qwen(), messages=asking({"type": "image", "path": wide}))
