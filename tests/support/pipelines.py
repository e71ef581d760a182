"""Real diffusers pipelines with tiny random weights, saved to a folder as a downloaded model would be."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.needs import need_module

torch = need_module("torch")
diffusers = need_module("diffusers")
transformers = need_module("transformers")
# On tensors this small, threads only wait for each other, and for long if the machine is busy.
torch.set_num_threads(1)

_TRANSFORMER = {
    "num_attention_heads": 2,
    "attention_head_dim": 12,
    "text_dim": 32,
    "ffn_dim": 32,
    "num_layers": 2,
}


# Keywords for a request that takes a fraction of a second.
QUICK = {
    "width": 32,
    "height": 32,
    "num_frames": 5,
    "num_inference_steps": 2,
    "seed": 1,
    "extra": {"max_sequence_length": 16},
}


def frames_of(engine, **changes):
    return engine.generate("a cat", **QUICK | changes).outputs[0].frames


def own_output(pipeline, **changes):
    """What a pipeline, or the tiny one of that name, gives when it is called directly with the same."""
    pipeline = _loaded(pipeline) if isinstance(pipeline, str) else pipeline
    arguments = {name: value for name, value in (QUICK | changes).items() if value is not None}
    arguments |= arguments.pop("extra")
    generator = torch.Generator().manual_seed(arguments.pop("seed"))
    pipeline.set_progress_bar_config(disable=True)
    return pipeline(prompt="a cat", generator=generator, output_type="np", **arguments)


def own_frames(pipeline, **changes):
    return np.floor(own_output(pipeline, **changes).frames[0] * 255 + 0.5).astype(np.uint8)


def rounds_own_output(frames, pipeline, **changes):
    """Whether each level is the nearest to the pipeline's own value, or either of two where it is halfway.

    For frames that came by other arithmetic, which can change a float's last bits: on some CPUs it is enough
    that the same weights lie at another alignment in memory.
    """
    own = own_output(pipeline, **changes).frames[0].astype(np.float64) * 255
    return frames.shape == own.shape and np.abs(frames - own).max() < 0.51


@cache
def _loaded(name):
    return diffusers.DiffusionPipeline.from_pretrained(tiny_pipeline(name))


@cache
def _root():
    folder = tempfile.mkdtemp(prefix="framewire-pipelines-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def tiny_pipeline(name):
    """The folder of wan, wan_i2v, wan22, wan_5b, helios, helios_pyramid, ltx2 or image."""
    torch.manual_seed(0)
    globals()[f"_{name}"]().save_pretrained(_root() / name)
    return _root() / name


@cache
def tiny_lora(seed, rank=4, alpha=4):
    """The file of a LoRA that fits the Wan pipelines."""
    peft = need_module("peft")
    torch.manual_seed(seed)
    model = diffusers.WanTransformer3DModel(**_TRANSFORMER)
    layers = ["to_q", "to_k", "to_v", "to_out.0"]
    config = peft.LoraConfig(r=rank, lora_alpha=alpha, target_modules=layers, init_lora_weights=False)
    model.add_adapter(config)
    folder = _root() / f"lora-{seed}-{rank}-{alpha}"
    diffusers.WanPipeline.save_lora_weights(
        folder,
        transformer_lora_layers=peft.get_peft_model_state_dict(model),
        transformer_lora_adapter_metadata=config.to_dict(),
    )
    return folder / "pytorch_lora_weights.safetensors"


def _wan_parts():
    text = transformers.UMT5Config(vocab_size=384, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    return {
        "tokenizer": transformers.ByT5Tokenizer(),
        "text_encoder": transformers.UMT5EncoderModel(text),
        "vae": diffusers.AutoencoderKLWan(base_dim=4, dim_mult=[1, 1, 1, 1], num_res_blocks=1),
    }


def _wan():
    return diffusers.WanPipeline(
        **_wan_parts(),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=7.0),
        transformer=diffusers.WanTransformer3DModel(**_TRANSFORMER),
    )


def _wan_i2v():
    return diffusers.WanImageToVideoPipeline(
        **_wan_parts(),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=7.0),
        transformer=diffusers.WanTransformer3DModel(**_TRANSFORMER, in_channels=36),
    )


def _wan22():
    return diffusers.WanPipeline(
        **_wan_parts(),
        scheduler=diffusers.UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0
        ),
        transformer=diffusers.WanTransformer3DModel(**_TRANSFORMER),
        transformer_2=diffusers.WanTransformer3DModel(**_TRANSFORMER),
        boundary_ratio=0.875,
    )


def _wan_5b():
    return diffusers.WanPipeline(
        **_wan_parts(),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=5.0),
        transformer=diffusers.WanTransformer3DModel(**_TRANSFORMER),
        expand_timesteps=True,
    )


def _helios():
    return diffusers.HeliosPipeline(
        **_wan_parts(),
        scheduler=diffusers.HeliosScheduler(stages=1, stage_range=[0, 1], use_dynamic_shifting=True),
        transformer=diffusers.HeliosTransformer3DModel(**_TRANSFORMER, rope_dim=(4, 4, 4)),
    )


def _helios_pyramid():
    return diffusers.HeliosPyramidPipeline(
        **_wan_parts(),
        scheduler=diffusers.HeliosScheduler(
            stages=2, stage_range=[0, 0.5, 1], gamma=0.25, use_dynamic_shifting=True
        ),
        transformer=diffusers.HeliosTransformer3DModel(**_TRANSFORMER, rope_dim=(4, 4, 4)),
    )


def _ltx2():
    from diffusers.pipelines.ltx2.connectors import LTX2TextConnectors
    from diffusers.pipelines.ltx2.vocoder import LTX2Vocoder

    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    gemma = transformers.Gemma3Config(
        text_config={**small, "vocab_size": 384, "num_key_value_heads": 1, "head_dim": 8},
        vision_config={**small, "image_size": 16, "patch_size": 8},
        mm_tokens_per_image=4,
    )
    connector = {
        "num_attention_heads": 2,
        "attention_head_dim": 8,
        "num_layers": 1,
        "num_learnable_registers": None,
    }
    return diffusers.LTX2Pipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        tokenizer=transformers.ByT5Tokenizer(),
        text_encoder=transformers.Gemma3ForConditionalGeneration(gemma),
        connectors=LTX2TextConnectors(
            caption_channels=16,
            text_proj_in_factor=2,
            connector_rope_base_seq_len=4096,
            rope_theta=10000.0,
            rope_double_precision=True,
            causal_temporal_positioning=False,
            **{
                f"{kind}_connector_{key}": value
                for kind in ("video", "audio")
                for key, value in connector.items()
            },
        ),
        transformer=diffusers.LTX2VideoTransformer3DModel(
            in_channels=4,
            out_channels=4,
            num_attention_heads=2,
            attention_head_dim=8,
            cross_attention_dim=16,
            audio_in_channels=4,
            audio_out_channels=4,
            audio_num_attention_heads=2,
            audio_attention_head_dim=4,
            audio_cross_attention_dim=8,
            num_layers=1,
            caption_channels=16,
        ),
        vae=diffusers.AutoencoderKLLTX2Video(
            latent_channels=4,
            block_out_channels=(8, 16, 32, 64),
            decoder_block_out_channels=(8, 16, 32),
            layers_per_block=(1, 1, 1, 1, 1),
            decoder_layers_per_block=(1, 1, 1, 1),
            decoder_spatial_padding_mode="zeros",
            spatial_compression_ratio=32,
            temporal_compression_ratio=8,
        ),
        audio_vae=diffusers.AutoencoderKLLTX2Audio(
            base_channels=4, num_res_blocks=1, latent_channels=2, mel_bins=8
        ),
        vocoder=LTX2Vocoder(
            in_channels=16, hidden_channels=64, resnet_kernel_sizes=[3], resnet_dilations=[[1]]
        ),
    )


def _image():
    text = transformers.CLIPTextConfig(
        vocab_size=384,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=0,
        eos_token_id=1,
    )
    return diffusers.StableDiffusionPipeline(
        tokenizer=transformers.ByT5Tokenizer(model_max_length=32),
        text_encoder=transformers.CLIPTextModel(text),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        unet=diffusers.UNet2DConditionModel(
            sample_size=16,
            block_out_channels=(8, 8),
            layers_per_block=1,
            norm_num_groups=4,
            cross_attention_dim=16,
            attention_head_dim=2,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        ),
        vae=diffusers.AutoencoderKL(
            block_out_channels=(8, 8),
            norm_num_groups=4,
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
        ),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
