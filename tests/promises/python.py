"""What the public modules offer: names, members of classes, base classes and keywords."""

import ast
import importlib
import inspect
import textwrap

from tests.promises.attempts import PASSES_ON, attempts
from tests.promises.keywords import describe, hint_of, leaves

MODULES = (
    "framewire",
    "framewire.generate",
    "framewire.integrations.qwen",
    "framewire.integrations.transformers",
)
# Their names and signatures are other libraries'.
DROP_INS = tuple(f"framewire.integrations.{name}" for name in ("decord", "torchcodec", "lerobot"))
# Only framewire makes these, from private parts.
NOT_CONSTRUCTED = ("framewire.generate.Job", "framewire.generate.Stream", "framewire.generate.Task")
PROTOCOLS = {
    f"__{name}__"
    for name in (
        "enter",
        "exit",
        "aenter",
        "aexit",
        "iter",
        "next",
        "aiter",
        "anext",
        "call",
        "len",
        "getitem",
    )
}


def survey(earlier):
    lines, public, calls = {}, {}, {}
    for name in MODULES + DROP_INS:
        module = importlib.import_module(name)
        exported = [each for each in module.__all__ if hasattr(module, each)]
        lines[f"python {name} exports"] = sorted(exported)
        public |= {f"{name}.{each}": getattr(module, each) for each in exported}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    for name, value in public.items():
        if inspect.isfunction(value) or (name in classes and _is_constructed(name, value)):
            calls[name] = value
    for name, cls in classes.items():
        bases = [base for base in cls.__mro__[1:-1] if base in classes.values() or not _is_ours(base)]
        lines[f"python {name} extends"] = sorted(base.__name__ for base in bases if _is_promised(base))
        lines[f"python {name} has"] = members = _members(cls)
        for member in members:
            value = getattr(cls, member, None)
            if inspect.isroutine(value) and (member == "__call__" or member not in PROTOCOLS):
                calls[f"{name}.{member}"] = value
            # A class that is not exported is still used by whoever is handed one.
            for given in _given_classes(cls, member):
                if given not in classes.values() and name not in NOT_CONSTRUCTED:
                    lines[f"python {name}.{member} gives"] = _members(given)
    with attempts() as cheap:
        described = {}
        for name in sorted(calls, key=_depth):
            call, thing = calls[name], f"python {name}"
            if call not in described:
                passed = [
                    word
                    for other in PASSES_ON.get(name, ())
                    for word in lines.get(f"python {other} takes", ())
                ]
                attempt = cheap.get(getattr(call, "__func__", call))
                described[call] = thing, describe(thing, call, earlier, attempt, passed)
                if inspect.isroutine(call):
                    is_async = inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call)
                    described[call][1][f"{thing} is"] = ["async"] * is_async
            first, found = described[call]
            lines |= {thing + subject.removeprefix(first): words for subject, words in found.items()}
    return lines


def _depth(name):
    """A call comes after those that it passes keywords on to, and `Loader` before its subclass."""
    return name.startswith("framewire.RayLoader"), name in PASSES_ON


def _is_ours(cls):
    return cls.__module__.partition(".")[0] == "framewire"


def _is_promised(base):
    return _is_ours(base) or base.__module__ == "builtins"


def _is_constructed(name, cls):
    return not (name in NOT_CONSTRUCTED or issubclass(cls, Exception) or getattr(cls, "_is_protocol", False))


def _members(cls):
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        # Attributes that only instances have.
        names |= {
            node.attr
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base))))
            if isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and getattr(node.value, "id", None) == "self"
        }
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def _given_classes(cls, member):
    value = getattr(cls, member, None)
    hint = hint_of(value, "return") if inspect.isfunction(value) else hint_of(cls, member)
    return [leaf for leaf in leaves(hint) if inspect.isclass(leaf) and _is_ours(leaf)]
