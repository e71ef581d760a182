"""A local model on a GPU."""

import pytest

import framewire as fw
from framewire.understand.backends.base import Message
from framewire.understand.backends.opening import open_backend
from tests.support.needs import need_gpu, need_module


@pytest.fixture(autouse=True)
def gpu():
    return need_gpu()


@pytest.fixture
def tiny_model(tmp_path):
    """Qwen3-VL, which is the default on a GPU, with random weights."""
    torch, transformers = need_module("torch"), need_module("transformers")
    processor = need_module("tests.presets.families").small("qwen3-vl")
    token = processor.tokenizer.convert_tokens_to_ids
    config = transformers.Qwen3VLConfig(
        text_config={
            "vocab_size": len(processor.tokenizer),
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "eos_token_id": token("<|vision_end|>"),
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]},
        },
        vision_config={
            "depth": 2,
            "patch_size": processor.image_processor.patch_size,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 2,
            "out_hidden_size": 32,
            "deepstack_visual_indexes": [0],
        },
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
    )
    torch.manual_seed(0)
    for part in (transformers.Qwen3VLForConditionalGeneration(config), processor):
        part.save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


def test_a_local_model_answers_there_and_is_held_to_a_schema(gpu, tiny_model, steady):
    backend = open_backend(tiny_model)
    reply = fw.ask(steady, "What happens?", backend=backend, num_frames=4, max_new_tokens=8)
    assert (
        reply.read()
        == fw.ask(steady, "What happens?", backend=backend, num_frames=4, max_new_tokens=8).read()
    )
    need_module("llguidance")
    schema = {"enum": ["mauve", "teal"]}
    assert backend.chat([Message("A colour?")], schema=schema).read() in ('"mauve"', '"teal"')
    assert (backend.model.device.type, backend.model.dtype.itemsize) == (gpu, 2)
