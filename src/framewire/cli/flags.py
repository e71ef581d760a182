"""Command-line flags made from the library's option values, so that each option is defined once."""

import dataclasses
import inspect
import json
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

import typer

from framewire.sampling.labels import parse_time
from framewire.sampling.options import PRESET_NAMES

Command = TypeVar("Command", bound=Callable[..., None])
# These also take a time as a contact sheet shows it.
_TIMES = ("start", "end", "timestamps")
_METAVARS = {"crop": "X,Y,W,H", "preset": "NAME"}


def with_flags(*groups: type[Any], omit: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**flags` one flag for each field of `groups` that it does not declare.

    A flag that was not given arrives as None; `given` drops those, which leaves defaults to the library.
    """

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            _parameter(field, typing.get_type_hints(group)[field.name])
            for group in groups
            for field in dataclasses.fields(group)
            if field.name not in (*omit, *(p.name for p in own))
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _parameter(field: dataclasses.Field[Any], hint: Any) -> inspect.Parameter:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    kinds = [kind for kind in (typing.get_args(hint) if is_union else [hint]) if kind is not types.NoneType]
    flag = field.name.replace("_", "-")
    text = field.metadata["help"]
    default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    if default not in (None, "") and default is not False:
        text += f" Default: {default}."
    if field.name == "preset":
        text = (
            f"Follow a model's rules for frames and size: a hub id, a folder, or {', '.join(PRESET_NAMES)}."
        )
    if kinds == [bool]:
        declared = f"--{flag}/--no-{flag}" if field.default else f"--{flag}"
        annotation: Any = Annotated[bool | None, typer.Option(declared, help=text)]
    else:
        metavar = _METAVARS.get(field.name) or "|".join(map(_metavar, kinds))
        if is_time := field.name in _TIMES:
            metavar, text = metavar.replace("NUMBER", "TIME"), f"{text} Such as 62.5 or 1:02.5."
        flag_option = typer.Option(
            f"--{flag}", help=text, metavar=metavar, parser=_parser(kinds, metavar, is_time)
        )
        annotation = Annotated[str | None, flag_option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return "|".join(map(str, arguments))
    if origin in (Sequence, tuple):
        return f"{_metavar(arguments[0])},..."
    if origin is Mapping:
        return "JSON"
    return {int: "N", str: "TEXT"}.get(kind, "NUMBER")


def _parser(kinds: list[Any], metavar: str, is_time: bool) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        for kind in kinds:
            try:
                return _convert(text, kind, is_time)
            except (ValueError, ZeroDivisionError):
                continue
        raise typer.BadParameter(f"expected {metavar}, not {text!r}.")

    return parse


def _convert(text: str, kind: Any, is_time: bool) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return arguments[list(map(str, arguments)).index(text)]
    if origin in (Sequence, tuple):
        return tuple(_convert(part, arguments[0], is_time) for part in text.split(","))
    if origin is Mapping:
        return json.loads(text)
    return parse_time(text) if is_time else kind(text)
