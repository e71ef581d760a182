"""/v1/files, as OpenAI has it. A file's id works wherever a reference does."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from framewire.server.http.bodies import read_body
from framewire.server.http.schemas import Body, Deleted, Page, Paging, Upload, only_types, request_body
from framewire.server.jobs.folders import copy_upload
from framewire.server.jobs.records import FileSpec, StoreRecord
from framewire.server.media.stored import CONTENT_FILE, find, list_page, send_stored
from framewire.server.services import services_of

router = APIRouter(prefix="/v1/files", tags=["Files"])
_MEDIA_TYPE = "application/octet-stream"


class Expiry(Body):
    anchor: Literal["created_at"] = "created_at"
    seconds: int = Field(ge=1)


class FileBody(Body):
    file: Upload
    purpose: str = Field("user_data", max_length=64)
    expires_after: Expiry | None = Field(None, description="Sooner than the server's --keep-seconds.")


class FilePaging(Paging):
    purpose: str | None = None


class File(BaseModel):
    id: str
    object: Literal["file"] = "file"
    bytes: int
    created_at: int
    expires_at: int
    filename: str
    purpose: str
    status: Literal["processed"] = "processed"


class FilePage(Page):
    data: list[File]


@router.post("", openapi_extra=request_body(FileBody, json=False))
async def create_file(request: Request) -> File:
    body = await read_body(request, FileBody, bare="file")
    record = await asyncio.to_thread(
        services_of(request).store.add_file,
        lambda folder: copy_upload(body.file, folder / CONTENT_FILE),
        FileSpec(filename=str(body.file.name)[:255], purpose=body.purpose),
        body.expires_after.seconds if body.expires_after else None,
    )
    return _file(record)


@router.get("")
async def list_files(request: Request, paging: Annotated[FilePaging, Query()]) -> FilePage:
    return FilePage(**await list_page(request, "file", paging, _file))


@router.get("/{file_id}")
async def retrieve_file(request: Request, file_id: str) -> File:
    return _file(await find(request, file_id, "file"))


@router.get("/{file_id}/content", **only_types(_MEDIA_TYPE))
async def file_content(request: Request, file_id: str) -> Response:
    record = await find(request, file_id, "file")
    return send_stored(request, record, CONTENT_FILE, _MEDIA_TYPE, filename=record.spec.filename)


@router.delete("/{file_id}")
async def delete_file(request: Request, file_id: str) -> Deleted:
    record = await find(request, file_id, "file")
    await asyncio.to_thread(services_of(request).store.delete, record.id)
    return Deleted(id=record.id, object="file")


def _file(record: StoreRecord[FileSpec]) -> File:
    created_at, expires_at = int(record.created_at), int(record.expires_at or 0)
    return File(
        id=record.id, bytes=record.bytes, created_at=created_at, expires_at=expires_at, **vars(record.spec)
    )
