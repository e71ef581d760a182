"""A diffusers pipeline as a `Generator`."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest
from framewire.generate.diffusers import families
from framewire.generate.diffusers.adapters import Adapters
from framewire.generate.diffusers.call import PipelineCall, check_request
from framewire.generate.diffusers.helios import HeliosCall
from framewire.generate.diffusers.hooks import configured, seeded
from framewire.generate.protocol import Task, Traits
from framewire.generate.request import Request


class PipelineGenerator:
    """`offload_again` puts offloading back, which is taken off while a LoRA is loaded."""

    def __init__(self, pipeline: Any, offload_again: Callable[[], None] | None = None) -> None:
        self._torch = import_extra("torch", extra="models")
        self.pipeline = pipeline
        for component in pipeline.components.values():
            # A pipeline that was built and not loaded still has its dropout on.
            if isinstance(component, self._torch.nn.Module):
                component.eval()
        kind = HeliosCall if families.is_family(pipeline, "Helios") else PipelineCall
        self._own = kind(pipeline)
        self._siblings = {
            reference: kind(_sibling(pipeline, name))
            for reference, name in families.sibling_names(pipeline).items()
        }
        own = self._own.traits
        self.traits = dataclasses.replace(own, accepts={*own.accepts, *self._siblings})
        self.adapters = Adapters(pipeline, offload_again) if Adapters.can_manage(pipeline) else None

    def adapt(self, request: Request) -> Traits:
        call = self._call_for(request)
        check_request(call.pipeline, request)
        traits = call.adapt(request)
        if call is self._own:
            return dataclasses.replace(traits, accepts=self.traits.accepts)
        # A pipeline that redraws a video has no length of its own.
        return dataclasses.replace(traits, num_frames=traits.num_frames or self.traits.num_frames)

    def generate(self, task: Task) -> None:
        call = self._call_for(task.request)
        pipeline, device = call.pipeline, call.pipeline._execution_device
        if not call.traits.still and task.request.fps is None and families.own_fps(pipeline) is None:
            task.note(f"The model's own frame rate is not known, so {task.fps:g} was assumed. Give fps.")
        task.stage("prepare")
        try:
            with configured(pipeline, task.request), seeded(task.seed, device), self._torch.no_grad():
                call.run(task)
        finally:
            # A call that ends early leaves networks on the GPU, and its steps in their caches.
            self.pipeline.maybe_free_model_hooks()

    def _call_for(self, request: Request) -> PipelineCall:
        given = [name for name in self._siblings if getattr(request, name) is not None]
        if len(given) > 1:
            raise InvalidRequest("This model takes an image or a video, not both.")
        return self._siblings[given[0]] if given else self._own


def _sibling(pipeline: Any, name: str) -> Any:
    """Another pipeline on the same networks. `from_pipe` would turn them all to float32."""
    kind = getattr(import_extra("diffusers", extra="models"), name)
    parts = {**pipeline.config, **pipeline.components}
    return kind(**{key: parts[key] for key in inspect.signature(kind.__init__).parameters if key in parts})
