"""Encoded media as text, for JSON and for pages."""

import re

from framewire.errors import InvalidRequest

_SIGNATURES = {
    rb"....ftypqt  ": "video/quicktime",
    rb"....ftyp": "video/mp4",
    rb"\x1a\x45\xdf\xa3.{,40}webm": "video/webm",
    rb"\x1a\x45\xdf\xa3": "video/x-matroska",
    rb"GIF8": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
}


def mime_type(data: bytes) -> str:
    """The type of a file that framewire wrote, from its first bytes."""
    for signature, name in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    raise InvalidRequest(
        "These bytes are not what encode_video or encode_image gives, so their type is unknown."
    )


def to_base64(data: bytes) -> str:
    """What `encode_video` or `encode_image` gave, as bare base64."""
    import pybase64

    return pybase64.b64encode_as_string(_checked(data))


def to_data_url(data: bytes) -> str:
    """What `encode_video` or `encode_image` gave, as a `data:` URL of the right type."""
    return f"data:{mime_type(_checked(data))};base64,{to_base64(data)}"


def _checked(data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidRequest(
            f"This takes bytes, not a {type(data).__name__}. Call encode_video or encode_image first."
        )
    return data
