"""Where a batch's videos are sampled: on local workers, or on Ray Data. Outcomes come in any order."""

import itertools
import logging
import math
import pickle
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from framewire._core.cpus import usable_cpus
from framewire._core.extras import import_extra
from framewire.batch.rows import process_loader
from framewire.batch.state import VideoTask
from framewire.batch.tasks import FailedVideo, Outcome, run_task
from framewire.decode.options import VideoKeywords
from framewire.errors import FramewireError, SourceUnavailable, WorkerCrashed
from framewire.sources.access import Access
from framewire.workers.loader import Loader
from framewire.workers.ray.cluster import join, place
from framewire.workers.ray.shared_paths import stamp_of

Outcomes = Generator[tuple[VideoTask, Outcome], None, None]

# Ray Data hands back a block at a time, so this is the most that an interruption costs each worker.
_BLOCK_VIDEOS = 8
_DATASET_VIDEOS = 20_000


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
    placement = place(ray, workers, options.get("threads") or 1)
    options = {**options, "threads": placement.threads}
    while chunk := list(itertools.islice(tasks, _DATASET_VIDEOS)):
        # As pickles, since Arrow has no type for a name that is not valid Unicode.
        rows = [{"task": pickle.dumps(task)} for task in chunk]
        blocks = max(math.ceil(len(rows) / _BLOCK_VIDEOS), min(len(rows), 4 * placement.workers))
        dataset = data.from_items(rows, override_num_blocks=blocks)
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        dataset = dataset.map(
            partial(_sample_row, drafts=drafts, options=options),
            compute=data.TaskPoolStrategy(size=workers),
            num_cpus=placement.threads,
            resources=placement.resources,
        )
        yield from _outcomes(dataset)


def _outcomes(dataset: Any) -> Outcomes:
    # Ray Data's log would drown our progress. It still goes to Ray's own log files.
    consoles = [h for h in logging.getLogger("ray.data").handlers if isinstance(h, logging.StreamHandler)]
    levels = [handler.level for handler in consoles]
    for handler in consoles:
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
        for handler, level in zip(consoles, levels, strict=True):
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
