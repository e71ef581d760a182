"""A transformers model in this process."""

import copy
import json
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from typing import Any

from PIL import Image

from framewire._core.extras import import_extra
from framewire.errors import FramewireError, InvalidRequest, LimitExceeded, ModelError
from framewire.understand.backends.base import (
    FRAME_SIZE,
    SMALL_PARAMETERS,
    Capacity,
    ChatCall,
    Finish,
    Message,
    ReplyOptions,
    Schema,
    StreamingBackend,
    expand_clips,
)
from framewire.understand.backends.devices import (
    best_dtype,
    find_device,
    first_line,
    hub_token,
    limit_threads,
)

GiB = 1 << 30
CPU_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
# The best model whose bfloat16 weights leave room for a few dozen frames, by the GPU memory that it needs.
GPU_MODELS = [
    (22 * GiB, "Qwen/Qwen3-VL-8B-Instruct"),
    (14 * GiB, "Qwen/Qwen3-VL-4B-Instruct"),
    (7 * GiB, "Qwen/Qwen3-VL-2B-Instruct"),
]
# However long the context, memory for attention runs out first.
MAX_VISUAL_TOKENS = 32_768


def default_model(gpu_bytes: int) -> str:
    return next((name for needed, name in GPU_MODELS if gpu_bytes >= needed), CPU_MODEL)


def default_model_for(device: str | None) -> str:
    torch = import_extra("torch", extra="models")
    found = find_device(torch, device)
    return default_model(torch.cuda.get_device_properties(found).total_memory if found.type == "cuda" else 0)


class LocalBackend(StreamingBackend):
    """Any image-text-to-text model, by hub id or folder. It answers one request at a time."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        device: str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        self._torch = torch = import_extra("torch", extra="models")
        self._transformers = import_extra("transformers", extra="models")
        self.device = find_device(torch, device)
        self.name = os.fspath(model) if model else default_model_for(device)
        limit_threads(torch)
        try:
            self._load({"trust_remote_code": trust_remote_code, "token": hub_token()})
        except (OSError, ValueError, ImportError, RuntimeError) as exc:
            raise ModelError(
                f"The model {self.name} could not be loaded: {first_line(exc)} It must be the hub id or "
                "folder of an image-text-to-text model. A gated model needs HF_TOKEN, and one that brings "
                "its own code needs trust_remote_code."
            ) from exc
        self._lock = threading.Lock()

    @cached_property
    def capacity(self) -> Capacity:
        with self._lock:
            pair = self._prepare([Message(["Frame at 100.033367 s:", Image.new("RGB", FRAME_SIZE)] * 2)])
        room = min(self._context * 3 // 4, MAX_VISUAL_TOKENS)
        most = max(1, 2 * room // pair["input_ids"].shape[1])
        return Capacity(
            # A CPU takes seconds for each frame.
            usual_frames=min(most, 8 if self.device.type == "cpu" else 32),
            max_frames=most,
            tokens=room,
            is_small=self.model.num_parameters() < SMALL_PARAMETERS,
        )

    def count_tokens(self, text: str) -> int:
        return len(self._counter.encode(text, add_special_tokens=False))

    @cached_property
    def _counter(self) -> Any:
        """A tokenizer of its own, so that counting need not wait for a reply to end."""
        with self._lock:
            return copy.deepcopy(self.processor.tokenizer)

    @property
    def _context(self) -> int:
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", None) or 1 << 30

    def _load(self, hub: dict[str, Any]) -> None:
        transformers = self._transformers
        config = transformers.AutoConfig.from_pretrained(self.name, **hub)
        self.processor = transformers.AutoProcessor.from_pretrained(self.name, **hub)
        if not hasattr(self.processor, "tokenizer"):
            raise ValueError("It does not take both pictures and text.")
        # Models with their own code often register under AutoModel alone.
        own_classes = getattr(config, "auto_map", {}) if hub["trust_remote_code"] else {}
        generic = "AutoModel" in own_classes and "AutoModelForImageTextToText" not in own_classes
        loader = transformers.AutoModel if generic else transformers.AutoModelForImageTextToText
        dtype = best_dtype(self._torch, self.device)
        self.model = loader.from_pretrained(self.name, dtype=dtype, **hub).to(self.device).eval()

    def _stream(self, call: ChatCall) -> Generator[str, None, Finish]:
        pieces: queue.SimpleQueue[str | Finish | BaseException] = queue.SimpleQueue()

        def work() -> None:
            try:
                with self._lock:
                    pieces.put(Finish() if call.cancellation.cancelled else self._write(call, pieces.put))
            except BaseException as exc:
                pieces.put(exc)

        # Not a daemon: a thread that is inside torch when the interpreter ends aborts the process.
        threading.Thread(target=work, name="framewire-model").start()
        try:
            while isinstance(item := pieces.get(), str):
                yield item
        finally:
            call.cancellation.cancel()
        if isinstance(item, BaseException):
            raise item
        return item

    def _write(self, call: ChatCall, emit: Callable[[str], None]) -> Finish:
        options, schema, cancellation = call.options, call.schema, call.cancellation
        inputs = self._prepare(call.messages)
        prompt_tokens = inputs["input_ids"].shape[1]
        text = IncrementalText(options.stop or ())

        def decode(tokens: Any) -> str:
            return str(self.processor.tokenizer.decode(tokens, skip_special_tokens=True))

        def after_token(tokens: Any, *_: Any, **__: Any) -> Any:
            for piece in text.advance(decode(tokens[0, prompt_tokens:])):
                emit(piece)
            return self._torch.tensor([text.stopped or cancellation.cancelled], device=tokens.device)

        masks = [] if schema is None else [self._schema_mask(schema, prompt_tokens)]
        written = self._generate(inputs, options, stopping_criteria=[after_token], logits_processor=masks)[0]
        for piece in text.advance(decode(written), final=True):
            emit(piece)
        ended = text.stopped or cancellation.cancelled or int(written[-1]) in self._end_tokens
        return Finish(
            reason="stop" if ended else "length", prompt_tokens=prompt_tokens, completion_tokens=len(written)
        )

    def _prepare(self, messages: Sequence[Message]) -> Any:
        turns = [(message.role, expand_clips(message.parts)) for message in messages]
        chat = [{"role": role, "content": list(map(self._content, parts))} for role, parts in turns]
        images = [part for _, parts in turns for part in parts if not isinstance(part, str)]
        pictures = {"images": [images], **self._tiling(images)} if images else {}
        start = self.processor.tokenizer.bos_token
        try:
            prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True)
            needs_start = not (start and prompt.startswith(start))
            return self.processor(
                text=[prompt], add_special_tokens=needs_start, return_tensors="pt", **pictures
            )
        except Exception as exc:
            # Chat templates raise errors of their own kind for a conversation that they cannot express.
            raise InvalidRequest(f"{self.name} cannot take this conversation: {first_line(exc)}") from exc

    def _content(self, part: Any) -> dict[str, str]:
        if not isinstance(part, str):
            return {"type": "image"}
        # A control token in the text would inject a chat turn or an image placeholder.
        for token in self._control_tokens:
            part = part.replace(token, f"{token[0]} {token[1:]}")
        return {"type": "text", "text": part}

    @cached_property
    def _control_tokens(self) -> list[str]:
        return [
            token.content for token in self.processor.tokenizer.added_tokens_decoder.values() if token.special
        ]

    @cached_property
    def _end_tokens(self) -> list[int]:
        ends = self.model.generation_config.eos_token_id
        ends = self.processor.tokenizer.eos_token_id if ends is None else ends
        return [ends] if isinstance(ends, int) else list(ends)

    def _tiling(self, images: list[Any]) -> dict[str, Any]:
        """Models like SmolVLM enlarge every picture to 17 tiles. Only a lone, large one is worth tiling."""
        image_processor = self.processor.image_processor
        if not getattr(image_processor, "do_image_splitting", False):
            return {}
        if not (tile := (getattr(image_processor, "max_image_size", None) or {}).get("longest_edge")):
            return {}
        tiles = round(max(images[0].size) / tile) if len(images) == 1 else 1
        edge = min(max(tiles, 1) * tile, image_processor.size["longest_edge"])
        return {"do_image_splitting": edge > tile, "size": {"longest_edge": edge}}

    def _generate(self, inputs: Any, options: ReplyOptions, **hooks: Any) -> Any:
        prompt_tokens = inputs["input_ids"].shape[1]
        context = self._context
        if prompt_tokens >= context:
            raise LimitExceeded(
                f"The prompt has {prompt_tokens:,} tokens; {self.name} takes {context:,}. "
                "Use fewer or smaller frames."
            )
        sampling = (
            {"temperature": float(options.temperature), "top_p": options.top_p} if options.temperature else {}
        )
        if options.seed is not None:
            self._torch.manual_seed(options.seed)
        try:
            with self._torch.inference_mode():
                tokens = self.model.generate(
                    **inputs.to(self.device, dtype=self.model.dtype),
                    max_new_tokens=min(options.max_new_tokens, context - prompt_tokens),
                    do_sample=bool(sampling),
                    **sampling,
                    **hooks,
                )
        except FramewireError:
            raise
        except (RuntimeError, ValueError, TypeError) as exc:
            raise ModelError(f"{self.name} failed: {first_line(exc)}") from exc
        return tokens[:, prompt_tokens:]

    @cached_property
    def _vocabulary(self) -> Any:
        size = self.model.config.get_text_config().vocab_size
        return import_extra("llguidance.hf", extra="models").from_tokenizer(
            self.processor.tokenizer, n_vocab=size, eos_token=self._end_tokens[0]
        )

    def _schema_mask(self, schema: Schema, prompt_tokens: int) -> Callable[[Any, Any], Any]:
        torch, matchers = self._torch, import_extra("llguidance", extra="models").LLMatcher
        try:
            # Free whitespace would let a weak model write blanks until it runs out of tokens.
            grammar = matchers.grammar_from_json_schema(
                json.dumps(schema), defaults={"whitespace_flexible": False}
            )
            matcher = matchers(self._vocabulary, grammar, log_level=0)
            if matcher.is_error():
                raise ValueError(matcher.get_error())
        except (TypeError, ValueError) as exc:
            raise InvalidRequest(f"The JSON schema cannot be used: {first_line(exc)}") from exc

        def mask(tokens: Any, scores: Any) -> Any:
            if tokens.shape[1] > prompt_tokens:
                matcher.consume_token(int(tokens[0, -1]))
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
            return scores.masked_fill(allowed[: scores.shape[-1]].to(scores.device) == 0, -torch.inf)

        return mask


class IncrementalText:
    """Turns the reply as decoded after each token into pieces that later tokens cannot change."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._sent = 0
        self.stopped = False

    def advance(self, text: str, *, final: bool = False) -> Iterator[str]:
        text = text.lstrip()
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            text, self.stopped = text[: min(found)], True
        elif not final:
            # Hold back half a character, and anything that may be the beginning of a stop text.
            text = text.rstrip("\ufffd")
            begun = [n for stop in self._stops for n in range(1, len(stop)) if text.endswith(stop[:n])]
            text = text[: len(text) - max(begun, default=0)]
        if len(text) > self._sent:
            yield text[self._sent :]
            self._sent = len(text)
