"""Requests that schemathesis invents from the OpenAPI file. The server may contact no host that they name."""

import json
import os
import random
import re
import subprocess
import sys

import pytest

from tests.server.helpers import PuppetServer, completion, data_url, picture
from tests.support.needs import need_module
from tests.support.upstream import upstream

need_module("schemathesis")
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance"


EFFORT = int(os.environ.get("FRAMEWIRE_FUZZ_EFFORT", "1"))
ODD_VALUES = [
    *(0, -1, 1, 3, 0.5, 1e-320, 1e308, 2**63, 10**400, True, False),
    *("", "auto", "\0", "é" * 5000, "1e9", "3x3", "file-" + "0" * 40),
    *(
        [],
        [0],
        [-1, 2**70],
        [[]],
        [None],
        ["a"],
        {},
        {"": {}},
        {"video": {"fps": 1e308}},
        {"type": "json_schema"},
    ),
]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    small = "--max-generated-pixels", 20_000, "--max-output-frames", 64, "--workers", 1
    folder = tmp_path_factory.mktemp("target")
    with (
        upstream(completion("Fine.")) as model,
        PuppetServer(folder, "--upstream", model.url, *small) as server,
    ):
        yield server
        assert "Traceback" not in server.log, server.log[server.log.find("Traceback") :][:5000]


def test_schemathesis_finds_no_500_and_no_reply_that_the_file_does_not_describe(target):
    options = {
        "--checks": CHECKS,
        "--phases": "examples,fuzzing",
        "--max-examples": 8 * EFFORT,
        "--seed": 1,
        "--suppress-health-check": "all",
        "--generation-database": "none",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{target.url}/openapi.json"]
    command += [f"{name}={value}" for name, value in options.items()]
    ran = subprocess.run(command, cwd=target.folder, capture_output=True, text=True, timeout=300 * EFFORT)
    assert ran.returncode == 0, ran.stdout[-8000:] + ran.stderr[-2000:]
    assert target.log.count(" POST ") > 80


def test_one_odd_field_in_a_sound_request_gives_no_500(target, clip):
    """Invented requests seldom hold real media, and so stop short of the decoder and the model."""
    source = data_url(clip.read_bytes())
    video = {"type": "video_url", "video_url": {"url": source}}
    sound = {
        "/v1/media/probe": {"source": source},
        "/v1/media/frames": {"source": source},
        "/v1/videos/sync": {"prompt": "p"},
        "/v1/images/generations": {"prompt": "p"},
        "/v1/images/edits": {"prompt": "p", "image": data_url(picture(1))},
        "/v1/chat/completions": {"messages": [{"role": "user", "content": [video]}]},
        "/v1/grade": {"source": source, "rubric": "1. Wave", "max_changes": 1},
        "/": {"inputs": source},
    }
    paths = target.http.get("/openapi.json").json()["paths"]
    cases = [
        (path, name, value)
        for path in sound
        for name in paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]
        for value in ODD_VALUES
    ]
    failures, statuses = [], set()
    for path, name, value in random.Random(1).sample(cases, min(len(cases), 200 * EFFORT)):
        body = json.dumps(sound[path] | {name: value})
        reply = target.http.post(path, content=body, headers={"Content-Type": "application/json"})
        statuses.add(reply.status_code)
        if reply.status_code >= 500:
            failures.append((path, name, repr(value)[:40], reply.json()["error"]["message"]))
    assert not failures
    assert {200, 400} <= statuses


def test_the_examples_of_chat_and_grade_work_and_their_replies_are_described(target, clip):
    jsonschema, api = need_module("jsonschema"), target.http.get("/openapi.json").json()

    def check(value, described):
        jsonschema.validate(value, described["schema"] | {"components": api["components"]})

    for path in ("/v1/chat/completions", "/v1/grade"):
        operation = api["paths"][path]["post"]
        takes, gives = operation["requestBody"]["content"], operation["responses"]["200"]["content"]
        for described in (takes["application/json"], gives["application/json"], gives["text/event-stream"]):
            check(described["example"], described)
        text = json.dumps(takes["application/json"]["example"])
        body = json.loads(re.sub(r"https://media\.example/\w+\.mp4", data_url(clip.read_bytes()), text))
        body |= {"report_name": "a.mp4", "evidence": True} if path == "/v1/grade" else {}
        reply = target.http.post(path, json=body).raise_for_status().json()
        check(reply, gives["application/json"])
        name = gives["application/json"]["schema"]["$ref"].rpartition("/")[2]
        assert set(reply) <= set(api["components"]["schemas"][name]["properties"])
        with pytest.raises(jsonschema.ValidationError):
            check({}, gives["application/json"])


def test_the_file_has_a_video_part_and_chat_examples_that_the_sdk_reads(target):
    types = need_module("openai.types.chat")
    chat = target.http.get("/openapi.json").json()["paths"]["/v1/chat/completions"]["post"]
    turn = chat["requestBody"]["content"]["application/json"]["schema"]["properties"]["messages"]["items"]
    part = turn["properties"]["content"]["anyOf"][1]["items"]
    video = part["properties"]["video_url"]["anyOf"][0]["properties"]
    assert all(video[name]["description"] for name in ("url", "num_frames", "fps", "start", "preset"))
    gives = chat["responses"]["200"]["content"]
    types.ChatCompletion.model_validate(gives["application/json"]["example"])
    *chunks, end = re.findall("data: (.*)", gives["text/event-stream"]["example"])
    reasons = [types.ChatCompletionChunk.model_validate_json(it).choices[0].finish_reason for it in chunks]
    assert (reasons, end) == ([None, "stop"], "[DONE]")
