"""What framewire needs from a vision-language model, wherever it runs."""

import math
import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, Self, TypeAlias, TypedDict

from framewire._core.cancellation import Cancellation
from framewire._core.checks import Count, NonNegative, Positive, Whole
from framewire._core.options import Options, option, shows_fields
from framewire.errors import InvalidRequest, ModelError
from framewire.media import Clip
from framewire.sampling.labels import seconds_label

if TYPE_CHECKING:
    from PIL.Image import Image

Part: TypeAlias = "str | Image | Clip"
Schema: TypeAlias = Mapping[str, Any]
Transport: TypeAlias = Literal["images", "frames", "video"]

# The size of the frames that a `Capacity` counts.
FRAME_SIZE = (448, 252)
FRAME_PIXELS = FRAME_SIZE[0] * FRAME_SIZE[1]
SMALL_PARAMETERS = 3_000_000_000
# What one video may cost where the model's context is not known.
VIDEO_TOKENS = 24_000


class RequestRejected(ModelError):
    """The server did not accept the request as it was."""


class RequestTooLarge(RequestRejected):
    """The server, or a proxy before it, takes no body of this size."""


class RejectedInStream(RequestRejected):
    """The server sent the status 200, and its rejection as the first event."""


class UpstreamBusy(ModelError):
    """The server answered `status`, and asks to be tried in `retry_after` seconds, or 0 if it did not say."""

    status, retry_after = 503, 0.0


class OnlyReasoning(ModelError):
    """The model thought and gave no answer. The reply's `finish` tells whether it ran out of tokens."""

    finish: "Finish | None" = None


@dataclass(frozen=True)
class Message(Options):
    """One turn of a conversation: text, images and clips, in the order that the model reads them."""

    parts: Sequence[Part]
    role: Literal["system", "user", "assistant"] = "user"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.parts, str):
            object.__setattr__(self, "parts", (self.parts,))
        for part in self.parts:
            if not isinstance(part, str | Clip) and not hasattr(part, "getbands"):
                raise InvalidRequest(
                    f"A message holds text, PIL images and clips, not {type(part).__name__}."
                )


@shows_fields
@dataclass(frozen=True, kw_only=True)
class ReplyOptions(Options):
    """How the model writes its reply."""

    max_new_tokens: Count = option(512, "Longest reply, in tokens.")
    temperature: NonNegative = option(0.0, "Randomness of the reply; 0 always takes the likeliest token.")
    top_p: Positive = option(1.0, "Sample only from the likeliest tokens that add up to this probability.")
    seed: Annotated[int, Whole(0, 2**63 - 1)] | None = option(None, "Seed for sampling.")
    stop: Sequence[str] | None = option(None, "End the reply before any of these texts.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top_p > 1:
            raise InvalidRequest(f"top_p must be at most 1, not {self.top_p}.")
        stop = (self.stop,) if isinstance(self.stop, str) else self.stop or ()
        if not isinstance(stop, Sequence) or not all(isinstance(text, str) and text for text in stop):
            raise InvalidRequest(f"stop must be a list of non-empty texts, not {reprlib.repr(self.stop)}.")
        object.__setattr__(self, "stop", tuple(stop) or None)


class ReplyKeywords(TypedDict, total=False):
    max_new_tokens: int
    temperature: float
    top_p: float
    seed: int | None
    stop: Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Finish:
    """Why a reply ended ("stop" or "length"), and what it cost, where the backend says."""

    reason: str = "stop"
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Reply:
    """A reply as it is written. Iterate for its pieces or call `read`; `finish` is set at its end.

    The model starts work when the first piece is asked for.
    """

    def __init__(
        self, pieces: Generator[str, None, Finish], cancel: Callable[[], None] | None = None
    ) -> None:
        self._pieces = pieces
        self._cancel = cancel
        self._seen: list[str] = []
        self.finish: Finish | None = None

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        try:
            self._seen.append(next(self._pieces))
        except StopIteration as end:
            self.finish = self.finish or end.value
            raise StopIteration from None
        except OnlyReasoning as exc:
            self.finish = exc.finish
            raise
        return self._seen[-1]

    def read(self) -> str:
        """Wait for the end, and give the whole text."""
        for _ in self:
            pass
        return "".join(self._seen)

    def close(self) -> None:
        """Stop the model. Another thread may be waiting for a piece meanwhile."""
        if self._cancel:
            self._cancel()
        # A generator that is running in that other thread refuses, and ends when it sees the cancellation.
        with suppress(ValueError):
            self._pieces.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """How much to show a model when the caller does not say, and whether it is too small to judge."""

    usual_frames: int = 32
    max_frames: int = 512
    tokens: int = VIDEO_TOKENS
    is_small: bool = False


class Backend(Protocol):
    """A vision-language model. It may be called from several threads at once, and may have a `capacity`."""

    @property
    def name(self) -> str: ...

    def chat(
        self,
        messages: Sequence[Message],
        options: ReplyOptions | None = None,
        *,
        schema: Schema | None = None,
    ) -> Reply:
        """Continue the conversation, holding the reply to the JSON `schema` if the backend can."""
        ...


@dataclass(frozen=True)
class ChatCall:
    """The arguments of one `chat`, and the cancellation that closing its reply sets."""

    messages: Sequence[Message]
    options: ReplyOptions
    schema: Schema | None
    cancellation: Cancellation


class StreamingBackend(ABC):
    def chat(
        self,
        messages: Sequence[Message],
        options: ReplyOptions | None = None,
        *,
        schema: Schema | None = None,
    ) -> Reply:
        call = ChatCall(messages, options or ReplyOptions(), schema, Cancellation())
        return Reply(self._stream(call), call.cancellation.cancel)

    @abstractmethod
    def _stream(self, call: ChatCall) -> Generator[str, None, Finish]: ...


def capacity_of(backend: Backend) -> Capacity:
    return getattr(backend, "capacity", None) or Capacity()


def count_tokens(backend: Backend, text: str) -> int:
    """By the model's own tokenizer, or else a little more than the usual ones make of it."""
    if count := getattr(backend, "count_tokens", None):
        return int(count(text))
    # Digits and marks are often a token each.
    letters = sum(len(character.encode()) for character in text if character.isalpha())
    return math.ceil(letters / 3) + sum(not (it.isalpha() or it == " ") for it in text)


def is_small_by_name(name: str) -> bool:
    """A model's name nearly always tells its size: "500M", "2.2B", "30B-A3B"."""
    size = re.search(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z\d])", name.lower())
    return bool(size and float(size[1]) * (1e9 if size[2] == "b" else 1e6) < SMALL_PARAMETERS)


def expand_clips(parts: Sequence[Part]) -> "list[str | Image]":
    """Replace each clip by its frames, each after its true time. Any model can read that, at any spacing."""
    expanded: list[str | Image] = []
    for part in parts:
        if not isinstance(part, Clip):
            expanded.append(part)
            continue
        for seconds, image in zip(part.timestamps, part.to_pil(), strict=True):
            expanded += [f"\nFrame at {seconds_label(seconds)} s:", image]
        expanded.append("\n")
    return expanded
