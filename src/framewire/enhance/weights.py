"""Finding weights, and reading them without running any code that they hold."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest, SourceNotFound, SourceUnavailable
from framewire.media import Pixels

_SUFFIXES = (".safetensors", ".pth", ".pt", ".pkl", ".ckpt", ".bin")
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>\w.*))?")


def find_weights(name: str, *, extra: str) -> Path:
    """The file that `name` means: a file, a folder with one, `owner/repo`, or `owner/repo/file`."""
    try:
        path = Path(name).expanduser()
        if path.is_file():
            path.open("rb").close()
            return path
        if path.is_dir():
            return path / _only_weights(name, [entry.name for entry in path.iterdir()])
    except (OSError, RuntimeError) as exc:
        reason = getattr(exc, "strerror", None) or exc
        raise SourceUnavailable(f"The weights at {name[:200]} cannot be read: {reason}") from exc
    hub_name = _HUB_NAME.fullmatch(name)
    # A mistyped local path should not be sent to the hub.
    if not hub_name or hub_name["repo"].endswith(_SUFFIXES) or (hub_name["file"] and path.parent.is_dir()):
        raise SourceNotFound(f"There are no weights at {name}. Give a file, a folder or a hub id.")
    hub = import_extra("huggingface_hub", extra=extra)
    try:
        file = hub_name["file"] or _only_weights(name, _hub_files(hub, hub_name["repo"]))
        return Path(hub.hf_hub_download(hub_name["repo"], file))
    except InvalidRequest:
        raise
    except Exception as exc:
        raise SourceUnavailable(
            f"{name} is not a file or folder, and the model hub did not give it: {first_line(exc)}"
        ) from exc


def _hub_files(hub: Any, repo: str) -> list[str]:
    try:
        return [sibling.rfilename for sibling in hub.model_info(repo).siblings]
    except Exception as unreachable:
        # What was downloaded once should keep working offline.
        try:
            folder = Path(hub.snapshot_download(repo, local_files_only=True))
        except OSError:
            raise unreachable from None
        return [file.relative_to(folder).as_posix() for file in folder.rglob("*")]


def _only_weights(name: str, files: list[str]) -> str:
    found = sorted(file for file in files if file.endswith(_SUFFIXES))
    found = [file for file in found if file.endswith(".safetensors")] or found
    if len(found) == 1:
        return found[0]
    if not found:
        raise InvalidRequest(f"{name} holds no weights ({', '.join(_SUFFIXES)}).")
    raise InvalidRequest(f"{name} holds {', '.join(found[:8])}. Name one, as in {name}/{found[0]}.")


def read_weights(path: Path, *, extra: str) -> dict[str, Any]:
    """The tensors in a safetensors or torch file. Pickled code and TorchScript are refused."""
    torch = import_extra("torch", extra=extra)
    safetensors = import_extra("safetensors.torch", extra=extra)
    with path.open("rb") as file:
        # A safetensors file is a length of 8 bytes and then a JSON object.
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        state = safetensors.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except Exception as exc:
        raise InvalidRequest(
            f"{path.name} is not a file of plain tensors: it is damaged, or holds code, which is never run. "
            "Use safetensors, or a state dict saved by torch."
        ) from exc
    if not isinstance(state, Mapping):
        raise InvalidRequest(f"{path.name} holds a {type(state).__name__}, not a state dict.")
    return dict(state)


def load_network(build: Callable[[dict[str, Any], str], Any], name: str, device: str | None) -> Any:
    """`build(tensors, name)` on `device`. The last few are kept, since a server asks for each video."""
    path = find_weights(name, extra="enhance").absolute()
    return _cached_network(build, path, path.stat().st_mtime_ns, choose_device(device, extra="enhance"))


@lru_cache(maxsize=4)
def _cached_network(build: Callable[[dict[str, Any], str], Any], path: Path, _mtime: int, device: str) -> Any:
    return build(read_weights(path, extra="enhance"), path.name).to(device).eval()


def choose_device(wanted: str | None, *, extra: str) -> str:
    """`wanted` if torch can use it; by default a GPU where there is one."""
    torch = import_extra("torch", extra=extra)
    if wanted is None:
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.empty(0, device=wanted)
    except (RuntimeError, AssertionError, ImportError) as exc:
        raise InvalidRequest(f"Torch cannot use the device {wanted!r}: {first_line(exc)}") from exc
    return wanted


def to_tensor(frame: Pixels, device: Any) -> Any:
    """An (H, W, 3) frame as networks take it: (1, 3, H, W) in 0..1."""
    torch = import_extra("torch", extra="enhance")
    return torch.from_numpy(np.array(frame, order="C")).to(device).permute(2, 0, 1)[None].float() / 255


def to_frame(tensor: Any) -> Pixels:
    return np.ascontiguousarray(
        tensor[0].mul(255).round().clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()
    )


def first_line(exc: BaseException) -> str:
    return next(iter(str(exc).strip().splitlines()), type(exc).__name__)[:300]
