"""A job's folder: the request and references that wait in it, and the outputs that it ends up with."""

import dataclasses
import io
import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from framewire._core.progress import Progress
from framewire.client.arrays import from_fields
from framewire.encode.destination import replacing, writing
from framewire.encode.images import encode_image
from framewire.generate import Engine, GenerationFailed, Job, Output, Request
from framewire.generate.request import REFERENCES
from framewire.server.jobs.records import ImageEncoding, JobOutput, JobRecord

_REQUEST_FILE = "request.json"


def copy_upload(file: io.FileIO, path: Path) -> None:
    file.seek(0)
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy, 1 << 20)


def write_inputs(request: Request, folder: Path) -> None:
    """Uploads and stored files are copied, so that the job does not depend on anything that can expire."""
    references: dict[str, list[Any]] = {}
    for name in REFERENCES:
        sources = request.images if name == "image" else [getattr(request, name)]
        for number, source in enumerate(each for each in sources if each is not None):
            if isinstance(source, io.FileIO):
                copy_upload(source, folder / f"{name}-{number}")
                source = {"file": f"{name}-{number}"}
            references.setdefault(name, []).append(source)
    bare = dataclasses.replace(request, image=None, video=None, audio=None)
    (folder / _REQUEST_FILE).write_text(json.dumps({"request": bare.to_json(), "references": references}))


def submit(engine: Engine, record: JobRecord, progress: Progress[int]) -> Job:
    stored = json.loads((record.inputs / _REQUEST_FILE).read_text())
    record.outputs.mkdir(exist_ok=True)
    with ExitStack() as files:

        def opened(source: Any) -> Any:
            if isinstance(source, str):
                return source
            file = files.enter_context(io.FileIO(record.inputs / source["file"]))
            file.name = source["file"]
            return file

        references: dict[str, Any] = {
            name: [opened(each) for each in kept] if name == "image" else opened(kept[0])
            for name, kept in stored["references"].items()
        }
        request = dataclasses.replace(Request.from_json(stored["request"]), **references)
        output = None if record.kind == "image" else record.outputs / "video.mp4"
        return engine.submit(request, output, id=record.id, progress=progress)


def write_output(record: JobRecord, output: Output) -> JobOutput:
    """Write it if it is still in memory, and copy it to the client's `output_path`."""
    spec = record.spec
    path = _write_image(record, output, spec.image_options) if spec.image_options else output.path
    copy = _export(record, path, Path(spec.output_path), output.index) if path and spec.output_path else None
    return from_fields(JobOutput, vars(output), file=path.name if path else None, file_path=copy)


def _write_image(record: JobRecord, output: Output, encoding: ImageEncoding) -> Path:
    if output.frames is None:
        raise GenerationFailed("The model gave no picture.")
    path = record.outputs / f"image_{output.index}.{encoding.format}"
    path.write_bytes(encode_image(output.frames[0], layout="HWC", **dataclasses.asdict(encoding)))
    return path


def _export(record: JobRecord, made: Path, target: Path, index: int) -> str:
    if target.suffix.lower().replace("jpg", "jpeg") != made.suffix:
        target = target / f"{record.id}{made.suffix}"
    if record.spec.num_outputs > 1:
        target = target.with_stem(f"{target.stem}_{index}")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    # A link that lies there may lead out of the allowed folder, so it is replaced and not followed.
    if target.is_symlink():
        target.unlink()
    with replacing(target) as draft, writing(target):
        shutil.copyfile(made, draft)
    return os.fspath(target)
