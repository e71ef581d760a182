"""The encoding of subtitles, which none of their formats states."""

import codecs
import re

from framewire._core.text import encoding_of, is_western
from framewire.decode.context import ReadContext
from framewire.errors import InvalidMedia


def charset_of(context: ReadContext, label: str, data: bytes, given: str | None) -> str:
    """Unicode tells itself, so `given` holds only for other text, and can serve a mixed folder."""
    if unicode := _unicode(data):
        return unicode
    if given:
        return given
    if encoding_of(data) == "cp1252" and is_western(data.decode("cp1252")):
        # Lines in UTF-8 among the others would come out as "Ã©". This way, each spoilt cue is reported.
        if re.search(rb"\xc3[\x80-\xbf][a-z]|[a-z]\xc3[\x80-\xbf]|\xe2\x80[\x90-\xa6]", data):
            return "utf-8"
        context.note_fallback("read the text as Windows-1252; if its letters look wrong, give its encoding")
        return "cp1252"
    raise InvalidMedia(
        f"Cannot read {label}: its text is not Unicode and does not look like Windows-1252. Give its "
        "encoding, such as cp1250 (Central European), cp1251 (Cyrillic), gb18030 (Chinese), cp932 "
        "(Shift-JIS) or cp1252, or save it as UTF-8."
    )


def _unicode(data: bytes) -> str | None:
    """Unlike `encoding_of`, this bears with a file that is cut within a letter, or has a few stray bytes."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Every format starts with ASCII, which shows UTF-16 that has no mark.
    if data[1:4:2] == b"\0\0" or data[:4:2] == b"\0\0":
        return "utf-16-le" if data[0] else "utf-16-be"
    if data.isascii():
        # The escape that switches ISO-2022 to Japanese or Korean.
        return None if b"\x1b$" in data else "utf-8"
    kept = data.decode("utf-8", "ignore").encode()
    stray, sound = len(data) - len(kept), len(kept) - len(kept.decode("ascii", "ignore"))
    # In Chinese and Japanese code pages, up to two bytes in five pass for UTF-8 by chance.
    return "utf-8" if sound >= 4 * stray else None
