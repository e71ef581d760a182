"""Calling Helios, which makes a video chunk by chunk but would hand it over only at the end."""

import dataclasses
import math
from typing import Any

from framewire._core.checks import Whole
from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest
from framewire.generate.diffusers import families
from framewire.generate.diffusers.call import PipelineCall, call_arguments, step_of, to_pixels
from framewire.generate.diffusers.hooks import StepProgress, replaced
from framewire.generate.protocol import Task, Traits
from framewire.generate.request import Request

_CHUNK_LATENTS = "num_latent_frames_per_chunk"
_PYRAMID_STEPS = "pyramid_num_inference_steps_list"


class HeliosCall(PipelineCall):
    """Takes each chunk from the autoencoder as it is decoded, and changes the prompt between chunks."""

    def __init__(self, pipeline: Any) -> None:
        super().__init__(pipeline)
        self._taken = families.parameters(pipeline)
        self.traits = dataclasses.replace(
            self.traits, layout="CTHW", value_range=(-1, 1), chunked=True, events=["prompt"]
        )
        self.traits = self.adapt(Request())

    def adapt(self, request: Request) -> Traits:
        if request.image is not None and request.video is not None:
            raise InvalidRequest("This model takes an image or a video, not both.")
        latents = Whole(1, 1000)(_CHUNK_LATENTS, self._setting(request, _CHUNK_LATENTS))
        chunk_frames = (latents - 1) * self.traits.frame_step + 1
        multiple = self.pipeline.vae_scale_factor_spatial * self.pipeline.transformer.config.patch_size[-1]
        if _PYRAMID_STEPS in self._taken:
            stages = self._setting(request, _PYRAMID_STEPS)
            if not isinstance(stages, list | tuple) or not 0 < len(stages) <= 8:
                raise InvalidRequest(f"{_PYRAMID_STEPS} must list the steps of each stage, as in [2, 2, 2].")
            multiple <<= len(stages) - 1
        return dataclasses.replace(
            self.traits, chunk_frames=chunk_frames, video_last=chunk_frames, size_multiple=multiple
        )

    def run(self, task: Task) -> None:
        pipeline, traits = self.pipeline, self.adapt(task.request)
        arguments = call_arguments(pipeline, traits, task)
        chunk_frames, frames_left = traits.chunk_frames or 1, arguments["num_frames"]
        if "video" in arguments and len(arguments["video"]) < chunk_frames:
            raise InvalidRequest(
                f"This model needs at least {chunk_frames} frames of video, not {len(arguments['video'])}."
            )
        decode = pipeline.vae.decode
        prompt = _LivePrompt(pipeline, self._setting(task.request, "max_sequence_length"))

        def after_step(_pipeline: Any, _index: int, timestep: Any, tensors: dict[str, Any]) -> dict[str, Any]:
            prompt.embedding = tensors["prompt_embeds"]
            if "trajectory" in task.keep:
                step = step_of(timestep, tensors["latents"])
                if "decoded_steps" in task.keep:
                    frames = decode(self._unscaled(tensors["latents"]), return_dict=False)[0]
                    step = dataclasses.replace(step, frames=to_pixels(frames, traits))
                task.record(step)
            return {}

        def decode_and_emit(*given: Any, **keywords: Any) -> Any:
            nonlocal frames_left
            task.stage("decode")
            chunk = decode(*given, **keywords)[0]
            task.emit(chunk[:, :, :frames_left])
            frames_left -= chunk.shape[2]
            if frames_left > 0:
                task.stage("prepare")
                prompt.advance(task)
            # The pipeline joins all that it gets back, which would grow without end.
            return (chunk[:, :, :0].clone(),)

        arguments |= {
            "output_type": "latent",
            "callback_on_step_end_tensor_inputs": ["latents", "prompt_embeds"],
        }
        bars = StepProgress(task.progress, task.stage, loops=math.ceil(frames_left / chunk_frames))
        with replaced(pipeline.vae, "decode", decode_and_emit):
            self._call(arguments, task.seed, bars, after_step)

    def _noise_device(self) -> Any:
        """With a reference, Helios draws on its own device, and fails with a generator from another."""
        return self.pipeline._execution_device

    def _setting(self, request: Request, name: str) -> Any:
        return (request.extra or {}).get(name, self._taken[name].default)

    def _unscaled(self, latents: Any) -> Any:
        """The pipeline's own arithmetic, so that the last step decodes to exactly its frames."""
        vae = self.pipeline.vae
        latents = latents.to(vae.dtype)
        mean, deviation = (
            latents.new_tensor(values).view(1, -1, 1, 1, 1)
            for values in (vae.config.latents_mean, vae.config.latents_std)
        )
        return latents / (1 / deviation) + mean


class _LivePrompt:
    """Rewrites the embedding that the running pipeline holds, so that a whole chunk sees one prompt."""

    def __init__(self, pipeline: Any, length: int) -> None:
        self._pipeline, self._length = pipeline, length
        self.embedding: Any = None
        self._goal: Any = None
        self._chunks_to_goal = 0

    def advance(self, task: Task) -> None:
        if events := task.events():
            self._goal = self._pipeline.encode_prompt(
                prompt=events[-1].payload,
                do_classifier_free_guidance=False,
                max_sequence_length=self._length,
                device=self.embedding.device,
            )[0].to(self.embedding)
            self._chunks_to_goal = max(1, events[-1].transition_chunks)
        if self._chunks_to_goal:
            torch = import_extra("torch", extra="models")
            self.embedding.copy_(torch.lerp(self.embedding, self._goal, 1 / self._chunks_to_goal))
            self._chunks_to_goal -= 1
