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
from framewire.generate import Plan, StreamChunk, Traits
from framewire.server.generation.bodies import RealtimeInit, parse_generation
from framewire.server.generation.requests import plan_for
from framewire.server.generation.sessions import RESTARTING, SocketSession
from framewire.server.http.bodies import parse
from framewire.server.http.errors import ApiError, as_api_error, busy, invalid
from framewire.server.http.schemas import Body
from framewire.server.http.values import MOST_VALUES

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
    await _FramesSession(socket).run()


class _FramesSession(SocketSession):
    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._id = uuid.uuid4().hex
        self._event_id: int | None = None
        self._cut_short = False

    async def _serve(self) -> None:
        lock = self._services.realtime_lock
        try:
            async with asyncio.timeout(_LOCK_SECONDS):
                await lock.acquire()
        except TimeoutError:
            raise busy("Another realtime session is running. Try again when it has ended.") from None
        self._socket.scope["cleanup"].callback(lock.release)
        body, plan = await self._await_init()
        await self._play(body, plan, lambda: self._send_stream(body), endless=True)
        if self._cut_short:
            await self._close(RESTARTING, "server shutting down")
        else:
            await self._close(reason="generation complete")

    async def _await_init(self) -> tuple[RealtimeInit, Plan]:
        """A bad init is answered, and another may follow. Without a good one, the lock is soon given up."""
        deadline = asyncio.get_running_loop().time() + self._services.settings.stall_seconds
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    data = await self._receive()
            except TimeoutError:
                raise ApiError(408, "request_timeout", "No valid init message came in time.") from None
            try:
                body = parse_generation(RealtimeInit, _unpack(data))
                _fill_defaults(body, self._services.need_engine().traits)
                self._encoder = FrameEncoder(
                    body.realtime_output_format,
                    quality=body.output_compression,
                    max_width=body.realtime_preview_max_width or None,
                    layout="THWC",
                )
                return body, await self._while_connected(plan_for(self._socket, body))
            except FramewireError as exc:
                await self._send(self._error(as_api_error(exc)))

    async def _send_stream(self, body: RealtimeInit) -> None:
        sent = 0
        async for chunk in self._chunks_with_frames():
            sent += 1
            # Otherwise an endless session would delay a shutdown by all of --drain-seconds.
            self._cut_short = self._services.traffic.draining and body.max_chunks is None
            if sent == body.max_chunks or self._cut_short:
                self._stream.close()
            await self._send_chunk(chunk, paced=body.realtime_output_pacing)

    async def _handle(self, data: str | bytes) -> None:
        if len(data) > _EVENT_BYTES:
            raise invalid(f"An event may have {_EVENT_BYTES:,} bytes.")
        event = parse(RealtimeEvent, _unpack(data))
        self._stream.send(event.kind, event.payload, id=event.event_id)
        self._skip_wait.set()

    async def _send_chunk(self, chunk: StreamChunk, *, paced: bool) -> None:
        self._event_id = next(
            (id for id in reversed(chunk.started_events) if isinstance(id, int)), self._event_id
        )
        marks = [time.perf_counter()]
        batches = await asyncio.to_thread(self._encoder.encode, chunk.frames)
        marks.append(time.perf_counter())
        if paced:
            await self._pace(chunk)
        marks.append(time.perf_counter())
        for batch in batches:
            await self._send(*self._messages(batch))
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
        await self._send(msgpack.packb(stats | {name: round(each * 1000) for name, each in seconds.items()}))

    def _messages(self, batch: FrameBatch) -> list[bytes]:
        header = {**batch.header, "request_id": self._stream.id}
        if self._event_id is not None:
            header["event_id"] = self._event_id
        if len(batch.payload) < _INLINE_BYTES:
            return [msgpack.packb({"type": "frame_batch", **header, "payload": batch.payload})]
        return [msgpack.packb({"type": "frame_batch_header", **header}), batch.payload]

    def _error(self, error: ApiError, **ids: str) -> bytes:
        return bytes(msgpack.packb({"type": "error", "content": error.message}))


def _fill_defaults(body: RealtimeInit, traits: Traits) -> None:
    body.generate_sound = False
    body.seed = _DEFAULT_SEED if body.seed is None else body.seed
    if body.guidance_scale is None and "guidance_scale" in traits.accepts:
        body.guidance_scale = 1.0
    is_sized = any((body.size, body.width, body.height, body.aspect_ratio, body.short_edge))
    if not is_sized and not any(side % traits.size_multiple for side in _DEFAULT_SIZE):
        body.width, body.height = _DEFAULT_SIZE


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
