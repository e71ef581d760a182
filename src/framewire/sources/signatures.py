"""Telling what bytes hold from how they start."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from framewire.errors import SourceUnavailable
from framewire.sources.base import ByteSource
from framewire.sources.local import SeekableSource

Kind = Literal["image", "video", "audio", "subtitles", "other"]


class Signature(NamedTuple):
    """A container that may hold either pictures or only audio has the kind "video"."""

    kind: Kind
    name: str


# Stills that FFmpeg decodes and Pillow does not, or not in every form.
FFMPEG_IMAGES = ("dpx", "exr", "hdr", "pam", "pfm", "sgi", "xwd")

# A demuxer is allowed if its format holds its own media, is told by its content, and is a standard or what
# recorders, editors and audio tools commonly write. That leaves out playlists, scripts and whatever else
# names other files; headerless samples and text art, which any bytes would pass for; and the formats of
# single games and devices, whose seldom-run parsers would only give untrusted input more to attack.
DEMUXERS = (
    # Containers.
    "mov,matroska,avi,flv,live_flv,kux,swf,ogg,asf,wtv,mpeg,mpegts,pva,mxf,gxf,lxf,ivf,yuv4mpegpipe,nut,nsv,"
    "nuv,rm,ivr,dv,dhav,mpjpeg,gif,apng,flic,"
    # Bare video.
    "h261,h263,h264,hevc,vvc,mpegvideo,m4v,cavsvideo,vc1,vc1test,obu,av1,mjpeg,dirac,dnxhd,apv,"
    # Audio files.
    "wav,w64,aiff,iff,caf,au,nistsphere,nsp,voc,sox,ircam,avr,pvf,epaf,sds,dsf,flac,wv,ape,tta,tak,shn,"
    "mpc,mpc8,oma,xwma,vqf,qoa,iamf,mmf,amr,qcp,ilbc,dss,"
    # Bare audio.
    "mp3,aac,loas,ac3,eac3,dts,dtshd,truehd,mlp,spdif,s337m,gsm"
)

_HEAD_BYTES = 4096
# How far into a file a stream is looked for, behind junk.
_JUNK_BYTES = 64 << 10

# The first match wins. An image never reaches the demuxers, so a pattern for one must not be loose.
_PATTERNS: tuple[tuple[Kind, str, bytes], ...] = (
    ("image", "jpeg", rb"\xff\xd8\xff"),
    ("image", "png", rb"\x89PNG\r\n\x1a\n"),
    ("image", "gif", rb"GIF8[79]a"),
    ("image", "webp", rb"RIFF....WEBP"),
    ("image", "bmp", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    ("image", "tiff", rb"II[*+]\0|MM\0[*+]"),
    # Motion JPEG 2000 is an MP4 behind the still format's signature.
    ("video", "mp4", rb"\0\0\0\x0cjP  .{8}ftyp(mjp2|mj2s)"),
    ("image", "jpeg2000", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51"),
    ("image", "ppm", rb"P[1-6f](\s+(#[^\n]*\n\s*)*\d+){2}\s"),
    ("image", "pam", rb"P7\n(#|[A-Z]{5})"),
    ("image", "pfm", rb"PF\s+\d+\s+\d+\s"),
    ("image", "qoi", rb"qoif.{8}[\x03\x04]"),
    ("image", "psd", rb"8BPS\0\x01"),
    ("image", "icns", rb"icns\0"),
    ("image", "dds", rb"DDS \x7c\0\0\0"),
    ("image", "sgi", rb"\x01\xda[\0\x01][\x01\x02]\0[\x01-\x03]"),
    ("image", "sun", rb"\x59\xa6\x6a\x95"),
    ("image", "xbm", rb"#define \S*_width \d+\s+#define \S*_height \d"),
    ("image", "xpm", rb"/\* XPM \*/"),
    ("image", "xwd", rb"\0\0..\0\0\0\x07\0\0\0\x02\0\0\0"),
    ("image", "dpx", rb"SDPX\0|XPDS...\0"),
    ("image", "exr", rb"v/1\x01"),
    ("image", "hdr", rb"#\?(RADIANCE|RGBE)\n"),
    ("video", "mp4", rb"....(moov|moof|styp|sidx)|\0...(mdat|free|wide|skip|pnot|junk|uuid)|[^ -~]...mdat"),
    ("video", "matroska", rb"\x1a\x45\xdf\xa3"),
    ("video", "avi", rb"RIFF....(AVI[ X\x19]|AMV )"),
    ("video", "flv", rb"FLV\x01|KDK\0\0"),
    ("video", "swf", rb"[FC]WS....[\0-\x08]"),
    ("video", "ogg", rb"OggS\0"),
    ("video", "asf", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    ("video", "wtv", rb"\xb7\xd8\0\x20\x37\x49\xda\x11"),
    ("video", "mpeg", rb"\0\0\x01[\xba\xb3]|RIFF....CDXA"),
    ("video", "pva", rb"AV[\x01\x02].\x55.[\0-\x17]"),
    ("video", "mxf", rb"\x06\x0e\x2b\x34\x02\x05\x01\x01"),
    ("video", "gxf", rb"\0\0\0\0\x01\xbc"),
    ("video", "lxf", rb"LEITCH\0\0"),
    ("video", "ivf", rb"DKIF\0\0"),
    ("video", "y4m", rb"YUV4MPEG2 "),
    ("video", "nut", rb"nut/multimedia container\0"),
    ("video", "nsv", rb"NSV[fs]"),
    ("video", "nuv", rb"(Nuppel|MythTV)Video\0"),
    ("video", "realmedia", rb"\.(RMF|R1M|REC)\0"),
    ("video", "dv", rb"\x1f\x07\0[\x3f\xbf]"),
    ("video", "dhav", rb"DAHUA|DHAV[\xf0\xf1\xfc\xfd]"),
    ("video", "mpjpeg", rb"(?i)\s*--[^\n]*\n([^\n]+\n){0,8}content-type: *image/jpeg"),
    ("video", "flic", rb"....[\x11\x12\x44]\xaf.{6}[\0\x08\x0f\x10\x18]\0"),
    ("video", "dirac", rb"BBCD\0"),
    ("video", "dnxhd", rb"\0\0[\x02-\x21].[\x01-\x03].{35}\0\0\x04[\xd3-\xfa]"),
    ("video", "apv", rb"(....)?aPv1"),
    ("audio", "wav", rb"(RIFF|RIFX|RF64|BW64)....WAVE|riff\x2e\x91\xcf\x11"),
    ("audio", "flac", rb"fLaC"),
    ("audio", "aiff", rb"FORM....AIF[FC]"),
    ("audio", "iff", rb"FORM....(8SVX|16SV|MAUD)"),
    ("audio", "caf", rb"caff\0\x01"),
    ("audio", "au", rb"\.snd\0"),
    ("audio", "sphere", rb"NIST_1A\n"),
    ("audio", "nsp", rb"FORMDS16"),
    ("audio", "voc", rb"Creative Voice File\x1a"),
    ("audio", "sox", rb"\.SoX|XoS\."),
    ("audio", "ircam", rb"\x64\xa3[\x01-\x04]\0|\0[\x01-\x04]\xa3\x64"),
    ("audio", "avr", rb"2BIT.{8}[\0\xff]"),
    ("audio", "pvf", rb"PVF1\n"),
    ("audio", "paf", rb"( paf|fap )\0"),
    ("audio", "sds", rb"\xf0\x7e.\x01"),
    ("audio", "dsd", rb"DSD \x1c\0|FRM8.{8}DSD "),
    ("audio", "wavpack", rb"wvpk"),
    ("audio", "ape", rb"MAC .[\x0e\x0f]"),
    ("audio", "tta", rb"TTA1"),
    ("audio", "tak", rb"tBaK"),
    ("audio", "shorten", rb"ajkg[\0-\x03]"),
    ("audio", "musepack", rb"MP\+[\x07\x17]|MPCK"),
    ("audio", "oma", rb"ea3\x03|EA3.\0\x60"),
    ("audio", "xwma", rb"RIFF....XWMA"),
    ("audio", "vqf", rb"TWIN\d{8}"),
    ("audio", "qoa", rb"qoaf"),
    ("audio", "iamf", rb"[\xf8-\xff].iamf"),
    ("audio", "smaf", rb"MMMD\0"),
    ("audio", "realaudio", rb"\.ra\xfd"),
    ("audio", "amr", rb"#!AMR(-WB)?(_MC1\.0)?\n"),
    ("audio", "qcp", rb"RIFF....QLCM"),
    ("audio", "ilbc", rb"#!iLBC[23]0\n"),
    ("audio", "dss", rb"[\x02\x03]dss"),
    ("audio", "dts", rb"DTSHDHDR|\x7f\xfe\x80\x01|\xfe\x7f\x01\x80|\x1f\xff\xe8\0|\xff\x1f\0\xe8"),
    ("audio", "truehd", rb"....\xf8\x72\x6f\xba"),
    ("audio", "mlp", rb"....\xf8\x72\x6f\xbb"),
    ("audio", "spdif", rb"\x72\xf8\x1f\x4e"),
    ("other", "a PDF document", rb"%PDF-"),
    ("other", "a ZIP archive", rb"PK(\x03\x04|\x05\x06)"),
    ("other", "a gzip archive", rb"\x1f\x8b\x08"),
    # The rest have no magic number, only sync words and plausible fields.
    ("image", "ico", rb"\0\0\x01\0[^\0]\0...[\0\xff][\0\x01]\0[\0-\x20]\0...\0..\0\0"),
    ("image", "cur", rb"\0\0\x02\0[^\0]\0...[\0\xff].\0.\0...\0..\0\0"),
    ("image", "pcx", rb"\x0a[\0\x02-\x05][\0\x01][\x01\x02\x04\x08].{60}\0[\x01-\x04]"),
    (
        "image",
        "tga",
        rb".(\0[\x02\x03\x0a\x0b]\0{4}[\0\x10\x18\x20]|\x01[\x01\x09].\0.[\0\x01][\x0f\x10\x18\x20])"
        rb"....((?!\0\0)..){2}[\x01\x08\x10\x18\x20][\0-\x3f]",
    ),
    ("video", "hevc", rb"\0{2,3}\x01[\x40\x42\x46\x4e]\x01"),
    ("video", "h264", rb"\0{2,3}\x01([\x06\x27\x47\x67]|\x09.\0\0)"),
    ("video", "vvc", rb"\0{2,3}\x01\0[\x71\x79\xa1]"),
    ("video", "m4v", rb"\0\0\x01(\xb0|[\0-\x1f]\0\0\x01\x20)"),
    ("video", "vc1", rb"\0\0\x01\x0f|...\xc5\x04\0\0\0"),
    ("video", "h263", rb"\0\0[\x80-\x83].[\x04-\x1f]"),
    ("video", "h261", rb"\0\x01[\0-\x0f].\0\x01[\x10-\x1f]"),
    ("video", "av1", rb"\x12\0\x0a|[^\0]{2,6}\x01\x10.\x08"),
    # Blu-ray packets carry four more bytes each.
    ("video", "mpegts", rb".{0,187}?G(?=.{0,376}[\0\xff])(.{187}G){3}|....G(.{191}G){3}|G[@\0].{186}G"),
    ("audio", "ac3", rb"\x0b\x77"),
    ("audio", "aac", rb"\xff[\xf0\xf1\xf8\xf9]|\x56[\xe0-\xff].\x20\0"),
    ("audio", "mp3", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd][\x10-\xef]"),
)

# Formats that a demuxer finds wherever they start. Each pattern begins with a literal, to be quick to find.
_BEHIND_JUNK = (
    (
        "mpegts",
        rb"G(?=[^G]{2}[\x10-\x3f\x90-\xff])(?=.{0,376}[\0\xff])((.{187}G){7}|(.{191}G){7}|(.{203}G){7})",
    ),
    ("mpeg", rb"\0\0\x01\xba([\x21-\x2f].{4}[\x80-\xff]..|[D-\x7f].{8}[\xf8-\xff]\xff*)\0\0\x01[\xbb-\xef]"),
    ("mxf", rb"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02\x01\x01\x02"),
)

# A SubRip file has no header, and people put titles and credits above its first cue.
_SUBTITLES = (
    ("WebVTT", rb"\A\s*+WEBVTT"),
    ("ASS", rb"(?i)\A(\s*+;[^\r\n]*+)*+\s*+\[(script info|v4\+? styles|events)\]"),
    (
        "SRT",
        rb"(?m)(^|\r)[ \t]*+(\d++ ++)?-?\d[\d:,. \x80-\xff]{3,24}"
        rb"(--? ?>|\xe2(\x80.>|\x86\x92)) *+-?\d++[:\xef]",
    ),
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
    return _as_subtitles(head) or _as_text(head)


def signature_of(source: ByteSource) -> Signature | None:
    """What `sniff` tells, but looking past an ID3 tag or junk in front of the media."""
    head = source.read_at(0, _HEAD_BYTES)
    signature = sniff(head)
    if re.match(rb"ID3[\x02-\x04]..[\0-\x7f]{4}", head, re.DOTALL):
        length = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
        tagged = sniff(source.read_at(length + (20 if head[5] & 0x10 else 10), _HEAD_BYTES))
        # A tag that misstates its length leads into its own lyrics or cover art.
        return tagged if tagged and tagged.kind in ("video", "audio") else signature
    if signature and (signature.kind != "other" or _as_text(head) is None or _ends_as_text(source, head)):
        return signature
    start = source.read_at(0, _JUNK_BYTES)
    found = (name for name, pattern in _BEHIND_JUNK if re.search(pattern, start, re.DOTALL))
    return next((Signature("video", name) for name in found), None)


def is_playlist(source: ByteSource) -> bool:
    return starts_playlist(source.read_at(0, 32))


def starts_playlist(head: bytes) -> bool:
    """Whether it is an HLS playlist, behind any byte-order mark and blank lines."""
    return head.translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip().startswith(b"#EXTM3U")


def demuxer_for(head: bytes) -> str | None:
    """The demuxer to name: where FFmpeg's probe would need a file's extension, or only costs time."""
    # An old QuickTime file may wrap an MPEG program stream, which the probe hands to another demuxer.
    if head[4:8] == b"ftyp" and head[8:12] != b"qt  ":
        return "mov"
    _, name = sniff(head) or (None, "")
    # It takes a run of JPEGs for an image sequence, and misses the others when they are short or mono.
    return name if name in ("truehd", "mlp", "h261", "matroska") else "mjpeg" if name == "jpeg" else None


def holds_video(path: Path) -> bool:
    """By its first bytes. The caller makes sure that it is a regular file, since a pipe would block."""
    try:
        with path.open("rb", buffering=0) as file:
            signature = signature_of(SeekableSource(file, ""))
    except (OSError, SourceUnavailable):
        return False
    return signature is not None and signature.kind == "video"


def mime_type(head: bytes) -> str | None:
    """The MIME type of a format that framewire writes, or of AVIF or HEIC, given its first 64 bytes."""
    _, name = sniff(head) or (None, None)
    if name == "mp4" and head[4:8] == b"ftyp":
        return "video/quicktime" if head[8:12] == b"qt  " else "video/mp4"
    if name == "matroska":
        return "video/webm" if b"webm" in head[4:48] else "video/x-matroska"
    return f"image/{name}" if name in ("gif", "jpeg", "png", "webp", "avif", "heic") else None


def _by_brand(head: bytes) -> Signature:
    box = head[: max(12, int.from_bytes(head[:4]))]
    major = box[8:12]
    brands = {major, *(box[at : at + 4] for at in range(16, len(box), 4))}
    if brands & {b"avif", b"avis"}:
        return Signature("image", "avif")
    if major in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"mif2", b"msf1"):
        return Signature("image", "heic")
    return Signature("video", "mp4")


def _ends_as_text(source: ByteSource, head: bytes) -> bool:
    """A server's warning or a stream's headers may stand in front of media, at any length."""
    if source.size <= len(head):
        return True
    # From an even offset and behind the same mark, in case it is UTF-16.
    tail = source.read_at((source.size - _HEAD_BYTES) & ~1, _HEAD_BYTES)
    return _as_text(head[:2] + tail) is not None


def _as_subtitles(head: bytes) -> Signature | None:
    """In any encoding, since what tells them is ASCII."""
    if head[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0" in head[:2]:
        head = head.translate(None, b"\0\xfe\xff")
    head = head.replace(b"\xef\xbb\xbf", b"")
    for name, pattern in _SUBTITLES:
        # Not behind binary data or in a web page, which may hold subtitles among other things.
        if (found := re.search(pattern, head)) and not re.search(rb"[\0-\x08]|\A\s*<", head[: found.start()]):
            return Signature("subtitles", name)
    return None


def _as_text(head: bytes) -> Signature | None:
    encoding = "utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    # The head may end in the middle of a character.
    text = head.decode(encoding, "replace").removesuffix("\ufffd")
    if not text or re.search(r"[\0-\x08\x0e-\x1a\x1c-\x1f]", text) or text.count("\ufffd") * 8 > len(text):
        return None
    # MPEG audio of layer I may start like UTF-16, and nearly any noise decodes as that.
    if encoding == "utf-16" and text.count("\ufffd") > 1:
        return None
    for name, pattern in _TEXTS:
        if re.match(pattern, text.lstrip(), re.DOTALL | re.IGNORECASE):
            return Signature("other", name)
    return Signature("other", "plain text")
