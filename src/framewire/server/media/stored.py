"""Finding an uploaded file or a job in the store, and sending what it holds."""

import asyncio
import io
import os
from collections.abc import Callable
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import FileResponse

from framewire.server.http.errors import not_found
from framewire.server.http.quotas import quotas_of
from framewire.server.http.ranges import RangedFile
from framewire.server.http.schemas import Paging
from framewire.server.jobs.records import Kind, StoreRecord
from framewire.server.services import services_of

CONTENT_FILE = "content"


async def find(connection: HTTPConnection, id: str, kind: Kind) -> StoreRecord[Any]:
    record = await asyncio.to_thread(services_of(connection).store.get, id, kind)
    if record is None:
        raise not_found(kind, id)
    return record


async def list_page(
    connection: HTTPConnection, kind: Kind, paging: Paging, describe: Callable[[StoreRecord[Any]], object]
) -> dict[str, Any]:
    """The fields of a `Page`."""
    store = services_of(connection).store
    records, has_more = await asyncio.to_thread(store.page, kind, **paging.model_dump())
    first, last = (records[0].id, records[-1].id) if records else (None, None)
    return {"data": list(map(describe, records)), "first_id": first, "last_id": last, "has_more": has_more}


def open_stored(connection: HTTPConnection, record: StoreRecord[Any], name: str) -> io.FileIO:
    quotas_of(connection).descriptors.take(connection, 1)
    try:
        file = io.FileIO(record.outputs / name)
    except FileNotFoundError:
        raise not_found(record.kind, record.id) from None
    connection.scope["cleanup"].enter_context(file)
    # Errors quote the name, and must not show where the server keeps things.
    file.name = record.id
    return file


def send_stored(
    connection: HTTPConnection, record: StoreRecord[Any], name: str, media_type: str, **keywords: Any
) -> FileResponse:
    """A response that takes Range. It sends from the open file, so expiry meanwhile does no harm."""
    number = open_stored(connection, record, name).fileno()
    # The response opens it once more, when it is too late to refuse.
    quotas_of(connection).descriptors.take(connection, 1)
    # Uploads are untrusted input, and must not run as a page of this origin.
    headers = {"Content-Security-Policy": "sandbox", **keywords.pop("headers", {})}
    return RangedFile(
        f"/dev/fd/{number}", headers=headers, media_type=media_type, stat_result=os.fstat(number), **keywords
    )
