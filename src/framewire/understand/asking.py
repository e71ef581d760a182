"""Asking a question about a video or some images."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from framewire._core.logs import get_logger
from framewire._core.options import field_names, pick, takes
from framewire._core.suggestions import refuse_unknown
from framewire.decode.options import VIDEO, VideoKeywords
from framewire.decode.reader import Reader
from framewire.errors import InvalidRequest
from framewire.media import Clip
from framewire.understand.backends.base import Backend, Message, Reply, ReplyKeywords, ReplyOptions, Schema
from framewire.understand.backends.opening import as_backend
from framewire.understand.showing import Shown, show
from framewire.understand.words.options import WordKeywords, WordOptions

_log = get_logger("framewire")


class AskKeywords(ReplyKeywords, WordKeywords, VideoKeywords): ...


@takes(ReplyOptions, WordOptions, *VIDEO)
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
    Unless the keywords say otherwise, the model gets as many frames and pixels as suit it. With `subtitles`
    or `transcribe` it gets a video's words too, and a warning is logged if any are missing.
    """
    refuse_unknown(options, field_names(ReplyOptions, WordOptions, *VIDEO), "backend", "reader", "schema")
    if not isinstance(question, str) or not question.strip():
        raise InvalidRequest("The question is empty. Say what you want to know.")
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InvalidRequest("There is nothing to ask about. Give a video or an image.")
    reply_options = pick(ReplyOptions, options)
    reading: dict[str, Any] = {name: it for name, it in options.items() if name not in vars(reply_options)}
    pick(WordOptions, reading)
    backend = as_backend(backend)
    shown = show_all(backend, sources, reading, reader)
    for note in notes_of(shown):
        _log.warning("%s", note)
    return backend.chat([question_about(shown, question)], reply_options, schema=schema)


def show_all(
    backend: Backend, sources: Sequence[Any], keywords: Mapping[str, Any], reader: Reader | None = None
) -> list[Shown]:
    shown: list[Shown] = []
    are_given = pick(WordOptions, keywords).are_given
    for source in sources:
        if are_given and any(isinstance(each.media, Clip) for each in shown):
            keywords = {name: it for name, it in keywords.items() if name not in field_names(WordOptions)}
        shown.append(show(backend, source, keywords, reader=reader))
    if are_given and (videos := sum(isinstance(each.media, Clip) for each in shown)) != 1:
        raise InvalidRequest(f"Subtitles that are given belong to one video, and there are {videos}.")
    return shown


def notes_of(shown: Sequence[Shown]) -> list[str]:
    """Of several videos and images, each note says which it is about."""
    return [
        f"Input {number}: " * (len(shown) > 1) + note
        for number, each in enumerate(shown, 1)
        for note in each.notes
    ]


def question_about(shown: Sequence[Shown], question: str) -> Message:
    return Message([*(part for each in shown for part in each.parts), question])
