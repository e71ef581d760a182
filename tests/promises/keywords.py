"""The keywords and values that a call takes, whether its signature shows them or not.

What `**options` hides is found by making the call and reading its refusal, so no private name is needed.
"""

import inspect
import re
import typing
from contextlib import suppress

import framewire as fw
from tests.promises.record import NONSENSE


def listed_keywords(message):
    found = re.search(r"The options are (.*)\.$", message)
    return found[1].split(", ") if found else []


def is_unknown(message):
    return bool(re.search("Unknown option|unexpected keyword|Extra inputs", message))


def hint_of(owner, name):
    """One annotation, resolved alone, since another may name what only a type checker imports."""
    annotation = inspect.get_annotations(owner).get(name)
    holder = type("Holder", (), {"__annotations__": {name: annotation}})
    with suppress(NameError):
        return typing.get_type_hints(holder, vars(inspect.getmodule(owner)))[name]
    return None


def leaves(hint):
    """The classes and literal values in an annotation."""
    arguments = typing.get_args(hint)
    return [leaf for argument in arguments for leaf in leaves(argument)] if arguments else [hint]


def describe(thing, call, earlier, attempt=None, candidates=()):
    """The record's lines for `call`. `attempt(**keywords)` makes the call, at little cost."""
    parameters = [each for each in inspect.signature(call).parameters.values() if each.name != "self"]
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    keywords = {each.name for each in named if each.kind is not each.POSITIONAL_ONLY}
    # A signature that stands in for `**options` is only a claim, so each keyword of it is tried.
    code = getattr(call.__init__ if inspect.isclass(call) else call, "__code__", None)
    if attempt and code and code.co_flags & inspect.CO_VARKEYWORDS:
        refusal = _refusal(attempt, NONSENSE, NONSENSE)
        assert is_unknown(refusal), f"{thing} answers an unknown keyword with {refusal!r}"
        claimed = {*keywords, *(candidates or listed_keywords(refusal)), *earlier.get(f"{thing} takes", ())}
        keywords &= set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        keywords |= {name for name in claimed - keywords if not is_unknown(_refusal(attempt, name, NONSENSE))}
    lines = {
        f"{thing} takes": sorted(keywords),
        f"{thing} order": [each.name for each in named if each.kind is not each.KEYWORD_ONLY],
        f"{thing} requires": sorted(each.name for each in named if each.default is each.empty),
    }
    # Nonsense in these two would be taken for a model to load.
    for name in keywords - {"backend", "model"}:
        subject = f"{thing}({name}) allows"
        annotated = leaves(hint_of(call.__init__ if _has_own_init(call) else call, name))
        literals = [each for each in annotated if isinstance(each, str)]
        tried = _allowed(attempt, name, [*literals, *earlier.get(subject, ())]) if attempt else None
        if tried is not None:
            lines[subject] = sorted(tried)
        elif not any(each in (str, typing.Any, None) for each in annotated):
            lines[subject] = sorted(literals)
    return lines


def _has_own_init(call):
    return inspect.isclass(call) and not hasattr(call, "__dataclass_fields__")


def _allowed(attempt, name, candidates):
    """A value is refused if it gets the same answer as nonsense, in any wording. None if all are allowed."""
    wrap = (lambda value: [value]) if name == "keep" else (lambda value: value)
    refusal = _refusal(attempt, name, wrap(NONSENSE))
    if repr(NONSENSE) not in refusal:
        return None
    listed = re.search(r"must be one of (.*), not ", refusal)
    values = {*candidates, *re.findall(r"'([^' ]+)'", listed[1] if listed else "")}
    return [
        value
        for value in values
        if _refusal(attempt, name, wrap(value)) != refusal.replace(repr(NONSENSE), repr(value))
    ]


def _refusal(attempt, name, value):
    try:
        attempt(**{name: value})
    except (fw.FramewireError, TypeError, AttributeError) as exc:
        return str(exc)
    return ""
