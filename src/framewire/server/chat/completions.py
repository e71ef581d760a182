"""/v1/chat/completions, on the local model or as a gateway."""

import asyncio
import json
import re
import time
import uuid
from collections.abc import AsyncIterator
from itertools import accumulate, chain, islice
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field

from framewire.server.chat.blocking import ModelCall, in_thread
from framewire.server.chat.gateway import UNNAMED, Gateway
from framewire.server.chat.media import ContentPart, read_media
from framewire.server.chat.replies import CHAT_REPLIES
from framewire.server.http import sse
from framewire.server.http.bodies import json_object, parse, read_whole
from framewire.server.http.errors import invalid
from framewire.server.http.schemas import Body, given, request_body
from framewire.server.services import public_name, services_of
from framewire.understand.asking import notes_of
from framewire.understand.backends.base import Finish, Message, Reply, ReplyOptions
from framewire.understand.backends.messages import to_wire
from framewire.understand.showing import Shown

router = APIRouter(tags=["Understanding"])
_UPSTREAM_ONLY = (
    *("tools", "functions", "logprobs", "logit_bias", "frequency_penalty", "presence_penalty"),
    *("mm_processor_kwargs", "audio"),
)
_NOTE_BYTES = 2048
_ROLES: dict[str, Any] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_EXAMPLE_PARTS = [
    {"type": "video_url", "video_url": {"url": "https://media.example/talk.mp4", "num_frames": 16}},
    {"type": "text", "text": "What happens?"},
]


class _ExtensibleBody(Body):
    """An upstream may know fields that this server does not."""

    model_config = ConfigDict(extra="allow")


class Turn(_ExtensibleBody):
    role: str = Field(examples=["user"])
    content: str | list[ContentPart] | None = Field(None, description="Text, or a list of parts.")

    @property
    def parts(self) -> list[ContentPart]:
        return self.content if isinstance(self.content, list) else []


class JsonSchema(_ExtensibleBody):
    schema_: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(_ExtensibleBody):
    type: str
    json_schema: JsonSchema | None = None


class ChatBody(_ExtensibleBody):
    messages: list[Turn] = Field(
        min_length=1,
        description="A message's `content` is text, or a list of parts. A video is the part "
        '`{"type": "video_url", "video_url": {"url": …, "num_frames": 16}}`.',
    )
    model: str | None = None
    stream: bool = False
    stream_options: dict[str, Any] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    n: int = 1
    response_format: ResponseFormat | None = None
    media_io_kwargs: dict[Literal["video", "image", "audio"], dict[str, Any]] = Field(
        {}, description='Under "video": keywords of /v1/media/frames, for every video of the request.'
    )
    video_config: dict[str, Any] = Field({}, description="SGLang's name for the same.")


@router.post(
    "/v1/chat/completions",
    openapi_extra=request_body(
        ChatBody, form=False, example={"messages": [{"role": "user", "content": _EXAMPLE_PARTS}]}
    ),
    responses=CHAT_REPLIES,
)
async def create_chat_completion(request: Request) -> Response:
    """Chat with `video_url`, `image_url` and `file` parts, streamed or not.

    An upstream also gets the fields that are not listed here, such as `chat_template_kwargs`.
    """
    services, call = services_of(request), ModelCall(request)
    gateway: Gateway | None = request.app.state.gateway
    fields = json_object(await read_whole(request))
    body = parse(ChatBody, fields)
    _check_parts(body, forwarded=gateway is not None)
    reply_options = None if gateway else _reply_options(body)
    wanted = [part for turn in body.messages for part in turn.parts if part.is_media]
    for_videos = body.video_config | body.media_io_kwargs.get("video", {})
    with services.metrics.stage("chat", "read"):
        media = await read_media(request, call, wanted, for_videos)
    request.scope["cleanup"].enter_context(services.metrics.stage("chat", "model"))
    notes = notes_of(media)
    if misplaced := {"subtitles", "transcribe"} & fields.keys():
        notes.append(f"{min(misplaced)} gives no words here. Put it beside the video's url.")
    if gateway:
        response = await _forward(request, gateway, fields, body, media, notes)
    else:
        response = await _answer(call, body, media, reply_options)
    if notes:
        response.headers["X-Notes"] = json.dumps(_brief(notes))
    return response


def _brief(notes: list[str]) -> list[str]:
    """Proxies refuse a reply whose headers are long."""
    totals = accumulate(len(json.dumps(note)) for note in notes)
    kept = [note for note, total in zip(notes, totals, strict=True) if total <= _NOTE_BYTES]
    return kept if kept == notes else [*kept, f"{len(notes) - len(kept)} more notes are left out."]


async def _answer(
    call: ModelCall, body: ChatBody, media: list[Shown], reply_options: ReplyOptions | None
) -> Response:
    reply = call.backend.chat(_messages(body, media), reply_options, schema=_schema(body))
    head = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "created": int(time.time()),
        "model": public_name(call.backend.name),
    }
    if body.stream:
        return await sse.respond(_chunks(reply, head, bool((body.stream_options or {}).get("include_usage"))))
    message = {"role": "assistant", "content": await asyncio.to_thread(reply.read)}
    finish = reply.finish or Finish()
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": finish.reason}
    return JSONResponse({**head, "object": "chat.completion", "choices": [choice], "usage": _usage(finish)})


def _check_parts(body: ChatBody, *, forwarded: bool) -> None:
    for part in chain.from_iterable(turn.parts for turn in body.messages):
        if part.is_media or (part.type == "text" and part.text is not None):
            continue
        if not forwarded or part.type not in ("audio_url", "input_audio", "refusal"):
            raise invalid(
                f"A part is text, video_url, image_url or file; this is {part.type[:40]!r}.", "messages"
            )
        if part.type != "refusal" and not _is_inline((part.model_extra or {}).get(part.type), part.type):
            raise invalid("Audio goes inline: a data URL in audio_url, or base64 in input_audio.", "messages")


def _is_inline(audio: Any, type: str) -> bool:
    """No URL may reach the upstream, which would fetch it under its own policy."""
    key = "url" if type == "audio_url" else "data"
    if not isinstance(audio, dict) or set(audio) - {key, "format"} or not isinstance(audio.get(key), str):
        return False
    # Some servers take a URL or a file's name where base64 belongs.
    is_base64 = key == "data" and re.fullmatch(r"[A-Za-z0-9+/=\r\n]+", audio[key][:4096]) is not None
    return is_base64 or bool(audio[key].startswith("data:"))


def _reply_options(body: ChatBody) -> ReplyOptions:
    for name in ("n", *_UPSTREAM_ONLY):
        if body.n != 1 if name == "n" else (body.model_extra or {}).get(name):
            raise invalid(f"The local model does not take {name}. A server behind --upstream may.", name)
    for turn in body.messages:
        if turn.role not in _ROLES:
            raise invalid(f"A role is one of {', '.join(_ROLES)}, not {turn.role[:40]!r}.", "messages")
    options = given(body, ["temperature", "top_p", "seed", "stop"])
    for longest in given(body, ["max_tokens", "max_completion_tokens"]).values():
        options["max_new_tokens"] = longest
    return ReplyOptions(**options)


def _schema(body: ChatBody) -> dict[str, Any] | None:
    wanted = body.response_format
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type not in ("json_object", "json_schema"):
        raise invalid("response_format's type is text, json_object or json_schema.", "response_format")
    return wanted.json_schema.schema_ if wanted.json_schema else {"type": "object"}


def _messages(body: ChatBody, media: list[Shown]) -> list[Message]:
    loaded = iter(media)
    return [
        Message(
            [
                each
                for part in turn.parts
                for each in (next(loaded).parts if part.is_media else [part.text or ""])
            ]
            or [turn.content if isinstance(turn.content, str) else ""],
            _ROLES[turn.role],
        )
        for turn in body.messages
    ]


async def _chunks(reply: Reply, head: dict[str, Any], with_usage: bool) -> AsyncIterator[bytes]:
    head = {**head, "object": "chat.completion.chunk"}

    def chunk(delta: dict[str, str], reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return sse.event({**head, "choices": [choice]})

    opening = chunk({"role": "assistant", "content": ""})
    async for piece in in_thread(reply):
        yield opening + chunk({"content": piece})
        opening = b""
    finish = reply.finish or Finish()
    yield opening + chunk({}, finish.reason)
    if with_usage:
        yield sse.event({**head, "choices": [], "usage": _usage(finish)})


def _usage(finish: Finish) -> dict[str, int]:
    prompt, completion = finish.prompt_tokens or 0, finish.completion_tokens or 0
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


async def _forward(
    request: Request,
    gateway: Gateway,
    fields: dict[str, Any],
    body: ChatBody,
    media: list[Shown],
    notes: list[str],
) -> Response:
    """The client's body goes on as it came, but for its media. What is not done as asked joins `notes`."""
    services = services_of(request)
    parts = [part for shown in media for part in shown.parts]
    contents, extra = await asyncio.to_thread(to_wire, parts, gateway.transport)
    remaining = iter(contents)
    wired = (list(chain.from_iterable(islice(remaining, len(shown.parts)))) for shown in media)
    for raw, turn in zip(fields["messages"], body.messages, strict=True):
        if turn.parts:
            pairs = zip(raw["content"], turn.parts, strict=True)
            raw["content"] = [
                each
                for as_sent, part in pairs
                for each in (next(wired) if part.is_media else [_without_unknown_keys(as_sent)])
            ]
    sent = {name: value for name, value in fields.items() if name not in ("media_io_kwargs", "video_config")}
    # A client may have taken the stand-in for a name from /v1/models.
    model = services.settings.vlm or (body.model != UNNAMED and body.model)
    model = model or await asyncio.to_thread(lambda: services.need_backend().name)
    replies = gateway.relay({**sent, **extra, "model": model, "stream": body.stream}, notes.extend)
    if body.stream:
        return await sse.respond(replies)
    return Response(b"".join([reply async for reply in replies]), media_type="application/json")


def _without_unknown_keys(part: dict[str, Any]) -> dict[str, Any]:
    # vLLM goes by a part's keys when it has a uuid, whatever its type says.
    return {name: value for name, value in part.items() if name in ("type", part["type"], "cache_control")}
