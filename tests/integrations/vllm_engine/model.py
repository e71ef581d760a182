"""A tiny Qwen3-VL with random weights. It writes nonsense, but takes pictures as the real one does."""

import copy

# vLLM passes a message's parts, and not one text, only to a template that loops over them like this.
_TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endfor %}"
)


def save_model(folder):
    import torch
    import transformers

    from tests.presets.processors import processor

    handler = copy.deepcopy(processor("qwen3-vl"))
    handler.chat_template, tokenizer = _TEMPLATE, handler.tokenizer
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>"})
    marks = {
        "image_token_id": "<|image_pad|>",
        "video_token_id": "<|video_pad|>",
        "vision_start_token_id": "<|vision_start|>",
        "vision_end_token_id": "<|vision_end|>",
    }
    config = transformers.Qwen3VLConfig(
        text_config={
            "vocab_size": 320,
            "num_hidden_layers": 2,
            "hidden_size": 128,
            "intermediate_size": 128,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "head_dim": 64,
            "max_position_embeddings": 16384,
            "eos_token_id": tokenizer.eos_token_id,
            "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [12, 10, 10]},
        },
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 1,
            "out_hidden_size": 128,
            "deepstack_visual_indexes": [0],
        },
        **{name: tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
    )
    torch.manual_seed(0)
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    handler.save_pretrained(folder)
    # Qwen's checkpoints have this file too, and vLLM chooses its own loader by it.
    handler.video_processor.save_pretrained(folder)
    return folder
