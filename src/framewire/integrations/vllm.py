"""A video loader for vLLM's registry, named "framewire". vLLM finds `register` by its entry point."""

import dataclasses
import logging
import os
from functools import cache
from typing import Any

import numpy as np

from framewire._core.checks import Count, checked
from framewire._core.options import field_names, pick
from framewire._core.suggestions import refuse_unknown
from framewire.decode import calls as decode
from framewire.decode.video.clips import Shape
from framewire.errors import FramewireError, InvalidRequest
from framewire.integrations import vllm_versions as versions
from framewire.integrations.notes import log_notes
from framewire.limits import Limits
from framewire.media import Clip, Pixels, handover_of
from framewire.presets.models import Preset, rules_of
from framewire.presets.processors.loading import load_offered, why_not_offered
from framewire.presets.processors.preset import ProcessorPreset
from framewire.sampling.options import DEFAULT_NUM_FRAMES, PRESET_NAMES, Sampling, Sizing
from framewire.sampling.size import Size
from framewire.sources.access import Access

__all__ = ["register"]

# The keywords may come from a request, so those that widen access or lift limits are not among them.
_OPTIONS = (*field_names(Sampling, Sizing), "stream", "strict", "tone_map", "color_matrix")
# vLLM passes these to any loader. They tune its own decoders and samplers.
_IGNORED = ("backend", "frame_recovery", "max_duration", "min_frames")
_OWN_RULES = ("indices", "timestamps", "first", "last")
_PRESETS_VARIABLE = "FRAMEWIRE_PRESETS"


def register() -> None:
    """Add the loader. vLLM calls this in each of its processes, and uses the loader only if it is named."""
    if reason := versions.too_old():
        versions.refuse_when_named(reason)
        return
    from vllm.multimodal.video import VIDEO_LOADER_REGISTRY, VideoLoader

    members = {"load_bytes": staticmethod(_load_bytes), "__module__": __name__}
    VIDEO_LOADER_REGISTRY.register(versions.LOADER_NAME)(
        type("FramewireVideoLoader", (VideoLoader,), members)
    )


def _load_bytes(
    data: bytes, num_frames: int = -1, fps: float = -1, **keywords: Any
) -> tuple[Pixels, dict[str, Any]]:
    try:
        refuse_unknown(keywords, (*_OPTIONS, *_IGNORED))
        given = {name: value for name, value in keywords.items() if name in _OPTIONS and value is not None}
        if isinstance(name := given.get("preset"), str) and name not in PRESET_NAMES:
            given["preset"] = _offered_preset(name)
        options = _options(_unless_off(num_frames), _unless_off(fps), given)
        clip = _read(data, options)
    except FramewireError as exc:
        if isinstance(exc, ValueError):
            raise
        # vLLM answers a ValueError with 400, and anything else with 500.
        raise ValueError(str(exc)) from exc
    log_notes(clip.report)
    frames, metadata = handover_of(clip).as_video()
    if len(frames) == 1 and (fused := rules_of(clip.preset).fused) > 1:
        # vLLM has the processor resize, and Qwen3-VL's then refuses a lone frame. A pair costs the same.
        frames, metadata["frames_indices"] = frames.repeat(fused, axis=0), metadata["frames_indices"] * fused
    # As with vLLM's own loader, asking for every frame leaves the sampling to the model's processor.
    has_rule = options.keys() & {"fps", "stride", "pad", *_OWN_RULES}
    is_unsampled = _unless_off(num_frames) is None and not has_rule
    if is_unsampled and clip.preset == "vllm" and len(clip) == clip.info.num_frames:
        whole = {"total_num_frames": len(clip), "fps": clip.info.fps, "frames_indices": clip.indices.tolist()}
        return frames, {**metadata, **whole, "do_sample_frames": True}
    return frames, {**metadata, "do_sample_frames": False}


def _offered_preset(name: str) -> ProcessorPreset:
    """A request can replace the keywords of vLLM's flags, so only the environment says what may be loaded."""
    offered = _offered(os.environ.get(_PRESETS_VARIABLE, ""))
    if name not in offered:
        raise InvalidRequest(why_not_offered(name, offered, _PRESETS_VARIABLE))
    return offered[name]


@cache
def _offered(models: str) -> dict[str, ProcessorPreset]:
    try:
        return load_offered([model for model in map(str.strip, models.split(",")) if model])
    except FramewireError as exc:
        # It is the operator's to mend, and may name the operator's folders.
        logging.getLogger("framewire").error("%s: %s", _PRESETS_VARIABLE, exc)
        raise RuntimeError(f"{_PRESETS_VARIABLE} cannot be loaded. The server's log has the cause.") from None


def _unless_off(value: Any) -> Any:
    """To vLLM, a count or a rate that is not positive means that none is set."""
    return None if isinstance(value, int | float) and value <= 0 else value


def _options(num_frames: int | None, fps: float | None, given: dict[str, Any]) -> dict[str, Any]:
    """vLLM's keywords as those of `load_video`. It passes num_frames and max_frames even unasked."""
    options = {"preset": "vllm", **given}
    ceiling = options.pop("max_frames", None)
    checked("num_frames", num_frames, Count | None)
    checked("max_frames", ceiling, Count | None)
    if options.keys() & set(_OWN_RULES):
        return options
    if options["preset"] == "vllm":
        num_frames = num_frames or ceiling or (None if options.get("pad") else 2**53)
    elif num_frames == DEFAULT_NUM_FRAMES:
        num_frames, preset = None, options["preset"]
        is_bounded = fps or ceiling or options.keys() & {"stride", "max_visual_tokens"}
        # Such a processor counts on its caller to have sampled, as vLLM's own loader does.
        if isinstance(preset, ProcessorPreset) and not is_bounded and preset.takes_every_frame():
            ceiling = DEFAULT_NUM_FRAMES
    most = min(filter(None, (num_frames, ceiling)), default=None)
    if "stride" in options:
        return {**options, "max_frames": most}
    if fps is None:
        return {**options, "num_frames": num_frames, "max_frames": ceiling}
    return {**options, "fps": fps, "max_frames": most}


def _read(data: bytes, options: dict[str, Any]) -> Clip:
    from vllm import envs

    limits = Limits(max_frame_pixels=max(0, envs.VLLM_MAX_IMAGE_PIXELS) or None)
    options = {**options, "access": Access.untrusted(), "limits": limits}
    sampling = pick(Sampling, options)
    model = rules_of(sampling.preset)
    if isinstance(model, ProcessorPreset) and sampling.max_visual_tokens:
        options = _with_lasting_size(data, options, model, sampling.max_visual_tokens)
    if not (model.patch and model.uneven == "images"):
        return decode.load_video(data, out=_charged_array, **options)

    # A loader can only give a video, and this model takes a video's frames to be evenly spaced.
    plan = decode.plan(data, **options)
    if plan.form == "video":
        return decode.load_video(data, out=_charged_array, **options)
    if plan.timestamps is None or sampling.rule in ("indices", "timestamps"):
        raise InvalidRequest(
            f"{sampling.preset} cannot take unevenly spaced frames as a video. Send them as images, with "
            "Clip.to_vllm, or let the preset choose them."
        )
    # The rate varies, or a tolerance moved the frames: take what is on screen at even times.
    ticks = np.linspace(plan.timestamps[0], plan.timestamps[-1], plan.num_frames)
    options = {
        name: value for name, value in options.items() if name not in (*field_names(Sampling), "short_side")
    }
    options.update(preset=sampling.preset, timestamps=ticks, width=plan.width, height=plan.height)
    return dataclasses.replace(decode.load_video(data, out=_charged_array, **options), timestamps=ticks)


def _with_lasting_size(data: bytes, options: dict[str, Any], model: Preset, budget: int) -> dict[str, Any]:
    """vLLM has the processor resize. If it enlarges small frames, a budget can only be met with fewer."""
    if not (model.patch and model.size):
        return options
    plan = decode.plan(data, **options)
    size = model.size(Size(plan.width, plan.height), plan.num_frames * (2 if plan.form == "doubled" else 1))
    if (model.tokens(plan.num_frames, *size, plan.form) or 0) <= budget:
        return options
    others = {name: value for name, value in options.items() if name not in ("short_side", "max_pixels")}
    return {**others, "width": size.width, "height": size.height}


def _charged_array(shape: Shape) -> Pixels:
    """Count the frames against the request's memory budget before they exist."""
    count, height, width, _ = shape
    versions.charge_frames(count, width, height)
    return np.empty(shape, np.uint8)
