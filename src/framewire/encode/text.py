"""Encoded media as text, for JSON and for pages."""

from framewire.errors import InvalidRequest
from framewire.sources.signatures import mime_type


def to_base64(data: bytes) -> str:
    """What `encode_video` or `encode_image` gave, as bare base64."""
    import pybase64

    return pybase64.b64encode_as_string(_checked(data))


def to_data_url(data: bytes) -> str:
    """What `encode_video` or `encode_image` gave, as a `data:` URL of the right type."""
    kind = mime_type(bytes(_checked(data)[:64]))
    if kind is None:
        raise InvalidRequest(
            "These bytes are not what encode_video or encode_image gives, so their type is unknown."
        )
    return f"data:{kind};base64,{to_base64(data)}"


def _checked(data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidRequest(
            f"This takes bytes, not a {type(data).__name__}. Call encode_video or encode_image first."
        )
    return data
