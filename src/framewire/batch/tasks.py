"""The work on one video, in a worker process."""

import io
import os
import secrets
from pathlib import Path
from typing import IO, Any, NamedTuple, Unpack

import numpy as np

from framewire.batch.state import VideoTask
from framewire.decode.calls import load_video
from framewire.decode.options import VideoKeywords
from framewire.encode.destination import writing
from framewire.errors import LimitExceeded, WriteFailed, error_name
from framewire.media import Clip
from framewire.workers.loader import Loader, read_in_worker
from framewire.workers.ray.shared_paths import MAX_SENT_BYTES
from framewire.workers.transport.shared_memory import shared_array


class SampledVideo(NamedTuple):
    shape: tuple[int, ...]
    duration: float
    notes: list[str]
    size: int
    # The name of a file among the drafts or, from a worker that cannot see them, its content.
    draft: str | bytes


class FailedVideo(NamedTuple):
    error: str
    message: str

    @classmethod
    def of(cls, error: Exception) -> "FailedVideo":
        return cls(error_name(error), str(error))


Outcome = SampledVideo | FailedVideo


def run_task(loader: Loader, task: VideoTask, drafts: Path, options: VideoKeywords) -> Outcome:
    """Whatever goes wrong is the video's own failure, except that a failure to write ends the run."""
    source = Path(task.entry.source) if task.entry.is_local else task.entry.source
    try:
        return read_in_worker(loader, _sample, source, {**options, **task.entry.span, "drafts": drafts})
    except WriteFailed:
        raise
    except Exception as exc:
        return FailedVideo.of(exc)


def store_draft(drafts: Path, content: Clip | bytes) -> tuple[str, int]:
    """The name and size of a new file that is safely on disk."""
    path = drafts / secrets.token_hex(8)
    with writing(drafts.parents[1]), path.open("xb") as file:
        if isinstance(content, Clip):
            _save(file, content)
        else:
            file.write(content)
        file.flush()
        os.fsync(file.fileno())
        return path.name, file.tell()


def _sample(source: Any, *, drafts: Path, **options: Unpack[VideoKeywords]) -> SampledVideo:
    # Frames in shared memory do not count against the worker's max_worker_bytes.
    clip = load_video(source, out=shared_array, **options)
    facts = clip.frames.shape, clip.info.duration, clip.report.notes()
    # The folder's name is random, so a worker that sees it shares the disk with the process that made it.
    if drafts.is_dir():
        name, size = store_draft(drafts, clip)
        return SampledVideo(*facts, size, name)
    if clip.frames.nbytes > MAX_SENT_BYTES:
        raise LimitExceeded(
            f"The worker cannot see the output folder, and {clip.frames.nbytes:,} bytes are too many to send "
            "back. Mount the folder on every node, or ask for less."
        )
    _save(buffer := io.BytesIO(), clip)
    return SampledVideo(*facts, buffer.tell(), buffer.getvalue())


def _save(file: IO[bytes], clip: Clip) -> None:
    np.savez(file, frames=clip.frames, timestamps=clip.timestamps, indices=clip.indices)
