"""What the two sockets share: a session in which a stream is sent while the client's messages are handled."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from framewire._core.cancellation import Cancellation
from framewire.errors import FramewireError
from framewire.generate import Plan, Stream, StreamChunk
from framewire.server.generation.bodies import VideoBody
from framewire.server.http.errors import ApiError, as_api_error, invalid
from framewire.server.http.quotas import quotas_of
from framewire.server.services import services_of
from framewire.server.telemetry.logs import request_id
from framewire.server.telemetry.tracing import record_span, trace_headers

_NORMAL, _POLICY, _FAILED, RESTARTING = 1000, 1008, 1011, 1012
# How far a client's messages are read ahead, to find a disconnect behind them.
_EARLY_MESSAGES, _EARLY_BYTES = 1000, 1 << 20

T = TypeVar("T")


class SocketSession(ABC):
    """One client's socket, from accepting it to closing it. A subclass speaks one protocol."""

    _stream: Stream
    # How far ahead of its time to play a paced chunk is sent.
    _lead_seconds = 0.0

    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._services = socket, services_of(socket)
        self._sending = asyncio.Lock()
        self._early: deque[str | bytes] = deque()
        self._due = 0.0
        # Set it to send the next chunk without waiting.
        self._skip_wait = asyncio.Event()

    async def run(self) -> None:
        """A failure is told to the client, and ends the session."""
        await self._socket.accept()
        try:
            self._services.need_engine()
            quotas_of(self._socket).model_requests.take(self._socket, 1)
            await self._serve()
        except WebSocketDisconnect:
            await self._close(_POLICY)
        except Exception as exc:
            error = as_api_error(exc)
            with suppress(WebSocketDisconnect):
                await self._send(self._error(error))
            await self._close(_FAILED if error.status >= 500 else _POLICY)

    @abstractmethod
    async def _serve(self) -> None:
        """Read the opening message, `_play` what it asks for, and `_close`."""

    @abstractmethod
    async def _handle(self, data: str | bytes) -> None:
        """Act on a message that came during the stream."""

    @abstractmethod
    def _error(self, error: ApiError, **ids: str) -> str | bytes:
        """The protocol's message for an error, given the ids that it concerns."""

    async def _send(self, *messages: str | bytes) -> None:
        """The messages stay together. Waiting for room in the connection's buffer holds the model back."""
        async with self._sending:
            for message in messages:
                content = "text" if isinstance(message, str) else "bytes"
                try:
                    async with asyncio.timeout(self._services.settings.stall_seconds):
                        await self._socket.send({"type": "websocket.send", content: message})
                except (TimeoutError, RuntimeError):
                    raise WebSocketDisconnect(_POLICY) from None

    async def _receive(self) -> str | bytes:
        data = self._early.popleft() if self._early else await self._read()
        # In msgpack each byte can be a value.
        await quotas_of(self._socket).parsing.wait(len(data))
        return data

    async def _read(self) -> str | bytes:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        text: str | None = message.get("text")
        data: str | bytes = message["bytes"] if text is None else text
        return data

    async def _while_connected(self, work: Awaitable[T]) -> T:
        """`work` is cancelled if the client leaves. What it sends meanwhile is kept for `_receive`."""

        async def read_ahead() -> None:
            while len(self._early) < _EARLY_MESSAGES and sum(map(len, self._early)) < _EARLY_BYTES:
                self._early.append(await self._read())
            await asyncio.Future()

        await race(task := asyncio.ensure_future(work), read_ahead())
        return task.result()

    async def _close(self, code: int = _NORMAL, reason: str = "") -> None:
        if self._socket.application_state is self._socket.client_state is WebSocketState.CONNECTED:
            with suppress(TimeoutError, RuntimeError, WebSocketDisconnect):
                async with asyncio.timeout(1):
                    await self._socket.close(code, reason)

    async def _play(
        self, body: VideoBody, plan: Plan, send_stream: Callable[[], Awaitable[None]], *, endless: bool
    ) -> None:
        """Until the stream ends or the client leaves. The model is then free at its next step."""
        if body.output_path is not None:
            raise invalid("A stream is not saved. Leave output_path out.", "output_path")
        began, error = time.time(), None
        self._stream = await self._open_stream(plan, endless=endless)
        with self._stream:
            try:
                await race(send_stream(), self._listen())
            except Exception as exc:
                error = None if isinstance(exc, WebSocketDisconnect) else str(exc)
                raise
            finally:
                facts = {"output.id": f"{self._stream.id}:0", "seed": plan.outputs[0][1]}
                record_span("generate output", trace_headers(), began, time.time(), facts, error)

    async def _open_stream(self, plan: Plan, *, endless: bool) -> Stream:
        """This reads the references, in a thread that only a `Cancellation` can stop."""
        engine, cancellation = self._services.need_engine(), Cancellation()

        def open_stream() -> Stream:
            with cancellation.in_force():
                stream = engine.stream(plan.request, id=request_id.get(), endless=endless)
            cancellation.on_cancel(stream.close)
            return stream

        try:
            return await self._while_connected(asyncio.to_thread(open_stream))
        except BaseException:
            cancellation.cancel()
            raise

    async def _listen(self) -> None:
        while True:
            data = await self._receive()
            try:
                await self._handle(data)
            except FramewireError as exc:
                await self._send(self._error(as_api_error(exc), request_id=self._stream.id))

    async def _chunks_with_frames(self) -> AsyncIterator[StreamChunk]:
        async for chunk in self._stream:
            self._services.metrics.count_stages("stream", {"generate": chunk.generate_seconds})
            if len(chunk.frames):
                yield chunk

    async def _pace(self, chunk: StreamChunk) -> None:
        """Hold `chunk` back until those before it have had time to play."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._due - self._lead_seconds - time.monotonic()):
                await self._skip_wait.wait()
        now = time.monotonic()
        begins = now if self._skip_wait.is_set() else max(self._due, now)
        self._due = begins + len(chunk.frames) / self._stream.plan.output_fps
        self._skip_wait.clear()


async def race(*works: Awaitable[object]) -> None:
    """Run them until one ends, and cancel the others."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
