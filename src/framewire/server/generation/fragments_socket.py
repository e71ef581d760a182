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
from framewire.generate import StreamChunk
from framewire.server.generation.bodies import SessionStart, parse_generation
from framewire.server.generation.requests import plan_for
from framewire.server.generation.sessions import SocketSession, race
from framewire.server.http.bodies import json_object, parse
from framewire.server.http.errors import ApiError, invalid, too_large
from framewire.server.http.schemas import Body, given

router = APIRouter()
_START_SECONDS = 10
_START_BYTES, _CONTROL_BYTES = 4 << 20, 128 << 10
_MOST_EVENTS = 100_000
_PROGRESS_SECONDS = 0.2


class Interaction(Body):
    event_id: str | None = Field(None, min_length=1, max_length=256)
    event: dict[str, Any] = Field(min_length=1)
    transition_chunks: int = Field(0, ge=0)


@router.websocket("/v1/realtime/video")
async def stream_fragments(socket: WebSocket) -> None:
    await _FragmentsSession(socket).run()


class _FragmentsSession(SocketSession):
    # A player needs some video buffered, or every late chunk is a stutter.
    _lead_seconds = 0.5

    def __init__(self, socket: WebSocket) -> None:
        super().__init__(socket)
        self._sent, self._stopped = 0, False
        self._event_ids: set[str] = set()

    async def _serve(self) -> None:
        try:
            async with asyncio.timeout(_START_SECONDS):
                body = parse_generation(SessionStart, _message(await self._receive(), _START_BYTES))
        except TimeoutError:
            raise ApiError(
                408, "request_timeout", f"No session.start came within {_START_SECONDS} s."
            ) from None
        # The protocol's clients set up their player for video alone.
        body.generate_sound = bool(body.generate_sound)
        plan = await self._while_connected(plan_for(self._socket, body))
        encoding = plan.request.encoding or EncodeOptions()
        self._encoder = StreamEncoder(
            fps=plan.output_fps,
            sample_rate=plan.traits.sample_rate if body.generate_sound else None,
            layout="THWC",
            quality=encoding.quality,
            codec_options=encoding.codec_options,
        )
        await self._play(body, plan, lambda: self._send_stream(body), endless=False)
        await self._close()

    async def _send_stream(self, body: SessionStart) -> None:
        plan = self._stream.plan
        asked = body.model_dump(exclude_unset=True, exclude_none=True, exclude={"type"})
        config = given(plan, ["width", "height", "fps", "num_frames"]) | {"seed": plan.outputs[0][1]} | asked
        await self._send(self._text("video.start", format="m4s", config=config))
        # The protocol's own clients know no such message, so it has to be asked for.
        await race(self._send_chunks(body), *([self._send_progress()] if body.progress else []))
        done = self._text("session.done", chunks=self._sent, stopped=self._stopped, notes=self._stream.notes)
        await self._send(done)

    async def _send_progress(self) -> None:
        told = 0
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if (percent := int(self._stream.progress * 100)) > told:
                await self._send(self._text("video.progress", progress=percent))
                told = percent

    async def _send_chunks(self, body: SessionStart) -> None:
        async for chunk in self._chunks_with_frames():
            with self._services.metrics.stage("stream", "encode", span=False):
                data = await asyncio.to_thread(self._encoder.write, chunk.frames, chunk.audio)
            if body.pacing:
                await self._pace(chunk)
            await self._send_chunk(data, chunk)
        if trailer := await asyncio.to_thread(self._encoder.close):
            await self._send_chunk(trailer, None)

    async def _handle(self, data: str | bytes) -> None:
        message = _message(data, _CONTROL_BYTES)
        match message.get("type"):
            case "session.stop":
                self._stopped = True
                self._stream.close()
                self._skip_wait.set()
            case "session.ping":
                await self._send(json.dumps({"type": "session.pong"}))
            case "session.interaction":
                await self._send(self._interact(message.get("interaction")))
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
            return self._error(used, **ids)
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
            return self._error(ApiError(400, "interaction_failed", str(exc)), **ids)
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
        await self._send(metadata, data)
        self._sent += 1

    def _text(self, type: str, **fields: Any) -> str:
        return json.dumps({"type": type, "request_id": self._stream.id, **fields})

    def _error(self, error: ApiError, **ids: str) -> str:
        return json.dumps({"type": "error", "message": error.message, "code": error.code, **ids})


def _message(data: str | bytes, most_bytes: int) -> dict[str, Any]:
    if not isinstance(data, str):
        raise invalid("This socket takes JSON in text messages.")
    if len(data) > most_bytes:
        raise too_large(f"This message may have {most_bytes:,} bytes. Refer to media by file id.")
    return json_object(data)
