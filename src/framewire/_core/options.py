"""One definition for each option.

A group of options is a frozen, keyword-only dataclass on `Options`. A field's type checks it (see `checks`),
and `option` gives its default and its help. Signatures, JSON and flags are all made from those fields. Type
checkers cannot follow that, so a `TypedDict` beside each group repeats its names and types for them, and
tests/test_keywords.py holds the two together.
"""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from framewire._core.checks import Rule, rule_for

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])
Groups = tuple[type[Any], ...]
_Keywords = dict[str, tuple[inspect.Parameter, str]]


class Options:
    """Checks each field by its type. A subclass extends `__post_init__` with what concerns several fields."""

    def __post_init__(self) -> None:
        for name, default, rule in _rules(typing.cast(Any, type(self))):
            if (value := getattr(self, name)) is not default:
                object.__setattr__(self, name, rule(name, value))


@functools.cache
def _rules(group: Any) -> list[tuple[str, Any, Rule]]:
    fields = dataclasses.fields(group)
    return [(field.name, field.default, rule) for field in fields if (rule := rule_for(field.type))]


def option(default: T, help: str) -> T:
    """A dataclass field with the sentence that describes it to users."""
    return dataclasses.field(default=default, metadata={"help": help})


def field_names(*groups: type[Any]) -> tuple[str, ...]:
    return _names(typing.cast(Any, groups))


@functools.cache
def _names(groups: Any) -> tuple[str, ...]:
    return tuple(field.name for group in groups for field in dataclasses.fields(group))


def pick(group: type[T], keywords: Mapping[str, Any]) -> T:
    """Build `group` from those of `keywords` that belong to it."""
    names = _name_set(typing.cast(Any, group))
    if names.isdisjoint(keywords):
        return typing.cast(T, _with_defaults(typing.cast(Any, group)))
    return group(**{name: value for name, value in keywords.items() if name in names})


@functools.cache
def _name_set(group: Any) -> frozenset[str]:
    return frozenset(field_names(group))


@functools.cache
def _with_defaults(group: Any) -> Any:
    """Groups are frozen, so every call that gives none of a group's options can share one."""
    return group()


def takes(*groups: type[Any], omit: Collection[str] = ()) -> Callable[[Function], Function]:
    """Show the fields of `groups` in place of a function's `**options`, in its signature and its docstring.

    The function is not wrapped, and refuses unknown keywords itself. Of two like-named fields, one shows.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        added: _Keywords = {}
        for group in groups:
            for name, keyword in _keywords(typing.cast(Any, group)).items():
                if name not in omit and name not in signature.parameters:
                    added.setdefault(name, keyword)
        _show(function, signature.replace(parameters=[*own, *(each for each, _ in added.values())]), added)
        return function

    return decorate


def shows_fields(group: type[T]) -> type[T]:
    """Give a public group a constructor that shows plain types and each field's help, as `takes` does."""
    keywords, signature = _keywords(typing.cast(Any, group)), inspect.signature(group.__init__)
    parameters = [signature.parameters["self"], *(each for each, _ in keywords.values())]
    _show(group.__init__, signature.replace(parameters=parameters), keywords)
    return group


def _show(function: Any, signature: inspect.Signature, keywords: _Keywords) -> None:
    function.__signature__ = signature
    if helps := "".join(f"\n    {name}: {text}" for name, (_, text) in keywords.items() if text):
        function.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\nKeyword Args:{helps}".lstrip()


@functools.cache
def _keywords(group: Any) -> _Keywords:
    hints, parameters = typing.get_type_hints(group), inspect.signature(group).parameters
    helps = {field.name: field.metadata.get("help", "") for field in dataclasses.fields(group)}
    return {name: (parameters[name].replace(annotation=hints[name]), text) for name, text in helps.items()}


def gpu_number(device: str) -> int:
    return int(device.partition(":")[2] or 0)
