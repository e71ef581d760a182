"""The examples of docs/guides/models.md. Those that need an engine run in tests/integrations/vllm_engine."""

import re

import numpy as np
import pytest

import framewire as fw
from framewire.integrations.qwen import process_vision_info
from tests.presets.examples import examples, run_example
from tests.presets.processors import count_visual_tokens, omni_processor, processor
from tests.support.clips import painted_numbers
from tests.support.talks import talk

TRANSFORMERS, VLLM, BARE, QWEN_UTILS = "SmolVLM2", "to_vllm()", "VideoMAE", "process_vision_info("
OMNI, OMNI_UTILS = "Qwen2.5-Omni", "process_mm_info("


@pytest.fixture(autouse=True)
def folder(tmp_path, steady, monkeypatch):
    (tmp_path / "talk.mp4").write_bytes(steady.read_bytes())
    monkeypatch.chdir(tmp_path)


def test_no_example_is_left_out():
    for code, text in zip(examples(), (TRANSFORMERS, VLLM, BARE, OMNI, QWEN_UTILS, OMNI_UTILS), strict=True):
        assert text in code


def test_the_transformers_example_gives_the_clips_tokens():
    model = processor("smolvlm2")
    found = run_example(TRANSFORMERS)
    assert count_visual_tokens(model, found["inputs"]) == found["clip"].visual_tokens == 10 * 64


def test_the_bare_processors_example_gives_the_models_shape():
    assert run_example(BARE)["inputs"]["pixel_values"].shape == (1, 16, 3, 224, 224)


def test_the_qwen_utils_example_gives_the_frames_at_their_times():
    model = processor("qwen3-vl")
    # transformers takes a folder of that name before it looks on the hub.
    model.save_pretrained("Qwen/Qwen3-VL-8B-Instruct")
    found = run_example(QWEN_UTILS)
    frames = found["frames"][0].permute(0, 2, 3, 1).byte().numpy()
    count, height, width, _ = frames.shape
    assert count_visual_tokens(model, found["inputs"]) == count // 2 * (height // 32) * (width // 32)
    text = model.tokenizer.decode(found["inputs"]["input_ids"][0])
    seconds = [float(label) for label in re.findall(r"<([\d.]+) seconds>", text)]
    assert seconds == pytest.approx(np.reshape(painted_numbers(frames), (-1, 2)).mean(axis=1) / 30, abs=0.051)


def test_the_omni_examples_give_the_spans_audio(tmp_path):
    talk(tmp_path / "talk.mp4", 6, "aac")
    omni_processor("qwen2.5-omni").save_pretrained("Qwen/Qwen2.5-Omni-7B")
    found = run_example(OMNI)
    assert found["inputs"]["feature_attention_mask"].sum() == 400
    assert found["inputs"]["video_second_per_grid"].tolist() == [pytest.approx(1)]
    found = run_example(OMNI_UTILS)
    assert (found["audios"][0].shape, found["images"], len(found["videos"][0])) == ((64_000,), None, 8)


def test_without_the_metadata_the_processor_refuses_the_rates():
    messages = [{"content": [{"video": "talk.mp4"}]}]
    _, videos, keywords = process_vision_info(messages, return_video_kwargs=True, access=fw.Access.trusted())
    with pytest.raises(Exception, match="field 'fps'"):
        processor("qwen3-vl")(text="<|vision_start|><|video_pad|><|vision_end|>", videos=videos, **keywords)
