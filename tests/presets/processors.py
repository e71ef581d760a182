"""The real transformers processors.

SmolVLM2's is loaded from the hub. The others are the real classes, given the values in their checkpoints'
processor files and a tokenizer of one token a byte, which changes nothing about pictures.
"""

import os
from functools import cache

from tests.support.needs import missing, need_module

transformers = need_module("transformers")
need_module("torchvision")
# A run that is meant for one version must not pass on another.
assert transformers.__version__ == os.environ.get("FRAMEWIRE_TEST_TRANSFORMERS", transformers.__version__)

MODELS = ("qwen2-vl", "qwen2.5-vl", "qwen3-vl", "smolvlm2", "smolvlm2-2.2b", "llava-next-video")
OMNI_MODELS = ("qwen2.5-omni", "qwen3-omni")
_QWEN_MARKS = {kind: f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video")}


@cache
def processor(preset):
    if preset.startswith("smolvlm2"):
        return _smolvlm(preset)
    if preset == "llava-next-video":
        sizes = {"size": {"shortest_edge": 336}, "crop_size": {"height": 336, "width": 336}}
        return transformers.LlavaNextVideoProcessor(
            video_processor=transformers.LlavaNextVideoVideoProcessor(**sizes),
            image_processor=transformers.LlavaNextImageProcessor(**sizes),
            tokenizer=byte_tokenizer("<image>", "<video>"),
            chat_template=chat_template({"image": "<image>", "video": "<video>"}),
            patch_size=14,
        )
    if preset == "qwen3-vl":
        kind = transformers.Qwen3VLProcessor
        images = {"patch_size": 16, "size": {"shortest_edge": 65536, "longest_edge": 16_777_216}}
        videos = transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25_165_824})
    else:
        kind = transformers.Qwen2VLProcessor if preset == "qwen2-vl" else transformers.Qwen2_5_VLProcessor
        images = {"min_pixels": 3136, "max_pixels": 12_845_056}
        videos = transformers.Qwen2VLVideoProcessor(**images)
    return kind(
        image_processor=transformers.Qwen2VLImageProcessor(**images),
        video_processor=videos,
        tokenizer=byte_tokenizer("<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"),
        chat_template=chat_template(_QWEN_MARKS),
    )


@cache
def omni_processor(name, seconds=8):
    """Qwen2.5-Omni's or Qwen3-Omni's. Its feature extractor takes `seconds`, where theirs take 300."""
    kind = {"qwen2.5-omni": "Qwen2_5OmniProcessor", "qwen3-omni": "Qwen3OmniMoeProcessor"}[name]
    patch = {"patch_size": 16} if name == "qwen3-omni" else {}
    names = ("image", "video", "audio", "vision_bos", "vision_eos", "audio_bos", "audio_eos")
    marks = {media: f"<vision_bos><{media}><vision_eos>" for media in ("image", "video")}
    return getattr(transformers, kind)(
        image_processor=transformers.Qwen2VLImageProcessor(**patch),
        video_processor=transformers.Qwen2VLVideoProcessor(**patch),
        feature_extractor=transformers.WhisperFeatureExtractor(feature_size=128, chunk_length=seconds),
        tokenizer=byte_tokenizer(extra_special_tokens={f"{each}_token": f"<{each}>" for each in names}),
        chat_template=chat_template({**marks, "audio": "<audio_bos><audio><audio_eos>"}),
    )


def default_sampling(preset):
    """What has to be said to the processors that do not sample unless asked."""
    return {"qwen2-vl": {"fps": 2}, "qwen2.5-vl": {"fps": 2}, "llava-next-video": {"num_frames": 8}}.get(
        preset, {}
    )


def prompt_for(model, content):
    messages = [{"role": "user", "content": [*content, {"type": "text", "text": "What happens?"}]}]
    return model.apply_chat_template(messages, add_generation_prompt=True)


def count_visual_tokens(model, inputs):
    ids = inputs["input_ids"][0].tolist()
    return sum(ids.count(token) for token in {model.image_token_id, getattr(model, "video_token_id", None)})


def _smolvlm(preset):
    need_module("num2words")
    try:
        model = transformers.AutoProcessor.from_pretrained("HuggingFaceTB/SmolVLM2-500M-Video-Instruct")
    except OSError as exc:
        missing(f"SmolVLM2's processor cannot be loaded: {exc}")
    if preset == "smolvlm2-2.2b":
        model.image_seq_len = 81
        model.video_processor.size = model.video_processor.max_image_size = {"longest_edge": 384}
    return model


def byte_tokenizer(*special, **named):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(list(special))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **named)


def chat_template(marks):
    return (
        "{% for part in messages[0].content %}"
        f"{{{{ {marks!r}.get(part.type) or part.text }}}}"
        "{% endfor %}"
    )
