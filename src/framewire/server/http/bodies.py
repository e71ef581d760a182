"""A request's body, whether JSON, a form or bare bytes, as one checked value."""

import asyncio
import codecs
import io
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser
from starlette.requests import Request

from framewire._core.suggestions import refuse_unknown
from framewire.server.http.errors import ApiError, invalid, too_large
from framewire.server.http.quotas import quotas_of
from framewire.server.http.schemas import structured_fields, upload_fields
from framewire.server.http.values import ValueCount, check_lists

M = TypeVar("M", bound=BaseModel)
_MOST_PARTS = 1000
_MOST_FILES = 64
# Describing each of more faults than this would hold up the event loop.
_MOST_FAULTS = 1000


class FormText(str):
    """A form's value, which may stand for a number or a boolean."""


async def read_body(request: Request, model: type[M], *, bare: str | None = None) -> M:
    return parse(model, await read_fields(request, bare=bare))


async def read_fields(request: Request, *, bare: str | None = None) -> dict[str, Any]:
    """Uploads become open files. A body of any other type is the field `bare`, and the query has the rest."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "multipart/form-data":
        return nest(await _read_multipart(request))
    if bare and kind not in ("application/json", "application/x-www-form-urlencoded"):
        return nest([*request.query_params.multi_items(), (bare, await _spool(request))])
    data = await read_whole(request)
    # curl calls JSON a form unless it is told otherwise.
    if kind == "application/x-www-form-urlencoded" and not re.match(rb"\s*\{", data):
        return nest(await _read_urlencoded(request, data))
    return json_object(data)


def json_object(data: str | bytes | bytearray) -> dict[str, Any]:
    if not isinstance(data, str) and data.startswith(codecs.BOM_UTF8):
        data = data[3:]
    ValueCount().add(data)
    try:
        value = from_json(data, allow_inf_nan=False)
    except ValueError as exc:
        raise invalid(f"This is not valid JSON: {exc}.") from None
    if not isinstance(value, dict):
        raise invalid(f"Send a JSON object, not a {type(value).__name__}.")
    return value


def parse(model: type[M], fields: Mapping[str, Any]) -> M:
    """Null, and a form's empty value, mean that a field is not given."""
    if len(fields) > _MOST_PARTS:
        raise too_large(f"An object has {len(fields):,} fields, and may have {_MOST_PARTS:,}.")
    given = {
        name: _unpacked(value, structured_fields(model).get(name))
        for name, value in fields.items()
        if value is not None and not (isinstance(value, FormText) and not value and name != "prompt")
    }
    if model.model_config.get("extra") == "forbid":
        refuse_unknown([str(name)[:100] for name in given], list(model.model_fields))
    for name, value in given.items():
        # Pydantic would take a file for a list of its lines.
        if isinstance(value, io.FileIO) and name not in upload_fields(model):
            raise invalid(f"{name[:100]} is not a file. Send it as text.", name[:100])
    check_lists(model, given)
    try:
        return model.model_validate(given)
    except ValidationError as exc:
        raise _refusal(model, given, exc) from None


def _refusal(model: type[BaseModel], given: dict[str, Any], faults: ValidationError) -> ApiError:
    if faults.error_count() > _MOST_FAULTS:
        # So many are mostly one fault all through a list, and its first items show that too.
        try:
            model.model_validate({name: v[:10] if isinstance(v, list) else v for name, v in given.items()})
        except ValidationError as fewer:
            faults = fewer
    if faults.error_count() > _MOST_FAULTS:
        return invalid(f"The body has over {_MOST_FAULTS:,} invalid values. /docs lists the fields.")
    return validation_error(faults.errors(include_url=False, include_input=False))


def validation_error(problems: Iterable[Any]) -> ApiError:
    first, *others = problems
    where = [part for part in first["loc"] if part not in ("query", "path")]
    name = str(where[0]) if where else None
    # A union reports each of its arms. The one that got deepest into the value is the one that was meant.
    arms = [first, *(problem for problem in others if problem["loc"][:1] == first["loc"][:1])]
    deepest = max(arms, key=lambda problem: len(problem["loc"]))
    path = [str(part) for part in deepest["loc"][1:] if re.fullmatch(r"[a-z_0-9]+", str(part))]
    path = [part for part in path if part not in (name, "str", "int", "float", "bool")]
    return invalid(f"{'.'.join([name or 'The request', *path])}: {deepest['msg']}.", name)


def typed(value: Any) -> Any:
    """A free-form value with its form texts read as the numbers or booleans that they spell."""
    if isinstance(value, dict):
        return {name: typed(each) for name, each in value.items()}
    if isinstance(value, list) and not {FormText, dict, list}.isdisjoint(map(type, value)):
        return [typed(each) for each in value]
    if isinstance(value, FormText):
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
        return str(value)
    return value


def nest(items: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Undo the OpenAI SDK's flattening: `a[b]`, `a[]` and `a[][b]`. A repeated name makes a list."""
    fields: dict[str, Any] = {}
    for key, value in items:
        shape = re.fullmatch(r"([^\[\]]+)((?:\[[^\[\]]*\]){0,8})", key)
        if shape is None:
            raise invalid(f"The form has a field named {key[:100]!r}, which cannot be read.")
        path = [shape[1], *re.findall(r"\[(.*?)\]", shape[2])]
        try:
            _place(fields, path, FormText(value) if isinstance(value, str) else value)
        except (AttributeError, TypeError):
            raise invalid(f"The form gives {shape[1][:100]} in two shapes. Give only one.") from None
    return fields


def _place(into: dict[str, Any], path: list[str], value: Any) -> None:
    name, *rest = path
    if not rest:
        earlier = into.setdefault(name, value)
        if earlier is not value:
            into[name] = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
    elif rest == [""]:
        into.setdefault(name, []).append(value)
    elif rest[0]:
        _place(into.setdefault(name, {}), rest, value)
    else:
        # A key that the last map has already begins the next one.
        maps = into.setdefault(name, [])
        if not maps or (len(rest) == 2 and rest[1] in maps[-1]):
            maps.append({})
        _place(maps[-1], rest[1:], value)


def _unpacked(value: Any, structure: str | None) -> Any:
    if not isinstance(value, FormText) or structure is None:
        return value
    if value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
    return value.split(",") if structure == "numbers" else value


class _TextMeter:
    """Bounds the part of a body that is held in memory."""

    def __init__(self, request: Request) -> None:
        self._quotas, self._most = quotas_of(request), request.app.state.settings.max_json_bytes
        self._take, self._held, self._values = self._quotas.body_bytes.take(request), 0, ValueCount()

    def add(self, text: bytes) -> None:
        self._held += len(text)
        if self._held > self._most:
            raise too_large(
                f"The body has over {self._most:,} bytes of text (--max-json-bytes). Upload media as a file."
            )
        self._take(len(text))
        self._values.add(text)

    async def turn_to_parse(self) -> None:
        await self._quotas.parsing.wait(self._values.count)


async def read_whole(request: Request) -> bytearray:
    meter, data = _TextMeter(request), bytearray()
    async for chunk in request.stream():
        meter.add(chunk)
        data += chunk
    await meter.turn_to_parse()
    return data


async def _read_urlencoded(request: Request, data: bytearray) -> Any:
    async def chunks() -> Any:
        for start in range(0, len(data) + (1 << 16), 1 << 16):
            yield bytes(data[start : start + (1 << 16)])
            await asyncio.sleep(0)

    try:
        form = await FormParser(request.headers, chunks(), max_part_size=1 << 20).parse()
    except MultiPartException as exc:
        raise invalid(
            f"{exc.message} Send JSON, a multipart form, or a file with its Content-Type."
        ) from None
    # Escaped commas and brackets show only now.
    items, values = form.multi_items(), ValueCount()
    for _, value in items:
        values.add(value)
    await quotas_of(request).parsing.wait(values.count)
    return items


class _MeteredParser(MultiPartParser):
    """Counts the text of a form as a whole, where Starlette bounds only each field, and its files too."""

    # A file is on disk in the end, and until then its memory is not counted.
    spool_max_size = 1 << 16

    def __init__(self, request: Request) -> None:
        super().__init__(
            request.headers,
            request.stream(),
            max_files=_MOST_FILES,
            max_fields=_MOST_PARTS,
            max_part_size=1 << 62,
        )
        self.text = _TextMeter(request)
        self._add_files = quotas_of(request).descriptors.take(request)
        self._add_upload_bytes = quotas_of(request).upload_bytes.take(request)

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        if self._current_part.file is not None:
            self._add_files(1)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            self.text.add(data[start:end])
        else:
            self._add_upload_bytes(end - start)
        super().on_part_data(data, start, end)


async def _read_multipart(request: Request) -> list[tuple[str, Any]]:
    parser = _MeteredParser(request)
    try:
        form = await parser.parse()
    except MultiPartException as exc:
        raise invalid(f"The form cannot be read: {exc.message}") from None
    items = [
        (name, _own(request, value.file, value.filename) if isinstance(value, UploadFile) else value)
        for name, value in form.multi_items()
    ]
    await parser.text.turn_to_parse()
    return items


async def _spool(request: Request) -> io.FileIO:
    quotas_of(request).descriptors.take(request, 1)
    add_bytes = quotas_of(request).upload_bytes.take(request)
    with tempfile.TemporaryFile() as file:
        async for chunk in request.stream():
            add_bytes(len(chunk))
            await asyncio.to_thread(file.write, chunk)
        return _own(request, file, None)


def _own(request: Request, spooled: IO[bytes], name: str | None) -> io.FileIO:
    """A plain file, which a Loader passes to its worker without a copy. It closes with the request."""
    with spooled:
        file = io.FileIO(os.dup(spooled.fileno()))
    request.scope["cleanup"].enter_context(file)
    file.seek(0)
    file.name = name or "upload"
    return file
