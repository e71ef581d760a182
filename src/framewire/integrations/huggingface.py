"""A handler for Hugging Face Inference Endpoints, with the requests and replies of the Eagle 2.5 one."""

import json
import logging
import math
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from framewire._core.checks import Count, Positive, checked
from framewire.decode.reader import Reader
from framewire.errors import FramewireError, InvalidMedia, InvalidRequest, LimitExceeded, error_name
from framewire.media import Audio, Clip, VideoInfo
from framewire.sampling.labels import clock_label
from framewire.sources.access import Access
from framewire.understand.backends.base import Backend, Message, Part, ReplyOptions, capacity_of
from framewire.understand.backends.opening import open_backend
from framewire.understand.grading.grader import grade
from framewire.understand.grading.rubric.parsing import parse_rubric
from framewire.understand.loading import load_for
from framewire.workers.loader import Loader

MAX_FRAMES = 512
MAX_IMAGES = 64
MAX_NEW_TOKENS = 8192
_MediaKey = Literal["video", "image", "images"]
_PARAMETERS = (
    *("prompt", "max_new_tokens", "temperature", "top_p", "seed", "fps", "max_frames"),
    *("input_type", "mode", "rubric", "output_format"),
)

_log = logging.getLogger("framewire.understand.handler")


class EndpointHandler:
    """Describes a video, an image or several images, or grades a video against a rubric.

    The model is `backend` if given, else the one that FRAMEWIRE_MODEL names, else the one in the folder
    `path`, else the default. Callers are untrusted: their media is read by a `Loader`, or by `reader`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = "",
        *,
        backend: Backend | None = None,
        reader: Reader | None = None,
        access: Access | None = None,
    ) -> None:
        self._backend = backend or _configured_backend(path)
        self._reader: Reader = reader or Loader()
        self._access = access or getattr(reader, "access", None) or _configured_access()

    def __call__(self, data: Any) -> dict[str, Any]:
        """The reply, or `{error, error_type}`."""
        try:
            return self.handle(data)
        except FramewireError as exc:
            return {"error": str(exc), "error_type": error_name(exc)}
        except Exception:
            _log.exception("The request failed.")
            return {
                "error": "The request failed. The endpoint's log has the cause.",
                "error_type": "InternalError",
            }

    def handle(self, data: Any) -> dict[str, Any]:
        """The reply. Unlike a call of the handler itself, this raises its errors."""
        if not isinstance(data, Mapping) or not isinstance(data.get("parameters") or {}, Mapping):
            raise InvalidRequest('The body must be an object such as {"inputs": URL, "parameters": {...}}.')
        parameters = {name: it for name, it in (data.get("parameters") or {}).items() if it is not None}
        key = next((name for name in (*get_args(_MediaKey), "inputs") if not _is_empty(data.get(name))), None)
        if key is None:
            raise InvalidRequest(
                'There is no media. Give a URL or base64 as "inputs", "video", "image" or "images".'
            )
        # The toolkit insists on "inputs", so callers who use another key put their question there.
        prompt = data.get("prompt") or (data.get("inputs") if key != "inputs" else None)
        if isinstance(prompt, str) and prompt != data[key]:
            parameters.setdefault("prompt", prompt)
        reply = self._answer(data[key], key, parameters)
        if unknown := [reprlib.repr(name) for name in parameters if name not in _PARAMETERS]:
            reply.setdefault("warnings", []).append(
                f"Unknown parameters were ignored: {', '.join(unknown[:20])}."
            )
        return reply

    def _answer(self, source: Any, key: str, parameters: dict[str, Any]) -> dict[str, Any]:
        checked("input_type", parameters.get("input_type", "auto"), Literal["auto", _MediaKey])
        checked("mode", parameters.get("mode", "default"), Literal["default", "rubric", _MediaKey])
        if parameters.get("mode") == "rubric":
            return self._grade(source, parameters)
        reply_options = ReplyOptions(
            max_new_tokens=min(_count(parameters, "max_new_tokens", 2048), MAX_NEW_TOKENS),
            temperature=_number(parameters, "temperature", 0.0),
            top_p=_number(parameters, "top_p", 1.0),
            seed=parameters.get("seed"),
        )
        if not isinstance(parameters.get("prompt", ""), str):
            raise InvalidRequest("prompt must be text.")
        media: list[Part]
        if isinstance(source, list) or key == "images":
            sources = source if isinstance(source, list) else [source]
            if len(sources) > MAX_IMAGES:
                raise LimitExceeded(f"There are {len(sources):,} images; {MAX_IMAGES} are allowed.")
            media = [self._load(each, kind="image") for each in sources]
            subject, facts = "these images", dict[str, Any](num_images=len(media))
        else:
            first = self._first_picture(source, parameters)
            if isinstance(first, Clip):
                clip = self._load(source, kind="video", num_frames=self._frame_count(source, parameters))
                media, subject = [clip], "this video"
                facts = {"video_metadata": _metadata(clip.info, len(clip))}
                if clip.report.damage:
                    facts["warnings"] = [str(part) for part in clip.report.damage]
            else:
                media, subject = [self._load(first, kind="image")], "this image"
                facts = {"image_size": {"width": first.width, "height": first.height}}
        prompt = parameters.get("prompt") or f"Describe {subject} in detail."
        return {
            "generated_text": self._backend.chat([Message([*media, prompt])], reply_options).read(),
            **facts,
        }

    def _first_picture(self, source: Any, parameters: Mapping[str, Any]) -> Any:
        """An image, or a video's first frame. `input_type` matters only for an animation, which is both."""
        media = self._reader.load(_as_source(source), first=1, access=self._access)
        if isinstance(media, Audio):
            raise InvalidMedia("The input holds only audio. The model takes videos and images.")
        wants_image = parameters.get("input_type") == "image"
        return media.to_pil()[0] if wants_image and isinstance(media, Clip) else media

    def _load(self, source: Any, kind: Literal["video", "image"], num_frames: int | None = None) -> Any:
        source, reader, access = _as_source(source), self._reader, self._access
        return load_for(self._backend, source, kind=kind, num_frames=num_frames, reader=reader, access=access)

    def _frame_count(self, source: Any, parameters: Mapping[str, Any]) -> int:
        fps: float = checked("fps", _number(parameters, "fps", 2.0), Positive)
        most = min(_count(parameters, "max_frames", 256), MAX_FRAMES, capacity_of(self._backend).max_frames)
        info = self._reader.probe(source, access=self._access)
        return min(math.floor(min(info.duration * fps + 1e-9, most)) or most, info.num_frames)

    def _grade(self, source: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
        if "rubric" not in parameters:
            raise InvalidRequest('mode "rubric" needs a rubric: a list of {"step", "description"}.')
        form = checked("output_format", parameters.get("output_format", "json"), Literal["json", "text"])
        grades = grade(
            _as_source(source),
            parse_rubric(parameters["rubric"]),
            backend=self._backend,
            reader=self._reader,
            access=self._access,
            max_changes=min(_count(parameters, "max_frames", MAX_FRAMES), MAX_FRAMES),
        )
        results = [
            {
                "step": step.step,
                "completed": bool(step.completed),
                "timestamp": None if step.timestamp is None else clock_label(step.timestamp),
                "notes": step.notes,
                "verdict": step.verdict,
            }
            for step in grades.steps
        ]
        return {
            "generated_text": json.dumps(results) if form == "json" else grades.to_text(),
            "video_metadata": _metadata(grades.info, grades.changes + 1),
            "rubric": parameters["rubric"],
            "grading_results": results,
            **({"warnings": list(grades.warnings)} if grades.warnings else {}),
        }


def _configured_backend(path: str | os.PathLike[str]) -> Backend:
    upstream = os.environ.get("FRAMEWIRE_UPSTREAM") or None
    has_weights = bool(path) and not upstream and Path(path, "config.json").is_file()
    return open_backend(
        os.environ.get("FRAMEWIRE_MODEL") or (os.fspath(path) if has_weights else None),
        upstream=upstream,
        trust_remote_code=os.environ.get("FRAMEWIRE_TRUST_REMOTE_CODE", "").lower() in ("1", "true", "yes"),
    )


def _configured_access() -> Access:
    return Access.untrusted(
        allow_hosts=os.environ.get("FRAMEWIRE_ALLOW_HOSTS", "").replace(",", " ").split() or None
    )


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | bytes | list) and not value)


def _as_source(source: Any) -> Any:
    if not isinstance(source, str | bytes) and not hasattr(source, "getbands"):
        raise InvalidRequest(f"Media must be a URL, a data URL or base64, not {type(source).__name__}.")
    return source


def _number(parameters: Mapping[str, Any], name: str, default: float) -> Any:
    """The toolkit passes on a query string's decimal numbers as text."""
    value = parameters.get(name, default)
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise InvalidRequest(f"{name} must be a number, not {reprlib.repr(value)}.") from None


def _count(parameters: Mapping[str, Any], name: str, default: int) -> int:
    value = _number(parameters, name, default)
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return int(checked(name, value, Count))


def _metadata(info: VideoInfo, sampled: int) -> dict[str, Any]:
    return {
        "duration": info.duration,
        "total_frames": info.num_frames,
        "sampled_frames": sampled,
        "video_fps": info.fps,
    }
