"""Telling what bytes hold from how they start."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["image", "video", "audio", "other"]


class Signature(NamedTuple):
    """A container that may hold either pictures or only audio has the kind "video"."""

    kind: Kind
    name: str


# Formats that hold their own media. Playlists, concat scripts and image sequences name other files.
DEMUXERS = (
    "mov,matroska,avi,flv,live_flv,ogg,asf,mpeg,mpegts,mpegvideo,mxf,ivf,yuv4mpegpipe,nut,rm,wtv,dv,dhav,"
    "h264,hevc,vvc,m4v,h263,vc1,obu,av1,mjpeg,gif,apng,"
    "wav,w64,flac,aiff,caf,amr,au,wv,ape,tta,ac3,eac3,dts,aac,loas,mp3"
)

_PATTERNS: tuple[tuple[Kind, str, bytes], ...] = (
    ("image", "jpeg", rb"\xff\xd8\xff"),
    ("image", "png", rb"\x89PNG\r\n\x1a\n"),
    ("image", "gif", rb"GIF8[79]a"),
    ("image", "webp", rb"RIFF....WEBP"),
    ("image", "bmp", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    ("image", "tiff", rb"II[*+]\0|MM\0[*+]"),
    ("image", "jpeg2000", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51"),
    ("image", "ppm", rb"P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s"),
    ("video", "mp4", rb"....(moov|moof|styp|sidx)|\0...(mdat|free|wide|skip|pnot)|[^ -~]...mdat"),
    ("video", "matroska", rb"\x1a\x45\xdf\xa3"),
    ("video", "avi", rb"RIFF....AVI[ X]"),
    ("video", "flv", rb"FLV\x01"),
    ("video", "ogg", rb"OggS\0"),
    ("video", "asf", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    ("video", "mpeg", rb"\0\0\x01[\xba\xb3]"),
    ("video", "mxf", rb"\x06\x0e\x2b\x34\x02\x05\x01\x01"),
    ("video", "ivf", rb"DKIF\0\0"),
    ("video", "y4m", rb"YUV4MPEG2 "),
    ("video", "nut", rb"nut/multimedia container\0"),
    ("video", "realmedia", rb"\.RMF\0"),
    ("video", "hevc", rb"\0{2,3}\x01[\x40\x46]\x01"),
    ("video", "h264", rb"\0{2,3}\x01([\x27\x47\x67]|\x09.\0\0)"),
    ("audio", "wav", rb"(RIFF|RIFX|RF64|BW64)....WAVE"),
    ("audio", "flac", rb"fLaC"),
    ("audio", "aiff", rb"FORM....AIF[FC]"),
    ("audio", "caf", rb"caff\0\x01"),
    ("audio", "amr", rb"#!AMR(-WB)?\n"),
    ("audio", "au", rb"\.snd\0"),
    ("audio", "wavpack", rb"wvpk"),
    ("audio", "ac3", rb"\x0b\x77"),
    ("audio", "aac", rb"\xff[\xf0\xf1\xf8\xf9]"),
    ("audio", "mp3", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd][\x10-\xef]"),
    ("other", "a PDF document", rb"%PDF-"),
    ("other", "a ZIP archive", rb"PK(\x03\x04|\x05\x06)"),
    ("other", "a gzip archive", rb"\x1f\x8b\x08"),
    # Last, because three sync bytes are weak evidence. Blu-ray packets carry four more bytes each.
    ("video", "mpegts", rb".{0,187}?G(?=.{0,376}[\0\xff])(.{187}G){3}|....G(.{191}G){3}|G[@\0].{186}G"),
)

_TEXTS = (
    ("an HLS playlist", r"#EXTM3U"),
    ("a concat script", r"ffconcat version|file\s+['/]"),
    ("a Git LFS pointer", r"version https://git-lfs\."),
    ("an HTML page", r"(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body|script|title|h1)\b"),
    ("a DASH playlist", r"(<\?xml[^>]*>\s*)?<MPD\b"),
    ("an SVG drawing", r"(<\?xml[^>]*>\s*)?<(svg|!doctype svg)\b"),
    ("an XML document", r"<\?xml|<\w+[ >]"),
    ("a JSON document", r"\{\s*[\"}]|\[\s*[\[\]{\"\d]"),
)


def sniff(head: bytes) -> Signature | None:
    """What a source holds, given its first few thousand bytes, or None if that cannot be told."""
    if head[4:8] == b"ftyp":
        return _by_brand(head)
    for kind, name, pattern in _PATTERNS:
        if re.match(pattern, head, re.DOTALL):
            return Signature(kind, name)
    return _as_text(head)


def holds_video(path: Path) -> bool:
    """By its first bytes. The caller makes sure that it is a regular file, since a pipe would block."""
    try:
        with path.open("rb") as file:
            signature = sniff(file.read(4096))
    except OSError:
        return False
    return signature is not None and signature.kind == "video"


def mime_type(head: bytes) -> str | None:
    """The MIME type of a format that framewire writes, given its first 64 bytes."""
    if head[4:8] == b"ftyp":
        return "video/quicktime" if head[8:12] == b"qt  " else "video/mp4"
    _, name = sniff(head) or (None, None)
    if name == "matroska":
        return "video/webm" if b"webm" in head[4:48] else "video/x-matroska"
    return f"image/{name}" if name in ("gif", "jpeg", "png", "webp") else None


def _by_brand(head: bytes) -> Signature:
    box = head[: max(12, int.from_bytes(head[:4]))]
    major = box[8:12]
    brands = {major, *(box[at : at + 4] for at in range(16, len(box), 4))}
    if brands & {b"avif", b"avis"}:
        return Signature("image", "avif")
    if major in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"mif2", b"msf1"):
        return Signature("image", "heic")
    return Signature("video", "mp4")


def _as_text(head: bytes) -> Signature | None:
    encoding = "utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    # The head may end in the middle of a character.
    text = head.decode(encoding, "replace").removesuffix("\ufffd")
    if not text or re.search(r"[\0-\x08\x0e-\x1a\x1c-\x1f]", text) or text.count("\ufffd") * 8 > len(text):
        return None
    for name, pattern in _TEXTS:
        if re.match(pattern, text.lstrip(), re.DOTALL | re.IGNORECASE):
            return Signature("other", name)
    return Signature("other", "plain text")
