"""Sending a file, whole or by Range."""

from starlette.datastructures import Headers
from starlette.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from framewire.server.http.errors import ApiError, invalid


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
