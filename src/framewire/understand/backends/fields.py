"""The fields of a chat request beside its messages: the user's own, and those that a model does not take."""

import json
import re
import reprlib
from collections.abc import Mapping
from typing import Any

from framewire._core.logs import get_logger
from framewire.errors import InvalidRequest

_RESERVED = ("model", "messages", "stream")
_LENGTHS = ("max_tokens", "max_completion_tokens")
# Without one of these the reply still answers the question. Without `stop`, say, it would not.
_DISPENSABLE = ("temperature", "top_p")
# OpenAI's words, which proxies keep when they replace the rest of its error.
_UNSUPPORTED = re.compile(r"Unsupported (?:parameter|value): \W{1,4}(\w+)")
_MOST_MODELS = 256

_log = get_logger("framewire.understand.wire")


def checked_extra_body(fields: Any) -> dict[str, Any]:
    """A copy, so that the caller's later changes do not reach requests."""
    if not isinstance(fields, Mapping):
        raise InvalidRequest(f"extra_body must map names to JSON values, not {reprlib.repr(fields)}.")
    if reserved := [name for name in _RESERVED if name in fields]:
        raise InvalidRequest(f"{reserved[0]} cannot go in extra_body: each request decides it.")
    try:
        return dict(json.loads(json.dumps(dict(fields), allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as exc:
        raise InvalidRequest(f"extra_body must map names to JSON values: {exc}.") from exc


def overlay(defaults: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` over `defaults`, where the two names for the reply's length count as one."""
    replaced = _LENGTHS if any(name in fields for name in _LENGTHS) else ()
    return {**{name: value for name, value in defaults.items() if name not in replaced}, **fields}


def without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class RefusedFields:
    """What a server's models do not take, as learnt from its refusals. Any thread may use it.

    OpenAI's reasoning models refuse `max_tokens`, `temperature` and `top_p`. Names do not tell which models
    those are, and other servers ignore `max_completion_tokens`, so it cannot be sent to all.
    """

    def __init__(self) -> None:
        self._known: dict[str, frozenset[str]] = {}

    def adapt(self, body: Mapping[str, Any]) -> dict[str, Any]:
        refused = self._known.get(_model_of(body), frozenset())
        adapted = {name: value for name, value in body.items() if name not in refused}
        if "max_tokens" in refused and "max_tokens" in body and body.get("max_completion_tokens") is None:
            adapted["max_completion_tokens"] = body["max_tokens"]
        return adapted

    def learn(self, sent: Mapping[str, Any], refusal: str) -> bool:
        """Whether `adapt` now mends what `refusal` complains of."""
        found = _UNSUPPORTED.search(refusal)
        if not found or found[1] not in sent or found[1] not in ("max_tokens", *_DISPENSABLE):
            return False
        if len(self._known) >= _MOST_MODELS:
            self._known.clear()
        model = _model_of(sent)
        self._known[model] = self._known.get(model, frozenset()) | {found[1]}
        if found[1] in _DISPENSABLE:
            _log.warning("%s takes no %s, so it samples with its own.", sent["model"], found[1])
        return True


def left_out(body: Mapping[str, Any], sent: Mapping[str, Any]) -> list[str]:
    """A note on each of the fields of `body` that went unsent."""
    names = [name for name in _DISPENSABLE if body.get(name) is not None and name not in sent]
    return [f"The model takes no {name}, so it sampled with its own." for name in names]


def _model_of(body: Mapping[str, Any]) -> str:
    # Some models take a temperature only while they do not reason.
    return f"{body.get('model')} {body.get('reasoning_effort')}"[:300]
