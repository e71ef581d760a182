"""Which words of a rubric step should turn up on the screen. The rules are for English."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GRAMMAR = _set(
    "a an the and or then to into in on off onto of for from with as at by it its is be are this that your "
    "their his her up out so using called named should must user s"
)
# Steps use these to say how something is done, so the screen has no reason to show them.
_MANNER = _set(
    "click double right tap press hit select choose pick type enter write put fill give input set change "
    "make turn switch enable disable tick untick check uncheck toggle mark open go navigate visit look "
    "view run use ask add button cell field box checkbox list menu dropdown page tab option item icon link "
    "screen window dialog panel text value clicks selects types enters opens presses chooses"
)
# These say what must happen. To have touched the thing that a step names is not enough without them.
_COMMANDS = _set(
    "delete remove save submit send download upload rename print export import sort copy paste share publish"
)
_TYPING = r"\b(?:type|enter|write|put|input)s?\b"
_KEY = (
    r"\b(?:press|hit)(?:es|s)? (?:the )?(?:(?:ctrl|cmd|alt|shift)\s?[+-]\s?\w+|"
    r"(?:enter|return|tab|esc|escape|backspace|delete|space|f\d\d?|(?:up|down|left|right) arrow)\b"
    r"(?! button))(?: key)?"
)
_QUOTED = r"""["\u201c`]([^"\u201d`]+)["\u201d`]|(?<!\w)['\u2018](.+?)['\u2019](?!\w)"""
_PLACE = r"\b(?:in|from|under|on|into) the (.+?) (?:menu|list|dropdown|field|box|tab|panel|dialog|page)\b"
_ON = r"\b(?:enable|tick|activate)s?\b|\b(?:turn|switch|toggle)(?:s|es)? (?:on\b|.* on$)"
_OFF = r"\b(?:disable|untick|uncheck|deactivate)s?\b|\b(?:turn|switch|toggle)(?:s|es)?\b.*\boff\b"


@dataclass(frozen=True)
class Term:
    """A "literal" is a name or value and must be seen. So must a "command". A "hint" only adds weight."""

    word: str
    kind: Literal["literal", "command", "hint"]

    def matches(self, seen: str) -> bool:
        if seen == self.word:
            return True
        if len(self.word) < 4 or re.search(r"\d", self.word):
            return False
        if self.kind != "literal" and len(seen) >= 4:
            stem = re.sub(r"(?<=\w{3})(?:ing|es|ed|e|s)$", "", self.word)
            if seen.startswith(stem):
                return True
        # About one misread letter in six.
        return not re.search(r"\d", seen) and SequenceMatcher(None, self.word, seen).ratio() >= 0.83


@dataclass(frozen=True, kw_only=True)
class Wording:
    terms: tuple[Term, ...]
    typed: Term | None
    turns_on: bool | None
    presses_key: bool

    @property
    def is_literal(self) -> bool:
        return any(term.kind == "literal" for term in self.terms)


def words(text: str) -> list[str]:
    """Lower-case words. A number stays whole, without the commas between its thousands."""
    return _tokens(text.casefold())


def is_plain(word: str) -> bool:
    return word in _GRAMMAR or word in _MANNER


def analyse(description: str) -> Wording:
    text, keys = re.subn(_KEY, " ", description, flags=re.IGNORECASE)
    quoted = {word for pair in re.findall(_QUOTED, text) for word in words(" ".join(pair))}
    places = {word for place in re.findall(_PLACE, text) for word in words(place)}
    files = re.findall(r"([\w-]+)\.([a-z][a-z0-9]{1,4})\b", text.casefold())
    names = {word for name, _ in files for word in words(name)}
    suffixes = {suffix for _, suffix in files}
    terms: dict[str, Term] = {}
    for sentence in re.split(r"[.:;!?]\s", text):
        for position, token in enumerate(_tokens(sentence)):
            word = token.casefold()
            capital = position > 0 and token[0].isupper() and not text.isupper() and not text.istitle()
            named = (
                word in quoted
                or word in names
                or re.search(r"\d", word)
                or (capital and word not in _GRAMMAR)
            )
            if named and word not in places and word not in suffixes:
                terms[word] = Term(word, "literal")
            elif not is_plain(word):
                terms.setdefault(
                    word, Term(word, "command" if word in _COMMANDS and position == 0 else "hint")
                )
    unquoted = re.sub(_QUOTED, " ", text).casefold().strip(" .")
    verb = re.search(_TYPING, text, re.IGNORECASE)
    following = [terms[word] for word in words(text[verb.end() :]) if word in terms] if verb else []
    return Wording(
        terms=tuple(terms.values()),
        typed=following[0] if following and following[0].kind == "literal" else None,
        turns_on=False if re.search(_OFF, unquoted) else True if re.search(_ON, unquoted) else None,
        presses_key=bool(keys),
    )


def _tokens(text: str) -> list[str]:
    return re.findall(r"\d+\.\d+|[^\W_]+", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))
