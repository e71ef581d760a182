"""What OpenAI, vLLM-Omni and SGLang clients send to ask for a video or an image."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AliasChoices, BeforeValidator, Field, InstanceOf, WithJsonSchema
from starlette.requests import Request as HTTPRequest

from framewire.encode.options import ImageOptions
from framewire.generate import Request
from framewire.server.http.bodies import json_object, parse, read_fields, typed
from framewire.server.http.errors import invalid
from framewire.server.http.schemas import REFERENCE_HELP, Body, Reference
from framewire.server.services import services_of

MOST_LORAS = 32
References = Reference | Annotated[list[Reference], Field(max_length=16)] | None
Grade = Literal["maximum", "high", "medium", "low", "default"]
Preset = Literal[
    "ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow"
]
# For a feature that is not offered, whose default a client may still send.
Off = Annotated[Literal[False], BeforeValidator(typed)]
_WRAPPERS = ("extra_body", "extra_json", "sampling_params", "video_params", "extra_params")


def _shared(name: str, **bounds: Any) -> Any:
    return Field(None, description=Request.__dataclass_fields__[name].metadata["help"], **bounds)


def _either(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class LoraBody(Body):
    name: str | None = _either("name", "lora_name", "adapter", "nickname", "lora_nickname")
    path: str | None = _either("path", "local_path", "lora_path", "lora_local_path")
    scale: float | None = _either("scale", "lora_scale", "strength")
    alpha: float | None = _either("alpha", "lora_alpha")
    int_id: int | None = _either("int_id", "lora_int_id")
    target: str = "all"


class GenerationBody(Body):
    prompt: str = Field(description="What to show.", examples=["a lighthouse at dusk"])
    negative_prompt: str | None = _shared("negative_prompt")
    model: str | None = Field(None, description="Any name: the server has one generator.")
    user: str | None = Field(None, description="Ignored.")
    safety_identifier: str | None = Field(None, description="Ignored.")
    size: str | None = _shared("size")
    width: int | None = _shared("width")
    height: int | None = _shared("height")
    aspect_ratio: str | None = Field(None, pattern=r"^[1-9][0-9]{0,3}:[1-9][0-9]{0,3}$")
    short_edge: int | None = Field(None, ge=1, le=65_536)
    n: int | None = Field(None, ge=1, le=10, description="How many outputs.")
    num_outputs_per_prompt: int | None = Field(None, ge=1, le=10)
    seed: int | list[int] | None = _shared("seed")
    num_inference_steps: int | None = _shared("num_inference_steps", le=200)
    guidance_scale: float | None = _shared("guidance_scale")
    guidance_scale_2: float | None = _shared("guidance_scale_2")
    true_cfg_scale: float | None = _shared("true_cfg_scale")
    flow_shift: float | None = _shared("flow_shift")
    boundary_ratio: float | None = _shared("boundary_ratio")
    lora: LoraBody | Annotated[list[LoraBody], Field(max_length=MOST_LORAS)] | None = _shared("lora")

    input_reference: References = Field(None, description="An image or a video, told by its content.")
    input_references: References = None
    reference_url: References = None
    image_reference: References = None
    reference_image_files: References = None

    enable_upscaling: bool = False
    upscaling_scale: float = 4
    upscaling_model_path: str | None = Field(None, description="Weights under --allow-weights.")
    quality: Grade | Literal["lossless", "auto", "standard", "hd", "xhigh", "max"] | None = None
    output_quality: Grade | None = None
    output_compression: int | None = Field(None, ge=0, le=100, description="Higher is better.")
    output_path: str | None = Field(None, description="Also copy the result here, under --allow-outputs.")

    extra_params: dict[str, Any] | None = _shared("extra")
    diffusers_kwargs: dict[str, Any] | None = None
    max_sequence_length: int | None = None
    task_type: str | None = None
    enable_teacache: bool = False
    enhance_prompt: bool = False
    profile: bool | str = Field(False, union_mode="left_to_right")
    profile_all_stages: bool = False
    allow_dynamic_batching: bool | None = Field(None, description="Ignored: each output is made alone.")
    generator_device: str | None = Field(None, description="Ignored.")
    return_stage_metrics: bool = Field(False, description="Ignored: they are always returned.")


class ImageBody(GenerationBody):
    response_format: Literal["url", "b64_json"] | None = Field(None, description="By default, both.")
    output_format: Literal["png", "jpeg", "jpg", "webp"] | None = None
    background: Literal["auto", "opaque", "transparent"] | None = None
    style: str | None = Field(None, description="Ignored.")
    moderation: str | None = Field(None, description="Ignored.")
    complexity: str | None = Field(None, description="Ignored.")
    partial_images: int | None = Field(None, description="Ignored: they are for a stream.")
    stream: Off = False

    @property
    def image_format(self) -> str:
        return ImageOptions(format=self.output_format).format_name


class ImageEditBody(ImageBody):
    image: References = Field(None, description=f"The image to start from, or a list. {REFERENCE_HELP}")
    images: References = Field(None, description="OpenAI's name for the same in JSON.")
    url: References = Field(None, description="SGLang's name for the same.")
    mask: Reference | None = Field(None, description="Refused: the whole image is made anew.")
    input_fidelity: str | None = Field(None, description="Ignored.")
    num_frames: int = Field(1, ge=1, le=1)
    store: Off = False


class VideoBody(GenerationBody):
    seconds: float | None = _shared("seconds")
    fps: float | None = _shared("fps")
    num_frames: int | None = _shared("num_frames")
    generate_sound: bool | None = _shared("sound")

    video_reference: References = None
    video_url: References = None
    video_path: References = None
    source_video: References = None
    audio_reference: References = None
    source_audio: References = None

    enable_frame_interpolation: bool = False
    frame_interpolation_exp: int = Field(1, ge=1)
    frame_interpolation_scale: float = 1.0
    frame_interpolation_model_path: str | None = Field(None, description="Weights under --allow-weights.")
    x264_preset: Preset | None = None
    video_codec_options: dict[str, str | float] | None = Field(
        None, description="crf, preset, g and the like."
    )

    sound_duration: float | None = None
    start_time_seconds: float | None = None
    control_type: str | None = None


class SessionStart(VideoBody):
    type: Literal["session.start"]
    format: Literal["m4s"] = "m4s"
    pacing: bool = False
    progress: bool = False


class RealtimeInit(VideoBody):
    type: Literal["init"]
    first_frame: Annotated[InstanceOf[bytes], WithJsonSchema({"type": "string"})] | Reference | None = None
    condition_inputs: dict[str, Any] | None = None
    max_chunks: int | None = Field(None, ge=1)
    realtime_output_format: str = "raw"
    realtime_preview_max_width: int | None = None
    realtime_output_pacing: bool = False
    realtime_causal_sink_size: int | None = None
    realtime_causal_kv_cache_num_frames: int | None = None


G = TypeVar("G", bound=GenerationBody)


async def read_generation(request: HTTPRequest, model: type[G]) -> G:
    """A server without a generator says so before it reads an upload."""
    services_of(request).need_engine()
    return parse_generation(model, await read_fields(request))


def parse_generation(model: type[G], fields: Mapping[str, Any]) -> G:
    """Open the wrappers first: a known key fills its field if that is unset; the rest are the model's."""
    for wanted in get_args(model.model_fields["type"].annotation) if "type" in model.model_fields else ():
        if fields.get("type") != wanted:
            raise invalid(f"The first message must have the type {wanted!r}.", "type")
    flat = {name: value for name, value in fields.items() if value is not None}
    extra = {}
    for wrapper in _WRAPPERS:
        content = flat.pop(wrapper, None) or {}
        content = json_object(content) if isinstance(content, str) else content
        if not isinstance(content, dict):
            raise invalid(f"{wrapper} must be a JSON object.", wrapper)
        for name, value in content.items():
            if name in model.model_fields or name in _WRAPPERS[:-1]:
                flat.setdefault(name, value)
            else:
                extra[name] = typed(value)
    return parse(model, flat | {"extra_params": extra})
