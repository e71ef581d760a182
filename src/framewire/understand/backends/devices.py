"""What the models that run in this process share."""

import os
from typing import Any

from framewire._core.cpus import usable_cpus
from framewire.errors import InvalidRequest


def hub_token() -> str | None:
    return os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN") or None


def limit_threads(torch: Any) -> None:
    """torch sizes its pool by the host's cores, which in a container may be many times the quota."""
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))


def find_device(torch: Any, name: str | None) -> Any:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as exc:
        raise InvalidRequest(f"The device {name!r} cannot be used: {first_line(exc)}") from exc


def best_dtype(torch: Any, device: Any) -> Any:
    if device.type == "cpu":
        # Native bfloat16 is twice as fast as float32. Emulated, it is several times slower.
        is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
        return torch.bfloat16 if is_native() else torch.float32
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.float16
    return torch.bfloat16


def first_line(exc: BaseException) -> str:
    return (str(exc).strip() or type(exc).__name__).splitlines()[0][:300].rstrip(".") + "."
