"""Reading a request's references through whichever reader the engine was given."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framewire.decode.reader import Reader
from framewire.generate.plan import Plan
from framewire.generate.request import Request
from framewire.media import Audio, Clip

if TYPE_CHECKING:
    from PIL.Image import Image

# For a model that says neither how many frames it wants nor how many it makes.
_DEFAULT_FRAMES = 81
# For each kind, the keywords of a cheap read, which shows that a reference can be decoded.
TRIAL_READS: dict[str, dict[str, Any]] = {
    "image": {"max_pixels": 64 * 64},
    "video": {"first": 1, "max_pixels": 64 * 64},
    "audio": {"end": 1},
}


@dataclass(frozen=True, kw_only=True, eq=False)
class References:
    images: "tuple[Image, ...]" = ()
    video: Clip | None = None
    audio: Audio | None = None
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int] | None:
        """The shape that an output follows if the request gives none."""
        if self.video is not None:
            return self.video.frames.shape[2], self.video.frames.shape[1]
        return self.images[0].size if self.images else None


def read_references(plan: Plan, reader: Reader, options: dict[str, Any]) -> References:
    request, notes = plan.request, []
    images = tuple(reader.load_image(source, **options) for source in request.images)
    video = audio = None
    if request.video is not None:
        ((end, count),) = (sampling := _video_frames(plan)).items()
        video = reader.load_video(request.video, **sampling, **_video_size(plan), **options)
        if len(video) < count:
            notes.append(f"The reference video has only {len(video)} frames; its {end} {count} were wanted.")
        notes += [f"The reference video is damaged: {damage}." for damage in video.report.damage]
    if request.audio is not None:
        rate: dict[str, Any] = {"sample_rate": plan.traits.sample_rate} if plan.traits.sample_rate else {}
        audio = reader.load_audio(request.audio, **rate, **options)
        notes += [f"The reference audio is damaged: {damage}." for damage in audio.report.damage]
    return References(images=images, video=video, audio=audio, notes=tuple(notes))


def try_references(request: Request, reader: Reader) -> None:
    """Raise what `read_references` would of a missing or unreadable source, without needing the model."""
    sources = [
        *(("image", each) for each in request.images),
        ("video", request.video),
        ("audio", request.audio),
    ]
    for kind, source in sources:
        if source is not None and not _is_pipe(source):
            getattr(reader, f"load_{kind}")(source, **TRIAL_READS[kind])


def _is_pipe(source: Any) -> bool:
    """A pipe can be read only once."""
    with suppress(OSError, TypeError, ValueError):
        return Path(source).is_fifo()
    return False


def _video_frames(plan: Plan) -> dict[str, Any]:
    for chooser in (plan.request, plan.traits):
        if chooser.video_first:
            return {"first": chooser.video_first}
        if chooser.video_last:
            return {"last": chooser.video_last}
    return {"first": plan.num_frames or _DEFAULT_FRAMES}


def _video_size(plan: Plan) -> dict[str, Any]:
    """Frames are shrunk as they are decoded, so that a 4K reference is never held whole."""
    if plan.width and plan.height:
        return {"width": plan.width, "height": plan.height, "fit": "crop"}
    if plan.width or plan.height:
        return {"width": plan.width} if plan.width else {"height": plan.height}
    if plan.traits.width and plan.traits.height:
        return {"max_pixels": plan.traits.width * plan.traits.height}
    return {}
