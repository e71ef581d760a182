"""The LoRAs of a pipeline.

The wanted state is one immutable `_LoraConfig`, and a change applies a new one to the networks. If that
fails, the old one is applied again.
"""

import dataclasses
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from framewire._core.extras import import_extra
from framewire.enhance.weights import find_weights, first_line, read_weights
from framewire.errors import InvalidRequest
from framewire.generate.diffusers.families import has_two_transformers
from framewire.generate.diffusers.networks import Network, ScaledAdapter
from framewire.generate.lora import Lora, LoraState, MergeMode

# Beyond this many nicknames, the oldest that nothing uses are forgotten.
_MOST_NICKNAMES = 16


class _LoraFile(NamedTuple):
    """It includes the time of modification, because a training run writes new weights to the same path."""

    path: Path
    modified: int
    name: str


Found = tuple[tuple[Lora, _LoraFile | None], ...]
_Stack = tuple[tuple[Lora, _LoraFile], ...]


@dataclass(frozen=True)
class _LoraConfig:
    files: Mapping[str, _LoraFile] = field(default_factory=dict)
    stacks: Mapping[str, _Stack] = field(default_factory=dict)
    # "merged", "dynamic" or "off", for each network that has a stack.
    modes: Mapping[str, str] = field(default_factory=dict)


class Adapters:
    """`check`, `find` and `state` are for any thread, and the rest for the model's."""

    def __init__(self, pipeline: Any, offload_again: Callable[[], None] | None) -> None:
        self._pipeline, self._offload_again = pipeline, offload_again
        self._networks = {name: Network(module) for name, module in _loadable(pipeline).items()}
        self._config = _LoraConfig()
        self._loaded: dict[tuple[Path, int, bool], str] = {}

    @staticmethod
    def can_manage(pipeline: Any) -> bool:
        """Adapters that a pipeline's owner loaded are theirs to manage, and would be switched off here."""
        modules = _loadable(pipeline).values()
        return bool(modules) and not any(getattr(module, "peft_config", None) for module in modules)

    @property
    def state(self) -> LoraState:
        config = self._config
        acting = {target: stack for target, stack in config.stacks.items() if config.modes[target] != "off"}
        return LoraState(
            loaded={nickname: file.name for nickname, file in config.files.items()},
            active={target: tuple(lora for lora, _ in stack) for target, stack in acting.items()},
            merged=frozenset(target for target, mode in config.modes.items() if mode == "merged"),
        )

    def check(self, loras: tuple[Lora, ...]) -> None:
        for lora in loras:
            self._targets(lora.target)
            if lora.path is None:
                _known(lora, self._config.files)

    def find(self, loras: tuple[Lora, ...]) -> Found:
        """Locate the files, downloading any from the hub."""
        found = []
        for lora in loras:
            self._targets(lora.target)
            file = None
            if lora.path is not None:
                path = find_weights(lora.path, extra="models").absolute()
                file = _LoraFile(path, path.stat().st_mtime_ns, lora.path)
            found.append((lora, file))
        return tuple(found)

    def set(self, found: Found, mode: MergeMode) -> LoraState:
        if not found:
            return self._commit(_LoraConfig())
        files, stacks = self._stacked(found)
        modes = {target: self._mode(target, mode) for target in stacks}
        stacks = {**self._config.stacks, **stacks}
        used = {lora.nickname for stack in stacks.values() for lora, _ in stack}
        for nickname in [name for name in files if name not in used][: max(0, len(files) - _MOST_NICKNAMES)]:
            del files[nickname]
        return self._commit(_LoraConfig(files, stacks, {**self._config.modes, **modes}))

    def merge(self, target: str, strength: float | None) -> LoraState:
        stacks, modes = dict(self._config.stacks), dict(self._config.modes)
        targets = [name for name in self._targets(target) if name in stacks]
        if not targets:
            raise InvalidRequest(
                f"No LoRA is set on {target!r}, so there is nothing to merge. Set one first."
            )
        for name in targets:
            modes[name] = self._mode(name, "merge")
            if strength is not None:
                stacks[name] = tuple(
                    (dataclasses.replace(lora, strength=strength), f) for lora, f in stacks[name]
                )
        return self._commit(_LoraConfig(self._config.files, stacks, modes))

    def unmerge(self, target: str) -> LoraState:
        targets = self._targets(target)
        modes = {name: "off" if name in targets else mode for name, mode in self._config.modes.items()}
        return self._commit(dataclasses.replace(self._config, modes=modes))

    @contextmanager
    def for_request(self, found: Found) -> Iterator[None]:
        """Add LoRAs until the block ends. Even with none, scales that a call changed are put back."""
        try:
            if found:
                self._apply(self._config, self._stacked(found)[1])
            yield
        finally:
            if self._loaded:
                self._apply(self._config, {})

    def _targets(self, target: str) -> list[str]:
        if target == "all":
            return list(self._networks)
        if not isinstance(target, str) or target not in self._networks:
            known = ", ".join(["all", *self._networks])
            raise InvalidRequest(f"This model has no LoRA target {target!r}. Its targets are: {known}.")
        return [target]

    def _mode(self, target: str, mode: MergeMode) -> str:
        if mode != "dynamic" and self._networks[target].can_merge():
            return "merged"
        if mode == "merge":
            raise InvalidRequest(
                f'The {target} is quantised or offloaded by layer, so no LoRA can be merged. Use "dynamic".'
            )
        return "dynamic"

    def _stacked(self, found: Found) -> tuple[dict[str, _LoraFile], dict[str, _Stack]]:
        """The nicknames once these are among them, and what they put on each network."""
        files = dict(self._config.files)
        stacks: dict[str, _Stack] = {}
        for lora, given in found:
            file = given or _known(lora, files)
            files.pop(str(lora.nickname), None)
            files[str(lora.nickname)] = file
            for target in self._targets(lora.target):
                if any(other.nickname == lora.nickname for other, _ in stacks.get(target, ())):
                    raise InvalidRequest(f"The LoRA {lora.nickname!r} is given twice for the {target}.")
                stacks[target] = (*stacks.get(target, ()), (dataclasses.replace(lora, path=file.name), file))
        return files, stacks

    def _commit(self, config: _LoraConfig) -> LoraState:
        try:
            self._apply(config, {})
        except BaseException:
            self._apply(self._config, {})
            raise
        self._config = config
        return self.state

    def _apply(self, config: _LoraConfig, temporary: Mapping[str, _Stack]) -> None:
        """Make the networks agree with `config`, with the `temporary` LoRAs on top."""
        # All is loaded first, so that a bad file is found before any weight has changed.
        permanent = {target: self._scaled(target, stack) for target, stack in config.stacks.items()}
        added = {target: self._scaled(target, stack) for target, stack in temporary.items()}
        for target, network in self._networks.items():
            mode, extra = config.modes.get(target, "off"), added.get(target, {})
            own = {} if mode == "off" else permanent[target]
            # A request that names a LoRA which is set gives it another strength.
            kept = tuple(each for nickname, each in own.items() if nickname not in extra)
            merged, dynamic = (kept, ()) if mode == "merged" else ((), kept)
            network.apply(merged=merged, dynamic=(*dynamic, *extra.values()))
        stacks = *config.stacks.values(), *temporary.values()
        wanted = {*config.files.values(), *(file for stack in stacks for _, file in stack)}
        for key in [key for key in self._loaded if key[:2] not in {file[:2] for file in wanted}]:
            with self._not_offloaded():
                self._unload(key)

    def _scaled(self, target: str, stack: _Stack) -> dict[str | None, ScaledAdapter]:
        scaled = {}
        for lora, file in stack:
            adapter = self._load(
                file, second=target == "transformer_2" and has_two_transformers(self._pipeline)
            )
            if lora.target == target and not self._networks[target].layers(adapter):
                raise InvalidRequest(f"{file.name} has no weights for the {target}.")
            scaled[lora.nickname] = ScaledAdapter(adapter, lora.strength, lora.alpha)
        return scaled

    def _load(self, file: _LoraFile, *, second: bool) -> str:
        """One load reaches every network, except that the second of two transformers needs its own."""
        key = file.path, file.modified, second
        if key in self._loaded:
            return self._loaded[key]
        import_extra("peft", extra="models")
        tensors = read_weights(file.path, extra="models")
        if not all(
            hasattr(tensor, "isfinite") and tensor.float().isfinite().all() for tensor in tensors.values()
        ):
            raise InvalidRequest(
                f"{file.name} is no usable LoRA: it holds values that are not finite numbers."
            )
        # Only from a file does diffusers read the rank and alpha that were saved beside the tensors.
        is_safetensors = file.path.suffix == ".safetensors"
        source = {"weight_name": file.path.name} if is_safetensors else {}
        source |= {"load_into_transformer_2": True} if second else {}  # type: ignore[dict-item]
        # Nicknames may hold dots, which torch refuses in a module's name.
        adapter = self._loaded[key] = f"a{uuid.uuid4().hex}"
        # peft warns of a second adapter, and of its own tidying after a failure.
        warnings.filterwarnings(
            "ignore", "Already found a `peft_config`|Adapter .* was active", module="peft"
        )
        with self._not_offloaded():
            try:
                weights = str(file.path.parent) if is_safetensors else tensors
                self._pipeline.load_lora_weights(weights, adapter_name=adapter, **source)
                self._check_complete(adapter)
            except Exception as exc:
                self._unload(key)
                raise InvalidRequest(f"{file.name} does not fit this model: {first_line(exc)}") from exc
        return adapter

    def _check_complete(self, adapter: str) -> None:
        """diffusers only logs these."""
        layers = [layer for network in self._networks.values() for layer in network.layers(adapter)]
        if not layers:
            raise ValueError("it has weights for none of its layers.")
        if any(
            adapter in name and each.is_meta for layer in layers for name, each in layer.named_parameters()
        ):
            raise ValueError("some of its tensors are missing.")

    def _unload(self, key: tuple[Path, int, bool]) -> None:
        adapter = self._loaded.pop(key)
        for network in self._networks.values():
            network.delete(adapter)
        if not self._loaded:
            self._pipeline.unload_lora_weights()

    @contextmanager
    def _not_offloaded(self) -> Iterator[None]:
        """Left to itself, diffusers offloads again only after a success, and always for the first GPU."""
        if self._offload_again is None:
            yield
            return
        self._pipeline.remove_all_hooks()
        try:
            yield
        finally:
            self._offload_again()


def _loadable(pipeline: Any) -> dict[str, Any]:
    modules = {
        name: getattr(pipeline, name, None) for name in getattr(pipeline, "_lora_loadable_modules", ())
    }
    return {name: module for name, module in modules.items() if module is not None}


def _known(lora: Lora, files: Mapping[str, _LoraFile]) -> _LoraFile:
    if lora.nickname not in files:
        raise InvalidRequest(f"No LoRA has the nickname {lora.nickname!r}. Give its path.")
    return files[str(lora.nickname)]
