"""The text of a playlist (RFC 8216), as checked values."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from framewire.errors import FramewireError, InvalidMedia, LimitExceeded
from framewire.limits import Deadline
from framewire.sampling.size import Size

MAX_PLAYLIST_BYTES = 16 << 20
# A day of one-second segments.
MAX_SEGMENTS = 100_000
_MAX_SEGMENT_SECONDS = 86_400
# The parser is shown no other tag, so that a flaw in one that we do not use is no error.
_USED_TAGS = re.compile(
    r"#EXTINF:|#EXT-X-((BYTERANGE|MAP|MEDIA|MEDIA-SEQUENCE|STREAM-INF):"
    r"|(DISCONTINUITY|ENDLIST|GAP|I-FRAMES-ONLY)$)"
)
# Nor does it know these attributes once they are renamed, which it would take for numbers.
_UNUSED_NUMBERS = re.compile(r"(?<=[:,\s])(?=(AVERAGE-BANDWIDTH|FRAME-RATE|PROGRAM-ID)\s*=)")
_VARIANT_TAG = re.compile(r"#EXT-X-STREAM-INF:.*")
_KEY = re.compile(r"#EXT-X-(SESSION-)?KEY:(?!\s*METHOD=NONE\s*(,|$))")
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError)


class Resource(NamedTuple):
    """A file, or the `span` of its bytes."""

    address: str
    span: range | None = None


class Segment(NamedTuple):
    """`seconds` may be rounded. `header` is its EXT-X-MAP section."""

    number: int
    resource: Resource
    seconds: float
    header: Resource | None
    is_discontinuous: bool
    is_gap: bool


class MediaPlaylist(NamedTuple):
    address: str | None
    segments: list[Segment]
    is_complete: bool


class Variant(NamedTuple):
    """`audio` is the address of a separate rendition's playlist."""

    address: str
    size: Size | None
    bandwidth: int
    codecs: tuple[str, ...]
    is_hdr: bool
    audio: str | None


def parse_playlist(
    data: bytes, address: str | None, label: str, resolve: Callable[[str], str], deadline: Deadline
) -> MediaPlaylist | list[Variant]:
    """`resolve` gives the address of an entry."""
    import m3u8  # type: ignore[import-untyped, unused-ignore]

    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    if not text.lstrip().startswith("#EXTM3U"):
        raise InvalidMedia(f"Cannot read {label} as an HLS playlist: it does not start with #EXTM3U.")

    # The parser does not count blank lines at the start.
    place, blank = "", text.count("\n", 0, text.index("#"))

    def is_unused(line: str, number: int, found: dict[str, Any], state: object) -> bool:
        nonlocal place
        deadline.check()
        if _KEY.match(line):
            raise InvalidMedia(f"{label} is an encrypted HLS stream, which is not read. Send a clear one.")
        if len(found["segments"]) + len(found["playlists"]) + len(found["media"]) > MAX_SEGMENTS:
            raise LimitExceeded(f"{label} has over {MAX_SEGMENTS:,} entries. Send a shorter playlist.")
        if tag := _USED_TAGS.match(line):
            place = f"{tag[0].rstrip(':')} on line {blank + number}"
        return not tag

    segments: list[Segment] = []
    try:
        found = m3u8.parse(
            _VARIANT_TAG.sub(lambda it: _UNUSED_NUMBERS.sub("X-", it[0]), text), False, is_unused
        )
        place = "a tag"
        entries = [it for it in found["segments"] if "uri" in it]
        # The parser passes over an entry that has no tag, and its frames would be missing unseen.
        named = sum(line.strip()[:1] not in ("", "#") for line in text.splitlines())
        if named != len(entries) + len(found["playlists"]):
            raise InvalidMedia(f"{label} has an entry with no #EXTINF before it. Send an HLS playlist.")
        if found["playlists"]:
            audio = _audio_groups(found["media"])
            return [_variant(it, audio, resolve) for it in found["playlists"]]
        if found["is_i_frames_only"]:
            raise InvalidMedia(f"{label} lists only keyframes, for previews. Give the master playlist.")
        place = "#EXTINF, #EXT-X-BYTERANGE or #EXT-X-MAP of entry {}"
        for segment in _segments(entries, found["media_sequence"] or 0, resolve, deadline):
            segments.append(segment)
        return MediaPlaylist(address, segments, found["is_endlist"])
    except FramewireError:
        raise
    except _MALFORMED:
        # The parser's message quotes the line.
        place = place.format(len(segments) + 1)
        raise InvalidMedia(f"Cannot read {label}: in the HLS playlist, {place} is malformed.") from None


def _audio_groups(renditions: list[dict[str, str]]) -> dict[str | None, str | None]:
    """The entry of each group's default rendition, or else of its first. None if it is within the video."""
    ranked = sorted(renditions, key=lambda it: it.get("default") != "YES")
    return {it.get("group_id", ""): it.get("uri") for it in reversed(ranked) if it.get("type") == "AUDIO"}


def _variant(
    entry: dict[str, Any], groups: dict[str | None, str | None], resolve: Callable[[str], str]
) -> Variant:
    facts = entry["stream_info"]
    size = re.fullmatch(r'"?([1-9]\d{0,5})[xX]([1-9]\d{0,5})"?', facts.get("resolution", "").strip())
    audio = groups.get(facts.get("audio"))
    return Variant(
        resolve(entry["uri"]),
        Size(int(size[1]), int(size[2])) if size else None,
        facts.get("bandwidth", 0),
        tuple(re.findall(r"(?:^|,)\s*([\w-]{1,8})", facts.get("codecs", "").lower(), re.ASCII)),
        facts.get("video_range", "SDR") != "SDR",
        resolve(audio) if audio else None,
    )


def _segments(
    entries: list[dict[str, Any]], first: int, resolve: Callable[[str], str], deadline: Deadline
) -> Iterator[Segment]:
    after, section, header = 0, None, None
    for number, entry in enumerate(entries, first):
        deadline.check()
        if not 0 <= entry["duration"] <= _MAX_SEGMENT_SECONDS:
            raise ValueError
        if entry.get("init_section") is not section:
            section = entry["init_section"]
            header = Resource(resolve(section["uri"]), _span(section.get("byterange"), 0))
        resource = Resource(resolve(entry["uri"]), _span(entry.get("byterange"), after))
        after = resource.span.stop if resource.span else 0
        yield Segment(
            number, resource, entry["duration"], header, entry["discontinuity"], bool(entry["gap_tag"])
        )


def _span(text: str | None, after: int) -> range | None:
    """A range with no offset follows the one before."""
    if text is None:
        return None
    length, _, offset = text.partition("@")
    start = int(offset) if offset else after
    if not 0 <= start < start + int(length) < 1 << 62:
        raise ValueError
    return range(start, start + int(length))
