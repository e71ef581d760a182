"""Choosing among the streams of a master playlist."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from framewire.errors import InvalidMedia
from framewire.sampling.options import Sizing
from framewire.sampling.size import Size, output_size, place
from framewire.sources.hls.fetcher import Fetcher
from framewire.sources.hls.playlist import MediaPlaylist, Variant

# The least size that will do, given that of the largest variant and a way to learn the stream's seconds.
Needs = Callable[[Size, Callable[[], float]], Size]

_MAX_NESTING = 3
# The variant with the most bits, if it states no size, is taken to be so much larger than any that does.
_UNSTATED_SCALE = 4
# Dolby Vision's own names are left out, since only its decoders show those streams in the right colours.
_VIDEO = {"avc1", "avc3", "hvc1", "hev1", "av01", "vp08", "vp09", "vp8", "vp9", "mp4v", "vvc1", "vvi1"}
_AUDIO = {"mp4a", "mp3", "ac-3", "ec-3", "ac-4", "opus", "flac", "alac", "dtsc", "dtse", "dtsx", "mhm1"}
_TEXT = {"wvtt", "stpp"}


class Choice(NamedTuple):
    """`audio` is the address of a separate rendition. `note` says which was taken, if there were several."""

    media: MediaPlaylist
    audio: str | None
    note: str


def needs_of(sizing: Sizing) -> Needs:
    def needs(largest: Size, length: Callable[[], float]) -> Size:
        # A crop is in the pixels of the picture that `probe` describes, which is the largest.
        return largest if sizing.crop else place(largest, output_size(largest, sizing), sizing.fit).size

    return needs


def choose_stream(fetcher: Fetcher, found: MediaPlaylist | list[Variant], needs: Needs, label: str) -> Choice:
    audio, note, load = None, "", cache(fetcher.playlist)

    def length(variant: Variant) -> float:
        media = load(variant.address)
        return sum(it.seconds for it in media.segments) if isinstance(media, MediaPlaylist) else 0.0

    for _ in range(_MAX_NESTING):
        if isinstance(found, MediaPlaylist):
            break
        usable = _usable(found, label)
        variant = _smallest_sufficient(usable, needs, length)
        if len(usable) > 1:
            name = "{}x{}".format(*variant.size) if variant.size else f"{variant.bandwidth:,} bit/s"
            note = f"read the {name} variant, of the playlist's {len(usable)}"
        found, audio = load(variant.address), variant.audio or audio
    return Choice(media_only(found, label), audio, note)


def media_only(found: MediaPlaylist | list[Variant], label: str) -> MediaPlaylist:
    if not isinstance(found, MediaPlaylist):
        raise InvalidMedia(f"{label} leads only to further master playlists. Give one that lists segments.")
    return found


def _usable(variants: list[Variant], label: str) -> list[Variant]:
    """Those with video that we decode. A stream that has no video at all is still of use for its audio."""
    others = [set(it.codecs) - _AUDIO - _TEXT for it in variants]
    videos = [
        it
        for it, codecs in zip(variants, others, strict=True)
        if codecs & _VIDEO or (not codecs and (it.size or not it.codecs))
    ]
    if not videos and any(others):
        names = ", ".join(sorted(set().union(*others))[:8])
        raise InvalidMedia(f"{label} has video only in codecs that cannot be decoded: {names}. Convert it.")
    return videos or variants


def _smallest_sufficient(
    variants: list[Variant], needs: Needs, length: Callable[[Variant], float]
) -> Variant:
    def area(variant: Variant) -> int:
        return variant.size.width * variant.size.height if variant.size else 0

    # Of one size, SDR comes first, since it needs no tone mapping, and then the best quality.
    ranked = sorted(variants, key=lambda it: (-area(it), it.is_hdr, -it.bandwidth))
    if (largest := ranked[0].size) is None:
        return ranked[0]
    best = max(variants, key=lambda it: (it.bandwidth, area(it)))
    if best.size:
        best = ranked[0]
    else:
        largest = Size(largest.width * _UNSTATED_SCALE, largest.height * _UNSTATED_SCALE)
    width, height = needs(largest, lambda: length(best))
    enough = (it for it in ranked if it.size and it.size.width >= width and it.size.height >= height)
    return min(enough, key=area, default=best)
