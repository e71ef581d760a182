"""Calling a pipeline that gives its whole output at the end."""

import dataclasses
from typing import Any

import numpy as np

from framewire._core.extras import import_extra
from framewire.encode.tensors.pixels import iter_pixels
from framewire.errors import GenerationFailed
from framewire.generate.diffusers import families
from framewire.generate.diffusers.arguments import call_arguments
from framewire.generate.diffusers.hooks import StepProgress, replaced
from framewire.generate.protocol import Chunk, Step, Task, Traits
from framewire.generate.request import Request
from framewire.media import Pixels


class PipelineCall:
    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.traits = families.describe(pipeline)

    def adapt(self, request: Request) -> Traits:
        return self.traits

    def run(self, task: Task) -> None:
        arguments = call_arguments(self.pipeline, self.traits, task)
        steps: list[Step] = []

        def record(_pipeline: Any, _index: int, timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            steps.append(step_of(timestep, tensors["latents"]))
            return tensors

        callback = record if "trajectory" in task.keep else None
        output = self._call(arguments, task.seed, StepProgress(task.progress, task.stage), callback)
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
