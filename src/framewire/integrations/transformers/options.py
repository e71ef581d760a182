"""The keywords of `apply_chat_template`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypedDict

from framewire._core.checks import Count, Flag, Positive, check_class
from framewire._core.options import Groups, Options, option
from framewire.errors import InvalidRequest
from framewire.limits import Limits
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache
from framewire.workers.loader import Loader

Side = Literal["left", "right"]


@dataclass(frozen=True, kw_only=True)
class TemplateOptions(Options):
    """How the prompt is written."""

    add_generation_prompt: Flag = option(False, "End with the start of the assistant's reply.")
    continue_final_message: bool | str = option(False, "Leave the last message, or this field of it, open.")
    chat_template: str | None = option(None, "A template or its name, in place of the processor's own.")
    tools: Sequence[Any] | None = option(None, "The tools on offer, as JSON schemas or functions.")
    documents: Sequence[Any] | None = option(None, "Documents, for a template that takes them.")
    return_assistant_tokens_mask: Flag = option(False, "Also give assistant_masks, for training.")
    sanitize_control_tokens: Flag | None = option(
        None, "Encode control tokens in the messages as text, where transformers can."
    )
    enable_thinking: Flag | None = option(None, "For a template that has this variable.")
    template_kwargs: Mapping[str, Any] | None = option(None, "Other variables of the template.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_class("template_kwargs", self.template_kwargs, Mapping)


@dataclass(frozen=True, kw_only=True)
class ProcessingOptions(Options):
    """What the processor is told. Each of these but the last may also be written in the last."""

    fps: Positive | None = option(None, "Sample videos at this rate, by the processor's rule.")
    num_frames: Count | None = option(None, "Sample so many frames, by the processor's rule.")
    do_sample_frames: Flag | None = option(None, "False takes every frame. Default: the processor's choice.")
    padding: bool | str | None = option(None, 'True or "max_length" pads a batch to one length.')
    padding_side: Side | None = option(None, "The side to pad. Generating needs left.")
    truncation: bool | str | None = option(None, "Cut each prompt to max_length.")
    max_length: Count | None = option(None, "The length to pad or cut to, in tokens.")
    processor_kwargs: Mapping[str, Any] | None = option(None, "Any keywords of the processor's own call.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_class("processor_kwargs", self.processor_kwargs, Mapping)
        for name, value in (self.processor_kwargs or {}).items():
            if str(name).endswith("_kwargs") and not isinstance(value, Mapping):
                raise InvalidRequest(f"{name} must be a dict, not {type(value).__name__}.")


@dataclass(frozen=True, kw_only=True)
class ResultOptions(Options):
    """What is given back."""

    dtype: Any = option(None, "A torch type, or its name, for the floating tensors. Default: float32.")
    tokenize: Literal[True] = option(True, "Always true. For the text alone, use the processor's method.")
    return_dict: Literal[True] = option(True, "Always true.")
    return_tensors: Literal["pt"] = option("pt", "Always torch's.")


@dataclass(frozen=True, kw_only=True)
class MediaOptions(Options):
    """How the sources in the messages are read."""

    load_audio_from_video: Flag = option(False, "Also give the model each video's sound.")
    loader: Loader | None = option(None, "Read in this Loader's workers, by its policy: for untrusted input.")
    access: Access | None = option(None, "Which files and hosts may be read. Default: all, or the loader's.")
    limits: Limits | None = option(None, "What the call may cost. Default: Limits(), or the loader's.")
    cache: Cache | None = option(None, "Keeps downloaded ranges and frame indexes between calls.")
    strict: Flag = option(False, "Fail on damage, instead of giving what decodes.")
    threads: Count | None = option(None, "The most threads to use. Default: a fair share of the usable CPUs.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kind in (("loader", Loader), ("access", Access), ("limits", Limits), ("cache", Cache)):
            check_class(name, getattr(self, name), kind)


CHAT: Groups = (TemplateOptions, ProcessingOptions, ResultOptions, MediaOptions)


class ChatKeywords(TypedDict, total=False):
    add_generation_prompt: bool
    continue_final_message: bool | str
    chat_template: str | None
    tools: Sequence[Any] | None
    documents: Sequence[Any] | None
    return_assistant_tokens_mask: bool
    sanitize_control_tokens: bool | None
    enable_thinking: bool | None
    template_kwargs: Mapping[str, Any] | None
    fps: SupportsFloat | None
    num_frames: SupportsIndex | None
    do_sample_frames: bool | None
    padding: bool | str | None
    padding_side: Side | None
    truncation: bool | str | None
    max_length: SupportsIndex | None
    processor_kwargs: Mapping[str, Any] | None
    dtype: Any
    tokenize: Literal[True]
    return_dict: Literal[True]
    return_tensors: Literal["pt"]
    load_audio_from_video: bool
    loader: Loader | None
    access: Access | None
    limits: Limits | None
    cache: Cache | None
    strict: bool
    threads: int | None
