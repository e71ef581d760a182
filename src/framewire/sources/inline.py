"""Media carried inside a string: data: URLs and bare base64. No error here quotes the string."""

import binascii
import re
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Limits
from framewire.sources.signatures import Signature, sniff

_BASE64 = re.compile(r"[A-Za-z0-9+/_\s-]*[=\s]*", re.ASCII)
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_HEAD_CHARACTERS = 2048


def decode_data_url(url: str, limits: Limits) -> bytes:
    comma = url.find(",", 0, 1024)
    # MediaRecorder writes types such as video/webm;codecs=vp8,opus, with a comma of their own.
    marker = re.search(r";\s*base64\s*,", url[:1024], re.IGNORECASE)
    if marker:
        return decode_base64(url[marker.end() :], limits, "The data URL")
    if comma < 0:
        raise InvalidRequest("The data URL has no comma. Write it as data:video/mp4;base64,<content>.")
    limits.check_source_bytes((len(url) - comma - 1) // 3)
    return unquote_to_bytes(url[comma + 1 :].encode(errors="replace"))


def decode_base64(text: str, limits: Limits, subject: str) -> bytes:
    """Decode either alphabet, with or without line breaks, padding and percent escapes."""
    import pybase64

    # Only a first bound, before any memory is spent: some characters may be line breaks or escapes.
    limits.check_source_bytes(len(text) // 2 - 2)
    with suppress(ValueError):
        return pybase64.b64decode(text, validate=True)
    try:
        return pybase64.b64decode(_standard_form(text), validate=True)
    except ValueError:
        raise InvalidMedia(
            f"{subject} ({len(text):,} characters) is not valid base64. It may have been cut or altered."
        ) from None


def base64_signature(text: str) -> Signature | None:
    """What the start of `text` decodes to, if it is base64 at all."""
    head = text[:_HEAD_CHARACTERS]
    if not _BASE64.fullmatch(head):
        return None
    digits = _standard_form(head).rstrip(b"=")
    return sniff(binascii.a2b_base64(digits[: len(digits) // 4 * 4]))


def looks_like_payload(text: str) -> bool:
    """Whether a string is more likely content than a path, and so must stay out of messages."""
    if len(text) > 1024:
        return True
    # Two in five base64 digits are capitals, and few paths come near that.
    runs = re.findall(r"[A-Za-z0-9+/_\r\n-]{32,}=*", text)
    return any(
        len(run) * 5 > len(text) * 3 and sum(map(str.isupper, run)) * 4 > len(run) for run in runs
    ) and (re.search(r"\.\w{2,5}$", text) is None)


def _standard_form(text: str) -> bytes:
    raw = text.encode("ascii")
    if b"%" in raw:
        raw = unquote_to_bytes(raw)
    digits = raw.translate(_TO_STANDARD, b" \t\r\n\v\f").rstrip(b"=")
    return digits + b"=" * (-len(digits) % 4)
