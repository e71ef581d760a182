"""What the server's tests share."""

import base64
import io
import json
import socket
import sys
from urllib.parse import urlsplit

import av
import httpx
import numpy as np
import pytest
from PIL import Image

from tests.support.clips import paint, painted_numbers
from tests.support.needs import need_module
from tests.support.server import PATIENCE, Server, eventually

need_module("fastapi")
KEY = "sesame"


class PuppetServer(Server):
    def __init__(self, folder, *flags, env=None, **keywords):
        self._journal = folder / "journal"
        env = {"PUPPET_JOURNAL": str(self._journal), **(env or {})}
        super().__init__(folder, "--generator", "tests.server.puppet:Puppet", *flags, env=env, **keywords)

    def journal(self, prompt, event="began"):
        lines = self._journal.read_text().split("\n")[:-1] if self._journal.exists() else []
        return [
            entry for entry in map(json.loads, lines) if (entry["prompt"], entry["event"]) == (prompt, event)
        ]

    def create(self, prompt, **fields):
        return self.http.post("/v1/videos", json={"prompt": prompt, **fields}).raise_for_status().json()

    def hold(self, latch, **fields):
        """A job that is running, and stays so until the file `latch` exists."""
        before = len(self.journal(f"hold {latch}"))
        job = self.create(f"hold {latch}", **fields)
        eventually(lambda: len(self.journal(f"hold {latch}")) > before)
        return job

    def content(self, job, **query):
        return self.http.get(f"/v1/videos/{job['id']}/content", params=query).raise_for_status().content


def _address(number):
    if sys.platform != "linux":
        pytest.skip("only Linux has more than one loopback address")
    return f"127.0.0.{number}"


def client_at(server, number, **headers):
    """An HTTP client whose address is 127.0.0.`number`."""
    transport = httpx.HTTPTransport(local_address=_address(number))
    return httpx.Client(base_url=server.url, headers=headers, transport=transport, timeout=PATIENCE)


def socket_at(server, number, sent=b""):
    """A connection from that address, with so small a buffer that a reply which is not read stays unsent."""
    connection = socket.socket()
    connection.settimeout(PATIENCE)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.bind((_address(number), 0))
    connection.connect(("127.0.0.1", urlsplit(server.url).port))
    connection.sendall(sent)
    return connection


def post(path, body=b"", *, length=None, kind="application/json"):
    """A request's bytes. With a `length` past the body's own, it is unfinished."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    return (
        f"{head}Authorization: Bearer {KEY}\r\nContent-Length: {length or len(body)}\r\n\r\n".encode() + body
    )


def decoded(mp4):
    with av.open(io.BytesIO(mp4)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def numbers_in(mp4):
    return painted_numbers(decoded(mp4))


def picture(number, format="png"):
    file = io.BytesIO()
    Image.fromarray(paint(number)).save(file, format)
    return file.getvalue()


def number_on(image):
    """The number painted on an image's bytes or data URL."""
    data = base64.b64decode(image.partition(",")[2]) if isinstance(image, str) else image
    return painted_numbers([np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))])[0]


def data_url(data, kind="video/mp4"):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def refused(reply, status, *words):
    """The error of a reply that has this status, OpenAI's shape, and these words."""
    assert reply.status_code == status, reply.text
    error = reply.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert "Traceback" not in reply.text
    assert all(word in error["message"] for word in words), error["message"]
    return error


def completion(text):
    """For an upstream: `text`, streamed or whole as the request asks."""
    from tests.support.upstream import event_stream

    def reply(body):
        content = text(body) if callable(text) else text
        if body.get("stream"):
            return event_stream(content[:4], content[4:])
        choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        return (
            200,
            {"Content-Type": "application/json"},
            json.dumps({"object": "chat.completion", "choices": [choice]}),
        )

    return reply


def shown_numbers(body):
    """The numbers on the images that an upstream was sent."""
    parts = [
        part for turn in body["messages"] if isinstance(turn["content"], list) for part in turn["content"]
    ]
    return [number_on(part["image_url"]["url"]) for part in parts if part["type"] == "image_url"]


def passing_first_step(body):
    """For an upstream that grades: the second picture shows step 1 done."""
    steps = body["response_format"]["json_schema"]["schema"]["properties"]
    verdicts = {name: {"notes": "<i>seen</i>", "status": "not_seen", "picture": 0} for name in steps}
    verdicts["1"] |= {"status": "done", "picture": 2}
    return json.dumps(verdicts)
