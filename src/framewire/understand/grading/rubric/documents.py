"""The steps in JSON, YAML, or the lists and mappings that they give."""

import json
import re
import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from framewire.errors import InvalidRequest, LimitExceeded
from framewire.understand.grading.rubric.steps import (
    MAX_PIECES,
    RubricItem,
    Skipped,
    doubt,
    field_name,
    unread_field,
)

# Keys under which the steps may stand, likeliest first.
_LISTS = ("rubric", "steps", "criteria", "checklist", "items", "tasks")
# A # that is part of the sentence, though YAML begins a comment there.
_NO_COMMENT = re.compile(r" +#(\S| of\b)|(?<=\bthe) +#")


def looks_like_json(text: str) -> bool:
    return bool(re.match(r'\s*+(\{|\[\s*+(["{]|\]\s*+\Z))', text))


def looks_like_yaml(text: str) -> bool:
    return bool(re.search(rf"(?im)^(?:{'|'.join(_LISTS)}): *+\n\s*+- |^ *+- (?:step|description):", text))


def parse_json(text: str) -> Any:
    # JSON that was typed often has comments and trailing commas. Strings are matched only to be kept.
    text = re.sub(r'("(?:[^"\\]|\\.)*+"?)|//.*|,(?=\s*+[\]}])', lambda found: found[1] or "", text)
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    values, end, something = [], 0, re.compile(r"\S")
    try:
        # JSON Lines has a value on each line.
        while start := something.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except RecursionError:
        raise InvalidRequest("The rubric's JSON is nested too deeply.") from None
    except InvalidRequest:
        raise
    except ValueError as exc:
        raise InvalidRequest(f"The rubric is not valid JSON: {exc}.") from exc
    return values[0] if len(values) == 1 else values


def parse_yaml(text: str, skipped: Skipped) -> Any:
    import yaml

    # In this loader everything stays text, or step 1.10 would become 1.1 and a step "No" would become false.
    class TextLoader(yaml.BaseLoader):  # type: ignore[misc]
        count = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.count += 1
            if self.count > MAX_PIECES:
                raise LimitExceeded(f"The rubric has over {MAX_PIECES:,} values. Is it the right file?")
            return super().compose_node(parent, index)

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            _without_repeats([(str(key.value), None) for key, _ in node.value if key.id == "scalar"])
            return super().construct_mapping(node, deep)

        def construct_scalar(self, node: Any) -> Any:
            start, end = node.start_mark, node.end_mark.index
            place, is_plain = f"line {start.line + 1}", not node.style and node.value
            if (is_plain and _NO_COMMENT.match(text, end)) or text.startswith("!", start.index):
                problem = "would lose the part after # or ! in YAML. Put the step in quotes."
                raise doubt(place, text[start.index :].partition("\n")[0], problem)
            if is_plain and (comment := re.compile(r" +#.*").match(text, end)):
                skipped.append((place, comment[0]))
            return super().construct_scalar(node)

    try:
        return yaml.load(text, TextLoader)
    except (yaml.YAMLError, RecursionError) as exc:
        raise InvalidRequest(f"The rubric is not valid YAML: {' '.join(str(exc).split())}") from exc


def items_of(content: Any, skipped: Skipped) -> list[RubricItem]:
    for _ in range(3):
        if isinstance(content, Mapping):
            named = {field_name(key): value for key, value in content.items()}
            if inner := next((name for name in _LISTS if isinstance(named.get(name), Mapping | list)), None):
                others = ((key, it) for key, it in content.items() if it and it is not named[inner])
                skipped += [unread_field("key", key, it) for key, it in others]
                content = named[inner]
            elif content and all(re.fullmatch(r"(step)?\d+", key) for key in named):
                content = [
                    {"step": key, **(value if isinstance(value, Mapping) else {"description": value})}
                    for key, value in content.items()
                ]
            elif "description" in named and not any(isinstance(it, list) for it in named.values()):
                content = [content]
    if not isinstance(content, list | tuple | None):
        raise InvalidRequest(
            f'A rubric is a list of steps, or has one under "steps", not {reprlib.repr(content)}.'
        )
    items = content or []
    # YAML reads the step "Name: Anna" as a mapping. As a key, that word would be in every step.
    stray = [
        key
        for key in ("Name", "Title", "Text")
        if not all(isinstance(it, Mapping) and key in it for it in items)
    ]
    return [RubricItem(_as_written(item, stray)) for item in items]


def _as_written(item: Any, keys: list[str]) -> Any:
    found = (key for key in keys if isinstance(item, Mapping) and len(item) == 1 and key in item)
    return next((f"{key}: {item[key]}" for key in found if isinstance(item[key], str)), item)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidRequest(
            f"The rubric has the key {reprlib.repr(key)} twice in one place, so one would be lost. Rename it."
        )
    return mapping
