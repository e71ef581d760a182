"""What to generate: one value that Python, JSON and flags share."""

import dataclasses
import json
import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self, Unpack

import numpy as np
import pybase64

from framewire._core.checks import Count, Flag, NonNegative, OneOf, Positive, Whole
from framewire._core.options import Options, field_names, option, pick, shows_fields, takes
from framewire._core.suggestions import refuse_unknown
from framewire.encode.images import pil_to_png
from framewire.encode.options import CodecKeywords, EncodeOptions, Rate, frame_rate
from framewire.encode.tensors.shapes import is_image
from framewire.enhance.options import Enhancement, EnhancementKeywords
from framewire.errors import InvalidRequest
from framewire.generate.lora import Lora, LoraLike, to_loras

REFERENCES = ("image", "video", "audio")
MAX_OUTPUTS = 1000
_MAX_SEED = 2**63 - 1
_MAX_PROMPT_CHARACTERS = 100_000
_JSON_VERSION = 1
_FPS_HELP = "Frames a second before interpolation, if not the model's own."
_LORA_HELP = "LoRAs for this request only, on top of those that are set."
_GROUPS: dict[str, type[Any]] = {"enhancement": Enhancement, "encoding": EncodeOptions}
# The flat keyword for each field of those. Beside a prompt, "device" would be taken for the model's.
_KEYWORDS = {
    name: {"encode_device" if field == "device" else field: field for field in field_names(group)}
    for name, group in _GROUPS.items()
}


_Side = Annotated[int, Whole(1, 65_536)]
_Frames = Annotated[int, Whole(1, 2**31)]
_Steps = Annotated[int, Whole(1, 1000)]


class RequestKeywords(EnhancementKeywords, CodecKeywords, total=False):
    """All but the prompt, which an engine takes first."""

    negative_prompt: str | None
    size: str | None
    width: int | None
    height: int | None
    fps: Rate | None
    num_frames: int | None
    seconds: float | None
    num_inference_steps: int | None
    guidance_scale: float | None
    guidance_scale_2: float | None
    true_cfg_scale: float | None
    flow_shift: float | None
    boundary_ratio: float | None
    num_outputs: int
    seed: int | Sequence[int] | None
    sound: bool | None
    image: Any
    video: Any
    audio: Any
    video_first: int | None
    video_last: int | None
    lora: LoraLike | Sequence[LoraLike] | None
    extra: Mapping[str, Any] | None
    enhancement: Enhancement | None
    encoding: EncodeOptions | None
    encode_device: str


class _KeywordsWithPrompt(RequestKeywords, total=False):
    prompt: str | Sequence[str]


@dataclass(frozen=True, kw_only=True)
class _FlatKeywords:
    """The keywords of `Request.of` whose name or type is not that of the field which they set."""

    fps: Rate | None = option(None, _FPS_HELP)
    lora: LoraLike | Sequence[LoraLike] | None = option(None, _LORA_HELP)
    encode_device: str = option("cpu", EncodeOptions.__dataclass_fields__["device"].metadata["help"])


@shows_fields
@dataclass(frozen=True, kw_only=True)
class Request(Options):
    """What to generate. Whatever is None is left to the model."""

    prompt: str | Sequence[str] = option("", "What to show; a list gives outputs for each.")
    negative_prompt: str | None = option(None, "What not to show.")
    size: str | None = option(None, "Width and height together, as in 832x480.")
    width: _Side | None = option(
        None, "Width in pixels; alone, it keeps the reference's or the model's shape."
    )
    height: _Side | None = option(None, "Height in pixels; likewise.")
    fps: float | None = option(None, _FPS_HELP)
    num_frames: _Frames | None = option(None, "Length in frames, rounded to one that the model can make.")
    seconds: Positive | None = option(None, "Length in seconds, likewise.")
    num_inference_steps: _Steps | None = option(None, "Denoising steps.")
    guidance_scale: NonNegative | None = option(None, "How closely to follow the prompt.")
    guidance_scale_2: NonNegative | None = option(None, "The same for the second of two transformers.")
    true_cfg_scale: NonNegative | None = option(
        None, "Classifier-free guidance of a guidance-distilled model."
    )
    flow_shift: Positive | None = option(None, "Shift of a flow-matching scheduler's timesteps.")
    boundary_ratio: NonNegative | None = option(
        None, "Where the second of two transformers takes over, 0 to 1."
    )
    num_outputs: Count = option(1, "Outputs for each prompt.")
    seed: int | Sequence[int] | None = option(None, "Output i gets seed+i, or its entry of a list.")
    sound: Flag | None = option(None, "Insist on audio, or leave it out. By default, as the model does.")
    image: Any = option(None, "A reference image from any source, or a list of them.")
    video: Any = option(None, "A reference video from any source.")
    audio: Any = option(None, "Reference audio from any source.")
    video_first: _Frames | None = option(None, "Use the first so many frames of the reference video.")
    video_last: _Frames | None = option(None, "Use the last so many frames of the reference video.")
    lora: Sequence[Lora] = option((), _LORA_HELP)
    extra: Mapping[str, Any] | None = option(None, "Further arguments for the model.")
    enhancement: Enhancement | None = option(None, "Interpolation and upscaling.")
    encoding: EncodeOptions | None = option(None, "How a saved output is compressed.")

    def __post_init__(self) -> None:
        self._settle_prompts()
        self._settle_size()
        super().__post_init__()
        self._check_numbers()
        self._settle_seeds()
        if isinstance(self.image, list | tuple):
            self._set("image", tuple(self.image) or None)
        if self.video is None and (self.video_first or self.video_last):
            raise InvalidRequest("video_first and video_last choose frames of a reference. Give video too.")
        self._set("lora", to_loras(self.lora))
        if self.extra is not None:
            if not isinstance(self.extra, Mapping) or not all(isinstance(name, str) for name in self.extra):
                raise InvalidRequest(f"extra must map names to values, not {reprlib.repr(self.extra)}.")
            self._set("extra", dict(self.extra) or None)
        for name, group in _GROUPS.items():
            if not isinstance(getattr(self, name), group | None):
                raise InvalidRequest(f"{name} must be an {group.__name__}. Request.of takes its fields.")

    @classmethod
    def of(cls, /, **keywords: Unpack[_KeywordsWithPrompt]) -> Self:
        """A request from flat keywords: its own fields, and those for enhancing and encoding."""
        refuse_unknown(keywords, [*field_names(cls), *_KEYWORDS["enhancement"], *_KEYWORDS["encoding"]])
        given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
        for name, group in _GROUPS.items():
            if loose := [keyword for keyword in _KEYWORDS[name] if keyword in given]:
                if name in given:
                    raise InvalidRequest(f"{loose[0]} is a part of {name}. Give only one of them.")
                given[name] = group(**{_KEYWORDS[name][keyword]: given[keyword] for keyword in loose})
        return pick(cls, given)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """The request that `to_json` described."""
        if not isinstance(data, Mapping):
            raise InvalidRequest(f"A request is a JSON object, not {reprlib.repr(data)}.")
        OneOf([_JSON_VERSION])("The request's version", data.get("version", _JSON_VERSION))
        return cls.of(**{str(name): value for name, value in data.items() if name != "version"})

    def to_json(self) -> dict[str, Any]:
        """Flat keywords and a version, as plain JSON values. References in memory become data URLs."""
        fields = {name: getattr(self, name) for name in field_names(Request) if name not in _GROUPS}
        fields |= {name: _stored_source(name, fields[name]) for name in REFERENCES}
        fields["lora"] = [dataclasses.asdict(lora) for lora in self.lora] or None
        for name, keywords in _KEYWORDS.items():
            if (value := getattr(self, name)) is not None:
                fields |= {keyword: getattr(value, field) for keyword, field in keywords.items()}
        given = {name: value for name, value in fields.items() if value is not None}
        try:
            return {
                "version": _JSON_VERSION,
                **json.loads(json.dumps(given, allow_nan=False, default=_plain)),
            }
        except (TypeError, ValueError, RecursionError) as exc:
            raise InvalidRequest(f"The request cannot be stored as JSON: {exc}") from exc

    @property
    def prompts(self) -> tuple[str, ...]:
        return (self.prompt,) if isinstance(self.prompt, str) else tuple(self.prompt)

    @property
    def images(self) -> tuple[Any, ...]:
        return () if self.image is None else self.image if isinstance(self.image, tuple) else (self.image,)

    @property
    def weights(self) -> list[str]:
        """Every file, folder or hub id that weights would be read from. A server must vet these."""
        names = [lora.path for lora in self.lora]
        if self.enhancement:
            names += [self.enhancement.interpolation_model, self.enhancement.upscale_model]
        return [name for name in names if name is not None]

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _settle_prompts(self) -> None:
        if isinstance(self.prompt, list | tuple) and self.prompt:
            self._set("prompt", tuple(self.prompt))
        for prompt in self.prompt if isinstance(self.prompt, tuple) and self.prompt else [self.prompt]:
            check_prompt("prompt", prompt)
        if self.negative_prompt is not None:
            check_prompt("negative_prompt", self.negative_prompt)

    def _settle_size(self) -> None:
        if self.size is None:
            return
        sides = isinstance(self.size, str) and re.fullmatch(r"(\d{1,9})[xX*](\d{1,9})", self.size.strip())
        if not sides:
            raise InvalidRequest(f"size must be WIDTHxHEIGHT, as in 832x480, not {reprlib.repr(self.size)}.")
        for name, side in zip(("width", "height"), map(int, sides.groups()), strict=True):
            if getattr(self, name) not in (None, side):
                raise InvalidRequest(f"size={self.size!r} contradicts {name}. Give only one of them.")
            self._set(name, side)
        self._set("size", None)

    def _check_numbers(self) -> None:
        if self.seconds is not None and self.seconds > 2**31:
            raise InvalidRequest(f"seconds must be at most {2**31}, not {self.seconds:g}.")
        if self.boundary_ratio is not None and self.boundary_ratio > 1:
            raise InvalidRequest(f"boundary_ratio must be from 0 to 1, not {self.boundary_ratio}.")
        if self.fps is not None:
            self._set("fps", float(frame_rate(self.fps)))
        for one, other in (("num_frames", "seconds"), ("video_first", "video_last")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InvalidRequest(f"{one} and {other} exclude each other. Give only one.")

    def _settle_seeds(self) -> None:
        each, total = self.num_outputs, self.num_outputs * len(self.prompts)
        if total > MAX_OUTPUTS:
            raise InvalidRequest(f"A request can have {MAX_OUTPUTS} outputs, not {total}. Split it.")
        if not isinstance(self.seed, list | tuple | range):
            if self.seed is not None:
                self._set("seed", Whole(0, _MAX_SEED - each + 1)("seed", self.seed))
            return
        if len(self.seed) not in (each, total):
            wanted = f"{each}" if each == total else f"{each} (used for every prompt) or {total}"
            raise InvalidRequest(
                f"A list of seeds needs one for each output: {wanted}, not {len(self.seed)}."
            )
        self._set("seed", tuple(Whole(0, _MAX_SEED)("Each seed", seed) for seed in self.seed))


_FLAT = (_FlatKeywords, Request, Enhancement, EncodeOptions)
takes_request_keywords = takes(*_FLAT, omit=["device", "prompt"])
# It cannot be a decorator there, since the class does not exist until its body has run.
takes(*_FLAT, omit=["device"])(vars(Request)["of"].__func__)


def has_references(request: Request) -> bool:
    return any(getattr(request, name) is not None for name in REFERENCES)


def check_prompt(name: str, prompt: object) -> None:
    if not isinstance(prompt, str):
        raise InvalidRequest(f"{name} must be text, not {reprlib.repr(prompt)}.")
    if len(prompt) > _MAX_PROMPT_CHARACTERS:
        raise InvalidRequest(
            f"{name} has {len(prompt):,} characters; the most is {_MAX_PROMPT_CHARACTERS:,}."
        )
    try:
        prompt.encode()
    except UnicodeEncodeError as exc:
        raise InvalidRequest(f"{name} is not valid Unicode at character {exc.start}.") from exc


def _stored_source(name: str, source: Any) -> Any:
    if source is None or isinstance(source, str):
        return source
    if name == "image" and isinstance(source, tuple):
        return [_stored_source(name, each) for each in source]
    if isinstance(source, os.PathLike):
        # It may be read again by a process that started elsewhere.
        return os.path.abspath(source)  # noqa: PTH100
    if is_image(source):
        source = pil_to_png(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return "data:application/octet-stream;base64," + pybase64.b64encode_as_string(source)
    raise InvalidRequest(
        f"{name} is a {type(source).__name__}, which JSON cannot hold. Give a path or bytes."
    )


def _plain(value: object) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}.")
