"""From a client's body to the library's `Request`, and from that to a job in the store."""

import asyncio
import re
from typing import Any

from starlette.requests import HTTPConnection

from framewire.errors import InvalidMedia
from framewire.generate import Lora, Plan, Request, Traits
from framewire.generate.runtime.references import TRIAL_READS
from framewire.server.generation.bodies import GenerationBody, ImageBody, LoraBody, VideoBody
from framewire.server.generation.paths import allowed_output, allowed_weights
from framewire.server.http.bodies import typed
from framewire.server.http.errors import ApiError, invalid
from framewire.server.http.schemas import given
from framewire.server.jobs.records import ImageEncoding, JobRecord, JobSpec, Kind
from framewire.server.media import tasks
from framewire.server.media.references import resolve
from framewire.server.services import services_of
from framewire.server.settings import Settings
from framewire.server.telemetry.logs import request_id
from framewire.server.telemetry.tracing import trace_headers
from framewire.workers.loader import aread_in_worker

_PASSED_UNCHANGED = (
    *("prompt", "negative_prompt", "seed", "num_inference_steps", "guidance_scale", "guidance_scale_2"),
    *("true_cfg_scale", "flow_shift", "boundary_ratio"),
)
# These mean something only to some models, so each goes to the model, which takes it or refuses it by name.
_FOR_THE_MODEL = (
    *(
        "max_sequence_length",
        "task_type",
        "enable_teacache",
        "enhance_prompt",
        "profile",
        "profile_all_stages",
    ),
    *("sound_duration", "start_time_seconds", "control_type", "condition_inputs"),
)
_CACHE_HINTS = ("realtime_causal_sink_size", "realtime_causal_kv_cache_num_frames")
_REFERENCES = {
    None: ("input_reference", "input_references", "reference_url"),
    "image": ("image_reference", "reference_image_files", "first_frame", "image", "images", "url"),
    "video": ("video_reference", "video_url", "video_path", "source_video"),
    "audio": ("audio_reference", "source_audio"),
}
_QUALITIES = {
    "lossless": 100,
    "maximum": 100,
    "max": 100,
    "xhigh": 95,
    "high": 90,
    "hd": 90,
    "medium": 55,
    "low": 35,
}
# Other options of FFmpeg's can name files to read and write.
_CODEC_OPTIONS = (
    *("crf", "qp", "preset", "tune", "profile", "level"),
    *("g", "bf", "b", "maxrate", "bufsize", "threads"),
)


async def plan_for(connection: HTTPConnection, body: GenerationBody) -> Plan:
    """Refuse all that can be refused before the model runs. The plan's request has its seed chosen."""
    services = services_of(connection)
    engine = services.need_engine()
    if engine.traits.still and isinstance(body, VideoBody):
        raise invalid("This model makes still images. Ask at /v1/images/generations.")
    keywords = await asyncio.to_thread(_keywords, body, engine.traits, services.settings)
    request = Request.of(**keywords, **await _references(connection, body))
    return await asyncio.to_thread(engine.check, request)


async def accept(connection: HTTPConnection, body: GenerationBody, kind: Kind) -> JobRecord:
    """Queue a job. Once this returns, it outlasts a crash."""
    services = services_of(connection)
    await asyncio.to_thread(services.store.check_room_for_job)
    output_path = None
    if body.output_path:
        output_path = await asyncio.to_thread(allowed_output, body.output_path, services.settings)
    plan = await plan_for(connection, body)
    factor, size = plan.enhancement.upscale or 1, None
    if plan.width and plan.height:
        size = f"{round(plan.width * factor)}x{round(plan.height * factor)}"
    spec = JobSpec(
        model=services.generator_name,
        prompt=body.prompt,
        quality=body.quality or "standard",
        size=size,
        seconds=plan.num_frames and plan.num_frames / plan.fps,
        seeds=[seed for _, seed in plan.outputs],
        num_outputs=len(plan.outputs),
        output_path=output_path,
        image_options=_image_options(body) if isinstance(body, ImageBody) else None,
        request_id=request_id.get(),
        trace=trace_headers(),
    )
    return await services.jobs.add(kind, plan.request, spec)


async def run_to_end(connection: HTTPConnection, body: GenerationBody, kind: Kind) -> JobRecord:
    """A completed job, or the error that it failed with."""
    jobs = services_of(connection).jobs
    record = await jobs.wait(await accept(connection, body, kind))
    if isinstance(record.outcome, ApiError):
        await jobs.delete(record.id)
        raise record.outcome
    return record


def has_image(body: GenerationBody) -> bool:
    return any(getattr(body, name, None) for name in (*_REFERENCES["image"], *_REFERENCES[None]))


def _quality(body: GenerationBody) -> int | None:
    if body.output_compression is not None:
        return body.output_compression
    return _QUALITIES.get(body.output_quality or "") or _QUALITIES.get(body.quality or "")


def to_lora(lora: LoraBody, settings: Settings) -> Lora:
    return Lora(
        path=allowed_weights(lora.path, settings),
        nickname=lora.name or lora.path,
        target=lora.target,
        strength=1.0 if lora.scale is None else lora.scale,
        alpha=lora.alpha,
    )


def _keywords(body: GenerationBody, traits: Traits, settings: Settings) -> dict[str, Any]:
    keywords = given(body, _PASSED_UNCHANGED) | _size(body, traits)
    keywords["num_outputs"] = body.n or body.num_outputs_per_prompt or 1
    keywords["lora"] = [to_lora(lora, settings) for lora in _listed(body.lora)]
    names = [*_FOR_THE_MODEL, *(name for name in _CACHE_HINTS if name in traits.extra)]
    extra = {name: value for name in names if (value := getattr(body, name, None))}
    keywords["extra"] = extra | typed(body.diffusers_kwargs or {}) | (body.extra_params or {})
    if body.enable_upscaling:
        keywords["upscale"] = body.upscaling_scale
        keywords["upscale_model"] = allowed_weights(body.upscaling_model_path, settings)
    if isinstance(body, VideoBody):
        return keywords | _video_keywords(body, settings)
    return keywords | {"num_frames": 1}


def _video_keywords(body: VideoBody, settings: Settings) -> dict[str, Any]:
    keywords: dict[str, Any] = {"fps": body.fps, "sound": body.generate_sound, "quality": _quality(body)}
    keywords |= given(body, ["seconds" if body.num_frames is None else "num_frames"])
    keywords["codec_options"] = _codec_options(body) or None
    if body.enable_frame_interpolation:
        keywords["interpolation_exp"] = body.frame_interpolation_exp
        keywords["interpolation_scale"] = body.frame_interpolation_scale
        keywords["interpolation_model"] = allowed_weights(body.frame_interpolation_model_path, settings)
    return keywords


def _codec_options(body: VideoBody) -> dict[str, str]:
    options = {"preset": str(body.x264_preset)} if body.x264_preset else {}
    for name, value in (body.video_codec_options or {}).items():
        text = f"{value:.12g}" if isinstance(value, float) else str(value)
        if name not in _CODEC_OPTIONS or not re.fullmatch(r"[\w.,]{1,32}", text):
            raise invalid(f"video_codec_options takes plain values for {', '.join(_CODEC_OPTIONS)}.")
        # The operator decides how many threads to use, so this one is taken and ignored.
        if name != "threads":
            options[name] = text
    return options


def _size(body: GenerationBody, traits: Traits) -> dict[str, Any]:
    if body.size not in (None, "", "auto"):
        return {"size": body.size}
    if (body.width and body.height) or not (body.aspect_ratio or body.short_edge):
        return given(body, ["width", "height"])
    usual = traits.width or 1, traits.height or 1
    shape = tuple(map(int, body.aspect_ratio.split(":"))) if body.aspect_ratio else usual
    if body.short_edge is None and traits.width is None:
        raise invalid("This model has no usual size, so aspect_ratio needs short_edge.", "short_edge")
    scale, step = (body.short_edge or min(usual)) / min(shape), traits.size_multiple
    width, height = (max(1, round(side * scale / step)) * step for side in shape)
    return {"width": width, "height": height}


def _image_options(body: ImageBody) -> ImageEncoding:
    if body.background == "transparent":
        raise invalid("Generated images are opaque. Leave background out.", "background")
    return ImageEncoding(format=body.image_format, quality=_quality(body))


async def _references(connection: HTTPConnection, body: GenerationBody) -> dict[str, Any]:
    """Each is tried now, so that one which is forbidden, missing or unreadable is refused, not queued."""
    loader = services_of(connection).loader
    found: dict[str, list[Any]] = {"image": [], "video": [], "audio": []}
    for meant, names in _REFERENCES.items():
        for name in names:
            for reference in _listed(getattr(body, name, None)):
                source = await resolve(connection, reference)
                kind = await aread_in_worker(loader, tasks.kind_of_source, source)
                # A video can give its audio.
                if meant not in (None, kind) and (meant, kind) != ("audio", "video"):
                    raise InvalidMedia(f"{name} takes {meant}, and what it was given is {kind}.")
                kind = meant or kind
                await getattr(loader, f"aload_{kind}")(source, **TRIAL_READS[kind])
                found[kind].append(source)
    for kind in ("video", "audio"):
        if len(found[kind]) > 1:
            raise invalid(f"A request takes one {kind} reference, not {len(found[kind])}.")
    return {kind: sources if kind == "image" else sources[0] for kind, sources in found.items() if sources}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
