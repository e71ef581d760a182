"""One call of a pipeline: its arguments, made from a task, and the output that it gives at the end."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from framewire._core.extras import import_extra
from framewire.encode.tensors.pixels import iter_pixels
from framewire.errors import GenerationFailed, InvalidRequest
from framewire.generate.diffusers import families
from framewire.generate.diffusers.families import first_of
from framewire.generate.diffusers.hooks import StepProgress, replaced
from framewire.generate.protocol import Chunk, Step, Task, Traits
from framewire.generate.request import Request
from framewire.media import Pixels

_SAME_NAME = (*families.PASSED_ON, "guidance_scale_2")
_MEDIA_TYPE = re.compile(r"Image|Tensor|ndarray|Condition|Path|Callable")
_MEDIA_NAME = re.compile(r"(image|video|mask|path|file|url)s?$")


class PipelineCall:
    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.traits = families.describe(pipeline)

    def adapt(self, request: Request) -> Traits:
        return self.traits

    def run(self, task: Task) -> None:
        arguments = call_arguments(self.pipeline, self.traits, task)
        steps: list[Step] = []
        bars = StepProgress(task.progress, task.stage)

        def after_step(_pipeline: Any, _index: int, timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            if "trajectory" in task.keep:
                steps.append(step_of(timestep, tensors["latents"]))
            bars.step_without_bar(families.step_count(self.pipeline, arguments))
            return tensors

        needs_callback = "trajectory" in task.keep or families.has_only_step_callback(self.pipeline)
        output = self._call(arguments, task.seed, bars, after_step if needs_callback else None)
        if any(getattr(output, "nsfw_content_detected", None) or ()):
            task.note("The model's safety checker blanked the image.")
        action = _field(output, "action")
        if isinstance(action, list) and len(action) == 1:
            action = action[0]
        task.emit(Chunk(_frames(output), _field(output, "audio", "sound"), action))
        del output
        for step in steps:
            if "decoded_steps" in task.keep:
                task.stage("trajectory")
                step = dataclasses.replace(step, frames=self._decode(step, arguments, task))
            task.record(step)

    def _noise_device(self) -> Any:
        """Noise drawn on the CPU is the same on every machine."""
        return "cpu"

    def _call(self, arguments: dict[str, Any], seed: int, bars: StepProgress, callback: Any) -> Any:
        torch = import_extra("torch", extra="models")
        own = {"generator": torch.Generator(self._noise_device()).manual_seed(seed)}
        if callback is not None:
            own["callback_on_step_end"] = callback
        with replaced(self.pipeline, "progress_bar", bars):
            return self.pipeline(**arguments, **own)

    def _decode(self, step: Step, arguments: dict[str, Any], task: Task) -> Pixels:
        """Each family unpacks and scales its latents in its own way, and only inside its call.

        So the call is made again, given these latents after its first step, and told to skip the rest.
        """

        def swap(pipeline: Any, _index: int, _timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            pipeline._interrupt = True
            return {"latents": step.latents.to(tensors["latents"], copy=True)}

        bars = StepProgress(lambda *_: task.progress(1, 1), lambda _: None)
        return to_pixels(_frames(self._call(arguments, task.seed, bars, swap)), self.traits)


def check_request(pipeline: Any, request: Request) -> None:
    """Refuse what the traits cannot express."""
    taken = families.parameters(pipeline)
    for name, value in (request.extra or {}).items():
        if name in families.RESERVED:
            raise InvalidRequest(f"{name} cannot go in extra: a request's own fields decide it.")
        # Some pipelines open a string as a path or URL, which would bypass the access policy.
        is_media = name in taken and (
            _MEDIA_TYPE.search(str(taken[name].annotation)) or _MEDIA_NAME.search(name)
        )
        if is_media and _holds_text(value):
            raise InvalidRequest(f"{name} in extra takes media, not text. References go in image or video.")
    if "prompt" not in taken and any(request.prompts):
        raise InvalidRequest("This model does not take a prompt. Leave it empty.")
    if "width" not in taken and (request.width or request.height):
        raise InvalidRequest("This model chooses its own size, so it does not take width or height.")
    name = type(pipeline).__name__
    for kind, marker in (("image", r"ImageToVideo|Image2Video|I2V"), ("video", r"VideoToVideo")):
        is_required = kind in taken and (taken[kind].default is taken[kind].empty or re.search(marker, name))
        if is_required and getattr(request, kind) is None:
            raise InvalidRequest(f"This model starts from a reference, so it needs {kind}.")
    for name, parameter in taken.items():
        if parameter.default is parameter.empty and name not in {*families.RESERVED, *(request.extra or ())}:
            raise InvalidRequest(f"This model needs {name} in extra.")


def _holds_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    return any(map(_holds_text, value)) if isinstance(value, list | tuple) else isinstance(value, str)


def call_arguments(pipeline: Any, traits: Traits, task: Task) -> dict[str, Any]:
    """Everything but the random generator and the callback."""
    taken, request = families.parameters(pipeline), task.request
    wanted: dict[Any, Any] = {
        "prompt": task.prompt,
        "width": task.width,
        "height": task.height,
        **{name: getattr(request, name) for name in _SAME_NAME},
        first_of(families.FRAME_COUNT, taken): task.num_frames,
        first_of(families.FRAME_RATE, taken): int(task.fps) if task.fps == int(task.fps) else task.fps,
        first_of(families.AUDIO_SWITCH, taken): request.sound,
        # Tensors stay on the GPU until they are uint8.
        "output_type": "pt",
        **_images(taken, task),
        **_video(pipeline, taken, traits, task),
    }
    given = {name: value for name, value in wanted.items() if name and name in taken and value is not None}
    return {**given, **(request.extra or {})}


def _images(taken: Mapping[str, Any], task: Task) -> dict[str, Any]:
    name = first_of(families.IMAGE, taken)
    if name is None or not task.images:
        return {}
    if name == "reference_images":
        return {name: list(task.images)}
    return dict(zip((name, "last_image"), (_fitted(image, task) for image in task.images), strict=False))


def _video(pipeline: Any, taken: Mapping[str, Any], traits: Traits, task: Task) -> dict[str, Any]:
    name = first_of(families.VIDEO, taken)
    if name is None or task.video is None:
        return {}
    frames = task.video.to_pil()
    # The autoencoder would drop the rest silently, or fail.
    usable = (len(frames) - 1) // traits.frame_step * traits.frame_step + 1
    if usable < len(frames):
        task.note(f"Only {usable} of the {len(frames)} reference frames were used: {traits.frame_step}k+1.")
    keeps_end = task.request.video_last or (traits.video_last and not task.request.video_first)
    frames = [_fitted(frame, task) for frame in (frames[-usable:] if keeps_end else frames[:usable])]
    if name == "conditions":
        module = import_extra("diffusers.pipelines.ltx2.pipeline_ltx2_condition", extra="models")
        return {name: [module.LTX2VideoCondition(frames=frames, index=0)]}
    return {name: [frames] if families.is_family(pipeline, "LTXCondition") else frames}


def _fitted(image: Any, task: Task) -> Any:
    """A pipeline would stretch a reference of another shape."""
    from PIL import Image, ImageOps

    if not task.width or not task.height or image.size == (task.width, task.height):
        return image
    if abs(image.width / image.height / (task.width / task.height) - 1) > 0.05:
        task.note(f"The reference was cropped to the shape of {task.width}x{task.height}.")
    return ImageOps.fit(image, (task.width, task.height), Image.Resampling.LANCZOS)


def step_of(timestep: Any, latents: Any) -> Step:
    timestep = timestep.max() if hasattr(timestep, "max") else timestep
    return Step(timestep=float(timestep), latents=latents.detach().to("cpu", copy=True))


def to_pixels(frames: Any, traits: Traits) -> Pixels:
    return np.concatenate(list(iter_pixels(frames, layout=traits.layout, value_range=traits.value_range)))


def _field(output: Any, *names: str) -> Any:
    return next((value for name in names if (value := getattr(output, name, None)) is not None), None)


def _frames(output: Any) -> Any:
    frames = _field(output, "frames", "video", "videos", "images")
    if frames is None:
        raise GenerationFailed(f"The pipeline's {type(output).__name__} holds no frames or images.")
    return frames
