"""Speech as timed text, by transformers' Whisper.

Whisper makes up words for silence and music, and dates a phrase from the start of the pause before it. So it
hears only the stretches in which Silero's detector finds a voice, and its times are trimmed to those.
"""

import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from framewire._core.extras import import_extra
from framewire.decode.subtitles.cues import Cue
from framewire.decode.subtitles.languages import language_distance
from framewire.errors import FramewireError, InvalidRequest, ModelError
from framewire.limits import Deadline
from framewire.understand.backends.devices import (
    best_dtype,
    find_device,
    first_line,
    hub_token,
    limit_threads,
)

CPU_TRANSCRIBER, GPU_TRANSCRIBER = "openai/whisper-small", "openai/whisper-large-v3-turbo"
SAMPLE_RATE = 16_000
# Whisper's input is always this long, so a shorter piece costs its encoder as much.
_PIECE_SECONDS = 30.0
# Whisper may join the phrases on both sides of a pause into one, with one time.
_LONG_PAUSE_SECONDS = 3.0
_PAD_SECONDS = 0.2
# Audio is read this much at a time, so that its length does not matter to memory.
_WINDOW_SECONDS = 600.0
# These are the values of Whisper's paper. Text that compresses so well has most likely gone into a loop.
_LOOPING_RATIO = 2.4
_SKIPPING_SILENCE = {"temperature": 0.0, "logprob_threshold": -1.0, "no_speech_threshold": 0.6}
_POLL_SECONDS = 0.1

T = TypeVar("T")
Samples = NDArray[np.float32]
_loading = threading.Lock()


class _Voice(NamedTuple):
    start: float
    end: float


def load_transcriber(name: str | None) -> "Transcriber":
    """The model that was used last stays loaded."""
    with _loading:
        return _load(name)


@lru_cache(maxsize=1)
def _load(name: str | None) -> "Transcriber":
    return Transcriber(name)


def _after_fork() -> None:
    """A child lacks the thread that its parent's model works in."""
    global _loading
    _loading = threading.Lock()
    _load.cache_clear()


os.register_at_fork(after_in_child=_after_fork)


class Transcriber:
    """Several threads take turns, a piece at a time."""

    def __init__(self, name: str | None) -> None:
        self._torch = torch = import_extra("torch", extra="models")
        transformers = import_extra("transformers", extra="models")
        import_extra("onnxruntime", extra="models")
        threads = torch.get_num_threads()
        self._vad = import_extra("silero_vad", extra="models")
        # That import sets it to 1 for the whole process.
        torch.set_num_threads(threads)
        limit_threads(torch)
        device = find_device(torch, None)
        self.name = name or (GPU_TRANSCRIBER if device.type == "cuda" else CPU_TRANSCRIBER)
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, token=hub_token())
            if config.model_type != "whisper":
                raise ValueError(f"It is a {config.model_type} model.")
            self._processor = transformers.WhisperProcessor.from_pretrained(self.name, token=hub_token())
            model = transformers.WhisperForConditionalGeneration.from_pretrained(
                self.name, dtype=best_dtype(torch, device), token=hub_token()
            )
            self._model = model.to(device).eval()
            # In ONNX it runs on one thread. In torch its tiny steps crawl whenever a core is busy.
            self._detector = self._vad.load_silero_vad(sequence=True)
        except (OSError, ValueError, ImportError, RuntimeError) as exc:
            raise ModelError(
                f"The transcriber {self.name} could not be loaded: {first_line(exc)} It must be the hub id "
                f"or folder of a Whisper model, such as {CPU_TRANSCRIBER}."
            ) from exc
        self._turns = ThreadPoolExecutor(1, "framewire-whisper")

    def transcribe(
        self,
        read: Callable[[float, float], Samples],
        start: float,
        end: float,
        language: str | None,
        deadline: Deadline,
    ) -> Iterator[Cue | str]:
        """The cues, and among them a note on any that may be wrong.

        `read` gives the mono samples between two times, at `SAMPLE_RATE`, and fewer at the audio's end.
        """
        settings = self._settings(language)
        unchecked = settings.get("language")
        while True:
            stop = min(end, start + _WINDOW_SECONDS)
            samples = read(start, stop)
            length = len(samples) / SAMPLE_RATE
            pieces = _pieces(self._voices(samples))
            is_last = stop == end or length < stop - start - _PAD_SECONDS
            # The window's end may cut a phrase, so what lies near it is left to the next.
            done = length if is_last else length - _PIECE_SECONDS
            for voices in pieces:
                if not is_last and voices[-1].end > done:
                    done = voices[0].start
                    break
                if unchecked:
                    spoken = self._in_turn(partial(self._language_of, samples, voices), deadline)
                    if spoken != unchecked:
                        yield f"The speech sounds like {spoken!r}, but was transcribed as {unchecked!r}."
                    unchecked = None
                yield from self._cues(samples, voices, start, settings, deadline)
            if is_last:
                return
            start += done

    def _settings(self, language: str | None) -> dict[str, Any]:
        known = getattr(self._model.generation_config, "lang_to_id", None)
        codes = (token.strip("<|>") for token in known or ["en"])
        code = language and next((it for it in codes if language_distance(language, it) is not None), None)
        if language and not code:
            raise InvalidRequest(
                f"{self.name} does not know the language {language!r}. Give a code such as en, or none."
            )
        # A model for English alone refuses both settings.
        return {"task": "transcribe", "language": code} if known else {}

    def _voices(self, samples: Samples) -> list[_Voice]:
        found = self._vad.get_speech_timestamps_sequence(
            samples,
            self._detector,
            sampling_rate=SAMPLE_RATE,
            max_speech_duration_s=_PIECE_SECONDS,
            speech_pad_ms=round(1000 * _PAD_SECONDS),
        )
        return [_Voice(it["start"] / SAMPLE_RATE, it["end"] / SAMPLE_RATE) for it in found]

    def _cues(
        self,
        samples: Samples,
        voices: Sequence[_Voice],
        offset: float,
        settings: dict[str, Any],
        deadline: Deadline,
    ) -> Iterator[Cue | str]:
        """A piece that loops is heard again in halves. Sampling, the usual cure, differs between runs."""
        cues = self._in_turn(partial(self._hear, samples, voices, settings, deadline), deadline)
        text = " ".join(cue.text for cue in cues).encode()
        if len(text) > _LOOPING_RATIO * len(zlib.compress(text)):
            if half := len(voices) // 2:
                for part in (voices[:half], voices[half:]):
                    yield from self._cues(samples, part, offset, settings, deadline)
                return
            start, end = (offset + seconds for seconds in voices[0])
            yield f"The transcript repeats itself from {start:.1f} s to {end:.1f} s, and may be wrong there."
        yield from (Cue(round(offset + it.start, 3), round(offset + it.end, 3), it.text) for it in cues)

    def _in_turn(self, work: Callable[[], T], deadline: Deadline) -> T:
        deadline.check()
        future: Future[T] = self._turns.submit(self._torch.inference_mode()(work))
        try:
            while not wait([future], _POLL_SECONDS).done:
                deadline.check()
            return future.result()
        except FramewireError:
            raise
        except (RuntimeError, ValueError, TypeError) as exc:
            raise ModelError(f"{self.name} failed: {first_line(exc)}") from exc
        finally:
            future.cancel()

    def _inputs(self, samples: Samples, voices: Sequence[_Voice]) -> Any:
        piece = samples[round(voices[0].start * SAMPLE_RATE) : round(voices[-1].end * SAMPLE_RATE)]
        inputs = self._processor(
            piece, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True
        )
        return inputs.to(self._model.device, dtype=self._model.dtype)

    def _language_of(self, samples: Samples, voices: Sequence[_Voice]) -> str:
        token = int(self._model.detect_language(self._inputs(samples, voices)["input_features"])[0])
        return str(self._processor.tokenizer.convert_ids_to_tokens(token).strip("<|>"))

    def _hear(
        self, samples: Samples, voices: Sequence[_Voice], settings: dict[str, Any], deadline: Deadline
    ) -> list[Cue]:
        def check(tokens: Any, scores: Any) -> Any:
            deadline.check()
            return scores

        result = self._model.generate(
            **self._inputs(samples, voices),
            return_timestamps=True,
            return_segments=True,
            logits_processor=[check],
            **settings,
            **_SKIPPING_SILENCE,
        )
        cues, start = [], voices[0].start
        for segment in result["segments"][0]:
            text = self._processor.decode(
                segment["tokens"], skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            heard = _trimmed(start + float(segment["start"]), start + float(segment["end"]), voices)
            if heard and any(character.isalnum() for character in text):
                cues.append(Cue(*heard, text.strip()))
        return cues


def _pieces(voices: Sequence[_Voice]) -> list[list[_Voice]]:
    pieces: list[list[_Voice]] = []
    for voice in voices:
        last = pieces[-1] if pieces else None
        if (
            last
            and voice.start - last[-1].end < _LONG_PAUSE_SECONDS
            and voice.end - last[0].start <= _PIECE_SECONDS
        ):
            last.append(voice)
        else:
            pieces.append([voice])
    return pieces


def _trimmed(start: float, end: float, voices: Sequence[_Voice]) -> _Voice | None:
    """From the first voice in a segment to the last, without one that it only brushes."""
    parts = [_Voice(max(start, it.start), min(end, it.end)) for it in voices]
    parts = [it for it in parts if it.end > it.start]
    parts = [it for it in parts if it.end - it.start > 2 * _PAD_SECONDS] or parts
    return _Voice(parts[0].start, parts[-1].end) if parts else None
