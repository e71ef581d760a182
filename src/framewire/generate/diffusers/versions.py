"""What depends on the version of diffusers, which the server around us may have pinned."""

import inspect
from collections.abc import Mapping
from typing import Any

from framewire._core.extras import import_extra
from framewire.errors import MissingExtra


def dtype_keyword() -> str:
    """Before 0.40, `dtype` is ignored and the weights stay float32. Since then, `torch_dtype` warns."""
    return "torch_dtype" if _is_before("0.40.0") else "dtype"


def check_classes(name: str, index: Mapping[str, Any]) -> None:
    """Refuse a model whose model_index.json names a class that this diffusers does not have."""
    if unknown := _unknown_classes(index):
        advice = upgrade_advice(index) or "A newer one may have it: pip install --upgrade diffusers"
        classes, installed = " and ".join(unknown), _diffusers().__version__
        raise MissingExtra(f"{name} needs {classes}, which diffusers {installed} does not have. {advice}")


def upgrade_advice(index: Mapping[str, Any]) -> str:
    """Empty unless the model was saved by a newer diffusers than this one."""
    saved = index.get("_diffusers_version")
    try:
        # A model is often saved by the development version of the release that brings its classes.
        needed = _version(str(saved)).base_version
    except ValueError:
        return ""
    if not _is_before(needed):
        return ""
    return (
        f"The model was saved by diffusers {saved}, and this is {_diffusers().__version__}: "
        f'pip install "diffusers>={needed}"'
    )


def _unknown_classes(index: Mapping[str, Any]) -> list[str]:
    diffusers, own = _diffusers(), index.get("_class_name")
    # Anything but a name points to the model's own code.
    if not isinstance(own, str):
        return []
    pipeline = getattr(diffusers, own.removeprefix("Flax"), None)
    if pipeline is None:
        return [own]
    unknown = set()
    for component in inspect.signature(pipeline.__init__).parameters:
        match index.get(component):
            case [str(library), str(kind)]:
                home = diffusers if library == "diffusers" else getattr(diffusers.pipelines, library, None)
                if home is not None and not hasattr(home, kind):
                    unknown.add(kind)
    return sorted(unknown)


def _is_before(version: str) -> bool:
    return bool(_version(_diffusers().__version__) < _version(version))


def _version(text: str) -> Any:
    return import_extra("packaging.version", extra="models").Version(text)


def _diffusers() -> Any:
    return import_extra("diffusers", extra="models")
