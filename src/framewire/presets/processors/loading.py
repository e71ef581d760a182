"""From what `preset=` was given to rules that a read can follow."""

import hashlib
import json
import os
import re
import reprlib
import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest, ModelError
from framewire.presets.processors.hearing import hearing_of
from framewire.presets.processors.learning import learn, video_processor_of
from framewire.presets.processors.preset import ProcessorPreset
from framewire.sampling.options import PRESET_NAMES

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_MOST_KEPT = 64
# transformers' bookkeeping, which differs between a processor that was made and the same one loaded.
_NOT_SETTINGS = (
    *("chat_template", "processor_class", "_processor_class", "_valid_kwargs_names"),
    *("image_processor_type", "video_processor_type"),
)
_kept: dict[object, ProcessorPreset] = {}
# Threads that read together should not each load a model or run the trials, nor share a tokenizer in them.
_making = threading.RLock()


def needs_loading(preset: object) -> bool:
    if isinstance(preset, ProcessorPreset):
        return preset.own_frames is not None
    return not (preset is None or (isinstance(preset, str) and preset in PRESET_NAMES))


def load_preset(preset: Any, *, is_trusted: bool = True) -> Any:
    """A processor, folder or hub id as its rules. Anything else is left for `Sampling` to check.

    Text may have come from a request, so it names a model only if it `is_trusted`. A path object cannot have.
    """
    if not needs_loading(preset):
        return preset
    if isinstance(preset, ProcessorPreset):
        # It is an earlier clip's, and this much of it was about that clip alone.
        return replace(preset, own_frames=None)
    if isinstance(preset, os.PathLike):
        return _from_folder(os.fsdecode(preset))
    if not isinstance(preset, str):
        return _from_processor(preset) if hasattr(preset, "save_pretrained") else preset
    if not is_trusted:
        if "/" in preset:
            raise InvalidRequest(
                f"preset is {reprlib.repr(preset)}, but with untrusted access text names no model to load. "
                f"Give the processor itself, a pathlib.Path, or one of {', '.join(PRESET_NAMES)}."
            )
        return preset
    if os.path.isdir(os.path.expanduser(preset)):  # noqa: PTH111, PTH112 (these never raise)
        return _from_folder(preset)
    if _HUB_ID.fullmatch(preset):
        return _once(preset, lambda: _from_pretrained(preset, preset))
    return _from_folder(preset) if "/" in preset else preset


def load_offered(models: Collection[str]) -> dict[str, ProcessorPreset]:
    """An operator's models, by the names that requests use: hub ids, and folders' last parts."""
    offered: dict[str, ProcessorPreset] = {}
    for model in models:
        preset = load_preset(model)
        if not isinstance(preset, ProcessorPreset):
            raise InvalidRequest(f"presets takes hub ids and folders, not {model!r}.")
        if preset.name in PRESET_NAMES or offered.setdefault(preset.name, preset).key != preset.key:
            raise InvalidRequest(f"Two presets would be called {preset.name!r}. Rename the folder {model}.")
    return offered


def why_not_offered(name: str, offered: Collection[str], setting: str) -> str:
    """For a request whose preset is neither a named one nor one that the operator's `setting` lists."""
    return (
        f"preset must be one of {', '.join(map(repr, (*PRESET_NAMES, *offered)))}, not "
        f"{reprlib.repr(name)}. The server's operator adds others with {setting}."
    )


def _from_folder(name: str) -> ProcessorPreset:
    folder = os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InvalidRequest(f"preset names {reprlib.repr(name)}, which is neither a folder nor a hub id.")
    # A training run may save over its folder.
    stats = {file.name: file.stat() for file in Path(folder).glob("*.json") if file.is_file()}
    version = tuple((file, stat.st_mtime_ns, stat.st_size) for file, stat in sorted(stats.items()))
    return _once((folder, version), lambda: _from_pretrained(folder, Path(folder).name))


def _from_pretrained(model: str, name: str) -> ProcessorPreset:
    transformers = import_extra("transformers", extra="models")
    try:
        # Left unset, trust_remote_code would ask on the terminal.
        processor = transformers.AutoProcessor.from_pretrained(model, trust_remote_code=False)
        if video_processor_of(processor) is None:
            processor = transformers.AutoVideoProcessor.from_pretrained(model, trust_remote_code=False)
    except Exception as exc:
        reason = str(exc).strip().partition("\n")[0].rstrip(".")
        where = model if Path(model).is_absolute() else f"the hub's {model}, and no folder has that name"
        advice = "A model's own code is never run. " if "trust_remote_code" in str(exc) else ""
        raise ModelError(
            f"Cannot load a video processor from {where}: {reason}. "
            f"{advice}Check the name, or load the processor yourself and give it as the preset."
        ) from exc
    return replace(_from_processor(processor), name=name)


def _from_processor(processor: Any) -> ProcessorPreset:
    if isinstance(processor, type):
        raise InvalidRequest(
            f"preset is the class {processor.__name__}. Give a processor of it, as from_pretrained loads one."
        )
    name, videos = type(processor).__name__, video_processor_of(processor)
    if videos is None:
        raise InvalidRequest(
            f"preset is a {name}, which has no video processor. Give a processor that takes videos, as "
            "AutoProcessor or AutoVideoProcessor loads it."
        )
    # By its settings and not its identity, since they may be changed between calls.
    key = _settings_key(processor, videos)
    known_as = type(processor), type(videos), key, hearing_of(processor)
    return _once(known_as, lambda: learn(processor, name, key))


def _settings_key(processor: Any, videos: Any) -> str:
    # The image processor decides whether uneven frames can go as images.
    parts = [videos, getattr(processor, "image_processor", None)]
    own = {} if processor is videos else vars(processor)
    plain = {name: it for name, it in own.items() if isinstance(it, str | int | float | list | tuple | dict)}
    settings = [
        (type(part).__name__, {name: it for name, it in values.items() if name not in _NOT_SETTINGS})
        for part, values in [(processor, plain), *((part, vars(part)) for part in parts if part is not None)]
    ]
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _once(key: object, make: Callable[[], ProcessorPreset]) -> ProcessorPreset:
    # A read with known rules does not wait for another model's download.
    if preset := _kept.get(key):
        return preset
    with _making:
        preset = _kept[key] = _kept.get(key) or make()
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
        return preset


def _after_fork() -> None:
    global _making
    _making = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
