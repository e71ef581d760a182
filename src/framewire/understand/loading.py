"""Reading as many frames and pixels as suit a model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Unpack

from framewire._core.options import field_names, pick
from framewire.decode.options import Colors, SoundOptions, VideoKeywords
from framewire.decode.reader import Reader, default_reader
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Audio, Clip
from framewire.sampling.options import Sampling
from framewire.sources.local import rereadable
from framewire.understand.backends.base import (
    VIDEO_TOKENS,
    Backend,
    capacity_of,
)

if TYPE_CHECKING:
    from PIL.Image import Image

# Models make a token of about so many pixels.
TOKEN_PIXELS = 1000
VIDEO_PIXELS = VIDEO_TOKENS * TOKEN_PIXELS
MIN_FRAME_PIXELS, MAX_FRAME_PIXELS = 448 * 252, 1024 * 576
IMAGE_PIXELS = 2560 * 1440
_COUNTS = ("num_frames", "max_frames", "indices", "timestamps", "first", "last")
_SIZES = ("width", "height", "short_side", "max_pixels")
_MODEL_RULES = ("preset", "max_visual_tokens")


def load_for(
    backend: Backend,
    source: Any,
    *,
    kind: Literal["video", "image"] | None = None,
    reader: Reader | None = None,
    **keywords: Unpack[VideoKeywords],
) -> "Clip | Image":
    """Read a video or an image, with as many frames and pixels as suit `backend` unless `keywords` say."""
    if isinstance(source, Clip):
        return source
    reader = reader or default_reader()
    options: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    if pick(Colors, options).dtype != "uint8":
        raise InvalidRequest("Models take 8-bit pictures. Drop dtype.")
    if options.get("audio"):
        raise InvalidRequest("The model is not sent audio. For what is said, give transcribe instead.")
    # The first release took these, and they have no effect.
    options = {name: it for name, it in options.items() if name not in field_names(SoundOptions)}
    for_image = {name: it for name, it in options.items() if name not in field_names(Sampling, Colors)}
    if not any(name in options for name in _SIZES):
        for_image["max_pixels"] = IMAGE_PIXELS
    if kind == "image":
        return reader.load_image(source, **for_image)
    for_video = _video_options(backend, options)
    if kind == "video":
        return reader.load_video(source, **for_video)
    with rereadable(source, options.get("limits")) as again:
        media = reader.load(again, **for_video)
        if isinstance(media, Audio):
            raise InvalidMedia("The source holds only audio. The model takes videos and images.")
        # A lone picture can afford more pixels than one frame among many.
        was_shrunk = not isinstance(media, Clip) and media.width * media.height > MIN_FRAME_PIXELS * 0.9
        if was_shrunk and for_image.get("max_pixels") != for_video.get("max_pixels"):
            return load_for(backend, again, kind="image", reader=reader, **options)
        return media


def frame_pixels(count: int) -> int:
    """The most pixels for each of `count` frames."""
    return min(max(VIDEO_PIXELS // max(count, 1), MIN_FRAME_PIXELS), MAX_FRAME_PIXELS)


def _video_options(backend: Backend, options: dict[str, Any]) -> dict[str, Any]:
    if any(name in options for name in _MODEL_RULES):
        return options
    capacity, chosen = capacity_of(backend), dict(options)
    if not any(name in options for name in _COUNTS):
        is_by_rate = "fps" in options or "stride" in options
        if is_by_rate and options.get("pad"):
            # The model's ceiling is not a count to fill, so the caller has to have given one.
            pick(Sampling, options)
        chosen["max_frames"] = capacity.max_frames if is_by_rate else capacity.usual_frames
    if not any(name in options for name in _SIZES):
        wanted = next(chosen[name] for name in _COUNTS if name in chosen)
        count = len(wanted) if hasattr(wanted, "__len__") else wanted if isinstance(wanted, int) else 1
        chosen["max_pixels"] = frame_pixels(count)
    return chosen


def frame_tokens(backend: Backend, clip: Clip) -> int:
    """What the frames cost by their preset, or else roughly."""
    capacity, (count, height, width, _) = capacity_of(backend), clip.frames.shape
    each = max(capacity.tokens / capacity.max_frames, width * height / TOKEN_PIXELS)
    return clip.visual_tokens or round(count * each)


def fitting(backend: Backend, clip: Clip, options: Mapping[str, Any], tokens: int) -> dict[str, Any]:
    """The keywords that bring `clip` down to `tokens`, as far as the `options` of its read leave a choice."""
    if "max_visual_tokens" in options:
        return {"max_visual_tokens": tokens}
    if "preset" in options:
        return {}
    capacity, (count, height, width, _) = capacity_of(backend), clip.frames.shape
    changes, most = {}, max(1, capacity.max_frames * tokens // capacity.tokens)
    if count > most and not any(name in options for name in _COUNTS):
        changes["max_frames"] = count = most
    pixels = max(tokens * TOKEN_PIXELS // count, MIN_FRAME_PIXELS)
    if width * height > pixels and not any(name in options for name in _SIZES):
        changes["max_pixels"] = pixels
    return changes
