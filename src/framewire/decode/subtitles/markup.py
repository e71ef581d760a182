"""From a cue's marked-up text to the words that a player shows. Every pattern here takes linear time."""

import html
import re
from html.entities import html5

# Only tags that the formats have, so that "<laughs>" and "a <b and c> d" stay text.
_TAG = re.compile(
    r"""<(?:
        /?\ ?(?:[biusc]|em|strong|sub|sup|small|big|ruby|rt|span|div|p|a)(?:\.[^\s<>]*+)?\ ?
      | /?\ ?(?:font|span|div|p|a)\s[^<>=]*+=[^<>]*+
      | /?\ ?(?:font|v|lang)\ ?
      | (?:v|lang)(?:\.[^\s<>]*+)?\s[^<>\n]*+
      | v\.[^\s<>]*+
      | (?:\d++:)?\d\d:\d\d[.,]\d++
    )>""",
    re.IGNORECASE | re.VERBOSE,
)
# Any other is a tag only if the cue also closes it.
_OTHER_TAG = re.compile(r"<(/?)([a-zA-Z][\w:-]*+)[^<>\n]*+>")
_BREAK = re.compile(r"</?br ?/?>", re.IGNORECASE)
# Ruby text spells out the word that it stands above.
_RUBY_TEXT = re.compile(r"<rt(?:\.[^\s<>]*+)?>[^<]*+", re.IGNORECASE)
# What converters leave of ASS and MicroDVD, such as {\an8} and {y:i}.
_LEFTOVER = re.compile(r"\{(?:\\[a-zA-Z1-4]|[yY]:[ibus]|[cC]:\$)[^{}\n]*+\}")
_WINDOWS_PATH = re.compile(r"\b[A-Z]:\\")
_ENTITY = re.compile(r"&(#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31});")
_OVERRIDE = re.compile(r"(?<!\\)\{([^}]*+)(\}?)")
_DRAWING_SCALE = re.compile(r"\\p *+(\d)")
# A terminal's colours, controls, and marks that only steer the layout.
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*+[a-zA-Z]|[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]"
)


def from_tags(text: str) -> str:
    """For SubRip, WebVTT and MP4's timed text, whose files borrow each other's markup."""
    if "<" in text:
        text = _TAG.sub("", _RUBY_TEXT.sub("", _BREAK.sub("\n", text)))
    if closed := {name for slash, name in _OTHER_TAG.findall(text) if slash}:
        text = _OTHER_TAG.sub(lambda tag: "" if tag[2] in closed else tag[0], text)
    text = _LEFTOVER.sub("", text)
    if "\\" in text and not _WINDOWS_PATH.search(text):
        text = text.replace("\\N", "\n").replace("\\h", " ")
    return _tidied(_ENTITY.sub(_character, text))


def from_ass(event: str, fields: int = 9) -> str:
    """For an event as FFmpeg gives it, whose last field is the text."""
    text, parts, at, is_drawing = event.split(",", fields - 1)[-1], [], 0, False
    for block in _OVERRIDE.finditer(text):
        if not block[2]:
            break
        if not is_drawing:
            parts.append(text[at : block.start()])
        if scales := _DRAWING_SCALE.findall(block[1]):
            is_drawing = scales[-1] != "0"
        at = block.end()
    text = "".join(parts) + ("" if is_drawing else text[at:])
    for escape, meaning in (("\\N", "\n"), ("\\n", " "), ("\\h", " "), ("\\{", "{"), ("\\}", "}")):
        text = text.replace(escape, meaning)
    return _tidied(text)


def _character(entity: re.Match[str]) -> str:
    # `unescape` alone would find the "&not" in "&notes;".
    return html.unescape(entity[0]) if entity[1][0] == "#" else html5.get(entity[0][1:], entity[0])


def _tidied(text: str) -> str:
    lines = (" ".join(line.split()) for line in _INVISIBLE.sub("", text).splitlines())
    return "\n".join(filter(None, lines))
