"""From a model's name to a generator."""

import importlib
import importlib.util
import os
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any, cast

from framewire._core.options import field_names
from framewire.enhance.weights import first_line
from framewire.errors import (
    FramewireError,
    GenerationFailed,
    InvalidRequest,
    SourceNotFound,
    SourceUnavailable,
)
from framewire.generate.diffusers.generator import PipelineGenerator
from framewire.generate.diffusers.loading import load_pipeline
from framewire.generate.diffusers.options import ModelOptions
from framewire.generate.protocol import Generator, Traits

_OBJECT_NAME = re.compile(r"(?P<module>.+\.py|[^\W\d]\w*(?:\.\w+)*):(?P<object>[^\W\d][\w.]*)")


def load_generator(model: Any, options: ModelOptions) -> Generator:
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        # On Windows, C:models is a folder.
        found = None if os.path.isdir(name) else _OBJECT_NAME.fullmatch(name)  # noqa: PTH112
        if found is None:
            return load_pipeline(name, options)
        model = _import_object(found["module"], found["object"])
    if given := [name for name in field_names(ModelOptions) if getattr(options, name) is not None]:
        raise InvalidRequest(f"{given[0]} is for a model that is loaded by hub id or folder. Leave it out.")
    if not _is_pipeline(model) and (isinstance(model, type) or not hasattr(model, "generate")):
        model = _build(model)
    if _is_pipeline(model):
        return PipelineGenerator(model)
    has_traits = isinstance(getattr(model, "traits", None), Traits)
    if not (has_traits and callable(getattr(model, "generate", None))):
        raise InvalidRequest(
            f"A {type(model).__name__} is no generator: that has `traits = Traits(...)` and `generate(task)`."
        )
    return cast(Generator, model)


def _is_pipeline(model: object) -> bool:
    return any(kind.__name__ == "DiffusionPipeline" for kind in type(model).__mro__)


def _build(factory: Any) -> Any:
    try:
        return factory() if callable(factory) else factory
    except FramewireError:
        raise
    except Exception as exc:
        name = getattr(factory, "__name__", type(factory).__name__)
        raise GenerationFailed(f"{name}() failed with {type(exc).__name__}: {first_line(exc)}") from exc


def _import_object(module_name: str, object_name: str) -> Any:
    try:
        if module_name.endswith(".py"):
            module = _import_file(Path(module_name))
        else:
            # An installed command does not look in the current folder, as `python -m` does.
            _search(Path.cwd())
            module = importlib.import_module(module_name)
    except FramewireError:
        raise
    except Exception as exc:
        if isinstance(exc, ModuleNotFoundError) and f"{module_name}.".startswith(f"{exc.name}."):
            raise SourceUnavailable(f"There is no module {module_name}, here or installed.") from exc
        raise GenerationFailed(
            f"Importing {module_name} failed with {type(exc).__name__}: {first_line(exc)}"
        ) from exc
    try:
        return reduce(getattr, object_name.split("."), module)
    except AttributeError as exc:
        raise InvalidRequest(f"{module_name} has no object named {object_name}.") from exc


def _import_file(path: Path) -> Any:
    path = path.expanduser().absolute()
    spec = importlib.util.spec_from_file_location(f"framewire_generator_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise SourceNotFound(f"There is no file {path}.")
    _search(path.parent)
    # Dataclasses and pickle look a module up by its name.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
