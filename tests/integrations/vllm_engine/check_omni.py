"""`Clip.to_vllm()` with audio, through vLLM's own input processing for Qwen's omni models.

No engine is started, so the models are a configuration and a processor, with no weights.
"""

import pytest
import torch

import framewire as fw
from tests.presets.processors import OMNI_MODELS, omni_processor, prompt_for, transformers
from tests.support.talks import with_beep


def save_omni(name, folder):
    model = omni_processor(name)
    model.save_pretrained(folder)
    number = model.tokenizer.convert_tokens_to_ids
    ids = {f"{kind}_token_id": number(f"<{kind}>") for kind in ("image", "video", "audio")}
    ids |= {
        f"{kind}_{edge}_token_id": number(f"<{kind}_{mark}>")
        for kind in ("vision", "audio")
        for edge, mark in (("start", "bos"), ("end", "eos"))
    }
    if name == "qwen2.5-omni":
        ids |= {f"{kind}_token_index": ids[f"{kind}_token_id"] for kind in ("image", "video", "audio")}
        config = transformers.Qwen2_5OmniConfig(thinker_config=ids, architectures=["Qwen2_5OmniModel"])
    else:
        config = transformers.Qwen3OmniMoeConfig(
            thinker_config={**ids, "position_id_per_seconds": 13},
            architectures=["Qwen3OmniMoeForConditionalGeneration"],
        )
    config.save_pretrained(folder)
    return model


@pytest.fixture(scope="module", params=OMNI_MODELS)
def processors(request, tmp_path_factory):
    """transformers' and vLLM's."""
    from vllm.config import ModelConfig
    from vllm.multimodal import MULTIMODAL_REGISTRY

    folder = tmp_path_factory.mktemp("omni")
    model = save_omni(request.param, folder)
    config = ModelConfig(str(folder), dtype="float32", max_model_len=2048, mm_processor_cache_gb=0)
    return model, MULTIMODAL_REGISTRY.create_processor(config)


@pytest.fixture(scope="module")
def beeping(tmp_path_factory):
    return with_beep(tmp_path_factory.mktemp("omni") / "beep.mov", 4.2)


@pytest.mark.parametrize(
    "options",
    [{"stride": 3}, {"stride": 6, "start": 1.73}, {"indices": [10, 12, 50]}, {"stride": 7, "audio": False}],
    ids=str,
)
def test_vllm_makes_the_tokens_and_times_that_transformers_makes(options, processors, beeping):
    model, theirs = processors
    clip = fw.load_video(beeping, preset=model, width=96, **{"audio": True} | options)
    prompt, request = prompt_for(model, clip.chat_content()), clip.to_vllm()
    expected = model(text=prompt, **clip.to_transformers(), return_tensors="pt")
    found = theirs(
        model.tokenizer.encode(prompt),
        theirs.info.parse_mm_data(request["multi_modal_data"]),
        hf_processor_mm_kwargs=request["mm_processor_kwargs"],
    )
    assert found["prompt_token_ids"] == expected["input_ids"][0].tolist()
    data = found["mm_kwargs"].get_data()
    if clip.form == "video":
        gap = clip.timestamps[1] - clip.timestamps[0]
        assert float(data["second_per_grid_ts"][0]) == pytest.approx(2 * gap)
    if clip.audio:
        features = data["input_audio_features"]
        assert torch.allclose(features, expected["input_features"][0, :, : features.shape[1]], atol=1e-4)
