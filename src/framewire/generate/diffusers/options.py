"""The options that say how a pipeline is loaded."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from framewire._core.options import Options, option, shows_fields
from framewire.errors import InvalidRequest

Dtype = Literal["float32", "float16", "bfloat16"]
Offload = Literal["model", "sequential"]


@shows_fields
@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """How a diffusers pipeline is loaded."""

    device: str | None = option(None, "Torch device for the model. By default a GPU, if any.")
    dtype: Dtype | None = option(
        None, "Type of the weights. By default bfloat16 on a GPU and float32 on the CPU."
    )
    offload: Offload | None = option(
        None, "Keep idle networks, or all idle layers, off the GPU: slower, in less memory."
    )
    revision: str | None = option(None, "Branch, tag or commit of a hub model.")
    variant: str | None = option(None, "Variant of the weight files, such as fp16.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("device", "revision", "variant"):
            if not isinstance(getattr(self, name), str | None):
                raise InvalidRequest(f"{name} must be a name, not {getattr(self, name)!r}.")


class ModelKeywords(TypedDict, total=False):
    device: str | None
    dtype: Dtype | None
    offload: Offload | None
    revision: str | None
    variant: str | None
