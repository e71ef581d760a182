"""A copy of the caller's messages, and the media in it.

transformers opens whatever it finds in a message, under no policy. So a shape that is not known here is
refused, and every source is replaced before the processor sees the copy.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from PIL.Image import Image

from framewire.errors import InvalidRequest
from framewire.media import Clip, handover_of
from framewire.presets.models import Hearing, rules_of

Part = dict[str, Any]

_SOURCE_KEYS = {
    "image": ("image", "url", "path", "base64"),
    "video": ("video", "url", "path"),
    "audio": ("audio", "url", "path"),
}
# The kind of each, and the field that has its source.
_OPENAI_TYPES = {f"{kind}_url": (kind, "url") for kind in _SOURCE_KEYS} | {"input_audio": ("audio", "data")}


def is_decoded(value: Any) -> bool:
    """A picture or frames, as opposed to a file's bytes, which may also be an array."""
    return isinstance(value, Image) or getattr(value, "ndim", 0) > 1


@dataclass(eq=False)
class Media:
    """One source, and the part of the copy that takes what is read from it."""

    kind: str
    source: Any
    part: Part
    key: str
    # The clip that the source was taken from, and what that asks of the processor.
    clip: Clip | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # A clip's audio, where that goes between its frames.
    samples: Any = None

    @property
    def is_file(self) -> bool:
        return not (isinstance(self.source, list | tuple) or is_decoded(self.source))

    @property
    def is_list_of_files(self) -> bool:
        source = self.source
        return isinstance(source, list | tuple) and not (source and all(map(is_decoded, source)))

    @property
    def is_sized(self) -> bool:
        return self.settings.get("do_resize") is False

    def put(self, value: Any) -> None:
        self.part[self.key] = value


class Conversations:
    """`messages` is one conversation or a batch, as it was given, and `media` is in the order of writing.

    `tool_outputs` says that the processor also takes media from the "output" of a tool's results. With
    `video_sound`, each video is followed by an audio part with the same source. `hearing` is the processor's.
    """

    def __init__(
        self, messages: Any, *, tool_outputs: bool, video_sound: bool, hearing: Hearing | None
    ) -> None:
        self._tool_outputs, self._video_sound, self._hearing = tool_outputs, video_sound, hearing
        self.media: list[Media] = []
        given = _listed(messages)
        if isinstance(given[0], list | tuple) or hasattr(given[0], "messages"):
            self.messages: list[Any] = [list(map(self._message, _listed(each))) for each in given]
        else:
            self.messages = list(map(self._message, given))

    def of_kind(self, kind: str) -> list[Media]:
        return [each for each in self.media if each.kind == kind]

    def _message(self, given: Any) -> Part:
        message = _as_dict(given, "A message")
        content = message.get("content")
        if isinstance(content, list | tuple | Clip):
            has_results = self._tool_outputs and message.get("role") == "tool"
            message["content"] = self._content(
                [content] if isinstance(content, Clip) else content, has_results
            )
        elif not isinstance(content, str | None):
            raise InvalidRequest(f"A message's content is text or a list of parts, not {_kind_of(content)}.")
        return message

    def _content(self, content: Any, has_results: bool = False) -> list[Part]:
        parts: list[Part] = []
        has_sound = False
        for given in content:
            part = {"type": "video", "video": given} if isinstance(given, Clip) else _as_dict(given, "A part")
            if has_sound and part == {"type": "audio"}:
                has_sound = False
                continue
            if has_results and isinstance(part.get("output"), list | tuple):
                part["output"] = self._content(part["output"])
            elif not isinstance(part.get("type"), str) and not (has_results and "output" in part):
                raise InvalidRequest(
                    f'A part needs a "type", such as "text", "image" or "video". This has {list(part)}.'
                )
            parts.extend(self._parts_for(_in_own_form(part)))
            has_sound = self._video_sound and part.get("type") in ("video", "video_url")
        return parts

    def _parts_for(self, part: Part) -> Iterator[Part]:
        kind = part.get("type")
        if kind not in _SOURCE_KEYS or (key := _source_key(part)) is None:
            yield part
            return
        source = part[key]
        if kind == "video" and isinstance(source, Clip):
            if self._video_sound:
                check_has_its_audio(source)
            yield from self._parts_of_clip(source)
            return
        self.media.append(Media(kind, source, part, key))
        yield part
        if kind == "video" and self._video_sound:
            yield from self._parts_for({"type": "audio", "audio": source})

    def _parts_of_clip(self, clip: Clip) -> Iterator[Part]:
        if self._hearing is None:
            clip = dataclasses.replace(clip, audio=None)
        elif clip.audio and (rules_of(clip.preset).hearing or ())[:2] != self._hearing[:2]:
            raise InvalidRequest("A Clip's audio was not read for this model. Read it with preset=processor.")
        keywords, interleaves = clip.to_transformers(), handover_of(clip).interleaves
        images = iter(keywords.get("images", ()))
        for part in map(dict, clip.chat_content()):
            if (kind := part["type"]) == "audio":
                self.media.append(Media(kind, samples := keywords["audio"][0], part, kind, clip))
                part[kind] = samples
            elif kind in _SOURCE_KEYS:
                source = next(images) if kind == "image" else _innermost(keywords["videos"])
                # For a bare video processor, the settings are not nested.
                settings = keywords.get(f"{kind}s_kwargs", keywords)
                samples = keywords["audio"][0] if interleaves else None
                self.media.append(Media(kind, source, part, kind, clip, settings, samples))
            yield part


def check_has_its_audio(clip: Clip) -> None:
    if clip.audio is None and clip.info.has_audio:
        raise InvalidRequest("load_audio_from_video cannot open a Clip again. Read it with audio=True.")


def _listed(conversation: Any) -> Any:
    messages = getattr(conversation, "messages", conversation)
    if not isinstance(messages, list | tuple):
        raise InvalidRequest(f"messages is a list of messages, or of such lists, not {_kind_of(messages)}.")
    if not messages:
        raise InvalidRequest("A conversation is empty. Give it at least one message.")
    return messages


def _as_dict(value: Any, what: str) -> Part:
    """transformers also takes dataclasses, and pydantic models such as the OpenAI client's."""
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(getattr(value, "model_dump", None)):
        return dict(value.model_dump())
    raise InvalidRequest(f"{what} is a dict, not {_kind_of(value)}.")


def _in_own_form(part: Part) -> Part:
    """OpenAI's {"type": "image_url", "image_url": {"url": ...}} as transformers writes it."""
    if (name := part.get("type")) not in _OPENAI_TYPES:
        return part
    link, (kind, field) = part.get(name), _OPENAI_TYPES[name]
    url = link if isinstance(link, str | None) else _as_dict(link, f'"{name}", if not text,').get(field)
    if url is None:
        raise InvalidRequest(f'A part of type "{name}" needs "{name}": {{"{field}": ...}}.')
    return {"type": kind, "url": url}


def _source_key(part: Part) -> str | None:
    kind = part["type"]
    for key in _SOURCE_KEYS[kind]:
        # A row of a table has every key that any row has.
        if key in part and part[key] is None:
            del part[key]
    keys = [key for key in _SOURCE_KEYS[kind] if key in part]
    # An image may come in processor_kwargs instead, and audio from the video before it.
    if len(keys) > 1 or (kind == "video" and not keys):
        raise InvalidRequest(
            f'A part of type "{kind}" has its source under one of {", ".join(_SOURCE_KEYS[kind])}. '
            f"This has {' and '.join(keys) or 'none'}."
        )
    return keys[0] if keys else None


def _innermost(videos: Any) -> Any:
    return _innermost(videos[0]) if isinstance(videos, list) else videos


def _kind_of(value: Any) -> str:
    return type(value).__name__
