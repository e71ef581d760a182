"""The building blocks of request and reply models, and their place in the OpenAPI file."""

import dataclasses
import io
import typing
from collections.abc import Collection, Iterator
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, WithJsonSchema, create_model
from starlette.responses import Response

Upload = Annotated[InstanceOf[io.FileIO], WithJsonSchema({"type": "string", "format": "binary"})]


class Body(BaseModel):
    """A misspelt field is an error, because ignoring it would give a wrong answer in silence."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())


class MediaLocation(Body):
    """One of these says where the media is."""

    # Its name in the OpenAPI file.
    model_config = ConfigDict(title="Pointer")
    file_id: str | None = None
    url: str | None = None
    image_url: str | None = None
    video_url: str | None = None
    audio_url: str | None = None


Reference = str | MediaLocation | Upload
REFERENCE_HELP = "A URL, a data URL, base64, a file id or an upload."


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class ErrorReply(BaseModel):
    error: ErrorDetail


class Paging(BaseModel):
    after: str | None = Field(None, description="The last id of the page before.")
    limit: int = Field(20, ge=0, le=10_000)
    order: Literal["asc", "desc"] = "desc"


class Page(BaseModel):
    object: Literal["list"] = "list"
    first_id: str | None
    last_id: str | None
    has_more: bool


class Deleted(BaseModel):
    id: str
    object: str
    deleted: bool = True


def model_of(name: str, *groups: type[Any], omit: Collection[str] = (), **types: Any) -> Any:
    """A model with the fields of the library's option values, which go on checking their own ranges.

    `types` are for the fields that take less in JSON than in Python.
    """
    fields: dict[str, Any] = {
        field.name: (
            types.get(field.name, typing.get_type_hints(group)[field.name]) | None,
            Field(None, description=field.metadata["help"]),
        )
        for group in groups
        for field in dataclasses.fields(group)
        if field.name not in omit
    }
    return create_model(name, __base__=Body, **fields)


def given(body: object, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(body, name)) is not None}


def request_body(
    model: type[BaseModel], *, json: bool = True, form: bool = True, example: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body. `example` is of the JSON."""
    kinds = ["application/json"] * json + ["multipart/form-data"] * form
    content = {kind: {"schema": _schema(model)} for kind in kinds}
    if example:
        content["application/json"]["example"] = example
    return {"requestBody": {"required": True, "content": content}}


def described(
    model: type[BaseModel], example: dict[str, Any], others: dict[str, Any]
) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that writes its own JSON. `others` describes its other media types."""
    return {200: {"model": model, "content": {"application/json": {"example": example}, **others}}}


def properties_of(model: type[BaseModel]) -> dict[str, Any]:
    return dict(_schema(model)["properties"])


def response_types(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that answers with more than JSON."""
    return {200: {"content": {kind: {} for kind in media_types}}}


def only_types(*media_types: str) -> dict[str, Any]:
    """The keywords of a route that never answers with JSON."""
    return {"response_class": Response, "responses": response_types(*media_types)}


@cache
def structured_fields(model: type[BaseModel]) -> dict[str, str]:
    """The fields that a form may give as JSON text. Those of "numbers" it may also give as `1,2,3`."""
    found = {}
    for name, schema in _schema(model).get("properties", {}).items():
        kinds = {arm.get("type") for arm in _arms(schema)} - {"null"}
        items = {arm.get("items", {}).get("type") for arm in _arms(schema)} - {None}
        if kinds & {"array", "object"}:
            found[name] = (
                "numbers" if kinds == {"array"} and items <= {"integer", "number"} and items else "json"
            )
    return found


@cache
def upload_fields(model: type[BaseModel]) -> set[str]:
    fields = _schema(model).get("properties", {}).items()
    return {name for name, schema in fields if any(arm.get("format") == "binary" for arm in _arms(schema))}


def _arms(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for arm in schema.get("anyOf", [schema]):
        yield from _arms(arm) if "anyOf" in arm else [arm]


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return [inlined(each) for each in node]
        if not isinstance(node, dict):
            return node
        shared = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {key: inlined(value) for key, value in (shared | node).items() if key != "$ref"}

    return dict(inlined(schema))
