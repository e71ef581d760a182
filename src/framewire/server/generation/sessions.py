"""What the two sockets share: a stream that is sent while the client's messages are handled."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from framewire.errors import FramewireError
from framewire.generate import Plan, Stream, StreamChunk
from framewire.server.generation.bodies import VideoBody
from framewire.server.http.errors import ApiError, as_api_error, invalid
from framewire.server.http.quotas import quotas_of
from framewire.server.services import services_of
from framewire.server.telemetry.logs import request_id
from framewire.server.telemetry.tracing import record_span, trace_headers

NORMAL, POLICY, FAILED, RESTARTING = 1000, 1008, 1011, 1012
# How a protocol words an error, given the ids that it concerns.
ErrorMessage = Callable[[ApiError, dict[str, str]], str | bytes]


class ClientSocket:
    """A socket on which messages that belong together stay together."""

    def __init__(self, socket: WebSocket, error_message: ErrorMessage) -> None:
        self.socket, self._error_message = socket, error_message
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

    async def send_error(self, error: ApiError, **ids: str) -> None:
        await self.send(self._error_message(error, ids))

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
    error_message: ErrorMessage,
) -> None:
    """Accept a socket and `serve` it. A failure is told in the protocol's `error_message`, and ends it."""
    await socket.accept()
    client = ClientSocket(socket, error_message)
    try:
        services_of(socket).need_engine()
        quotas_of(socket).model_requests.take(socket, 1)
        await serve(client)
    except WebSocketDisconnect:
        await client.close(POLICY)
    except Exception as exc:
        error = as_api_error(exc)
        with suppress(WebSocketDisconnect):
            await client.send_error(error)
        await client.close(FAILED if error.status >= 500 else POLICY)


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


class StreamSession(ABC):
    """Sends a stream in one protocol, and meanwhile handles the client's messages."""

    def __init__(self, client: ClientSocket, stream: Stream, *, paced: bool, lead_seconds: float = 0) -> None:
        self._client, self._stream, self._services = client, stream, services_of(client.socket)
        self._paced, self._lead_seconds, self._due = paced, lead_seconds, 0.0
        # Set it to send the next chunk without waiting.
        self._skip_wait = asyncio.Event()

    async def run(self) -> None:
        """Until the stream ends or the client leaves."""
        tasks = [asyncio.create_task(self._send_stream()), asyncio.create_task(self._listen())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()

    @abstractmethod
    async def _send_stream(self) -> None: ...

    @abstractmethod
    async def _handle(self, data: str | bytes) -> None: ...

    async def _listen(self) -> None:
        while True:
            data = await self._client.receive()
            try:
                await self._handle(data)
            except FramewireError as exc:
                await self._client.send_error(as_api_error(exc), request_id=self._stream.id)

    async def _chunks_with_frames(self) -> AsyncIterator[StreamChunk]:
        async for chunk in self._stream:
            self._services.metrics.count_stages("stream", {"generate": chunk.generate_seconds})
            if len(chunk.frames):
                yield chunk

    async def _pace(self, chunk: StreamChunk) -> None:
        """Hold `chunk` back until those before it have had time to play."""
        if self._paced:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._due - self._lead_seconds - time.monotonic()):
                    await self._skip_wait.wait()
        now = time.monotonic()
        begins = now if self._skip_wait.is_set() else max(self._due, now)
        self._due = begins + len(chunk.frames) / self._stream.plan.output_fps
        self._skip_wait.clear()
