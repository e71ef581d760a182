"""From the ways in which a client points at media to a source that a Loader reads."""

import asyncio
import io
import os
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from framewire.client.errors import ApiError, invalid, not_found
from framewire.server.http.schemas import MediaLocation
from framewire.server.jobs.store import Kind, Record, is_id
from framewire.server.media.bodies import SourceBody
from framewire.server.services import services_of

Source = str | bytes | io.FileIO
CONTENT_FILE = "content"


class RangedFile(FileResponse):
    """Refuses a bad Range in the shape of every other error, where Starlette would send plain text."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def checked(message: Message) -> None:
            if message.get("status") == 400:
                raise invalid("The Range header cannot be read. Write it as in 'bytes=0-1023'.")
            if message.get("status") == 416:
                whole = Headers(raw=message["headers"])["content-range"]
                size = whole.rpartition("/")[2]
                error = ApiError(416, "range_not_satisfiable", f"The Range lies past the {size} bytes.")
                error.headers["Content-Range"] = whole
                raise error
            await send(message)

        await super().__call__(scope, receive, checked)


async def resolve(connection: HTTPConnection, reference: Any) -> Source:
    """A stored file is opened here, so that deleting it does not disturb the request."""
    if isinstance(reference, MediaLocation):
        ways = reference.model_dump(exclude_none=True)
        if len(ways) != 1:
            raise invalid("A reference has exactly one of file_id, url, image_url, video_url and audio_url.")
        if reference.file_id is not None:
            return await _open_file(connection, reference.file_id)
        (reference,) = ways.values()
    if isinstance(reference, str) and is_id(reference, "file"):
        return await _open_file(connection, reference)
    source: Source = str(reference) if isinstance(reference, str) else reference
    return source


async def source_in(connection: HTTPConnection, body: SourceBody) -> Source:
    stored = None if body.file_id is None else MediaLocation(file_id=body.file_id)
    ways = [way for way in (body.source, stored, body.file) if way is not None]
    if len(ways) != 1:
        raise invalid(
            "Give exactly one of source (a URL or base64), file_id, and file (an upload).", "source"
        )
    return await resolve(connection, ways[0])


async def _open_file(connection: HTTPConnection, id: str) -> io.FileIO:
    record = await find(connection, id, "file")
    return open_stored(connection, record, CONTENT_FILE)


async def find(connection: HTTPConnection, id: str, kind: Kind) -> Record:
    record = await asyncio.to_thread(services_of(connection).store.get, id, kind)
    if record is None:
        raise not_found(kind, id)
    return record


def open_stored(connection: HTTPConnection, record: Record, name: str) -> io.FileIO:
    try:
        file = io.FileIO(record.outputs / name)
    except FileNotFoundError:
        raise not_found(record.kind, record.id) from None
    connection.scope["cleanup"].enter_context(file)
    # Errors quote the name, and must not show where the server keeps things.
    file.name = record.id
    return file


def send_stored(
    connection: HTTPConnection, record: Record, name: str, media_type: str, **keywords: Any
) -> FileResponse:
    """A response that takes Range. It goes by the open file, which expiry cannot pull from under it."""
    number = open_stored(connection, record, name).fileno()
    # Uploads are strangers' bytes, and must not run as a page of this origin.
    headers = {"Content-Security-Policy": "sandbox", **keywords.pop("headers", {})}
    return RangedFile(
        f"/dev/fd/{number}", headers=headers, media_type=media_type, stat_result=os.fstat(number), **keywords
    )
