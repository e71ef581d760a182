"""The writer's side of a request: enhancing one output, and saving or keeping it."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from framewire.encode.destination import PathLike, replacing, to_path, writing
from framewire.encode.images import FORMAT_OF_SUFFIX, save_images
from framewire.encode.options import EncodeOptions, ImageOptions
from framewire.encode.video.codecs import choose
from framewire.encode.video.files import encode_video, save_video
from framewire.enhance.enhancer import Enhancer
from framewire.errors import GenerationFailed, InvalidRequest
from framewire.generate.plan import Plan
from framewire.generate.request import Request
from framewire.generate.results import Output
from framewire.generate.runtime.execution import ConvertedChunk, Execution, OutputEnd
from framewire.generate.runtime.metrics import Stopwatch
from framewire.media import Audio, Pixels

_ACTION_VERSION = 1
# A cancel is noticed between batches.
_BATCH_FRAMES = 8
_TRIAL_FRAME = np.zeros((1, 64, 64, 3), np.uint8)


def output_paths(output: PathLike, plan: Plan) -> list[Path]:
    """Where each output goes. A trial file is written there first, so that a bad path fails at once."""
    path = to_path(output)
    if not path.suffix and not path.is_dir():
        default = "png" if plan.traits.still else _format(plan, "").muxer.replace("matroska", "mkv")
        path = path.with_name(f"{path.name}.{default}")
    count = len(plan.outputs)
    paths = [path] if count == 1 else [path.with_stem(f"{path.stem}_{index}") for index in range(count)]
    with writing(path):
        for each in {path, *paths}:
            if each.exists() and not each.is_file():
                raise InvalidRequest(f"{each} exists and is not a regular file. Name a file to write.")
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".framewire-", dir=path.parent)
    with folder:
        _save(iter([_TRIAL_FRAME]), Path(folder.name, paths[-1].name), plan, audio=None)
    return paths


def check_suffix(path: Path, request: Request) -> None:
    """Refuse a suffix that no model could write, before it is known whether this one makes stills."""
    if path.suffix.lower() in FORMAT_OF_SUFFIX:
        return
    try:
        choose(request.encoding or EncodeOptions(), path.suffix)
    except InvalidRequest as exc:
        raise InvalidRequest(f"{exc} A model of still images writes {', '.join(FORMAT_OF_SUFFIX)}.") from None


def check_encoding(plan: Plan) -> None:
    """Only the encoder itself knows whether it takes the options."""
    if plan.request.encoding is not None and not plan.traits.still:
        encode_video(_TRIAL_FRAME, fps=plan.output_fps, **_encoding(plan))


def _encoding(plan: Plan) -> dict[str, Any]:
    return vars(plan.request.encoding) if plan.request.encoding else {}


def _format(plan: Plan, suffix: str) -> Any:
    return choose(plan.request.encoding or EncodeOptions(), suffix)[1]


def _save(frames: Iterator[Pixels], path: Path, plan: Plan, audio: Any) -> None:
    if plan.traits.still:
        save_images(frames, path, layout="THWC", quality=_encoding(plan).get("quality", ImageOptions.quality))
    else:
        save_video(frames, path, fps=plan.output_fps, layout="THWC", audio=audio, **_encoding(plan))


class OutputWriter:
    """Takes the chunks of one output from its execution."""

    def __init__(self, execution: Execution) -> None:
        self._execution, self._limits = execution, execution.limits
        self._enhancer = Enhancer(execution.plan.enhancement, limits=execution.limits)
        self._clock = Stopwatch(None)
        self._audio = _AudioJoiner(execution.plan.fps)
        self._end = OutputEnd()
        self._kept: list[Pixels] = []
        self._samples: list[Any] = []
        self._actions: list[Any] = []
        self._frames_in = self._frames_out = self._width = self._height = 0

    def write(self, *, id: str, index: int, prompt: str, seed: int, path: Path | None) -> Output:
        plan = self._execution.plan
        frames = self._enhanced()
        # A policy model may give an action and no frames at all.
        head = list(itertools.islice(frames, 1))
        holds_audio = path is None or (not plan.traits.still and _format(plan, path.suffix).audio_encoder)
        if path is not None and head:
            with self._clock.during("encode"):
                _save(itertools.chain(head, frames), path, plan, self._audio.joined if holds_audio else None)
        for _ in frames:
            pass
        audio, notes = self._audio.joined(), self._end.notes
        if path is not None and audio is not None and not holds_audio:
            notes.append(f"{path.suffix} files hold no sound, so the model's was not saved.")
        action = _joined(self._actions)
        action_path = None
        if path is not None and action is not None:
            action_path = path.with_suffix(".action.json")
            facts = {"version": _ACTION_VERSION, "id": id, "prompt": prompt, "seed": seed, "action": action}
            with replacing(action_path) as temporary, writing(action_path):
                temporary.write_text(json.dumps(facts) + "\n")
        return Output(
            id=id,
            index=index,
            prompt=prompt,
            seed=seed,
            width=self._width,
            height=self._height,
            num_frames=self._frames_out,
            fps=None if plan.traits.still else plan.output_fps,
            path=path if head else None,
            action_path=action_path,
            stage_seconds=self._end.stage_seconds | self._clock.read(),
            notes=tuple(notes),
            action=action,
            frames=np.concatenate(self._kept) if self._kept else None,
            audio=audio,
            samples=tuple(self._samples),
            trajectory=tuple(self._end.trajectory),
        )

    def _next_chunk(self) -> ConvertedChunk | None:
        with self._clock.during(None):
            item = self._execution.chunks.get()
        if isinstance(item, ConvertedChunk):
            return item
        self._end = item or self._end
        return None

    def _enhanced(self) -> Iterator[Pixels]:
        stage = "enhance" if self._execution.plan.request.enhancement else None
        while chunk := self._next_chunk():
            if chunk.action is not None:
                self._actions.append(chunk.action)
            if chunk.sample is not None:
                self._samples.append(chunk.sample)
            if chunk.audio is not None:
                self._audio.add(chunk.audio, None if chunk.frames is None else self._frames_in)
            if chunk.frames is None:
                continue
            self._frames_in += len(chunk.frames)
            starts = range(0, len(chunk.frames), _BATCH_FRAMES)
            batches = self._enhancer.filter([chunk.frames[at : at + _BATCH_FRAMES] for at in starts])
            while True:
                self._execution.chunks.check()
                with self._clock.during(stage):
                    batch = next(batches, None)
                if batch is None:
                    break
                self._count(batch)
                yield batch

    def _count(self, batch: Pixels) -> None:
        self._frames_out += len(batch)
        self._height, self._width = batch.shape[1:3]
        self._limits.check_output_frames(self._frames_out)
        if "frames" in self._execution.keep:
            self._limits.check_output_bytes(self._frames_out * batch[0].nbytes)
            self._kept.append(batch)


def _joined(actions: list[Any]) -> Any:
    """Arrays from several chunks follow one another in time; other actions are listed."""
    if len(actions) < 2:
        return actions[0] if actions else None
    return list(itertools.chain(*actions)) if all(isinstance(each, list) for each in actions) else actions


class _AudioJoiner:
    """Joins the audio of chunks, so that each part begins with its own frames and no drift builds up."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._parts: list[Audio] = []
        self._starts: list[int] = []

    def add(self, audio: Audio, frame: int | None) -> None:
        end = 0
        if self._parts:
            last = self._parts[-1]
            if (audio.sample_rate, len(audio.samples)) != (last.sample_rate, len(last.samples)):
                raise GenerationFailed("The model's audio changed its rate or its channels between chunks.")
            end = self._starts[-1] + last.samples.shape[1]
        start = end if frame is None else round(frame / self._fps * audio.sample_rate)
        # A gap or a cut would click, which is worse than being under half a frame out.
        self._starts.append(end if abs(start - end) < audio.sample_rate / self._fps / 2 else start)
        self._parts.append(audio)

    def joined(self) -> Audio | None:
        if len(self._parts) > 1 or any(self._starts):
            last = self._parts[-1]
            samples = np.zeros((len(last.samples), self._starts[-1] + last.samples.shape[1]), np.float32)
            for start, part in zip(self._starts, self._parts, strict=True):
                room = samples[:, start : start + part.samples.shape[1]]
                room[:] = part.samples[:, : room.shape[1]]
            self._parts, self._starts = [Audio(samples=samples, sample_rate=last.sample_rate)], [0]
        return self._parts[0] if self._parts else None
