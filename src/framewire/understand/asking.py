"""Asking a question about a video or some images."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from framewire._core.options import field_names, pick, takes
from framewire._core.suggestions import refuse_unknown
from framewire.decode.options import MEDIA, AudioOptions, Colors, MediaKeywords
from framewire.decode.reader import Reader, default_reader
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.media import Audio, Clip
from framewire.sampling.options import Sampling
from framewire.sources.local import rereadable
from framewire.understand.backends.base import (
    Backend,
    Message,
    Reply,
    ReplyKeywords,
    ReplyOptions,
    Schema,
    capacity_of,
)
from framewire.understand.backends.opening import as_backend

if TYPE_CHECKING:
    from PIL.Image import Image

# Models make a token of about every thousand pixels, so these keep a video near 24,000 tokens.
VIDEO_PIXELS = 24_000_000
MIN_FRAME_PIXELS, MAX_FRAME_PIXELS = 448 * 252, 1024 * 576
IMAGE_PIXELS = 2560 * 1440
_COUNTS = ("num_frames", "max_frames", "indices", "timestamps", "first", "last")
_SIZES = ("width", "height", "short_side", "max_pixels")
_MODEL_RULES = ("preset", "max_visual_tokens")


class AskKeywords(ReplyKeywords, MediaKeywords): ...


@takes(ReplyOptions, *MEDIA)
def ask(
    source: Any,
    question: str,
    *,
    backend: Backend | str | None = None,
    reader: Reader | None = None,
    schema: Schema | None = None,
    **options: Unpack[AskKeywords],
) -> Reply:
    """Ask about a video, an image, or a list of them. Iterate over the reply as it is written, or `read` it.

    `backend` is what `open_backend` gives, or a model's name. `reader` is a `Loader` to decode in, for
    untrusted input. With a JSON `schema`, the reply is held to it where the backend can do that.
    Unless the keywords say otherwise, the model gets as many frames and pixels as suit it.
    """
    refuse_unknown(options, field_names(ReplyOptions, *MEDIA), "backend", "reader", "schema")
    if not isinstance(question, str) or not question.strip():
        raise InvalidRequest("The question is empty. Say what you want to know.")
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InvalidRequest("There is nothing to ask about. Give a video or an image.")
    reply_options = pick(ReplyOptions, options)
    reading: dict[str, Any] = {name: it for name, it in options.items() if name not in vars(reply_options)}
    backend = as_backend(backend)
    media = [load_for(backend, each, reader=reader, **reading) for each in sources]
    return backend.chat([Message([*media, question])], reply_options, schema=schema)


def load_for(
    backend: Backend,
    source: Any,
    *,
    kind: Literal["video", "image"] | None = None,
    reader: Reader | None = None,
    **keywords: Unpack[MediaKeywords],
) -> "Clip | Image":
    """Read a video or an image, with as many frames and pixels as suit `backend` unless `keywords` say."""
    if isinstance(source, Clip):
        return source
    reader = reader or default_reader()
    options: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    if pick(Colors, options).dtype != "uint8":
        raise InvalidRequest("Models take 8-bit pictures. Drop dtype.")
    for_image = {
        name: it for name, it in options.items() if name not in field_names(Sampling, Colors, AudioOptions)
    }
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
