"""Our own normalising: that it is used, that it equals the processor's, and that it stands back."""

import numpy as np
import pytest

from framewire.integrations.transformers.matching import write_as
from tests.integrations.transformers.chats import assert_same, torch
from tests.presets.families import small
from tests.presets.processors import transformers

pytestmark = pytest.mark.extras
SIZED = {
    "do_resize": False,
    "do_sample_frames": False,
    "input_data_format": "channels_last",
    "return_tensors": "pt",
}
PATCHES = ["qwen2-vl", "qwen3-vl", "glm-4v"]
PLANES = ["internvl", "llava-onevision", "llava-next-video", "video-llava", "perception-lm", "smolvlm"]


def videos_of(name):
    return transformers.SmolVLMVideoProcessor() if name == "smolvlm" else small(name).video_processor


def noise(*shapes):
    return [np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8) for shape in shapes]


def ours(processor, videos, dtype=torch.float32, **keywords):
    return write_as(processor, videos, {**SIZED, **keywords}, dtype, None)


def theirs(processor, videos, **keywords):
    return processor(videos, **{**SIZED, **keywords})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", [*PATCHES, *PLANES])
def test_values_equal_the_processors(name, dtype):
    processor = videos_of(name)
    if name in PATCHES:
        side = processor.patch_size * processor.merge_size
        videos = noise((7, 3 * side, 5 * side), (1, side, side), (2, side, 61 * side))
    else:
        videos = noise((3, 259, 270), (2 if name == "smolvlm" else 3, 259, 270))
    assert_same(ours(processor, videos, dtype), theirs(processor, videos).to(dtype))


def test_a_calls_own_settings_and_strided_frames():
    processor, videos = videos_of("qwen2-vl"), [noise((9, 48, 60))[0][::2, ::-1, 6:42]]
    keywords = {"patch_size": 4, "merge_size": 3, "temporal_patch_size": 4, "rescale_factor": 1 / 251}
    keywords |= {"image_mean": [0.1, 0.7, 0.33], "image_std": [0.9, 0.013, 0.3]}
    assert_same(ours(processor, videos, **keywords), theirs(processor, [videos[0].copy()], **keywords))


@pytest.mark.parametrize("name", ["cosmos3-edge", "videollama3", "gemma4", "kimi-k2.5"])
def test_another_layout_is_left_to_the_processor(name):
    assert ours(videos_of(name), noise((2, 672, 672))) is None


@pytest.mark.parametrize(
    ("name", "shapes", "keywords"),
    [
        ("qwen3-vl", [(2, 64, 64)], {"do_resize": True}),
        ("qwen3-vl", [(2, 64, 64)], {"do_normalize": False}),
        ("qwen3-vl", [(2, 64, 64)], {"do_rescale": False}),
        ("qwen3-vl", [(2, 64, 64)], {"device": "meta"}),
        ("qwen3-vl", [(2, 64, 48)], {}),
        ("llava-next-video", [(2, 64, 48)], {}),
        ("llava-onevision", [(2, 64, 48), (3, 64, 48)], {}),
        ("smolvlm", [(2, 64, 48), (2, 48, 64)], {}),
    ],
    ids=str,
)
def test_other_work_is_left_to_the_processor(name, shapes, keywords):
    assert ours(videos_of(name), noise(*shapes), **keywords) is None


def test_a_version_that_rounds_otherwise_is_noticed(monkeypatch):
    def by_reciprocal(image, mean, std, **_):
        return (image - mean[:, None, None]) * (1 / std[:, None, None])

    monkeypatch.setattr("torchvision.transforms.v2.functional.normalize", by_reciprocal)
    assert ours(transformers.Qwen2VLVideoProcessor(max_frames=321), noise((2, 28, 28))) is None


def test_a_setting_that_is_changed_later_holds():
    processor, videos = transformers.Qwen2VLVideoProcessor(), noise((2, 28, 28))
    assert ours(processor, videos) is not None
    processor.image_mean = (0.2, 0.3, 0.4)
    assert_same(ours(processor, videos), theirs(processor, videos))
    processor.do_normalize = False
    assert ours(processor, videos) is None
