"""The encoding of subtitles, which none of their formats states."""

from framewire._core.text import encoding_of, reads_well_in
from framewire.decode.context import ReadContext
from framewire.errors import InvalidMedia


def charset_of(context: ReadContext, label: str, data: bytes, given: str | None) -> str:
    """Unicode tells itself, so `given` holds only for other text, and can serve a mixed folder."""
    found = encoding_of(data)
    # UTF-16 with no mark can pass for UTF-8, and UTF-32 for UTF-16, but then has zeros between its letters.
    if found and found != "cp1252" and "\0" not in data[:16].decode(found, "ignore"):
        return found
    if given:
        return given
    if found == "cp1252" and reads_well_in(data, "cp1252"):
        context.note_fallback("read the text as Windows-1252; if its letters look wrong, give its encoding")
        return "cp1252"
    raise InvalidMedia(
        f"Cannot read {label}: its text is not UTF-8 or marked UTF-16, nor like Windows-1252. Give its "
        "encoding, such as cp1250 (Central European), cp1251 (Cyrillic), gb18030 (Chinese), cp932 "
        "(Shift-JIS) or cp1252, or utf-8 if it is that with a few stray bytes. Or save it as UTF-8."
    )
