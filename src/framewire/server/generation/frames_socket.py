"""SGLang's realtime socket: msgpack maps, and frames as raw pixels, deltas or images."""

import asyncio
import time
import uuid
from collections.abc import Sized
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal

import msgpack
from fastapi import APIRouter, WebSocket
from pydantic import Field

from framewire.encode.live.realtime import FrameBatch, FrameEncoder
from framewire.errors import FramewireError
from framewire.generate import Plan, Stream, StreamChunk, Traits
from framewire.server.generation.bodies import RealtimeInit, parse_generation
from framewire.server.generation.requests import plan_for
from framewire.server.generation.sessions import (
    NORMAL,
    RESTARTING,
    ClientSocket,
    StreamSession,
    open_stream,
    serve_socket,
)
from framewire.server.http.bodies import MOST_VALUES, parse
from framewire.server.http.errors import ApiError, as_api_error, busy, invalid
from framewire.server.http.schemas import Body
from framewire.server.services import services_of

router = APIRouter()
_LOCK_SECONDS = 1
_INLINE_BYTES = 64 << 10
_EVENT_BYTES = 4 << 20
_DEFAULT_SEED, _DEFAULT_SIZE = 42, (832, 480)


class RealtimeEvent(Body):
    type: Literal["event"]
    kind: str
    payload: Any = None
    event_id: int | None = Field(None, ge=-(2**63), lt=2**63)


@router.websocket("/v1/realtime_video/generate")
async def stream_frames(socket: WebSocket) -> None:
    await serve_socket(socket, _serve, _error)


async def _take_lock(socket: WebSocket) -> None:
    services = services_of(socket)
    try:
        async with asyncio.timeout(_LOCK_SECONDS):
            await services.realtime_lock.acquire()
    except TimeoutError:
        raise busy("Another realtime session is running. Try again when it has ended.") from None
    socket.scope["cleanup"].callback(services.realtime_lock.release)


async def _serve(client: ClientSocket) -> None:
    await _take_lock(client.socket)
    body, plan, encoder = await _await_init(client)
    async with open_stream(client.socket, body, plan, endless=True) as stream:
        session = _FramesSession(client, stream, encoder, body)
        await session.run()
    await client.close(
        *((RESTARTING, "server shutting down") if session.cut_short else (NORMAL, "generation complete"))
    )


async def _await_init(client: ClientSocket) -> tuple[RealtimeInit, Plan, FrameEncoder]:
    """A bad init is answered, and another may follow. Nobody keeps the lock for long without a good one."""
    services = services_of(client.socket)
    deadline = asyncio.get_running_loop().time() + services.settings.stall_seconds
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                data = await client.receive()
        except TimeoutError:
            raise ApiError(408, "request_timeout", "No valid init message came in time.") from None
        try:
            body = parse_generation(RealtimeInit, _unpack(data))
            _fill_defaults(body, services.need_engine().traits)
            encoder = FrameEncoder(
                body.realtime_output_format,
                quality=body.output_compression,
                max_width=body.realtime_preview_max_width or None,
                layout="THWC",
            )
            return body, await plan_for(client.socket, body), encoder
        except FramewireError as exc:
            await client.send_error(as_api_error(exc))


def _fill_defaults(body: RealtimeInit, traits: Traits) -> None:
    body.generate_sound = False
    body.seed = _DEFAULT_SEED if body.seed is None else body.seed
    if body.guidance_scale is None and "guidance_scale" in traits.accepts:
        body.guidance_scale = 1.0
    is_sized = any((body.size, body.width, body.height, body.aspect_ratio, body.short_edge))
    if not is_sized and not any(side % traits.size_multiple for side in _DEFAULT_SIZE):
        body.width, body.height = _DEFAULT_SIZE


class _FramesSession(StreamSession):
    def __init__(
        self, client: ClientSocket, stream: Stream, encoder: FrameEncoder, body: RealtimeInit
    ) -> None:
        super().__init__(client, stream, paced=body.realtime_output_pacing)
        self._encoder, self._max_chunks = encoder, body.max_chunks
        self._id = uuid.uuid4().hex
        self._event_id: int | None = None
        self.cut_short = False

    async def _send_stream(self) -> None:
        sent = 0
        async for chunk in self._chunks_with_frames():
            sent += 1
            # Otherwise an endless session would delay a shutdown by all of --drain-seconds.
            self.cut_short = self._services.traffic.draining and self._max_chunks is None
            if sent == self._max_chunks or self.cut_short:
                self._stream.close()
            await self._send_chunk(chunk)

    async def _handle(self, data: str | bytes) -> None:
        if len(data) > _EVENT_BYTES:
            raise invalid(f"An event may have {_EVENT_BYTES:,} bytes.")
        event = parse(RealtimeEvent, _unpack(data))
        self._stream.send(event.kind, event.payload, id=event.event_id)
        self._skip_wait.set()

    async def _send_chunk(self, chunk: StreamChunk) -> None:
        self._event_id = next(
            (id for id in reversed(chunk.started_events) if isinstance(id, int)), self._event_id
        )
        marks = [time.perf_counter()]
        batches = await asyncio.to_thread(self._encoder.encode, chunk.frames)
        marks.append(time.perf_counter())
        await self._pace(chunk)
        marks.append(time.perf_counter())
        for batch in batches:
            await self._client.send(*self._messages(batch))
        marks.append(time.perf_counter())
        building, pacing, writing = (later - earlier for earlier, later in pairwise(marks))
        self._services.metrics.count_stages("stream", {"encode": building})
        seconds = {
            "request_prepare_ms": 0.0,
            "scheduler_forward_ms": chunk.generate_seconds,
            "pace_wait_ms": pacing,
            "header_write_ms": 0.0,
            "raw_payload_build_ms": building,
            "raw_write_ms": writing,
            "ws_write_ms": writing,
            "chunk_total_ms": chunk.generate_seconds + marks[-1] - marks[0],
        }
        stats = {
            "type": "chunk_stats",
            "session_id": self._id,
            "request_id": self._stream.id,
            "chunk_index": batches[0].header["chunk_index"],
            "event_id": self._event_id,
            "num_batches": len(batches),
            "num_frames": len(chunk.frames),
            "raw_bytes": chunk.frames.nbytes,
            "ws_payload_bytes": sum(len(batch.payload) for batch in batches),
            "content_type": self._encoder.content_type,
        }
        await self._client.send(
            msgpack.packb(stats | {name: round(each * 1000) for name, each in seconds.items()})
        )

    def _messages(self, batch: FrameBatch) -> list[bytes]:
        header = {**batch.header, "request_id": self._stream.id}
        if self._event_id is not None:
            header["event_id"] = self._event_id
        if len(batch.payload) < _INLINE_BYTES:
            return [msgpack.packb({"type": "frame_batch", **header, "payload": batch.payload})]
        return [msgpack.packb({"type": "frame_batch_header", **header}), batch.payload]


def _unpack(data: str | bytes) -> dict[str, Any]:
    count = 0

    def counted(values: Sized) -> Sized:
        nonlocal count
        count += len(values) + 1
        if count > MOST_VALUES:
            raise ValueError
        return values

    with suppress(ValueError, TypeError, msgpack.UnpackException):
        message = msgpack.unpackb(
            data, list_hook=counted, object_hook=counted, max_array_len=MOST_VALUES, max_map_len=MOST_VALUES
        )
        if isinstance(message, dict):
            return message
    raise invalid(f"This socket takes msgpack maps of up to {MOST_VALUES:,} values, in binary messages.")


def _error(error: ApiError, ids: dict[str, str]) -> bytes:
    return bytes(msgpack.packb({"type": "error", "content": error.message}))
