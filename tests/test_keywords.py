"""Every public call shows its real keywords, the same to type checkers as to `help()`."""

import importlib
import inspect
import pydoc
import re
import types
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path

import pytest

import framewire as fw
from tests.promises.python import MODULES


def public_calls():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.isclass(value):
                yield name, value
                continue
            for member in dir(value):
                if member in ("__init__", "__call__") or not member.startswith("_"):
                    call = getattr(value, member)
                    call = getattr(call, "__func__", call)
                    if inspect.isfunction(call) and call.__module__.startswith("framewire."):
                        yield f"{name}.{member}", call


def own_names():
    """Every class and function in the source, and those of them that are public."""
    source = "".join(path.read_text("utf-8") for path in Path(fw.__file__).parent.rglob("*.py"))
    defined = set(re.findall(r"^class (\w+)|^def (\w*_\w*)", source, re.MULTILINE))
    return {a or b for a, b in defined}, {part for name, _ in CALLS for part in name.split(".")}


# Type checkers are told wider types, so that they take numpy's values and fractions as the calls do.
WIDER = {typing.SupportsIndex: int, typing.SupportsFloat: float}
CALLS = sorted(dict(public_calls()).items())
GATHERING = [(name, call) for name, call in CALLS if call.__code__.co_flags & inspect.CO_VARKEYWORDS]


def each(calls):
    return pytest.mark.parametrize(("name", "call"), calls, ids=[name for name, _ in calls])


def spelt(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return {spelt(member) for member in arguments}
    if origin in (Iterable, Sequence):
        # Of several kinds of item, the first is the one that is meant.
        item = (typing.get_args(arguments[0]) or arguments)[0] if origin is Iterable else arguments[0]
        return Sequence, WIDER.get(item, item)
    return WIDER.get(hint, hint)


@each(GATHERING)
def test_type_checkers_and_the_signature_agree_on_the_keywords(name, call):
    code = call.__code__
    *own, gathered = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]
    annotation = call.__annotations__[gathered]
    assert typing.get_origin(annotation) is typing.Unpack
    declared = typing.get_type_hints(typing.get_args(annotation)[0])
    shown = {key: each for key, each in inspect.signature(call).parameters.items() if key not in own}
    assert all(each.kind is each.KEYWORD_ONLY for each in shown.values())
    assert {key: spelt(each.annotation) for key, each in shown.items()} == {
        key: spelt(hint) for key, hint in declared.items()
    }
    assert all(f"\n    {key}: " in call.__doc__ for key in shown)


@each(CALLS)
def test_a_public_call_has_a_docstring(name, call):
    owner, _, member = name.partition(".")
    if member == "__init__":
        call = next(getattr(m, owner) for m in map(importlib.import_module, MODULES) if owner in m.__all__)
        assert not call.__doc__.startswith(f"{owner}("), "this is the dataclass's own"
    assert (inspect.getdoc(call) or "").partition("Keyword Args:")[0].strip()


def test_docstrings_name_only_public_things():
    defined, public = own_names()
    exported = {name: getattr(m, name) for m in map(importlib.import_module, MODULES) for name in m.__all__}
    keywords = {key for _, call in CALLS for key in inspect.signature(call).parameters}
    private = defined - public - keywords - set(exported)
    leaks = {
        name: found
        for name, thing in [*CALLS, *exported.items()]
        if (found := private & set(re.findall(r"`(\w+)", thing.__doc__ or "")))
    }
    assert not leaks


@each(CALLS)
def test_a_signature_shows_no_machinery(name, call):
    assert not re.search("Annotated|Unpack| at 0x", str(inspect.signature(call)))


def test_help_explains_the_fields_of_an_option_class():
    assert "max_source_bytes: Largest source, in bytes." in pydoc.render_doc(fw.Limits)
    assert inspect.signature(fw.Limits).parameters["max_source_bytes"].annotation == int | None
