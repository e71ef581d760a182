"""The one exact value that a step asks to have typed, and how it compares with text that was read.

A value on the screen proves nothing of a step that only mentions it: one may ask to delete it, or to click an
icon of that name. So a step is checked only if it has a known word for typing. Any other, in any language, is
"cannot tell".
"""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

# A value with no mark is looked for among so many.
FIRST_WORDS = 12
_QUOTED = re.compile(
    r'"([^"]+)"|[\u201c\u201d\u201e]([^\u201c\u201d"]+)[\u201c\u201d"]|\xab([^\xbb]+)\xbb|\xbb([^\xab]+)\xab'
    r"|[\u300c\u300e]([^\u300d\u300f]+)[\u300d\u300f]|`([^`]+)`"
    r"|(?<!\w)['\u2018\u201a]([^'\u2018\u2019]+)['\u2018\u2019](?!\w)"
)
# Only Latin letters join a value, since other scripts may leave no space around it.
_LETTER = r"[0-9A-Za-z\xc0-\u024f_]"
_WORD = re.compile(rf"(?:(?<!{_LETTER})[-$\xa3\u20ac])?{_LETTER}++(?:[-.,:/@]{_LETTER}++)*+%?")
# A word, and the capitalised ones that follow it.
_PLAIN = re.compile(rf"(?<= ){_WORD.pattern}(?: [A-Z]{_LETTER}++)*+")
_NUMBER = re.compile(r"-?\d++([.,]\d++)*+")
_DATE_OR_TIME = re.compile(r"\d[-/:]\d|\d\.\d\d?\.\d")
_FILE = re.compile(r".{2,}\.[a-z]{2,4}")
# In these patterns, "{}" stands where the value was.
_TYPING = re.compile(
    r"(?i)(?:^|, )(?:type|enter|write|input|gib|tippe|trage|schreibe|(?:geben|tippen|tragen) sie|tape[rz]?"
    r"|saisi(?:r|s|ssez)|écri(?:re|s|vez)|escrib(?:e|a|ir)|introdu(?:ce|zca|cir)|teclea"
    r"|digit[ae]|escreva|scrivi"
    r"|typ|wpisz|введи(?:те)?)((?: \w+){0,2}?) \{\}"
    r"|(?:^|[,:] )\{\} (?:eingeben|eintragen|eintippen)|输入 ?\{\}|\{\} ?[とを]入力"
)
_NAMING = re.compile(r"(?i)(?:create|add|make)(?: \w+){1,4} (?:named|called) \{\}\.?")
# Words that only lead up to a place. Any other, such as "below" or "twice", may ask for more.
_PLACE = (
    r"(?:\b(?:in|into|as|the|field|box|cell|ins|im|als|die|das|feld|zelle|ein|dans|l[ae]?|champ|case|cellule"
    r"|en|el|campo|celda|casilla|nel|nella|cella|na|célula|het|veld|cel|w|polu|komórce|\u0432|поле|ячейку)\b"
    r"|[在中框に欄]|单元格|セル|する)"
)
# Words that add to a step, turn it round or loosen it, or name what is typed unseen.
_DOUBTS = re.compile(
    r"(?i)\b(and|then|und|dann|et|puis|y|e|not|no|never|or|if|such|like|e\.g|least|most|than|pass\w*|pin"
    r"|nicht|kein\w*|oder|wie|kennwort|pas|ou"
    r"|comme|o|como|come|of|contraseña|senha|wachtwoord|hasło|nie|lub|\u043d\u0435|или|пароль)\b"
    r"|[不或例]|密码|ない|パスワード"
)
_LOOKALIKES = str.maketrans("oil|!sbz", "01111582")


@dataclass(frozen=True)
class Value:
    text: str

    @property
    def is_number(self) -> bool:
        return bool(_NUMBER.fullmatch(self.text))

    @property
    def is_distinctive(self) -> bool:
        """Whether its absence would stand out. OCR drops lone characters, and a date has many forms."""
        return len(_skeleton(self.text)) >= 3 and not self.is_date

    @property
    def is_date(self) -> bool:
        return bool(_DATE_OR_TIME.search(self.text))

    def is_in(self, line: str) -> bool:
        """Exactly, and not as part of a longer word or number. A number may have been formatted."""
        if self.is_number:
            words = (word.lstrip("$\xa3\u20ac") for word in _WORD.findall(line))
            return _plain_number(self.text) in map(_plain_number, words)
        body = r"\s?".join(map(re.escape, self.text.replace(" ", "")))
        return bool(re.search(rf"(?<!{_LETTER}){body}(?![.,]?{_LETTER})", line))

    def ends(self, line: str) -> bool:
        """Whether it is the last thing in the line, but for a caret."""
        tail = self.text.replace(" ", "")
        return any(self.is_in(it) and it.replace(" ", "").endswith(tail) for it in readings(line))

    def fills(self, line: str) -> bool:
        """Whether the line holds nothing else, but for a label and a caret."""
        rests = (it.replace(" ", "").removesuffix(self.text.replace(" ", "")) for it in readings(line))
        return any(not it or it.endswith(":") for it in rests)

    def may_be_in(self, line: str) -> bool:
        """Allowing for misread characters, and for a line that is wrapped or cut short."""
        wanted, seen = _skeleton(_plain_number(self.text) if self.is_number else self.text), _skeleton(line)
        if len(seen) >= max(3, min(len(wanted) // 2, 8)) and seen in wanted:
            return True
        if self.is_number:
            stretches = (seen[at : at + len(wanted)] for at in range(len(seen) - len(wanted) + 1))
            return any(sum(map(str.__ne__, wanted, it)) <= (len(wanted) > 3) for it in stretches)
        matcher = SequenceMatcher(None, wanted, seen, autojunk=False)
        _, at, length = match = matcher.find_longest_match()
        if length >= min(len(wanted), 12):
            return True
        start = max(0, at - match.a - 1)
        matcher.set_seq2(seen[start : start + len(wanted) + 2])
        return sum(block.size for block in matcher.get_matching_blocks()) >= 0.75 * len(wanted)

    def differs_from(self, line: str) -> bool:
        """By more than one misread character, or than those that the pointer may hide."""
        wanted, seen = _skeleton(self.text), _skeleton(readings(line)[1])
        edits = [
            it for it in SequenceMatcher(None, wanted, seen, autojunk=False).get_opcodes() if it[0] != "equal"
        ]
        lost, added = sum(it[2] - it[1] for it in edits), sum(it[4] - it[3] for it in edits)
        return lost > 0 and added > 0 and lost + added > 2 - self.is_number


@dataclass(frozen=True, kw_only=True)
class TypingStep:
    """`rest` is what the step says besides its verb, its value and the `cell` that it may name.

    A value is marked by quotes, a digit or a file's ending, and by standing alone between the verb and the
    place. Any other may only describe what to type, as in "Enter the 2024 revenue".
    """

    value: Value
    cell: str | None
    rest: str
    is_marked: bool
    is_naming: bool

    @property
    def names_place(self) -> bool:
        return bool(self.cell) or _says_more(self.rest)

    def has_place(self, label: str) -> bool:
        """Whether the step names this text of the screen as its place, and says nothing more."""
        if self.cell:
            return label == self.cell and not _says_more(self.rest)
        label = label.strip(" :*").casefold()
        rest, count = re.subn(rf"(?<!{_LETTER}){re.escape(label)}(?!{_LETTER})", " ", self.rest)
        return len(label.encode()) >= 4 and count > 0 and not _says_more(rest)


def typing_step(description: str) -> TypingStep | None:
    description = unicodedata.normalize("NFKC", description)
    found = list(_QUOTED.finditer(description))
    unquoted = _QUOTED.sub(lambda it: " " * len(it[0]), description)
    found += [it for it in _WORD.finditer(unquoted) if re.search(r"\d", it[0]) or _FILE.fullmatch(it[0])]
    cells = [it[0] for it in found if is_cell(it[0])]
    values = sorted((it for it in found if it[0] not in cells), key=re.Match.start)
    for first in [*values[:1], *islice(_PLAIN.finditer(unquoted), FIRST_WORDS)]:
        marked = f"{description[: first.start()]}{{}}{description[first.end() :]}"
        if first[0] not in cells and (verb := _NAMING.fullmatch(marked) or _TYPING.search(marked)):
            break
    else:
        return None
    # Any other value must be in quotes, as the label of a field may be.
    is_alone = len(cells) < 2 and all(it is first or it.lastindex for it in values)
    if not is_alone or _DOUBTS.search(marked) or not (text := first[first.lastindex or 0].strip()):
        return None
    stands_alone = not any(verb.groups()) and re.match(rf"\W*+(?:$|{_PLACE})", marked[verb.end() :].lower())
    return TypingStep(
        value=Value(text),
        cell=cells[0] if cells else None,
        rest=marked.replace(verb[0], " ").replace("".join(cells) or " ", " ").casefold(),
        is_marked=first in values and bool(stands_alone),
        is_naming=verb.re is _NAMING,
    )


def is_cell(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Z]{1,2}\d{1,4}", text))


def readings(line: str) -> tuple[str, str]:
    """As it was read, and without a last stroke that may be a caret."""
    return line, re.sub(r"\s*[|lI]$", "", line)


def _plain_number(text: str) -> str:
    """Without zero decimals or the marks between thousands."""
    whole = re.sub(r"[.,]00?$", "", text)
    return re.sub(r"[.,]", "", whole) if re.fullmatch(r"-?[1-9]\d{0,2}([.,]\d{3})+", whole) else whole


def _skeleton(text: str) -> str:
    """Without what OCR gets wrong: case, accents, spaces, punctuation, and which lookalike it is."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text.casefold()).translate(_LOOKALIKES))


def _says_more(text: str) -> bool:
    return bool(re.search(r"\w", re.sub(_PLACE, " ", text)))
