"""Which sampling and sizing options go together: for refusing a request, and for merging it with defaults."""

import numbers
from collections.abc import Mapping
from typing import Any

from framewire._core.checks import plain_number
from framewire.errors import InvalidRequest

# Each chooses the frames. `stride` does so by itself, and otherwise spaces those of `first` or `last`.
RULES = ("num_frames", "fps", "indices", "timestamps", "first", "last", "stride")
# Frames that these name or count off stand for their own stretch, and not for the whole span.
UNSPREAD_RULES = ("indices", "timestamps", "first", "last")
_STRIDED = (["first", "stride"], ["last", "stride"])
_SPANS = ("num_frames", "fps", "first", "last", "stride")
_GOES_WITH = {
    "max_frames": ("num_frames", "fps", "stride"),
    "spacing": ("num_frames",),
    "select": ("num_frames",),
    "repeat": ("fps",),
    "match": ("timestamps",),
    "start": _SPANS,
    "end": _SPANS,
    "tolerance": ("num_frames", "fps", "indices", "timestamps", "stride"),
}
_EXCLUDES = (
    (
        "select",
        ("tolerance", "spacing"),
        "select places the frames itself. Drop tolerance and spacing.",
    ),
    (
        "short_side",
        ("width", "height"),
        "short_side sets the size itself. Drop it, or drop width and height.",
    ),
)
_ADVICE = {
    ("num_frames", "fps"): " To cap fps, use max_frames.",
    ("num_frames", "stride"): " For so many frames at a stride, use first.",
}
# The value at which an option asks for nothing, where that is not None.
_NEUTRAL = {
    "spacing": "index",
    "select": "even",
    "match": "on_screen",
    "repeat": False,
    "pad": False,
    "tolerance": 0,
}


def check_conflicts(options: Mapping[str, Any]) -> None:
    asked = _asked(options)
    rules = _rules(asked)
    if _clash(rules):
        advice = _ADVICE.get((rules[0], rules[1]), "") if len(rules) == 2 else ""
        raise InvalidRequest(f"{' and '.join(rules)} each choose the frames; give only one.{advice}")
    if misfits := _misfits(asked, rules):
        name, rule = misfits[0], rules[0] if rules else "num_frames"
        raise InvalidRequest(f"{name} goes with {' or '.join(_GOES_WITH[name])}, not with {rule}.")
    for name, others, message in _EXCLUDES:
        if name in asked and not asked.keys().isdisjoint(others):
            raise InvalidRequest(message)
    if unmet := _unmet(asked):
        raise InvalidRequest(next(iter(unmet.values())))


def over_defaults(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, and those of `defaults` that can go with it. Both may hold any keywords, unchecked.

    Nothing is dropped for a given option that only lacks something, as `pad` may lack a count.
    """
    if not defaults:
        return dict(given)
    asked = _asked(given)
    kept = _asked({name: value for name, value in defaults.items() if name not in given})
    dropped = {rule for rule in _rules(kept) if _clash(_rules({rule: None, **asked}))}
    rules = [rule for rule in _rules(kept | asked) if rule not in dropped]
    if _misfits(asked, rules):
        dropped.update(RULES)
        rules = _rules(asked)
    dropped.update(_misfits(kept, rules))
    for name, others, _ in _EXCLUDES:
        if name in asked:
            dropped.update(others)
        elif not asked.keys().isdisjoint(others):
            dropped.add(name)
    left = {name: value for name, value in kept.items() if name not in dropped} | asked
    start, end = plain_number(left.get("start")), plain_number(left.get("end"))
    if isinstance(start, numbers.Real) and isinstance(end, numbers.Real) and end <= start:
        dropped.update(("start", "end"))
        left = {name: value for name, value in left.items() if name not in dropped} | asked
    dropped.update(_unmet(left))
    return {name: value for name, value in defaults.items() if name not in dropped} | dict(given)


def _asked(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (name in _NEUTRAL and _is_neutral(name, value))
    }


def _is_neutral(name: str, value: Any) -> bool:
    # An array would compare element by element.
    return value is _NEUTRAL[name] or (plain_number(value) == _NEUTRAL[name]) is True


def _rules(asked: Mapping[str, Any]) -> list[str]:
    return [name for name in RULES if name in asked]


def _clash(rules: list[str]) -> bool:
    return len(rules) > 1 and rules not in _STRIDED


def _misfits(asked: Mapping[str, Any], rules: list[str]) -> list[str]:
    rule = rules[0] if rules else "num_frames"
    return [name for name, goes_with in _GOES_WITH.items() if name in asked and rule not in goes_with]


def _unmet(asked: Mapping[str, Any]) -> dict[str, str]:
    """The options that lack another, each with what to say."""
    unmet = {}
    if "max_visual_tokens" in asked and asked.get("preset", "vllm") == "vllm":
        unmet["max_visual_tokens"] = (
            "max_visual_tokens needs a preset that names a model, such as qwen3-vl, to count tokens by."
        )
    if "pad" in asked and "max_frames" not in asked:
        rules = _rules(asked)
        if rules == ["fps"] and "end" not in asked:
            unmet["pad"] = "pad needs a count to fill. With fps, give max_frames or end."
        elif rules == ["stride"]:
            unmet["pad"] = "pad needs a count to fill. With stride, give first, last or max_frames."
        elif not rules and "preset" in asked:
            unmet["pad"] = "pad needs a count to fill. With a preset, give num_frames or max_frames."
    return unmet
