"""`apply_chat_template`."""

import copy
import inspect
import itertools
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

from framewire._core.extras import import_extra
from framewire._core.options import field_names, pick, takes
from framewire._core.suggestions import probably_meant
from framewire.errors import FramewireError, InvalidRequest
from framewire.integrations.transformers.messages import Conversations, Media, check_has_its_audio, is_decoded
from framewire.integrations.transformers.options import (
    CHAT,
    ChatKeywords,
    MediaOptions,
    ProcessingOptions,
    ResultOptions,
    TemplateOptions,
)
from framewire.integrations.transformers.reading import SourceReader
from framewire.integrations.transformers.videos import VideoStandIn
from framewire.presets.processors.hearing import audio_processor_of, hearing_of

_DEFAULT_SAMPLE_RATE = 16_000
# Frames that were read at one rate are spaced a little differently in each video.
_SAME_RATE = 1.1
# Frames may fall this far behind or ahead of their audio, in seconds, for the sake of one rate.
_MOST_DRIFT = 0.5
_FLOATS = ("float32", "bfloat16", "float16", "float64")
# A fast tokenizer keeps a call's padding and truncation as its own state, which threads would share.
_tokenizing = threading.RLock()
_need_float32: set[type[Any]] = set()


@takes(*CHAT)
def apply_chat_template(processor: Any, messages: Sequence[Any], **options: Unpack[ChatKeywords]) -> Any:
    """What the processor's own method gives with tokenize=True, return_dict=True and return_tensors="pt".

    `messages` is a conversation or a batch of them. Its videos, images and audio are any sources that
    `load_video` and its kin take, or are decoded already, and a `Clip` may stand as a part, with its audio if
    the model takes that. The result is ready for `model.generate(**inputs)`, and its attribute `reports` has
    a `Report` for each video.

    The messages may name any file or host, unless `loader` or `access` says otherwise.
    """
    _refuse_unknown(options)
    reading = pick(MediaOptions, options)
    keywords = _processor_keywords(pick(ProcessingOptions, options))
    dtype = _torch_type(pick(ResultOptions, options).dtype)
    if not (hasattr(processor, "apply_chat_template") and hasattr(processor, "tokenizer")):
        raise InvalidRequest(
            f"processor is a {type(processor).__name__}. Give a processor with a tokenizer, as AutoProcessor "
            "loads it. For a bare video processor, use load_video(preset=...) and to_transformers()."
        )
    variables = _template_keywords(processor, pick(TemplateOptions, options))
    # Some interleave a video's sound with its frames. For the others it is audio that follows the video.
    interleaves = hasattr(processor, "_resolve_audio_from_video")
    conversations = Conversations(
        messages,
        tool_outputs=getattr(processor, "reorder_tool_results_in_template_order", False),
        video_sound=reading.load_audio_from_video and not interleaves,
        hearing=hearing_of(processor),
    )
    _check_kinds(processor, conversations)
    with_audio = [each for each in conversations.media if each.samples is not None]
    if with_audio and not interleaves:
        raise InvalidRequest(
            "This version of transformers cannot interleave a Clip's audio in a chat. Upgrade it, or call "
            "the processor with to_transformers()."
        )

    reader, own, videos = SourceReader(reading), copy.copy(processor), None
    own.tokenizer = _LockedTokenizer(processor.tokenizer)
    _read_images(reader, conversations.of_kind("image"), keywords)
    _read_sounds(reader, conversations.of_kind("audio"), _sample_rate(processor, keywords))
    if media := conversations.of_kind("video"):
        videos = VideoStandIn(processor.video_processor, media, reader, dtype, reading.threads)
        own.video_processor = videos
        _state_rate(processor, media, keywords)
        if interleaves:
            own._resolve_audio_from_video = partial(
                _with_sounds, processor, reader, videos, reading.load_audio_from_video
            )
    run = partial(
        own.apply_chat_template,
        conversations.messages,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        load_audio_from_video=(reading.load_audio_from_video and interleaves) or bool(with_audio),
        **variables,
    )
    try:
        inputs = _run(lambda: run(processor_kwargs=dict(keywords)), type(processor), videos)
    except (FramewireError, ImportError, MemoryError):
        raise
    except Exception as exc:
        # Templates and processors raise errors of every kind for what they cannot express.
        has_clips = any(each.clip is not None for each in conversations.media)
        raise InvalidRequest(
            f"{type(processor).__name__} cannot take these messages and keywords. {type(exc).__name__}: {exc}"
            + " Read each Clip with preset=processor." * has_clips
        ) from exc
    if videos and not videos.reports:
        raise InvalidRequest(f"{type(processor).__name__} passed over the videos. Give them without images.")
    if not hasattr(inputs, "to"):
        # A subclass may give a plain dict.
        inputs = import_extra("transformers", extra="models").BatchFeature(dict(inputs))
    if options.get("dtype") is not None:
        inputs = inputs.to(dtype)
    if with_audio and "video_second_per_grid" in inputs:
        # These models place the tokens as if there were no audio between them, unless they are told.
        inputs["use_audio_in_video"] = True
    inputs.reports = videos.reports if videos else []
    return inputs


def _run(method: Callable[[], Any], kind: type[Any], videos: VideoStandIn | None) -> Any:
    """Some processors learn the frames' shape through numpy, which has no bfloat16. They get float32."""
    torch = import_extra("torch", extra="models")
    if videos is None or videos.tensor_type != torch.bfloat16:
        return method()
    if kind not in _need_float32:
        with suppress(TypeError):
            return method()
    videos.tensor_type = torch.float32
    inputs = method()
    _need_float32.add(kind)
    return inputs


def _refuse_unknown(options: Mapping[str, Any]) -> None:
    known = field_names(*CHAT)
    for name in options.keys() - set(known):
        meant = "".join(f"Did you mean {each}? " for each in probably_meant(name, known))
        raise InvalidRequest(
            f"Unknown option {name!r}. {meant}A keyword of the processor goes in processor_kwargs, and a "
            "variable of the template in template_kwargs."
        )


def _torch_type(dtype: Any) -> Any:
    torch, name = import_extra("torch", extra="models"), str(dtype or "float32").removeprefix("torch.")
    if name not in _FLOATS:
        raise InvalidRequest(f"dtype must be one of torch's {', '.join(_FLOATS)}, not {dtype!r}.")
    return getattr(torch, name)


def _processor_keywords(options: ProcessingOptions) -> dict[str, Any]:
    """A copy, since transformers writes into it."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    inner = given.pop("processor_kwargs", {})
    if twice := given.keys() & inner.keys():
        raise InvalidRequest(
            f"{min(twice)} is given both as a keyword and in processor_kwargs. Give it once."
        )
    return given | {name: dict(it) if isinstance(it, dict) else it for name, it in inner.items()}


def _template_keywords(processor: Any, options: TemplateOptions) -> dict[str, Any]:
    given = {name: value for name, value in vars(options).items() if value is not None}
    variables = dict(given.pop("template_kwargs", {}))
    method = import_extra("transformers", extra="models").ProcessorMixin.apply_chat_template
    can_sanitize = "sanitize_control_tokens" in inspect.signature(method).parameters
    if not can_sanitize and given.pop("sanitize_control_tokens", False):
        raise InvalidRequest("This version of transformers has no sanitize_control_tokens. Upgrade it.")
    templates = f"{options.chat_template} {getattr(processor, 'chat_template', '')}"
    # transformers takes an unknown keyword for the processor's, and may then drop that one's others.
    known = {*re.findall(r"\w+", templates), *inspect.signature(processor.apply_chat_template).parameters}
    if "enable_thinking" not in known:
        given.pop("enable_thinking", None)
    for name in variables.keys() - known:
        meant = "".join(f"Did you mean {each}? " for each in probably_meant(str(name), sorted(known)))
        raise InvalidRequest(f"The template has no variable {name!r}. {meant}Take it out of template_kwargs.")
    return variables | given


def _check_kinds(processor: Any, conversations: Conversations) -> None:
    """transformers would pass over such media, and the model would answer without it."""
    parts = {
        "image": getattr(processor, "image_processor", None),
        "video": getattr(processor, "video_processor", None),
        "audio": audio_processor_of(processor),
    }
    for each in conversations.media:
        if parts[each.kind] is None:
            raise InvalidRequest(
                f"{type(processor).__name__} takes no {each.kind}. Leave it out, or use a model that does."
            )


def _read_images(reader: SourceReader, media: Sequence[Media], keywords: dict[str, Any]) -> None:
    for each in media:
        each.put(each.source)
    files = [each for each in media if not is_decoded(each.source)]
    for each, image in zip(files, reader.images([each.source for each in files]), strict=True):
        each.put(image)
    # A processor resizes all the images of a call or none.
    if media and all(each.is_sized for each in media) and "do_resize" not in keywords:
        keywords["images_kwargs"] = {"do_resize": False, **keywords.get("images_kwargs", {})}


def _state_rate(processor: Any, media: Sequence[Media], keywords: dict[str, Any]) -> None:
    """Some processors take the gap between frames from `fps`, of which a call has one."""
    rates = [each.settings["fps"] for each in media if "fps" in each.settings]
    if not rates or "fps" in keywords or "fps" in keywords.get("videos_kwargs", {}):
        return
    rate = sum(rates) / len(rates)
    gaps = [
        (len(each.source) - 1, each.settings.get("fps", rate)) for each in media if each.samples is not None
    ]
    drift = max((abs(count / own - count / rate) for count, own in gaps), default=0.0)
    if len(rates) < len(media) or max(rates) > _SAME_RATE * min(rates) or drift > _MOST_DRIFT:
        raise InvalidRequest(
            f"{type(processor).__name__} takes one frame rate for all the videos of a call. Read each with "
            "the same fps, and give that here too."
        )
    keywords["videos_kwargs"] = {"fps": rate, **keywords.get("videos_kwargs", {})}


def _read_sounds(reader: SourceReader, media: Sequence[Media], sample_rate: int) -> None:
    files = [each for each in media if not _is_samples(each.source)]
    for each, samples in zip(files, reader.sounds([each.source for each in files], sample_rate), strict=True):
        each.put(samples)


def _is_samples(source: Any) -> bool:
    return "float" in str(getattr(source, "dtype", ""))


def _sample_rate(processor: Any, keywords: Mapping[str, Any]) -> int:
    asked = keywords.get("sampling_rate") or keywords.get("audio_kwargs", {}).get("sampling_rate")
    return int(asked or getattr(audio_processor_of(processor), "sampling_rate", _DEFAULT_SAMPLE_RATE))


def _with_sounds(
    processor: Any,
    reader: SourceReader,
    stand_in: VideoStandIn,
    reads_sources: bool,
    videos: Any,
    audio: Sequence[Any] | None,
    audio_from_video_indices: Sequence[int | None],
) -> Any:
    """The processor's own step, given the sound that it would have opened. A silent video has no place."""
    media = list(stand_in.media_of(videos))
    sounds = {number: each.samples for number, each in enumerate(media) if each.samples is not None}
    if reads_sources:
        sounds |= _sounds_of_sources(media, reader, _sample_rate(processor, {}))
    places, alone = [it for it in audio_from_video_indices if it is None or it in sounds], iter(audio or ())
    samples = [next(alone) if it is None else sounds[it] for it in places]
    return processor._resolve_audio_from_video(videos, audio=samples, audio_from_video_indices=places)


def _sounds_of_sources(media: Sequence[Media], reader: SourceReader, sample_rate: int) -> dict[int, Any]:
    for each in media:
        if each.clip is not None:
            check_has_its_audio(each.clip)
        elif not each.is_file:
            raise InvalidRequest(
                "Frames have no audio. With load_audio_from_video, give each video's source."
            )
    sources = {number: each.source for number, each in enumerate(media) if each.is_file}
    loud = list(itertools.compress(sources, reader.have_sound(list(sources.values()))))
    return dict(zip(loud, reader.sounds([sources[it] for it in loud], sample_rate), strict=True))


class _LockedTokenizer:
    def __init__(self, tokenizer: Any) -> None:
        vars(self)["_inner"] = tokenizer

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._inner, name)
        return partial(_locked, value) if inspect.ismethod(value) else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    def __len__(self) -> int:
        return len(self._inner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _locked(self._inner, *arguments, **keywords)


def _locked(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    with _tokenizing:
        return function(*arguments, **keywords)


def _after_fork() -> None:
    global _tokenizing
    _tokenizing = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
