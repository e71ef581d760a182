"""vLLM-Omni's socket: JSON text, and a fragmented MP4 in binary messages."""

import asyncio
import json
import uuid
from typing import Any

from fastapi import APIRouter, WebSocket
from pydantic import Field

from framewire.encode.live.stream import StreamEncoder
from framewire.encode.options import EncodeOptions
from framewire.errors import FramewireError
from framewire.generate import Stream, StreamChunk
from framewire.server.generation.bodies import SessionStart, parse_generation
from framewire.server.generation.requests import plan_for
from framewire.server.generation.sessions import (
    NORMAL,
    ClientSocket,
    StreamSession,
    open_stream,
    serve_socket,
)
from framewire.server.http.bodies import json_object, parse
from framewire.server.http.errors import ApiError, invalid, too_large
from framewire.server.http.schemas import Body

router = APIRouter()
_START_SECONDS = 10
_START_BYTES, _CONTROL_BYTES = 4 << 20, 128 << 10
_MOST_EVENTS = 100_000
# A player needs some video buffered, or every late chunk is a stutter.
_LEAD_SECONDS = 0.5


class Interaction(Body):
    event_id: str | None = Field(None, min_length=1, max_length=256)
    event: dict[str, Any] = Field(min_length=1)
    transition_chunks: int = Field(0, ge=0)


@router.websocket("/v1/realtime/video")
async def stream_fragments(socket: WebSocket) -> None:
    await serve_socket(socket, _serve, _error)


async def _serve(client: ClientSocket) -> None:
    socket = client.socket
    try:
        async with asyncio.timeout(_START_SECONDS):
            body = parse_generation(SessionStart, _message(await client.receive(), _START_BYTES))
    except TimeoutError:
        raise ApiError(408, "request_timeout", f"No session.start came within {_START_SECONDS} s.") from None
    # The protocol's clients set up their player for video alone.
    body.generate_sound = bool(body.generate_sound)
    plan = await plan_for(socket, body)
    encoding = plan.request.encoding or EncodeOptions()
    encoder = StreamEncoder(
        fps=plan.output_fps,
        sample_rate=plan.traits.sample_rate if body.generate_sound else None,
        layout="THWC",
        quality=encoding.quality,
        codec_options=encoding.codec_options,
    )
    async with open_stream(socket, body, plan, endless=False) as stream:
        await _FragmentsSession(client, stream, encoder, body).run()
    await client.close(NORMAL)


class _FragmentsSession(StreamSession):
    def __init__(
        self, client: ClientSocket, stream: Stream, encoder: StreamEncoder, body: SessionStart
    ) -> None:
        super().__init__(client, stream, paced=body.pacing, lead_seconds=_LEAD_SECONDS)
        self._encoder, self._body = encoder, body
        self._sent, self._stopped = 0, False
        self._event_ids: set[str] = set()

    async def _send_stream(self) -> None:
        plan = self._stream.plan
        asked = self._body.model_dump(exclude_unset=True, exclude_none=True, exclude={"type"})
        chosen = {name: getattr(plan, name) for name in ("width", "height", "fps", "num_frames")}
        config = {
            name: value
            for name, value in (chosen | {"seed": plan.outputs[0][1]} | asked).items()
            if value is not None
        }
        await self._client.send(self._text("video.start", format="m4s", config=config))
        async for chunk in self._chunks_with_frames():
            with self._services.metrics.stage("stream", "encode", span=False):
                data = await asyncio.to_thread(self._encoder.write, chunk.frames, chunk.audio)
            await self._pace(chunk)
            await self._send_chunk(data, chunk)
        if trailer := await asyncio.to_thread(self._encoder.close):
            await self._send_chunk(trailer, None)
        done = self._text("session.done", chunks=self._sent, stopped=self._stopped, notes=self._stream.notes)
        await self._client.send(done)

    async def _handle(self, data: str | bytes) -> None:
        message = _message(data, _CONTROL_BYTES)
        match message.get("type"):
            case "session.stop":
                self._stopped = True
                self._stream.close()
                self._skip_wait.set()
            case "session.ping":
                await self._client.send(json.dumps({"type": "session.pong"}))
            case "session.interaction":
                await self._client.send(self._interact(message.get("interaction")))
            case _:
                raise invalid("A message's type is session.stop, session.ping or session.interaction.")

    def _interact(self, fields: Any) -> str:
        if not isinstance(fields, dict):
            raise invalid("session.interaction needs an interaction, such as {'event': {'prompt': 'a dog'}}.")
        interaction = parse(Interaction, fields)
        id = interaction.event_id or uuid.uuid4().hex
        ids = {"request_id": self._stream.id, "event_id": id}
        if id in self._event_ids:
            used = ApiError(409, "event_id_conflict", "That event_id has been used in this session.")
            return _error(used, ids)
        known = self._stream.plan.traits.events
        # Those that the model does not take go first, so that a refused interaction does nothing at all.
        events = sorted(
            interaction.event.items(), key=lambda event: (event[0] in known, event[0] != "prompt")
        )
        try:
            if len(self._event_ids) >= _MOST_EVENTS:
                raise invalid(f"A session takes {_MOST_EVENTS:,} interactions.")
            for kind, payload in events:
                self._stream.send(kind, payload, id=id, transition_chunks=interaction.transition_chunks)
        except FramewireError as exc:
            return _error(ApiError(400, "interaction_failed", str(exc)), ids)
        self._event_ids.add(id)
        return self._text("session.interaction.queued", event_id=id)

    async def _send_chunk(self, data: bytes, chunk: StreamChunk | None) -> None:
        events = {
            f"{state}_event_ids": list(dict.fromkeys(getattr(chunk, f"{state}_events", ())))
            for state in ("started", "active", "completed")
        }
        metadata = self._text(
            "video.chunk_metadata",
            kind="media" if chunk else "trailer",
            transport_chunk_index=self._sent,
            generation_chunk_index=chunk.index if chunk else None,
            num_frames=len(chunk.frames) if chunk else 0,
            byte_length=len(data),
            mime_type=self._encoder.mime_type,
            **events,
        )
        await self._client.send(metadata, data)
        self._sent += 1

    def _text(self, type: str, **fields: Any) -> str:
        return json.dumps({"type": type, "request_id": self._stream.id, **fields})


def _message(data: str | bytes, most_bytes: int) -> dict[str, Any]:
    if not isinstance(data, str):
        raise invalid("This socket takes JSON in text messages.")
    if len(data) > most_bytes:
        raise too_large(f"This message may have {most_bytes:,} bytes. Refer to media by file id.")
    return json_object(data)


def _error(error: ApiError, ids: dict[str, str]) -> str:
    return json.dumps({"type": "error", "message": error.message, "code": error.code, **ids})
