"""transformers' own processor classes for many families, with a tokenizer of one token a byte.

`family` gives each its class's default limits, and `small` the smaller ones that a fine-tune might set.
"""

from functools import cache

import pytest

from tests.presets.processors import byte_tokenizer, chat_template, transformers

_QWEN = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
_QWEN |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
_LLAVA = {"image_token": "<image>", "video_token": "<video>"}
_GLM = {"image_token": "<|image|>", "video_token": "<|video|>"}
_GLM |= {
    f"{end}_{kind}_token": f"<|{end}_of_{kind}|>" for end in ("begin", "end") for kind in ("image", "video")
}
_MOLMO = {"image_token": "<|image|>", "video_token": "<|video|>", "patch_token": "<im_patch>"}
_MOLMO |= {
    f"{mark}_token": f"<{mark}>" for mark in ("frame_start", "frame_end", "im_start", "im_end", "im_col")
}
_PIXELS = {"size": {"shortest_edge": 3136, "longest_edge": 12_000}}
_CLIP_PIXELS = {"size": {"shortest_edge": 4096, "longest_edge": 150_000}}
_SQUARE = {"size": {"height": 56, "width": 56}}
_CROPPED = {"size": {"shortest_edge": 56}, "crop_size": {"height": 56, "width": 56}}


def _marks(*names):
    return {f"{name}_token": f"<{name}>" for name in names}


# The prefixes of its processor, video processor and image processor; its tokens; its processor's keywords;
# and smaller limits for its video processor.
_FAMILIES = {
    "qwen2-vl": ("Qwen2VL Qwen2VL Qwen2VL", _QWEN, {}, _PIXELS),
    "qwen2.5-vl": ("Qwen2_5_VL Qwen2VL Qwen2VL", _QWEN, {}, _PIXELS),
    "qwen3-vl": ("Qwen3VL Qwen3VL Qwen2VL", _QWEN, {}, _CLIP_PIXELS),
    "glm-4v": ("Glm4v Glm4v Glm4v", _GLM, {}, _CLIP_PIXELS),
    "glm-4.6v": ("Glm46V Glm46V Glm46V", _GLM, {}, _CLIP_PIXELS),
    "internvl": (
        "InternVL InternVL GotOcr2",
        _marks("start_image", "end_image", "context_image", "video"),
        {"image_seq_length": 16},
        _SQUARE,
    ),
    "gemma4": (
        "Gemma4 Gemma4 Gemma4",
        _marks("image", "boi", "eoi", "audio", "boa", "eoa"),
        {},
        {"patch_size": 4, "num_frames": 12},
    ),
    "llava-onevision": (
        "LlavaOnevision LlavaOnevision LlavaOnevision",
        _LLAVA,
        {"num_image_tokens": 729, "vision_feature_select_strategy": "full"},
        _SQUARE,
    ),
    "llava-next-video": ("LlavaNextVideo LlavaNextVideo LlavaNext", _LLAVA, {"patch_size": 14}, _CROPPED),
    "video-llava": ("VideoLlava VideoLlava VideoLlava", _LLAVA, {}, _CROPPED),
    "molmo2": ("Molmo2 Molmo2 Molmo2", _MOLMO, {}, {"size": {"height": 84, "width": 84}}),
    "videollama3": ("VideoLlama3 VideoLlama3 VideoLlama3", _QWEN, {}, {**_CLIP_PIXELS, "fps": 1}),
    "perception-lm": ("PerceptionLM PerceptionLM PerceptionLM", _LLAVA, {"patch_size": 14}, _SQUARE),
    "cosmos3-edge": ("Cosmos3Edge Cosmos3Edge Cosmos3Edge", _QWEN, {}, _CLIP_PIXELS),
    "kimi-k2.5": ("Kimi_K25 Kimi_K25 Kimi_K25", _LLAVA, {}, {}),
    "minicpm-v4.6": (
        "MiniCPMV4_6 MiniCPMV4_6 MiniCPMV4_6",
        _marks(
            "image", "video", *(f"{a}_{b}" for a in ("image", "slice", "image_id") for b in ("start", "end"))
        ),
        {},
        {"scale_resolution": 112},
    ),
}
FAMILIES = tuple(_FAMILIES)
# These classes leave it to a checkpoint to say so.
_NEEDED = {"molmo2": {"do_rescale": True, "do_normalize": True}, "cosmos3-edge": {"return_metadata": True}}


def family(name, **limits):
    prefixes, tokens, keywords, _ = _FAMILIES[name]
    kinds = zip(prefixes.split(), ("Processor", "VideoProcessor", "ImageProcessor"), strict=True)
    names = [prefix + kind for prefix, kind in kinds]
    if not all(hasattr(transformers, each) for each in names):
        pytest.skip(f"transformers {transformers.__version__} has no {name}")
    kind, videos, images = (getattr(transformers, each) for each in names)
    if name == "gemma4":
        keywords = {"feature_extractor": transformers.Gemma4AudioFeatureExtractor()}
    limits = {**_NEEDED.get(name, {}), **limits}
    tokenizer = byte_tokenizer(extra_special_tokens=tokens, bos_token="<s>", pad_token="<pad>")
    model = kind(video_processor=videos(**limits), image_processor=images(), tokenizer=tokenizer, **keywords)
    marks = {"image": model.image_token, "video": model.video_token}
    if tokens is _QWEN and name != "videollama3":
        marks = {media: f"<|vision_start|>{mark}<|vision_end|>" for media, mark in marks.items()}
    model.chat_template = chat_template(marks)
    return model


@cache
def small(name):
    return family(name, **_FAMILIES[name][-1])


def read_by_itself(model, path, **sampling):
    """The model's inputs, and the frames that its processor took, where it reads the file on its own."""
    taken, videos = [], getattr(model, "video_processor", model)
    fetch = videos.fetch_videos

    def watched(*args, **keywords):
        # It calls itself for each file of a list.
        del videos.fetch_videos
        frames, metadata = fetch(*args, **keywords)
        taken.extend(int(index) for index in metadata[0].frames_indices)
        return frames, metadata

    videos.fetch_videos = watched
    try:
        if videos is model:
            return model([str(path)], do_sample_frames=bool(sampling), return_tensors="pt", **sampling), taken
        parts = [{"type": "video", "video": str(path)}, {"type": "text", "text": "What happens?"}]
        keywords = {
            "tokenize": True,
            "return_dict": True,
            "return_tensors": "pt",
            "processor_kwargs": sampling,
        }
        messages = [{"role": "user", "content": parts}]
        return model.apply_chat_template(messages, add_generation_prompt=True, **keywords), taken
    finally:
        vars(videos).pop("fetch_videos", None)
