"""What the two sockets share: a stream that is sent while the viewer's messages are heard."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from framewire.generate import Plan, Stream, StreamChunk
from framewire.server.generation.bodies import VideoBody
from framewire.server.http.errors import ApiError, as_api_error, invalid
from framewire.server.http.quotas import quotas_of
from framewire.server.services import services_of
from framewire.server.telemetry.logs import request_id
from framewire.server.telemetry.tracing import record_span, trace_headers

NORMAL, POLICY, FAILED, RESTARTING = 1000, 1008, 1011, 1012


class ClientSocket:
    """A socket on which messages that belong together stay together."""

    def __init__(self, socket: WebSocket) -> None:
        self.socket = socket
        self._stall_seconds = services_of(socket).settings.stall_seconds
        self._sending = asyncio.Lock()

    async def send(self, *messages: str | bytes) -> None:
        """Waits while the connection's buffer is full, which is what holds the model back."""
        async with self._sending:
            for message in messages:
                content = "text" if isinstance(message, str) else "bytes"
                try:
                    async with asyncio.timeout(self._stall_seconds):
                        await self.socket.send({"type": "websocket.send", content: message})
                except (TimeoutError, RuntimeError):
                    raise WebSocketDisconnect(POLICY) from None

    async def receive(self) -> str | bytes:
        message = await self.socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        text: str | None = message.get("text")
        return message["bytes"] if text is None else text

    async def close(self, code: int, reason: str = "") -> None:
        if self.socket.application_state is self.socket.client_state is WebSocketState.CONNECTED:
            with suppress(TimeoutError, RuntimeError, WebSocketDisconnect):
                async with asyncio.timeout(1):
                    await self.socket.close(code, reason)


async def serve_socket(
    socket: WebSocket,
    serve: Callable[[ClientSocket], Awaitable[None]],
    error: Callable[[ApiError], str | bytes],
) -> None:
    """Accept a socket and `serve` it. A failure is told in the protocol's `error` message, and ends it."""
    await socket.accept()
    services, client = services_of(socket), ClientSocket(socket)
    try:
        services.need_engine()
        quotas_of(socket).model_requests.take(socket, 1)
        await serve(client)
    except WebSocketDisconnect:
        await client.close(POLICY)
    except Exception as exc:
        refusal = as_api_error(exc)
        with suppress(WebSocketDisconnect):
            await client.send(error(refusal))
        await client.close(FAILED if refusal.status >= 500 else POLICY)


class Pacer:
    """Holds each chunk back until those before it have had time to play."""

    def __init__(self, fps: float, *, enabled: bool, lead_seconds: float = 0.0) -> None:
        self._fps, self._enabled, self._lead = fps, enabled, lead_seconds
        self._due = 0.0
        self._skip = asyncio.Event()

    def skip_wait(self) -> None:
        self._skip.set()

    async def wait(self, num_frames: int) -> None:
        if self._enabled:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._due - self._lead - time.monotonic()):
                    await self._skip.wait()
        now = time.monotonic()
        self._due = (now if self._skip.is_set() else max(self._due, now)) + num_frames / self._fps
        self._skip.clear()


@asynccontextmanager
async def open_stream(
    socket: WebSocket, body: VideoBody, plan: Plan, *, endless: bool
) -> AsyncIterator[Stream]:
    """The model is held inside this block, and free at its next step after it."""
    services, began, error = services_of(socket), time.time(), None
    if body.output_path is not None:
        raise invalid("A stream is not saved. Leave output_path out.", "output_path")
    engine = services.need_engine()
    with await asyncio.to_thread(engine.stream, plan.request, id=request_id.get(), endless=endless) as stream:
        try:
            yield stream
        except Exception as exc:
            error = None if isinstance(exc, WebSocketDisconnect) else str(exc)
            raise
        finally:
            facts = {"output.id": f"{stream.id}:0", "seed": plan.outputs[0][1]}
            record_span("generate output", trace_headers(), began, time.time(), facts, error)


async def chunks_of(socket: WebSocket, stream: Stream) -> AsyncIterator[StreamChunk]:
    async for chunk in stream:
        services_of(socket).metrics.count_stages("stream", {"generate": chunk.generate_seconds})
        yield chunk


async def while_listening(
    client: ClientSocket,
    work: Coroutine[Any, Any, None],
    on_message: Callable[[str | bytes], Awaitable[None]],
) -> None:
    """Do `work` to its end, unless the viewer leaves first."""

    async def listen() -> None:
        while True:
            await on_message(await client.receive())

    tasks = [asyncio.create_task(work), asyncio.create_task(listen())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
