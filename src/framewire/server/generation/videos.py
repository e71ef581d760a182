"""/v1/videos: OpenAI's jobs, with the fields that vLLM-Omni and SGLang add."""

import json
import re
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from framewire.server.generation.bodies import VideoBody, read_generation
from framewire.server.generation.requests import accept, run_to_end
from framewire.server.http.errors import ApiError, invalid
from framewire.server.http.schemas import Deleted, ErrorDetail, Page, Paging, only_types, request_body
from framewire.server.jobs.records import JobRecord, Status
from framewire.server.media import tasks
from framewire.server.media.stored import find, list_page, open_stored, send_stored
from framewire.server.services import services_of
from framewire.workers.loader import aread_in_worker

router = APIRouter(prefix="/v1/videos", tags=["Generation"])
_POLL_AFTER_MS = "250"
_PICTURES = {
    "thumbnail": (tasks.thumbnail, "image/webp"),
    "preview": (tasks.thumbnail, "image/webp"),
    "spritesheet": (tasks.spritesheet, "image/jpeg"),
}


class Video(BaseModel):
    id: str
    object: Literal["video"] = "video"
    model: str
    status: Status
    progress: int
    created_at: int
    completed_at: int | None
    expires_at: int | None
    prompt: str
    seconds: str = Field(description='Whole seconds; "0" while only the model knows. See duration_s.')
    size: str = Field(description='"auto" while it depends on a reference or the model.')
    quality: str
    error: ErrorDetail | None
    remixed_from_video_id: None = None
    num_outputs: int
    seeds: list[int]
    notes: list[str] = Field([], description="Whatever was not done just as asked.")
    media_type: str = "video/mp4"
    file_name: str | None = None
    url: str | None = None
    urls: list[str] | None = None
    file_path: str | None = Field(None, description="Only where output_path was given.")
    file_paths: list[str] | None = None
    fps: float | None = None
    num_frames: int | None = None
    duration_s: float | None = None
    inference_time_s: float | None = None
    stage_durations: dict[str, float] = {}
    peak_memory_mb: float | None = None
    action: Any = None


class VideoPaging(Paging):
    limit: int = Field(20, ge=0, le=100)


class VideoPage(Page):
    data: list[Video]


class DeletedVideo(Deleted):
    status: Literal["deleted"] = "deleted"


@router.post("", openapi_extra=request_body(VideoBody))
async def create_video(request: Request) -> Video:
    """Queue a job. From the reply on, it outlasts a crash of the server."""
    return _video(request, await accept(request, await read_generation(request, VideoBody), "video"))


@router.post("/sync", openapi_extra=request_body(VideoBody), **only_types("video/mp4"))
async def create_video_and_wait(request: Request) -> Response:
    """The MP4 itself. Nothing is kept, and a disconnect cancels the job."""
    body = await read_generation(request, VideoBody)
    if (body.n or body.num_outputs_per_prompt or 1) > 1:
        raise invalid("This route answers with one video. For several, create a job at /v1/videos.", "n")
    record = await run_to_end(request, body, "sync")
    request.scope["cleanup"].callback(services_of(request).jobs.delete_soon, record.id)
    headers = {
        "X-Model": json.dumps(record.spec.model)[1:-1],
        "X-Seed": str(record.spec.seeds[0]),
        "X-Inference-Time-S": f"{record.result.inference_time_s:.3f}",
        "X-Stage-Durations": json.dumps(record.result.stage_durations),
        "X-Peak-Memory-MB": f"{record.result.peak_memory_mb or 0:.1f}",
        "X-Notes": json.dumps(record.result.notes),
    }
    return send_stored(request, record, record.output_file(0), "video/mp4", headers=headers)


@router.get("")
async def list_videos(request: Request, paging: Annotated[VideoPaging, Query()]) -> VideoPage:
    return VideoPage(**await list_page(request, "video", paging, partial(_video, request)))


@router.get("/{video_id}")
async def retrieve_video(request: Request, response: Response, video_id: str) -> Video:
    """A failed job is a 200 too, with its `error`."""
    response.headers["openai-poll-after-ms"] = _POLL_AFTER_MS
    return _video(request, await find(request, video_id, "video"))


@router.delete("/{video_id}")
async def delete_video(request: Request, video_id: str) -> DeletedVideo:
    """Cancel a job if it is unfinished, and remove it."""
    record = await find(request, video_id, "video")
    await services_of(request).jobs.delete(record.id)
    return DeletedVideo(id=record.id, object="video.deleted")


@router.head("/{video_id}/content", include_in_schema=False)
@router.get("/{video_id}/content", **only_types("video/mp4", "image/webp", "image/jpeg"))
async def video_content(request: Request, video_id: str, variant: str = "video") -> Response:
    """`variant` is video, thumbnail or spritesheet; an output's index; or both, as in thumbnail_1."""
    asked = re.fullmatch(rf"(video|{'|'.join(_PICTURES)})?(?:(?:^|_)([0-9]{{1,4}}))?", variant)
    if asked is None:
        raise invalid("variant is video, thumbnail, spritesheet, or the index of an output.", "variant")
    record = await find(request, video_id, "video")
    name = record.output_file(int(asked[2] or 0))
    if asked[1] not in _PICTURES:
        shown = {"filename": f"{record.id}.mp4", "content_disposition_type": "inline"}
        return send_stored(request, record, name, "video/mp4", **shown)
    task, media_type = _PICTURES[asked[1]]
    picture = await aread_in_worker(services_of(request).loader, task, open_stored(request, record, name))
    return Response(picture, media_type=media_type)


def _video(request: Request, record: JobRecord) -> Video:
    status, progress = services_of(request).jobs.progress(record)
    # A result's own size replaces the one that was planned.
    fields = vars(record.spec) | (_results(record) if record.status == "completed" else {})
    seconds = fields.get("duration_s") or record.spec.seconds
    fields |= {
        "id": record.id,
        "status": status,
        "progress": int(progress * 100),
        "size": fields["size"] or "auto",
        "seconds": str(max(1, round(seconds)) if seconds else 0),
        "created_at": int(record.created_at),
        "completed_at": record.finished_at and int(record.finished_at),
        "expires_at": record.expires_at and int(record.expires_at),
        "error": record.outcome.to_json() if isinstance(record.outcome, ApiError) else None,
    }
    # `Video` drops the stored fields that it does not declare.
    return Video.model_validate(fields)


def _results(record: JobRecord) -> dict[str, Any]:
    first, *_ = outputs = record.result.outputs
    urls = [f"/v1/videos/{record.id}/content?variant={index}" for index in range(len(outputs))]
    return {
        **vars(record.result),
        **vars(first),
        "size": f"{first.width}x{first.height}",
        "duration_s": first.fps and first.num_frames / first.fps,
        "file_name": f"{record.id}.mp4",
        "url": urls[0],
        "urls": urls,
        "file_paths": [output.file_path for output in outputs if output.file_path] or None,
    }
