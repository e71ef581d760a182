"""The values that LoRA calls take and give."""

import numbers
import os
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from framewire._core.checks import Positive, checked
from framewire._core.options import field_names
from framewire._core.suggestions import refuse_unknown
from framewire.errors import InvalidRequest

MergeMode = Literal["auto", "merge", "dynamic"]


@dataclass(frozen=True, kw_only=True)
class Lora:
    """`path` is a file, a folder or a hub id. A `nickname` that was set before needs no path.

    `target` is "all" or one network of the model, such as "transformer_2". `alpha` replaces the file's own.
    """

    path: str | None = None
    nickname: str | None = None
    target: str = "all"
    strength: float = 1.0
    alpha: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.path, os.PathLike):
            object.__setattr__(self, "path", os.fspath(self.path))
        if self.path is None and self.nickname is None:
            raise InvalidRequest("A LoRA needs a path, or the nickname of one that was set before.")
        if self.nickname is None:
            object.__setattr__(self, "nickname", self.path)
        for name in ("path", "nickname", "target"):
            value = getattr(self, name)
            is_name = isinstance(value, str) and 0 < len(value) <= 4096 and value.isprintable()
            if not is_name and (name, value) != ("path", None):
                raise InvalidRequest(f"A LoRA's {name} must be a name, not {reprlib.repr(value)}.")
        check_strength(self.strength)
        object.__setattr__(self, "alpha", checked("A LoRA's alpha", self.alpha, Positive | None))


LoraLike = Lora | str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class LoraState:
    """The path of each nickname in memory, the LoRAs that act on each network, and where they are merged."""

    loaded: Mapping[str, str] = field(default_factory=dict)
    active: Mapping[str, tuple[Lora, ...]] = field(default_factory=dict)
    merged: frozenset[str] = frozenset()


def check_strength(strength: Any) -> None:
    # Negative strengths are in common use, to steer away from what a LoRA learnt.
    is_number = isinstance(strength, numbers.Real) and not isinstance(strength, bool)
    if not (is_number and abs(strength) <= 100):
        raise InvalidRequest(f"A LoRA's strength must be from -100 to 100, not {reprlib.repr(strength)}.")


def to_loras(given: Any) -> tuple[Lora, ...]:
    """One LoRA or a list of them, each as a `Lora`, a path or a mapping of its fields."""
    if given is None:
        return ()
    several = isinstance(given, Sequence) and not isinstance(given, str | bytes)
    if several and len(given) > 32:
        raise InvalidRequest(f"At most 32 LoRAs can act together, not {len(given)}.")
    return tuple(map(_to_lora, given if several else [given]))


def _to_lora(given: Any) -> Lora:
    if isinstance(given, Lora):
        return given
    if isinstance(given, Mapping):
        refuse_unknown(list(map(str, given)), field_names(Lora))
        return Lora(**{name: value for name, value in given.items() if value is not None})
    return Lora(path=given)
