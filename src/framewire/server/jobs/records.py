"""What the store knows of a file or a job. The fields' names are stored, as keys of JSON."""

import dataclasses
import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from framewire.client.arrays import from_fields
from framewire.server.http.errors import ApiError

# A "sync" job is a video that is wanted only by the request which waits for it.
Kind = Literal["file", "video", "image", "sync"]
Status = Literal["queued", "in_progress", "completed", "failed"]


@dataclass(frozen=True, kw_only=True)
class FileSpec:
    filename: str
    purpose: str


@dataclass(frozen=True, kw_only=True)
class ImageEncoding:
    format: str
    quality: int | None


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """What is known of a job when it is accepted. `size` and `seconds` may be up to the model."""

    model: str
    prompt: str
    quality: str
    size: str | None
    seconds: float | None
    seeds: list[int]
    num_outputs: int
    output_path: str | None
    image_options: ImageEncoding | None
    request_id: str
    trace: dict[str, str]
    client: str = ""


@dataclass(frozen=True, kw_only=True)
class JobOutput:
    """`file` is its name among the job's outputs, and `file_path` its copy at the client's `output_path`."""

    seed: int
    width: int
    height: int
    num_frames: int
    fps: float | None
    action: Any
    file: str | None
    file_path: str | None


@dataclass(frozen=True, kw_only=True)
class JobResult:
    outputs: list[JobOutput]
    notes: list[str]
    stage_durations: dict[str, float]
    peak_memory_mb: float | None
    inference_time_s: float


Spec = TypeVar("Spec", FileSpec, JobSpec)


@dataclass(frozen=True, kw_only=True)
class StoreRecord(Generic[Spec]):
    id: str
    kind: Kind
    status: Status
    attempts: int
    bytes: int
    created_at: float
    finished_at: float | None
    expires_at: float | None
    spec: Spec
    outcome: JobResult | ApiError | None
    folder: Path

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs"

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs"

    @property
    def result(self) -> JobResult:
        if isinstance(self.outcome, ApiError):
            raise ApiError(422, "job_failed", f"The job failed: {self.outcome.message}")
        if self.outcome is None:
            raise ApiError(
                404, "not_ready", "The job has not finished. Ask again when its status is completed."
            )
        return self.outcome

    def output_file(self, index: int) -> str:
        outputs = self.result.outputs
        if not 0 <= index < len(outputs) or (name := outputs[index].file) is None:
            raise ApiError(404, "not_found", f"The job has no file for output {index}.")
        return name


JobRecord = StoreRecord[JobSpec]


def to_column(value: FileSpec | JobSpec | JobResult | ApiError) -> str:
    if isinstance(value, ApiError):
        return json.dumps({"error": value.to_json(), "status": value.status})
    return json.dumps(dataclasses.asdict(value))


def from_row(row: sqlite3.Row, folder: Path) -> StoreRecord[Any]:
    facts = json.loads(row["facts"])
    if options := facts.get("image_options"):
        facts["image_options"] = from_fields(ImageEncoding, options)
    spec = from_fields(FileSpec if row["kind"] == "file" else JobSpec, facts)
    outcome = _outcome(json.loads(row["outcome"]), folder)
    return from_fields(StoreRecord, dict(row), spec=spec, outcome=outcome, folder=folder)


def _without_folder(message: str, folder: Path) -> str:
    """Clients must not learn where the server keeps things. Its log has the whole message."""
    for place in sorted({str(folder), os.path.realpath(folder)}, key=len, reverse=True):
        message = message.replace(place, folder.name)
    return message


def _outcome(stored: dict[str, Any], folder: Path) -> JobResult | ApiError | None:
    if error := stored.get("error"):
        message = _without_folder(error["message"], folder)
        return ApiError(stored["status"], error["code"], message, param=error["param"])
    if not stored:
        return None
    return from_fields(
        JobResult, stored, outputs=[from_fields(JobOutput, each) for each in stored["outputs"]]
    )
