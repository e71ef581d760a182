"""A batch from start to end, or from wherever an earlier run of it stopped."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Unpack, cast

from framewire._core.checks import Count, checked
from framewire._core.logs import get_logger
from framewire._core.options import Groups, pick, takes
from framewire._core.paths import checked_path
from framewire.batch.entries import on_disk
from framewire.batch.inputs import InputFinder
from framewire.batch.manifest import Manifest, Record
from framewire.batch.runners import FailedVideo, Outcome, SampledVideo, run_locally, run_on_ray, store_draft
from framewire.batch.state import BatchState, VideoTask
from framewire.decode.options import (
    VIDEO,
    Colors,
    Decoding,
    SoundOptions,
    VideoKeywords,
    checked_video_keywords,
)
from framewire.encode.destination import PathLike, writing
from framewire.errors import InvalidRequest
from framewire.presets.processors.preset import ProcessorPreset
from framewire.sampling.options import Sampling, Sizing
from framewire.workers.ray.cluster import check_address

log = get_logger("framewire.batch")
_OUTPUT_GROUPS: Groups = (Sampling, Sizing, Colors, Decoding)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchResult:
    """Each video was `written` by this run, `kept` from an earlier one, or `failed`.

    `ignored` counts the files in folders and globs that are not videos.
    """

    written: int
    kept: int
    failed: int
    ignored: int
    manifest: Path


@takes(*VIDEO)
def run_batch(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    workers: int | None = None,
    ray: str | None = None,
    column: str | None = None,
    **options: Unpack[VideoKeywords],
) -> BatchResult:
    """Sample folders, globs, lists or videos into the folder `output`: a .npz for each, and a manifest.

    A video that fails is recorded and logged, and the rest go on. The same call resumes a run that was
    interrupted. `workers` videos are sampled at once, on the Ray cluster at the address `ray` if one is
    given. `column` names the column of a list that holds the sources. The other keywords are those of
    `load_video`, but `progress` counts videos.
    """
    options = checked_video_keywords(options, "workers", "ray", "column")
    workers = checked("workers", workers, Count | None)
    if ray is not None:
        check_address(ray)
    if not isinstance(column, str | None):
        raise InvalidRequest(f"column must be the name of a column, not {column!r}.")
    # An empty name is more likely a variable that was not set than the current folder.
    if not (name := checked_path("output", output)):
        raise InvalidRequest("output is empty. Name a folder, or . for the current one.")
    folder = Path(name).absolute()
    is_several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes)
    finder = InputFinder(column)
    report = options.pop("progress", None) or (lambda done, total: None)
    with closing(BatchState(folder)) as state:
        _gather(state, finder, list(cast(Iterable[Any], inputs)) if is_several else [inputs])
        with Manifest(folder, _output_options(options)) as manifest:
            count = state.plan(manifest.records(), is_new=not manifest.is_resumed)
            manifest.start()
            done, written = state.total - count, 0
            report(done, state.total)
            with _drafts(folder) as drafts:
                if ray is None:
                    outcomes = run_locally(state.tasks(), count, drafts, workers, options)
                else:
                    outcomes = run_on_ray(ray, state.tasks(), drafts, workers, options)
                with closing(outcomes):
                    for task, outcome in outcomes if count else ():
                        record = _commit(task, outcome, state, drafts, folder)
                        manifest.append(record)
                        state.put_record(record)
                        done, written = done + 1, written + (record["status"] == "ok")
                        report(done, state.total)
            manifest.rewrite(state.records())
        return BatchResult(
            written=written,
            kept=state.count("ok") - written,
            failed=state.count("failed"),
            ignored=finder.ignored,
            manifest=manifest.path,
        )


def _gather(state: BatchState, finder: InputFinder, inputs: list[Any]) -> None:
    """Read all of the input first, so that a mistake on its last line does not show only after hours."""
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            raise InvalidRequest(f"An input is a path, a glob or a URL, not {type(given).__name__}.")
        for entry in finder.entries(os.fsdecode(given)):
            state.add(entry)
    if not state.total:
        others = f" Other files: {finder.ignored}." if finder.ignored else ""
        raise InvalidRequest(
            f"There are no videos in {', '.join(map(str, inputs[:3])) or 'the input'}.{others}"
        )


def _output_options(options: VideoKeywords) -> dict[str, Any]:
    """The options that decide what an output holds, where they are not the defaults."""
    kinds: Groups = (*_OUTPUT_GROUPS, SoundOptions) if options.get("audio") else _OUTPUT_GROUPS
    return {
        field.name: _recorded(value)
        for group in (pick(kind, options) for kind in kinds)
        for field in dataclasses.fields(group)
        if field.name not in ("threads", "device") and (value := getattr(group, field.name)) != field.default
    }


def _recorded(value: Any) -> Any:
    if isinstance(value, ProcessorPreset):
        # By its rules, so that a run resumes wherever they are loaded from, and not once they have changed.
        return f"processor {value.key}"
    return value.item() if hasattr(value, "item") else value


@contextmanager
def _drafts(folder: Path) -> Iterator[Path]:
    """A folder of this run's own, into which the workers of a killed run cannot write."""
    parent = folder / ".framewire-drafts"
    shutil.rmtree(parent, ignore_errors=True)
    try:
        with writing(folder):
            parent.mkdir(exist_ok=True)
            drafts = Path(tempfile.mkdtemp(dir=parent))
            # The workers of a cluster may be another user of the same group.
            shutil.copymode(folder, drafts)
        yield drafts
    finally:
        shutil.rmtree(parent, ignore_errors=True)


def _commit(task: VideoTask, outcome: Outcome, state: BatchState, drafts: Path, folder: Path) -> Record:
    """Move the output into place, and give its line of the manifest."""
    entry, target = task.entry, folder / on_disk(task.output)
    record: Record = {"source": entry.label, **({} if entry.id is None else {"id": entry.id}), **entry.span}
    with writing(target):
        match outcome:
            case SampledVideo(shape, duration, notes, size, draft):
                name = draft if isinstance(draft, str) else store_draft(drafts, draft)[0]
                target.parent.mkdir(parents=True, exist_ok=True)
                (drafts / name).replace(target)
                record.update(
                    output=task.output, status="ok", shape=shape, duration=duration, notes=notes, bytes=size
                )
            case FailedVideo(error, message):
                log.warning("%s failed: %s", entry.label, message)
                # The output from an earlier version of the video would be mistaken for this one's.
                if (state.record(entry.key) or {}).get("output"):
                    target.unlink(missing_ok=True)
                record.update(status="failed", error=error, message=message)
    return {**record, "key": entry.key, "stamp": entry.version(task.stamp)}
