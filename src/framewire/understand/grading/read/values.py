"""The exact values that a step gives, and how they compare with text that was read."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

_QUOTED = re.compile(
    r'"([^"]+)"|[\u201c\u201d\u201e]([^\u201c\u201d"]+)[\u201c\u201d"]|\xab([^\xbb]+)\xbb|\xbb([^\xab]+)\xab'
    r"|[\u300c\u300e]([^\u300d\u300f]+)[\u300d\u300f]|`([^`]+)`"
    r"|(?<!\w)['\u2018\u201a]([^'\u2018\u2019]+)['\u2018\u2019](?!\w)"
)
# Only Latin letters join a value, since other scripts may leave no space around it.
_LETTER = r"[0-9A-Za-z\xc0-\u024f_]"
_WORD = re.compile(rf"{_LETTER}++(?:[-.,:/@]{_LETTER}++)*+")
_CELL = re.compile(r"[A-Z]{1,2}\d{1,4}(:[A-Z]{1,2}\d{1,4})?")
_NUMBER = re.compile(r"\d++([.,]\d++)*+")
_FILE = re.compile(r".{2,}\.[A-Za-z]{2,4}")
# Words that turn a step round, loosen it, or name something that shows no text. They only ever withhold a
# verdict, so a language that is missing here is still read.
_DOUBTS = re.compile(
    r"(?i)n['\u2019]t\b|\b(e\.g|z\. ?b|not|no|never|without|or|if|such as|like|example|least|most|than"
    r"|icon|button|key|shortcut|password|pin"
    r"|nicht|kein\w*|ohne|oder|beispiel\w*|symbol|schaltfl\xe4che|taste|passwort|kennwort"
    r"|pas|sans|ou|exemple|ic\xf4ne|bouton|touche|passe|sin|o|ejemplo|icono|bot\xf3n|tecla|contrase\xf1a"
    r"|n\xe3o|sem|senha|non|senza|niet|zonder|nie|\u043d\u0435|\u0431\u0435\u0437|\u0438\u043b\u0438)\b"
    r"|\u4e0d|\u6216|\u4f8b|\u6309\u94ae|\u5bc6\u7801|\u306a\u3044|\u30dc\u30bf\u30f3"
)
_KEY = re.compile(
    r"(?i)(ctrl|strg|cmd|alt|shift)\b.*|enter|entr\xe9e|intro|return|tab|esc(ape)?|del(ete)?|(back)?space|F\d\d?"
)
_LOOKALIKES = str.maketrans("oil|!sbz", "01111582")


@dataclass(frozen=True)
class Value:
    text: str
    kind: Literal["text", "number", "cell"]

    @property
    def must_show(self) -> bool:
        """Whether doing the step would put it on the screen. A short number may well be a count."""
        return self.kind != "cell" and len(_skeleton(self.text)) >= 3 and not _KEY.fullmatch(self.text)

    def is_in(self, line: str) -> bool:
        """Exactly, and not as part of a longer word or number. A number may have been formatted."""
        if self.kind == "number":
            words = (word for word in _WORD.findall(line) if _NUMBER.fullmatch(word))
            return any(_plain_number(word) == _plain_number(self.text) for word in words)
        body = r"\s?".join(map(re.escape, self.text.replace(" ", "")))
        return bool(re.search(rf"(?<!{_LETTER}){body}(?![.,]?{_LETTER})", line))

    def ends(self, line: str) -> bool:
        """Whether it is the last thing in the line, but for a caret."""
        tail = self.text.replace(" ", "")
        return any(self.is_in(it) and it.replace(" ", "").endswith(tail) for it in readings(line))

    def may_be_in(self, line: str) -> bool:
        """Allowing for misread characters, and for a line that is wrapped or cut short."""
        wanted, seen = _skeleton(self.text), _skeleton(line)
        if self.kind == "number":
            stretches = (seen[at : at + len(wanted)] for at in range(len(seen) - len(wanted) + 1))
            return any(sum(map(str.__ne__, wanted, it)) <= (len(wanted) > 3) for it in stretches)
        if len(seen) >= max(3, min(len(wanted) // 2, 8)) and seen in wanted:
            return True
        matcher = SequenceMatcher(None, wanted, seen, autojunk=False)
        _, at, length = match = matcher.find_longest_match()
        if length >= min(len(wanted), 12):
            return True
        start = max(0, at - match.a - 1)
        matcher.set_seq2(seen[start : start + len(wanted) + 2])
        return sum(block.size for block in matcher.get_matching_blocks()) >= 0.75 * len(wanted)


@dataclass(frozen=True)
class Wording:
    """A step's values, and the rest of its words."""

    values: tuple[Value, ...]
    rest: str

    @property
    def is_in_doubt(self) -> bool:
        return bool(_DOUBTS.search(self.rest))

    def names(self, line: str) -> bool:
        """Whether the step mentions this text of the screen, as it would a field's label."""
        label = line.strip(" :*").casefold()
        found = re.search(rf"(?<!{_LETTER}){re.escape(label)}(?!{_LETTER})", self.rest.casefold())
        return bool(found) and len(label.encode()) >= 4


def wording_of(description: str) -> Wording:
    texts = [text for found in _QUOTED.finditer(description) if (text := found[found.lastindex or 0].strip())]
    rest = _QUOTED.sub(" ", description)
    texts += [word for word in _WORD.findall(rest) if re.search(r"\d", word) or _FILE.fullmatch(word)]
    return Wording(tuple(Value(text, _kind(text)) for text in dict.fromkeys(texts)), rest)


def readings(line: str) -> tuple[str, str]:
    """As it was read, and without a last stroke that may be a caret."""
    return line, re.sub(r"\s*[|lI]$", "", line)


def _kind(text: str) -> Literal["text", "number", "cell"]:
    return "number" if _NUMBER.fullmatch(text) else "cell" if _CELL.fullmatch(text) else "text"


def _plain_number(text: str) -> str:
    """Without zero decimals or the marks between thousands."""
    whole = re.sub(r"[.,]00?$", "", text)
    return re.sub(r"[.,]", "", whole) if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", whole) else whole


def _skeleton(text: str) -> str:
    """Without what OCR gets wrong: case, accents, spaces, punctuation, and which lookalike it is."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text.casefold()).translate(_LOOKALIKES))
