"""SGLang's four LoRA routes. A change waits for the running job, and holds for those that begin later."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from framewire.generate.lora import MergeMode
from framewire.server.generation.bodies import MOST_LORAS, LoraBody
from framewire.server.generation.paths import weights_label
from framewire.server.generation.requests import to_lora
from framewire.server.http.bodies import json_object, parse, read_body, read_whole
from framewire.server.http.errors import invalid
from framewire.server.http.quotas import quotas_of
from framewire.server.http.schemas import Body, request_body
from framewire.server.services import services_of

router = APIRouter(prefix="/v1", tags=["LoRA"])
_FIELDS = {
    "lora_nickname": "name",
    "lora_path": "path",
    "target": "target",
    "strength": "scale",
    "lora_alpha": "alpha",
}


class SetBody(Body):
    lora_nickname: str | list[str] = Field(description="One or several. An empty list removes all.")
    lora_path: str | list[str | None] | None = Field(None, description="Weights under --allow-weights.")
    target: str | list[str] = "all"
    strength: float | list[float] = 1.0
    lora_alpha: float | list[float | None] | None = None
    merge_mode: MergeMode = "auto"


class UnmergeBody(Body):
    target: str = "all"


class MergeBody(UnmergeBody):
    strength: float | None = Field(None, description="Default: the strength that each was set with.")


class Done(BaseModel):
    status: Literal["ok"] = "ok"
    message: str


@router.post("/set_lora", openapi_extra=request_body(SetBody, form=False))
async def set_lora(request: Request) -> Done:
    services = services_of(request)
    engine = services.need_engine()
    body = await read_body(request, SetBody)
    count = len(body.lora_nickname) if isinstance(body.lora_nickname, list) else 1
    if count > MOST_LORAS:
        raise invalid(f"A request may set {MOST_LORAS} LoRAs, not {count}.", "lora_nickname")
    columns = {}
    for name, field in _FIELDS.items():
        value = getattr(body, name)
        columns[field] = value if isinstance(value, list) else [value] * count
        if len(columns[field]) != count:
            raise invalid(
                f"{name} has {len(value)} entries for {count} nicknames. Give one, or one each.", name
            )
    rows = [LoraBody(**{field: column[row] for field, column in columns.items()}) for row in range(count)]
    loras = await asyncio.to_thread(lambda: [to_lora(row, services.settings) for row in rows])
    await _change(request, engine.set_lora, loras, mode=body.merge_mode)
    return Done(message=f"LoRAs set: {', '.join(columns['name']) or 'none'}.")


@router.post("/merge_lora_weights", openapi_extra=request_body(MergeBody, form=False))
async def merge_lora_weights(request: Request) -> Done:
    engine = services_of(request).need_engine()
    body = parse(MergeBody, json_object(await read_whole(request) or b"{}"))
    await _change(request, engine.merge_lora, body.target, strength=body.strength)
    return Done(message=f"LoRA weights merged on {body.target}.")


@router.post("/unmerge_lora_weights", openapi_extra=request_body(UnmergeBody, form=False))
async def unmerge_lora_weights(request: Request) -> Done:
    engine = services_of(request).need_engine()
    body = parse(UnmergeBody, json_object(await read_whole(request) or b"{}"))
    await _change(request, engine.unmerge_lora, body.target)
    return Done(message=f"LoRA weights unmerged on {body.target}.")


@router.get("/list_loras")
async def list_loras(request: Request) -> dict[str, Any]:
    services = services_of(request)
    state = services.need_engine().list_loras()
    paths = await asyncio.to_thread(
        lambda: {nickname: weights_label(path, services.settings) for nickname, path in state.loaded.items()}
    )
    active = {}
    for target, loras in state.active.items():
        if loras:
            nicknames, merged = [str(lora.nickname) for lora in loras], target in state.merged
            entry = {
                "nickname": ",".join(nicknames),
                "nicknames": nicknames,
                "path": ",".join(paths.get(nickname, "") for nickname in nicknames),
                "merged": merged,
                "mode": "merged" if merged else "unmerged",
                "strength": loras[0].strength,
                "strengths": [lora.strength for lora in loras],
            }
            active[target] = [entry]
    return {
        "loaded_adapters": [{"nickname": name, "path": path} for name, path in paths.items()],
        "active": active,
    }


async def _change(request: Request, change: Callable[..., Any], *args: Any, **keywords: Any) -> None:
    services = services_of(request)
    quotas_of(request).model_requests.take(request, 1)
    await asyncio.to_thread(change, *args, timeout=services.loader.limits.deadline_seconds, **keywords)
