"""Checking a value by its type.

A `Literal` allows its values, and `Annotated[int, Whole(0, 100)]` what its rule allows. A rule is a
function from a name and a value to the value to keep, or raises `InvalidRequest`.
Other types are not checked.
"""

import math
import numbers
import re
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

from framewire.errors import InvalidRequest

T = TypeVar("T")
Rule = Callable[[str, Any], Any]
# The last whole number that a float holds exactly. As a bound it only guards the arithmetic.
LARGEST = 2**53


def plain_number(value: Any) -> Any:
    """A numpy or torch scalar as Python's own, since their arithmetic wraps around."""
    if isinstance(value, Fraction) and -LARGEST < value < LARGEST:
        return float(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _refusal(name: str, wanted: str, value: object) -> InvalidRequest:
    return InvalidRequest(f"{name} must be {wanted}, not {reprlib.repr(value)}.")


@dataclass(frozen=True)
class Whole:
    minimum: int
    maximum: float = math.inf
    # Positions are often computed in floats, and rounded.
    takes_floats: bool = False

    def __call__(self, name: str, value: Any) -> Any:
        if type(value) is int and self.minimum <= value <= self.maximum:
            return value
        value = plain_number(value)
        if self.takes_floats and isinstance(value, float) and value.is_integer():
            value = int(value)
        is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if is_whole and self.minimum <= value <= self.maximum:
            return value
        if self.maximum < LARGEST or (is_whole and value > self.maximum):
            raise _refusal(name, f"a whole number from {self.minimum} to {self.maximum}", value)
        raise _refusal(name, f"a whole number of at least {self.minimum}", value)


@dataclass(frozen=True)
class Finite:
    allow_zero: bool = False

    def __call__(self, name: str, value: Any) -> Any:
        value = plain_number(value)
        is_real = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
        if is_real and 0 <= value < 1e300 and (self.allow_zero or float(value) > 0):
            return value
        raise _refusal(name, f"a finite number {'of at least 0' if self.allow_zero else 'above 0'}", value)


@dataclass(frozen=True)
class OneOf:
    choices: Collection[object]

    def __call__(self, name: str, value: Any) -> Any:
        value = plain_number(value)
        if any(isinstance(value, type(choice)) and value == choice for choice in self.choices):
            return value
        raise _refusal(name, f"one of {', '.join(map(repr, self.choices))}", value)


def _device(name: str, value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch("cpu|auto|cuda(:[0-9]{1,3})?", value):
        return value
    raise _refusal(name, "one of 'cpu', 'cuda', 'auto', or a GPU's name such as 'cuda:1'", value)


Count = Annotated[int, Whole(1)]
CountOrZero = Annotated[int, Whole(0)]
Percent = Annotated[int, Whole(0, 100)]
Positive = Annotated[float, Finite()]
NonNegative = Annotated[float, Finite(allow_zero=True)]
Flag = Annotated[bool, OneOf((False, True))]
Device = Annotated[str, _device]


def checked(name: str, value: T, hint: Any) -> T:
    """`value`, if the type `hint` allows it. For what is not a field of an `Options`."""
    rule = rule_for(hint)
    assert rule is not None, f"{hint} has nothing to check"
    return typing.cast(T, rule(name, value))


def check_class(name: str, value: object, kind: type[Any]) -> None:
    """None passes too."""
    if not (value is None or isinstance(value, kind)):
        raise InvalidRequest(f"{name} must be a {kind.__name__}, not {type(value).__name__}.")


def rule_for(hint: Any) -> Rule | None:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return typing.cast(Rule, arguments[-1])
    if origin is Literal:
        return OneOf(arguments)
    if origin is Sequence and (each := rule_for(arguments[0])):
        return lambda name, value: _numbers(name, value, each)
    if origin in (typing.Union, types.UnionType):
        rules = [rule for kind in arguments if kind is not types.NoneType and (rule := rule_for(kind))]
        is_optional = types.NoneType in arguments
        if len(rules) == len(arguments) - is_optional:
            return lambda name, value: None if value is None and is_optional else _either(name, value, rules)
    return None


def _either(name: str, value: Any, rules: list[Rule]) -> Any:
    """In `float | Literal["auto"]`, words go to the last rule and all else to the first."""
    if len(rules) > 1 and isinstance(value, str | None):
        return rules[-1](f"{name}, if not a number,", value)
    return rules[0](name, value)


def _numbers(name: str, given: Any, each: Rule) -> tuple[Any, ...]:
    """A list, range, array or tensor as a tuple of plain numbers."""
    try:
        values = tuple(given.tolist() if hasattr(given, "tolist") else given)
    except TypeError:
        values = ()
    if not values or isinstance(given, str | bytes) or any(value is None for value in values):
        raise _refusal(name, "a list of at least one number", given)
    label = f"Each of {name}"
    return tuple(each(label, value) for value in values)
