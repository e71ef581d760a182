"""What the HTTP routes offer, by a running server's OpenAPI file and by its answers."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import framewire as fw
from tests.promises import sockets
from tests.promises.keywords import describe, is_unknown
from tests.promises.record import NONSENSE
from tests.support.clips import numbered_clip, paint
from tests.support.server import Server
from tests.support.upstream import upstream

# Other spellings, which the OpenAPI file leaves out.
WRAPPERS = ("extra_body", "extra_json", "sampling_params", "video_params")
LORA_NAMES = (
    *("lora_name", "adapter", "nickname", "lora_nickname", "local_path", "lora_path", "lora_local_path"),
    *("lora_scale", "strength", "lora_alpha", "lora_int_id"),
)
HANDLER_PARAMETERS = {
    "prompt": "What?",
    "max_new_tokens": 8,
    "temperature": 0,
    "top_p": 1,
    "seed": 1,
    "fps": 1,
    "max_frames": 2,
    "input_type": "video",
    "mode": "rubric",
    "rubric": "A step",
    "output_format": "json",
}


def survey(earlier):
    with TemporaryDirectory() as folder, upstream() as model:
        video = fw.to_data_url(numbered_clip(Path(folder, "clip.mp4"), 10).read_bytes())
        flags = ("--generator", "tests.promises.generator:Counting", "--upstream", model.url, "--workers", 1)
        with Server(folder, *flags) as server:
            lines = {}
            for found in (_declared(server), _answered(server, video), sockets.survey(server)):
                for subject, words in found:
                    lines[f"server {subject}"] = sorted({*lines.get(f"server {subject}", ()), *words})
            return lines | _client(server, earlier)


def _declared(server):
    api = server.http.get("/openapi.json").json()
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            yield f"{route} is", ["served"]
            query = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
            schema = {
                "properties": {each["name"]: each["schema"] for each in query},
                "required": [each["name"] for each in query if each.get("required")],
            }
            if query:
                yield from _request(f"{route} query", [schema], api)
            bodies = operation.get("requestBody", {}).get("content", {})
            yield f"{route} reads", bodies
            yield from _request(route, [body["schema"] for body in bodies.values()], api)
            for kind, reply in operation["responses"].get("200", {}).get("content", {}).items():
                yield f"{route} gives", [kind, *_reply_fields(reply.get("schema", {}), api)]


def _arms(schemas, api):
    """The alternatives in `schemas`, with references followed and lists opened."""
    for schema in schemas:
        if "$ref" in schema:
            yield from _arms([api["components"]["schemas"][schema["$ref"].rpartition("/")[2]]], api)
        elif inner := schema.get("anyOf") or schema.get("oneOf") or ("items" in schema and [schema["items"]]):
            yield from _arms(inner, api)
        else:
            yield schema


def _request(thing, schemas, api):
    arms = list(_arms(schemas, api))
    objects = [arm for arm in arms if "properties" in arm]
    names = {name for arm in objects for name in arm["properties"]}
    required = [set(arm.get("required", ())) for arm in objects]
    yield f"{thing} takes", names
    if objects:
        yield f"{thing} requires", set.intersection(*required)
    texts = [arm.get("enum") or [arm.get("const")] for arm in arms if arm.get("type") == "string"]
    if [None] not in texts and all("type" in arm for arm in arms):
        yield f"{thing} allows", [value for values in texts for value in values]
    for name in names:
        inner = [arm["properties"][name] for arm in objects if name in arm["properties"]]
        yield from _request(f"{thing} {name}", inner, api)


def _reply_fields(schema, api):
    for arm in _arms([schema], api):
        for name, inner in arm.get("properties", {}).items():
            yield from [name, *(f"{name}.{field}" for field in _reply_fields(inner, api))]


def _answered(server, video):
    """Routes, fields and headers that the OpenAPI file does not describe."""
    http = server.http
    job = server.finished(http.post("/v1/videos", json={"prompt": "a"}).json())
    chat = {"messages": [{"role": "user", "content": [{"type": "video_url", "video_url": {"url": video}}]}]}
    image = fw.to_data_url(fw.encode_image(paint(0)))
    for route, body in [
        *(
            (f"GET {path}", None)
            for path in ("/", "/docs", "/openapi.json", "/health", "/stats", "/v1/models")
        ),
        ("GET /v1/list_loras", None),
        ("HEAD /health", None),
        ("HEAD /v1/videos/{}/content", None),
        ("POST /v1/videos/sync", {"prompt": "a"}),
        ("POST /v1/media/frames", {"source": video, "num_frames": 1}),
        ("POST /v1/grade", {"source": video, "rubric": ["A step"]}),
        ("POST /v1/chat/completions", chat),
        *(("POST /", {"inputs": inputs}) for inputs in (video, image, [image, image])),
        ("POST /", {"inputs": video, "parameters": HANDLER_PARAMETERS}),
        ("POST /predict", {"inputs": video}),
    ]:
        reply = http.request(*route.format(job["id"]).split(), json=body)
        if reply.is_success:
            yield f"{route} is", ["served"]
            yield f"{route} sets", [name for name in reply.headers if name.startswith("x-")]
            is_ours = route not in ("GET /openapi.json", "POST /v1/chat/completions")
            if is_ours and reply.content and "json" in reply.headers["content-type"]:
                # The names of stages follow the implementation.
                yield (
                    f"{route} gives",
                    [it for it in sockets.fields(reply.json()) if "stage_seconds." not in it],
                )
    reply = http.post("/", json={"inputs": video, "parameters": {**HANDLER_PARAMETERS, NONSENSE: 1}}).json()
    ignored = next(warning for warning in reply["warnings"] if NONSENSE in warning)
    yield "POST / parameters takes", set(HANDLER_PARAMETERS) - set(re.findall(r"\w+", ignored))
    for thing, names, body in [
        ("POST /v1/videos", WRAPPERS, lambda name: {name: {"seed": []}}),
        ("POST /v1/videos lora", LORA_NAMES, lambda name: {"lora": {name: []}}),
    ]:
        replies = {name: http.post("/v1/videos", json={"prompt": "a", **body(name)}) for name in names}
        yield f"{thing} takes", [name for name, reply in replies.items() if not is_unknown(reply.text)]
    variants = ("video", "thumbnail", "preview", "spritesheet", "0", "thumbnail_0")
    served = [each for each in variants if http.get(f"{job['url'].split('?')[0]}?variant={each}").is_success]
    yield "GET /v1/videos/{}/content variant serves", served
    yield "GET /metrics gives", re.findall(r"# TYPE (framewire_\w+)", http.get("/metrics").text)
    yield "any error gives", sockets.fields(http.get("/no-such-route").json())


def _client(server, earlier):
    """Only a server can tell which of the reading keywords `Client` takes."""
    lines = {}
    with fw.Client(server.url) as client:
        for name in ("probe", "load_video"):
            method = getattr(client, name)
            lines |= describe(
                f"server Client.{name}",
                getattr(fw.Client, name),
                earlier,
                lambda method=method, **keywords: method(b"no video", **keywords),
                set(earlier[f"python framewire.{name} takes"]) - {"access", "limits", "headers", "cache"},
            )
    return lines
