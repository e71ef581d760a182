"""Bounds on how many values a body has, since the event loop waits while each is parsed and validated."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from framewire.server.http.errors import too_large

# Parsed, a value takes up to thirty times the room of its text.
MOST_VALUES = 500_000
# Validated, or refused, it takes far more: most of all as an object, such as a message or one of its parts.
_MOST_ITEMS, _ITEMS_PER_OBJECT = 100_000, 10
_WINDOW = 1 << 16


class ValueCount:
    """The commas and brackets of a body's text so far."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, text: Any) -> None:
        for mark in ",[{" if isinstance(text, str) else b",[{":
            at = 0
            # Unlike `count`, `find` passes over base64 at the speed of memory.
            while (at := text.find(mark, at)) >= 0:
                self.count += text.count(mark, at, at := at + _WINDOW)
                if self.count > MOST_VALUES:
                    message = f"The body has over {MOST_VALUES:,} commas and brackets. Send less at once."
                    raise too_large(message)


def check_lists(model: type[BaseModel], fields: Mapping[str, Any]) -> None:
    """Count what `model` would validate. What lies deeper in a free-form value costs nothing more."""
    left = _MOST_ITEMS
    for name, inner in _inner_models(model).items():
        for items in _items_in(fields.get(name), inner):
            if (left := left - items) < 0:
                raise too_large(
                    f"{name} has too many items. A body's lists may hold {_MOST_ITEMS:,} numbers, "
                    "or about 8,000 objects. Send less at once."
                )


def _items_in(value: Any, model: type[BaseModel] | None) -> Iterator[int]:
    """A list's own count comes before those of its items, so that the caller can stop early."""
    if isinstance(value, list):
        yield len(value) * (_ITEMS_PER_OBJECT if model else 1)
        for item in value if model else ():
            if isinstance(item, dict):
                yield from _items_in(item, model)
    elif isinstance(value, dict):
        known = _inner_models(model) if model else {}
        # An unknown key may be a fault, which costs as much as an object.
        yield len(value) + max(0, len(value) - len(known)) * _ITEMS_PER_OBJECT
        for name, inner in known.items():
            if isinstance(each := value.get(name), list | dict):
                yield from _items_in(each, inner)


@cache
def _inner_models(model: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    return {field.alias or name: _model_in(field.annotation) for name, field in model.model_fields.items()}


def _model_in(hint: Any) -> type[BaseModel] | None:
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        return hint
    return next(filter(None, map(_model_in, get_args(hint))), None)
