"""JPEGs that Pillow refuses although all their pixels are there: flawed ones, and lossless ones."""

import re
from typing import Any

from PIL import Image

from framewire.decode.context import ReadContext
from framewire.decode.images import ffmpeg
from framewire.decode.images.pillow import decoded, unless_refused

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
_APP0, _APP1, _COMMENT, _SCAN = 0xE0, 0xE1, 0xFE, 0xDA
_FRAMES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
_LOSSLESS = {0xC3: "mjpeg", 0xF7: "jpegls"}
# The metadata that bears on colours, by how it starts. Shorter segments than this hold nothing.
_KEPT, _SHORTEST = (b"JFIF\0", b"Adobe", b"ICC_PROFILE\0"), {b"J": 14, b"A": 12, b"I": 15}
# Bytes that decode to something, wherever a scan has stopped, and before each restart marker.
_FILLER = b"".join(b"\x96\x5a\xc3\x2d" * 16 + bytes((0xFF, 0xD0 + number)) for number in range(8))


def lossless(context: ReadContext, data: bytes) -> Image.Image | None:
    """Lossless JPEG or JPEG-LS, by FFmpeg. None for any other kind."""
    at, codec, info = 2, None, dict[Any, Any]()
    while (marker := _MARKER.search(data, at)) and (kind := marker[1][0]) != _SCAN:
        context.deadline.check()
        at = marker.end() + max(2, int.from_bytes(data[marker.end() : marker.end() + 2]))
        content, codec = data[marker.end() + 2 : at], _LOSSLESS.get(kind, codec)
        if content.startswith(b"Exif\0\0"):
            info.setdefault("exif", content)
        elif content.startswith(b"ICC_PROFILE\0"):
            info["icc_profile"] = info.get("icc_profile", b"") + content[14:]
    if codec is None:
        return None
    if data.find(_END, at) < 0:
        raise EOFError("the pixels stop short")
    image = Image.fromarray(ffmpeg.decoded(context, data, codec))
    image.info = info
    return image


def repaired(context: ReadContext, data: bytes) -> Image.Image:
    """The image without its other metadata, and with an end marker. Raises if pixels are missing."""
    parts, exif, missing = [data[:2]], None, 0
    at, has_end = 2, False
    while not has_end and (marker := _MARKER.search(data, at)):
        context.deadline.check()
        kind, start = marker[1][0], marker.end()
        has_end = marker[0] == _END
        stop = start if has_end else start + max(2, int.from_bytes(data[start : start + 2]))
        content = data[start + 2 : stop]
        parts.append(data[at : marker.start()])
        if kind == _APP1 and content.startswith(b"Exif\0\0"):
            exif = exif or content
        is_metadata = _APP0 <= kind <= _COMMENT
        if not is_metadata or (content.startswith(_KEPT) and len(content) >= _SHORTEST[content[:1]]):
            parts.append(data[marker.start() : stop])
        # Each component has 64 coefficients, and the scan that shifts them by 0 gives their last bit.
        if kind in _FRAMES:
            missing = 64 * content[5]
        elif kind == _SCAN and not content[-1] & 15:
            missing -= content[0] * (content[-2] - content[-3] + 1)
        at = stop
    body = b"".join(parts) if has_end else b"".join([*parts, data[at:].removesuffix(b"\xff"), _END])
    image = decoded(context, body, "jpeg")
    if not has_end and (missing > 0 or _depends_on_more(context, body, image)):
        raise EOFError("the pixels stop short")
    if exif:
        image.info["exif"] = exif
    return image


def _depends_on_more(context: ReadContext, body: bytes, image: Image.Image) -> bool:
    """libjpeg fills in what is missing and Pillow does not tell, but only then do further bytes matter."""
    with unless_refused():
        return decoded(context, body[:-2] + _FILLER + _END, "jpeg").tobytes() != image.tobytes()
    return True
