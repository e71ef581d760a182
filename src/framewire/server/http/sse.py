"""Server-sent events, as OpenAI's clients read them."""

import json
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import StreamingResponse

from framewire.server.http.errors import as_api_error

MEDIA_TYPE = "text/event-stream"


def event(value: Any) -> bytes:
    return b"data: %b\n\n" % json.dumps(value).encode()


async def respond(events: AsyncIterator[bytes]) -> StreamingResponse:
    """A failure before the first event has its own status. A later one can only be an event."""
    first = await anext(events, b"")

    async def whole() -> AsyncIterator[bytes]:
        yield first
        try:
            async for each in events:
                yield each
        except Exception as exc:
            yield event({"error": as_api_error(exc).to_json()})
        yield b"data: [DONE]\n\n"

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(whole(), media_type=MEDIA_TYPE, headers=headers)
