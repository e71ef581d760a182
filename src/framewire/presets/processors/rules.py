"""Asking a video processor which frames it would take, and at what size. No pixel is touched."""

import copy
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from framewire._core.arrays import Indices
from framewire._core.extras import import_extra
from framewire.errors import InvalidRequest
from framewire.presets.models import Span
from framewire.sampling.frames import evenly
from framewire.sampling.options import Sampling
from framewire.sampling.size import Size

# Processors build lists as long as a request says. Past these, and the video's own, they only repeat frames.
_MOST_FRAMES, _MOST_FPS = 10_000, 60.0
# Others build them as long as a file says that it lasts, which costs its sender nothing.
_MOST_SECONDS = 24 * 3600.0
_BILINEAR = 2
# For asking what a processor does in general.
LONG_VIDEO = Span(3000, 30.0)


class VideoRules:
    """A video processor of our own, with the `settings` that its full processor passes to it.

    A copy in another process imports transformers only when it is first asked something.
    """

    def __init__(self, name: str, processor: Any, settings: Mapping[str, Any]) -> None:
        self.name = name
        self._parts, self._pickled = (processor, dict(settings)), b""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            self._pickled = self._pickled or pickle.dumps(self._parts)
        except Exception as exc:
            raise InvalidRequest(
                f"{self.name} cannot be sent to another process ({exc}). Define its class in a module."
            ) from exc
        return _received, (self.name, self._pickled)

    def setting(self, name: str) -> Any:
        processor, settings = self._loaded()
        return settings.get(name, getattr(processor, name, None))

    def frames(self, span: Span, asked: Sampling) -> Indices:
        return _choice(self, span, asked.num_frames, asked.fps, asked.max_frames)[0]

    def notes(self, span: Span, asked: Sampling) -> tuple[str, ...]:
        """Where `frames` is not the processor's choice, or not what the keywords suggest."""
        return _choice(self, span, asked.num_frames, asked.fps, asked.max_frames)[1]

    def size(self, displayed: Size, count: int) -> Size:
        """What it resizes to. Whatever it does next, such as a centre crop, is left to it."""
        try:
            steps, _ = self.trace(displayed, count)
        except ValueError as exc:
            raise InvalidRequest(
                f"{self.name} refuses frames of {displayed.width}x{displayed.height}: {exc}"
            ) from exc
        return steps[-1][1] if steps else displayed

    def trace(self, size: Size, count: int, *, resizes: bool = True) -> "Trace":
        return _trace(self, size, max(count, self.setting("temporal_patch_size") or 1), resizes)

    def sample(self, span: Span, asked: Mapping[str, Any]) -> Indices | None:
        """The processor's own choice, or None if it has none to give."""
        video_utils = import_extra("transformers.video_utils", extra="models")
        for processor, keywords in self._ways_to_ask(asked):
            seconds = span.seconds or span.total / span.fps
            metadata = video_utils.VideoMetadata(span.total, fps=span.total / seconds, duration=seconds)
            # They refuse in many ways, as by dividing by a count of zero.
            with suppress(Exception):
                picks = np.asarray(processor.sample_frames(metadata=metadata, **keywords), np.int64)
                # Their float arithmetic sometimes adds an index past the end.
                if len(picks := picks[picks < span.total]):
                    return picks
        return None

    def _ways_to_ask(self, asked: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Some need both a count and a rate, and others refuse the one when they have a default other."""
        processor, _ = self._loaded()
        keywords = {name: self.setting(name) for name in processor.valid_kwargs.__annotations__}
        if "max_frames" in asked:
            # Some go by the attribute and ignore the keyword.
            processor = copy.copy(processor)
            processor.max_frames = asked["max_frames"]
        yield processor, {**keywords, **asked}
        for given, other in (("fps", "num_frames"), ("num_frames", "fps")):
            if given in asked:
                without = copy.copy(processor)
                setattr(without, other, None)
                yield without, {**keywords, **asked, other: None}

    def _loaded(self) -> tuple[Any, dict[str, Any]]:
        if not hasattr(self, "_parts"):
            import_extra("transformers", extra="models")
            try:
                self._parts = pickle.loads(self._pickled)
            except (ImportError, AttributeError) as exc:
                raise InvalidRequest(
                    f"A worker cannot import the class of {self.name} ({exc}). Define it in a module, and "
                    "give the workers the same version of transformers."
                ) from exc
        return self._parts


# Each resizing, from a size to a size, and the shape that was then to be normalised.
Trace = tuple[tuple[tuple[Size, Size], ...], tuple[int, ...]]


@lru_cache(maxsize=32)
def _received(name: str, pickled: bytes) -> VideoRules:
    rules = VideoRules.__new__(VideoRules)
    rules.name, rules._pickled = name, pickled
    return rules


@lru_cache(maxsize=16)
def _choice(
    rules: VideoRules, span: Span, count: int | None, fps: float | None, ceiling: int | None
) -> tuple[Indices, tuple[str, ...]]:
    most = max(span.total, _MOST_FRAMES)
    asked: dict[str, Any] = {}
    notes = []
    if (seconds := span.total / span.fps) > (longest := max(_MOST_SECONDS, span.total)):
        span, fps = Span(span.total, span.total / longest), fps and fps * seconds / longest
        notes.append(f"{rules.name} chose as if these {span.total} frames lasted {longest:.0f} s")
    if count:
        asked["num_frames"] = min(count, ceiling or count, most)
    if fps:
        asked["fps"] = min(fps, max(span.fps, _MOST_FPS))
    if ceiling and rules.setting("max_frames"):
        asked["max_frames"] = min(ceiling, most)
    count, fps = asked.get("num_frames"), asked.get("fps")

    picks = rules.sample(span, asked)
    if picks is None:
        if not (count or fps):
            count, fps = rules.setting("num_frames"), rules.setting("fps")
        picks = evenly(span.total, min(count or max(1, int(span.frames_at(fps or span.fps))), span.total))
        if count or fps:
            notes.append(
                f"{rules.name} refuses to sample these {span.total} frames, so they were taken evenly"
            )
    elif count and _ignores(rules, "num_frames"):
        notes.append(f"{rules.name} ignores num_frames, so give fps or max_frames")
    elif fps and _ignores(rules, "fps"):
        notes.append(f"{rules.name} ignores fps, so give num_frames or max_frames")

    if ceiling and len(picks) > ceiling:
        fewer = rules.sample(span, {"num_frames": ceiling})
        if fewer is None or len(fewer) > ceiling:
            fewer = evenly(span.total, min(ceiling, span.total))
        return fewer, ()
    has_rule = asked or ceiling or rules.setting("num_frames") or rules.setting("fps")
    if not has_rule and len(picks) == span.total:
        notes.append(f"{rules.name} takes every frame unless num_frames, fps or max_frames is given")
    return picks, tuple(notes)


@lru_cache(maxsize=64)
def _ignores(rules: VideoRules, keyword: str) -> bool:
    # A count may be a ceiling, which only a long video reaches. A rate shows only below any ceiling.
    span, values = (LONG_VIDEO, (4, 8)) if keyword == "num_frames" else (Span(90, 30.0), (1, 4))
    few, more = (rules.sample(span, {keyword: value}) for value in values)
    return few is not None and more is not None and np.array_equal(few, more)


class _Normalising(BaseException):
    """Ends a trace. No `except Exception` of a processor's catches it."""


@lru_cache(maxsize=256)
def _trace(rules: VideoRules, size: Size, count: int, resizes: bool) -> Trace:
    """Run the processor on a tensor that has a shape and no data, up to where it would normalise."""

    def stop(video: Any, *_: Any, **__: Any) -> None:
        raise _Normalising(tuple(video.shape))

    torch = import_extra("torch", extra="models")
    original, settings = rules._loaded()
    processor, watch = copy.copy(original), _resize_watch()()
    processor.rescale_and_normalize = stop
    video = torch.empty((count, 3, size.height, size.width), dtype=torch.uint8, device="meta")
    keywords = {
        **settings,
        "do_sample_frames": False,
        "input_data_format": "channels_first",
        "video_metadata": [{"total_num_frames": count, "fps": 1.0, "frames_indices": list(range(count))}],
        # Lanczos is only for the CPU, and asking for it elsewhere is logged.
        "resample": _BILINEAR,
        "device": None,
        **({} if resizes else {"do_resize": False}),
    }
    try:
        with watch:
            processor([video], **keywords)
    except _Normalising as reached:
        return tuple(dict.fromkeys(watch.steps)), reached.args[0]
    raise ValueError("it normalises in a way of its own")


@cache
def _resize_watch() -> Callable[[], Any]:
    torch = import_extra("torch", extra="models")

    class ResizeWatch(torch.overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        """Processors resize by many methods, which all end in `interpolate`. It sees only its own thread."""

        def __init__(self) -> None:
            super().__init__()
            self.steps: list[tuple[Size, Size]] = []

        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if function is torch.nn.functional.interpolate:
                before, after = (Size(*it.shape[:-3:-1]) for it in (args[0], result))
                self.steps.append((before, after))
            return result

    return ResizeWatch
