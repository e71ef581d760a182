"""The pieces that option values are made of.

A group of options is a frozen, keyword-only dataclass whose fields come from `option` and which checks
itself in `__post_init__`. Keywords, JSON and command-line flags are all derived from that one definition.
"""

import dataclasses
import difflib
import math
import numbers
import re
import reprlib
from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import Any, TypeVar

from framewire.errors import InvalidRequest

T = TypeVar("T")


def option(default: T, help: str) -> T:
    """A dataclass field with the sentence that describes it to users."""
    return dataclasses.field(default=default, metadata={"help": help})


def field_names(*groups: type[Any]) -> list[str]:
    return [field.name for group in groups for field in dataclasses.fields(group)]


def pick(group: type[T], keywords: Mapping[str, Any]) -> T:
    """Build `group` from those of `keywords` that belong to it."""
    return group(**{name: keywords[name] for name in field_names(group) if name in keywords})


def refuse_unknown(keywords: Collection[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
            raise InvalidRequest(f"Unknown option {reprlib.repr(name)}. {advice}")


def use_plain_numbers(options: Any) -> None:
    """Replace numpy and torch scalars in a frozen dataclass, since their arithmetic wraps around."""
    for field in dataclasses.fields(options):
        object.__setattr__(options, field.name, plain_number(getattr(options, field.name)))


def plain_number(value: Any) -> Any:
    if isinstance(value, Fraction) and -(2**53) < value < 2**53:
        return float(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value


def check_int(name: str, value: object, *, minimum: int = 1, maximum: float = math.inf) -> None:
    """Refuse anything but None or a whole number within the bounds."""
    if value is None:
        return
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not minimum <= int(value) <= maximum
    ):
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InvalidRequest(f"{name} must be a whole number {bounds}, not {reprlib.repr(value)}.")


def check_number(name: str, value: object, *, allow_zero: bool = False) -> None:
    """Refuse anything but None or a finite number above zero."""
    if value is None:
        return
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and value < 1e300 and not value < 0:
        number = float(value)
        if number > 0 or (allow_zero and number == 0):
            return
    bound = "of at least 0" if allow_zero else "above 0"
    raise InvalidRequest(f"{name} must be a finite number {bound}, not {reprlib.repr(value)}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        allowed = ", ".join(map(repr, choices))
        raise InvalidRequest(f"{name} must be one of {allowed}, not {reprlib.repr(value)}.")


def check_device(device: object) -> None:
    if not (isinstance(device, str) and re.fullmatch("cpu|auto|cuda(:[0-9]{1,3})?", device)):
        raise InvalidRequest(
            f"device must be one of 'cpu', 'cuda', 'auto', or a GPU's name such as 'cuda:1', "
            f"not {reprlib.repr(device)}."
        )


def gpu_number(device: str) -> int:
    return int(device.partition(":")[2] or 0)
