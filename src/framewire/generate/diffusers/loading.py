"""Reading a pipeline from a folder or the hub, and putting it on a device.

The host may have pinned an old diffusers, so what depends on its version is here too.
"""

import inspect
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from framewire._core.extras import import_extra
from framewire._core.paths import checked_path
from framewire.enhance.weights import choose_device, first_line
from framewire.errors import GenerationFailed, InvalidRequest, MissingExtra, SourceUnavailable
from framewire.generate.diffusers.generator import PipelineGenerator
from framewire.generate.diffusers.options import ModelOptions

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load_pipeline(name: str, options: ModelOptions) -> PipelineGenerator:
    source = _locate(name)
    torch = import_extra("torch", extra="models")
    diffusers = import_extra("diffusers", extra="models")
    device = choose_device(options.device, extra="models")
    dtype = getattr(torch, options.dtype or ("float32" if device == "cpu" else "bfloat16"))
    offload = options.offload
    if offload and device == "cpu":
        warnings.warn("The model runs on the CPU, so there is nothing to offload.", stacklevel=2)
        offload = None
    if not Path(source).is_dir():
        source = _download(diffusers, name, options)
    index = _read_index(Path(source, "model_index.json"))
    # Wan's autoencoder, which several families share, is meant to stay in float32.
    dtypes = {"default": dtype, "vae": torch.float32} if "AutoencoderKLWan" in str(index) else dtype
    try:
        _check_classes(name, index)
        # Before 0.40, `dtype` is ignored and the weights stay float32. Since then, `torch_dtype` warns.
        keyword = "torch_dtype" if _is_before("0.40.0") else "dtype"
        with _no_loading_bars(diffusers):
            pipeline = diffusers.DiffusionPipeline.from_pretrained(
                source, variant=options.variant, **{keyword: dtypes}
            )
        offload_again = None
        if offload:
            offload_again = partial(getattr(pipeline, f"enable_{offload}_cpu_offload"), device=device)
            offload_again()
        else:
            pipeline.to(device)
    except MissingExtra:
        raise
    except Exception as exc:
        failure = f"Loading {name} failed with {type(exc).__name__}: {first_line(exc)}"
        raise GenerationFailed(f"{failure} {_upgrade_advice(index)}".rstrip()) from exc
    return PipelineGenerator(pipeline, offload_again)


def _locate(name: str) -> str:
    """A mistake is found here at once, and not after the seconds that importing torch takes."""
    path = Path(checked_path("model", name))
    # Path.exists would raise for a name that is too long, as a prompt in the model's place is.
    if name and os.path.exists(path):  # noqa: PTH110
        if not (path / "model_index.json").is_file():
            raise InvalidRequest(
                f"{name} is not a diffusers pipeline, which is a folder with a model_index.json. "
                "For a generator of your own, write module:object or file.py:object."
            )
        return str(path)
    if not _HUB_ID.fullmatch(name):
        raise SourceUnavailable(
            f"There is no model at {name!r}. Give a folder, a hub id (owner/name) or module:object."
        )
    return name


def _download(diffusers: Any, name: str, options: ModelOptions) -> str:
    hub = diffusers.DiffusionPipeline
    try:
        return str(hub.download(name, revision=options.revision, variant=options.variant))
    except Exception as exc:
        index = {}
        # diffusers stops after the index if it does not know the pipeline's class.
        with suppress(OSError, ValueError):
            index = hub.load_config(name, revision=options.revision, local_files_only=True)
        _check_classes(name, index)
        raise SourceUnavailable(
            f"{name} is not a folder, and the model hub gave no diffusers pipeline: {first_line(exc)}"
        ) from exc


def _read_index(path: Path) -> dict[str, Any]:
    """Empty if it is damaged, which diffusers then reports."""
    with suppress(OSError, ValueError):
        if isinstance(index := json.loads(path.read_bytes()), dict):
            return index
    return {}


@contextmanager
def _no_loading_bars(diffusers: Any) -> Iterator[None]:
    """They are drawn for every component, terminal or not. A download's bars are left alone."""
    libraries = diffusers, import_extra("transformers", extra="models")
    drawing = [each.utils.logging for each in libraries if each.utils.logging.is_progress_bar_enabled()]
    for logging in drawing:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        for logging in drawing:
            logging.enable_progress_bar()


def _check_classes(name: str, index: Mapping[str, Any]) -> None:
    """Refuse a model whose model_index.json names a class that this diffusers does not have."""
    if unknown := _unknown_classes(index):
        advice = _upgrade_advice(index) or "A newer one may have it: pip install --upgrade diffusers"
        classes, installed = " and ".join(unknown), _diffusers().__version__
        raise MissingExtra(f"{name} needs {classes}, which diffusers {installed} does not have. {advice}")


def _upgrade_advice(index: Mapping[str, Any]) -> str:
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
