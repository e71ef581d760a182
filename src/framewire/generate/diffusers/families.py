"""What a pipeline makes and takes, read from its signature and configuration.

The tables hold what diffusers records nowhere. Their keys are the beginnings of class names.
"""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from framewire.generate.protocol import Traits

PASSED_ON = ("negative_prompt", "num_inference_steps", "guidance_scale", "true_cfg_scale")
# The names that pipelines give to one thing.
FRAME_COUNT = ("num_frames", "video_length", "frames")
FRAME_RATE = ("frame_rate", "fps")
AUDIO_SWITCH = ("enable_sound", "sample_audio")
IMAGE = ("image", "cond_image", "reference_images")
VIDEO = ("video", "control_video", "conditions")
# Set from a request's own fields, or by the backend.
RESERVED = frozenset(
    (
        *(*PASSED_ON, *FRAME_COUNT, *FRAME_RATE, *AUDIO_SWITCH, *IMAGE, "video", "control_video"),
        *("prompt", "width", "height", "guidance_scale_2", "last_image", "generator", "output_type"),
        *("return_dict", "num_videos_per_prompt", "num_images_per_prompt", "callback", "callback_steps"),
        *("callback_on_step_end", "callback_on_step_end_tensor_inputs"),
    )
)

# The first key that fits counts. HunyuanVideo's examples in diffusers say 15, but its makers save at 24.
_FPS = {
    "WanAnimate": 30,
    "LucyEdit": 24,
    "Wan": 16,
    "HunyuanVideoFramepack": 30,
    "Hunyuan": 24,
    "Helios": 24,
    "Mochi": 30,
    "Latte": 8,
    "AnimateDiff": 8,
}
# These go on from a reference video, or begin with it. Other pipelines redraw the whole of it.
_CONTINUED_FROM = {
    "Cosmos3": {"video_first": 5},
    "Cosmos": {"video_last": 5},
    "LTX": {"video_last": 9},
    "Helios": {"video_last": 33},
}
# Pipelines that run on the same weights, and take a reference that the text-only one does not.
_SIBLINGS = {
    "WanPipeline": {"image": "WanImageToVideoPipeline", "video": "WanVideoToVideoPipeline"},
    "LTXPipeline": {"image": "LTXImageToVideoPipeline", "video": "LTXConditionPipeline"},
    "LTX2Pipeline": {"image": "LTX2ImageToVideoPipeline", "video": "LTX2ConditionPipeline"},
    "CogVideoXPipeline": {"video": "CogVideoXVideoToVideoPipeline"},
}


def parameters(pipeline: Any) -> dict[str, inspect.Parameter]:
    found = inspect.signature(pipeline.__call__).parameters
    return {
        name: each for name, each in found.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }


def first_of(names: tuple[str, ...], taken: Mapping[str, Any]) -> str | None:
    return next((name for name in names if name in taken), None)


def is_family(pipeline: Any, prefix: str) -> bool:
    return any(kind.__name__.startswith(prefix) for kind in type(pipeline).__mro__)


def has_two_transformers(pipeline: Any) -> bool:
    return all(getattr(pipeline, name, None) is not None for name in ("transformer", "transformer_2"))


def has_only_step_callback(pipeline: Any) -> bool:
    """A few pipelines leave their loop to another, or draw their bar with tqdm itself."""
    code = getattr(inspect.unwrap(pipeline.__call__), "__code__", None)
    return "callback_on_step_end" in parameters(pipeline) and "progress_bar" not in getattr(
        code, "co_names", ()
    )


def step_count(pipeline: Any, arguments: Mapping[str, Any]) -> int:
    """The steps of the call that is running, or 0 if nothing tells."""
    asked = arguments.get("num_inference_steps") or _default(parameters(pipeline), ("num_inference_steps",))
    return int(getattr(pipeline, "num_timesteps", None) or asked or 0)


def sibling_names(pipeline: Any) -> dict[str, str]:
    siblings = dict(_SIBLINGS.get(type(pipeline).__name__, {}))
    if type(pipeline).__name__ == "WanPipeline":
        # Only the 5B model of Wan 2.2 learnt both tasks, and the video pipeline knows neither 2.2 model.
        if not pipeline.config.get("expand_timesteps"):
            del siblings["image"]
        if pipeline.config.get("expand_timesteps") or pipeline.transformer_2 is not None:
            del siblings["video"]
    return siblings


def shift_setting(scheduler: Any) -> str | None:
    """The key of the scheduler's configuration that `flow_shift` means, if changing it has any effect."""
    config = getattr(scheduler, "config", {})
    if config.get("use_dynamic_shifting"):
        return None
    # A configuration also carries the keys of whichever scheduler it was first written for.
    known = inspect.signature(type(scheduler).__init__).parameters
    if "flow_shift" in known:
        return "flow_shift" if config.get("use_flow_sigmas", True) else None
    return "shift" if "shift" in known else None


def own_fps(pipeline: Any) -> float | None:
    taken = parameters(pipeline)
    if rate := _default(taken, FRAME_RATE):
        return float(rate)
    if pipeline.config.get("expand_timesteps"):
        return 24.0
    if is_family(pipeline, "CogVideoX") and pipeline.transformer.config.get("patch_size_t"):
        return 16.0
    # Failing all else, the pipeline's own example saves its video at the right rate.
    example = re.search(r"\bfps=(\d+)", pipeline.__call__.__doc__ or "")
    return _look_up(_FPS, pipeline) or (float(example[1]) if example else None)


def describe(pipeline: Any) -> Traits:
    taken = parameters(pipeline)
    width, height = _default(taken, ("width",)), _default(taken, ("height",))
    if pipeline.config.get("expand_timesteps"):
        # The signature's size is Wan 2.1's; the 5B model was trained for this one.
        width, height = 1280, 704
    takes_video = any(name in VIDEO or name == "pose_video" for name in taken)
    return Traits(
        layout="TCHW",
        value_range=(0, 1),
        sample_rate=_sample_rate(pipeline),
        still=not (first_of(FRAME_COUNT, taken) or takes_video or "Video" in type(pipeline).__name__),
        fps=own_fps(pipeline) or Traits.fps,
        width=width if height else None,
        height=height if width else None,
        num_frames=_default(taken, FRAME_COUNT),
        size_multiple=_size_multiple(pipeline),
        frame_step=_frame_step(pipeline),
        accepts=_accepts(pipeline, taken),
        extra=taken.keys() - RESERVED,
        max_images=16 if "reference_images" in taken else 2 if "last_image" in taken else 1,
        **(_look_up(_CONTINUED_FROM, pipeline) or {}),
    )


def _accepts(pipeline: Any, taken: Mapping[str, Any]) -> list[str]:
    two = has_two_transformers(pipeline) and "boundary_ratio" in pipeline.config
    honoured = {
        **{name: name in taken for name in PASSED_ON},
        "guidance_scale_2": two and "guidance_scale_2" in taken,
        "boundary_ratio": two,
        "flow_shift": shift_setting(getattr(pipeline, "scheduler", None)),
        "image": first_of(IMAGE, taken),
        "video": first_of(VIDEO, taken),
        "trajectory": "callback_on_step_end" in taken,
    }
    return [name for name, is_honoured in honoured.items() if is_honoured]


def _size_multiple(pipeline: Any) -> int:
    names = "vae_scale_factor_spatial", "vae_spatial_compression_ratio", "vae_spatial_scale_factor"
    scale = _attribute(pipeline, *names, "vae_scale_factor")
    patch = getattr(getattr(pipeline, "transformer", None), "config", {}).get("patch_size") or 1
    return scale * int(patch if isinstance(patch, int) else patch[-1])


def _frame_step(pipeline: Any) -> int:
    # Allegro's autoencoder does not keep the first frame apart.
    if is_family(pipeline, "Allegro"):
        return 1
    names = "vae_scale_factor_temporal", "vae_temporal_compression_ratio", "vae_temporal_scale_factor"
    return _attribute(pipeline, *names)


def _sample_rate(pipeline: Any) -> int | None:
    for component, key in (("vocoder", "output_sampling_rate"), ("sound_tokenizer", "sampling_rate")):
        if rate := getattr(getattr(pipeline, component, None), "config", {}).get(key):
            return int(rate)
    return getattr(pipeline, "audio_sample_rate", None)


def _attribute(pipeline: Any, *names: str) -> int:
    return next((value for name in names if isinstance(value := getattr(pipeline, name, None), int)), 1)


def _default(taken: Mapping[str, inspect.Parameter], names: tuple[str, ...]) -> Any:
    name = first_of(names, taken)
    return taken[name].default if name and isinstance(taken[name].default, int | float) else None


def _look_up(table: Mapping[str, Any], pipeline: Any) -> Any:
    return next((value for prefix, value in table.items() if is_family(pipeline, prefix)), None)
