"""Conversations, and what a processor's own method makes of them."""

import copy

from tests.presets.families import small
from tests.support.needs import need_module

torch = need_module("torch")
need_module("torchcodec.decoders")

TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% if mood is defined %}Be {{ mood }}.{% endif %}"
    "{% for message in messages %}{{ message.role }}: "
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type != 'text' %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>"
    "{% elif message.role == 'assistant' %}{% generation %}{{ part.text }}{% endgeneration %}"
    "{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %};{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% if enable_thinking is false %}!{% endif %}{% endif %}"
)


def qwen(name="qwen3-vl"):
    """With a template that takes whole conversations."""
    model = copy.copy(small(name))
    model.chat_template = TEMPLATE
    return model


def video(source):
    return {"type": "video", "video": source}


def text(words):
    return {"type": "text", "text": words}


def asking(*parts, question="What happens?"):
    return [{"role": "user", "content": [*parts, text(question)]}]


def own_result(model, messages, **keywords):
    as_tensors = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
    return model.apply_chat_template(copy.deepcopy(messages), **as_tensors, **copy.deepcopy(keywords))


def assert_same(ours, theirs, *, scaled=False):
    """With `scaled`, each scaled the frames in its own way. A neighbouring frame is several times as far."""
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        found = ours[name]
        if not torch.is_tensor(expected):
            assert found == expected, name
            continue
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), name
        if scaled and name.startswith("pixel_values"):
            assert (found - expected).abs().mean() < 0.025 * (expected.max() - expected.min()), name
        else:
            assert torch.equal(found, expected), name
