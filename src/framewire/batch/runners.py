"""Sampling a batch's videos, on local workers or on Ray Data. Outcomes come in any order."""

import io
import itertools
import logging
import math
import os
import pickle
import secrets
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Unpack

import numpy as np

from framewire._core.cpus import usable_cpus
from framewire._core.extras import import_extra
from framewire.batch.rows import process_loader
from framewire.batch.state import VideoTask
from framewire.decode.calls import load_video
from framewire.decode.options import VideoKeywords
from framewire.encode.destination import writing
from framewire.errors import (
    FramewireError,
    LimitExceeded,
    SourceUnavailable,
    WorkerCrashed,
    WriteFailed,
    error_name,
)
from framewire.media import Clip, arrays_of
from framewire.sources.access import Access
from framewire.workers.loader import Loader, read_in_worker, shared_out
from framewire.workers.ray.cluster import join, place
from framewire.workers.ray.shared_paths import MAX_SENT_BYTES, stamp_of

# Ray Data hands back a block at a time, so this is the most that an interruption costs each worker.
_BLOCK_VIDEOS = 8
_DATASET_VIDEOS = 20_000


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
Outcomes = Generator[tuple[VideoTask, Outcome], None, None]


def run_locally(
    tasks: Iterator[VideoTask], count: int, drafts: Path, workers: int | None, options: VideoKeywords
) -> Outcomes:
    cpus, threads = usable_cpus(), options.get("threads")
    workers = min(count, workers or max(1, cpus // (threads or 1)))
    options = {**options, "threads": threads or max(1, cpus // workers)}
    running: dict[Future[Outcome], VideoTask] = {}
    # One thread a worker, so that a deadline never counts a wait. The Loader closes first, which frees them.
    with ThreadPoolExecutor(workers) as pool, Loader(workers, access=Access.trusted(), cache=None) as loader:
        while True:
            # More than can run, so that no worker waits for the manifest to be written.
            for task in itertools.islice(tasks, 2 * workers - len(running)):
                running[pool.submit(run_task, loader, task, drafts, options)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def run_on_ray(
    address: str, tasks: Iterator[VideoTask], drafts: Path, workers: int | None, options: VideoKeywords
) -> Outcomes:
    ray = join(address)
    data = import_extra("ray.data", extra="ray")
    threads = options.get("threads") or 1
    placement = place(ray, workers, threads)
    options = {**options, "threads": threads}
    while chunk := list(itertools.islice(tasks, _DATASET_VIDEOS)):
        # As pickles, since Arrow has no type for a name that is not valid Unicode.
        rows = [{"task": pickle.dumps(task)} for task in chunk]
        blocks = max(math.ceil(len(rows) / _BLOCK_VIDEOS), min(len(rows), 4 * placement.workers))
        dataset = data.from_items(rows, override_num_blocks=blocks)
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        dataset = dataset.map(
            partial(_sample_row, drafts=drafts, options=options),
            compute=data.TaskPoolStrategy(size=workers),
            num_cpus=threads,
            resources=placement.resources,
        )
        yield from _outcomes(dataset)


def _outcomes(dataset: Any) -> Outcomes:
    # Ray Data's log would drown our progress. It still goes to Ray's own log files.
    handlers = logging.getLogger("ray.data").handlers
    levels = {handler: handler.level for handler in handlers if isinstance(handler, logging.StreamHandler)}
    for handler in levels:
        handler.setLevel(logging.ERROR)
    try:
        for row in dataset.iter_rows():
            task, outcome = pickle.loads(row["outcome"])
            if isinstance(outcome, FramewireError):
                raise outcome
            yield task, outcome
    except FramewireError:
        raise
    except Exception as exc:
        reason = str(exc).strip().rpartition("\n")[2]
        raise WorkerCrashed(
            f"Ray Data stopped with {type(exc).__name__}: {reason} The same command resumes the batch."
        ) from exc
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)


def _sample_row(row: dict[str, bytes], *, drafts: Path, options: VideoKeywords) -> dict[str, bytes]:
    task: VideoTask = pickle.loads(row["task"])
    outcome: Outcome | FramewireError
    if task.stamp is not None and stamp_of(task.entry.source) != task.stamp:
        advice = "Mount its folder on every node at the same path, list URLs, or run without Ray."
        outcome = FailedVideo.of(SourceUnavailable(f"The Ray worker does not see this file. {advice}"))
    else:
        try:
            outcome = run_task(process_loader(), task, drafts, options)
        except FramewireError as exc:
            outcome = exc
    return {"outcome": pickle.dumps((task, outcome))}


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
    clip = load_video(source, out=shared_out(options), **options)
    facts = clip.frames.shape, clip.info.duration, clip.report.notes()
    # The folder's name is random, so a worker that sees it shares the disk with the process that made it.
    if drafts.is_dir():
        name, size = store_draft(drafts, clip)
        return SampledVideo(*facts, size, name)
    if (size := sum(array.nbytes for array in arrays_of(clip).values())) > MAX_SENT_BYTES:
        raise LimitExceeded(
            f"The worker cannot see the output folder, and {size:,} bytes are too many to send "
            "back. Mount the folder on every node, or ask for less."
        )
    _save(buffer := io.BytesIO(), clip)
    return SampledVideo(*facts, buffer.tell(), buffer.getvalue())


def _save(file: IO[bytes], clip: Clip) -> None:
    np.savez(file, **arrays_of(clip))
