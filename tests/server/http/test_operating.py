"""Keys, origins, bounds, errors, and what the server says of itself."""

import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest

import framewire as fw
from framewire.client.client import Client
from tests.server.helpers import KEY, PuppetServer, Server, refused
from tests.support.needs import need_module
from tests.support.server import PATIENCE, eventually

websockets, connect = need_module("websockets"), need_module("websockets.sync.client").connect
SOCKETS = ("/v1/realtime/video", "/v1/realtime_video/generate")


def handshake(server, path, **options):
    try:
        with connect(server.socket_url + path, proxy=None, **options):
            return 101
    except websockets.InvalidStatus as exc:
        return exc.response.status_code


def test_the_key_covers_every_route_and_socket_but_health(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = [
        (method, re.sub(r"\{.*?\}", "x", path)) for path, methods in paths.items() for method in methods
    ]
    routes += [("get", path) for path in ("/", "/docs", "/openapi.json", "/page/main.js", "/nowhere")]
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Basic \xff"}):
            open_to_all = [
                path
                for method, path in routes
                if stranger.request(method, path, headers=headers).status_code != 401
            ]
            assert open_to_all == ["/health"]
        refused(stranger.get("/stats", params={"api_key": KEY}), 401)
        assert stranger.get("/", auth=("anyone", KEY)).status_code == 200
    for path in SOCKETS:
        assert [handshake(server, path + query) for query in ("", "?api_key=no", f"?api_key={KEY}")] == [
            401,
            401,
            101,
        ]
        assert handshake(server, f"{path}?api_key=%ff") == 401
    assert KEY not in server.log


def test_pages_of_other_origins_are_refused_unless_allowed(server, bare):
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        refused(
            bare.http.post("/v1/files", files={"file": b"x"}, headers={"Origin": origin}),
            403,
            "--allow-origins",
        )
        assert handshake(bare, SOCKETS[0], origin=origin) == 403
    assert not bare.http.get("/v1/files").json()["data"]
    embedded = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "video"}
    refused(bare.http.get("/stats", headers=embedded), 403)
    assert bare.http.get("/", headers=embedded | {"Sec-Fetch-Dest": "document"}).status_code == 200
    assert bare.http.get("/stats", headers={"Origin": bare.url}).status_code == 200
    allowed = {"Origin": "https://app.example"}
    asking = allowed | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = httpx.options(f"{server.url}/v1/videos", headers=asking, trust_env=False)
    for reply in (
        preflight.raise_for_status(),
        server.http.get("/stats", headers=allowed).raise_for_status(),
    ):
        assert reply.headers["Access-Control-Allow-Origin"] == allowed["Origin"]


def test_a_name_that_was_pointed_at_the_server_is_refused(bare):
    refused(bare.http.get("/stats", headers={"Host": "other.example"}), 403, "--server-names")
    for host in ("localhost:1", "[::1]:1", "10.0.0.5"):
        assert bare.http.get("/stats", headers={"Host": host}).status_code == 200


def test_a_route_with_no_model_names_the_flag(bare):
    for path in ("/v1/chat/completions", "/v1/grade", "/"):
        refused(bare.http.post(path, json={}), 404, "--vlm", "--upstream")
    for path in ("/v1/videos", "/v1/videos/sync", "/v1/images/generations", "/v1/set_lora"):
        refused(bare.http.post(path, json={}), 404, "--generator")
    with connect(bare.socket_url + SOCKETS[0], proxy=None) as session:
        assert "--generator" in json.loads(session.recv(PATIENCE))["message"]
    assert bare.http.get("/v1/models").json()["data"] == []
    refused(bare.http.get("/nowhere"), 404)
    refused(bare.http.put("/health"), 405)


def test_bodies_are_bounded_while_they_stream(bare):
    address = urlsplit(bare.url)

    def status_after(head, body=b""):
        """The body never ends, so an answer shows that the server did not wait for all of it."""
        with socket.create_connection((address.hostname, address.port), PATIENCE) as connection:
            connection.sendall(
                f"POST /v1/media/probe HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode() + body
            )
            return int(connection.recv(4096).split()[1])

    def chunked(kind, data):
        return status_after(
            f"Transfer-Encoding: chunked\r\nContent-Type: {kind}", b"%x\r\n%b\r\n" % (len(data), data)
        )

    field = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n' + b"x" * 60_000 + b"\r\n"
    assert status_after("Content-Length: 2000000") == 413
    assert chunked("video/mp4", bytes((1 << 20) + 1)) == 413
    assert chunked("application/json", b" " * 100_001) == 413
    assert chunked("multipart/form-data; boundary=b", field * 2) == 413
    assert chunked("application/json", b"{") == 408


def test_a_small_body_of_very_many_values_is_refused_before_it_is_parsed(server):
    values = [{}] * 300_000
    parts = {f"extra_params[{name}]": (None, json.dumps(values[:150_000])) for name in "ab"}
    for request in ({"json": {"prompt": "p", "seed": values}}, {"files": parts}):
        refused(server.http.post("/v1/videos", **request), 413, "commas")
    msgpack = need_module("msgpack")
    with connect(f"{server.socket_url}{SOCKETS[1]}?api_key={KEY}", proxy=None) as session:
        session.send(msgpack.packb({"type": "init", "prompt": "p", "seed": [values, values]}))
        assert "500,000 values" in msgpack.unpackb(session.recv(PATIENCE))["content"]


def test_frames_that_clients_have_yet_to_take_are_bounded(tmp_path, clip):
    def asking(**fields):
        return {"files": {"file": clip.read_bytes()}, "data": {"format": "safetensors", **fields}}

    large, small = asking(num_frames=40, width=640, height=480), asking(num_frames=1)
    # A server of its own: `bare` would soon drop the client that does not read, which frees the frames.
    with Server(tmp_path, "--max-held-bytes", 30 << 20, "--workers", 1) as server:
        with server.http.stream("POST", "/v1/media/frames", **large) as unread:
            assert unread.status_code == 200
            refused(server.http.post("/v1/media/frames", **small), 429, "--max-held-bytes")
        eventually(lambda: server.http.post("/v1/media/frames", **small).status_code == 200, 30)


def test_request_ids_are_in_replies_and_in_the_log(bare):
    given = bare.http.get("/v1/files/a%0Ab", headers={"X-Request-Id": "mine-1"})
    made = bare.http.get("/stats", headers={"X-Request-Id": "not an id"})
    assert given.headers["X-Request-Id"] == "mine-1"
    eventually(lambda: f"[{made.headers['X-Request-Id']}] GET /stats 200" in bare.log)
    assert "[mine-1] GET /v1/files/a\\nb 404" in bare.log


def test_metrics_count_requests_and_stages(server, sdk, clip):
    def samples():
        families = need_module("prometheus_client.parser").text_string_to_metric_families(
            server.http.get("/metrics").text
        )
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    before = samples()
    server.http.post("/v1/media/frames", files={"file": clip.read_bytes()})
    server.finished(server.create("measured"))
    after = samples()
    for key in [
        ("framewire_requests_total", "/v1/media/frames", "200"),
        ("framewire_stage_seconds_count", "decode", "read"),
        ("framewire_stage_seconds_count", "encode", "generate"),
        ("framewire_loader_completed_total",),
    ]:
        assert after[key] == before.get(key, 0) + 1
    assert after["framewire_jobs_completed",] == server.stats()["jobs"]["completed"]
    assert [(model.id, model.task) for model in sdk.models.list()] == [
        ("served-7B", "chat"),
        ("tests.server.puppet:Puppet", "video"),
    ]


def test_full_queues_give_429_and_a_client_that_leaves_makes_room(tmp_path, web, clip):
    flags = "--workers", 1, "--max-queue", 0, "--max-jobs", 2, "--max-model-requests", 1, "--stall-seconds", 2
    with PuppetServer(tmp_path, *flags, "--allow-hosts", web.host) as server, ThreadPoolExecutor() as threads:
        server.hold(tmp_path / "latch")
        last = server.create("queued")
        reply = server.http.post("/v1/videos", json={"prompt": "one too many"})
        assert (refused(reply, 429)["code"], reply.headers["Retry-After"]) == ("queue_full", "1")
        (tmp_path / "latch").touch()
        server.finished(last)

        stuck = web.serve("/stuck.mp4", clip.read_bytes(), faults=["silent"] * 9)
        with Client(server.url, retries=0) as hasty, Client(server.url, retries=PATIENCE) as patient:
            with closing(HTTPConnection(urlsplit(server.url).netloc)) as leaving:
                as_json = {"Content-Type": "application/json"}
                leaving.request("POST", "/v1/media/probe", json.dumps({"source": stuck}), as_json)
                eventually(lambda: server.stats()["loader"]["busy"])
                with pytest.raises(fw.QueueFull):
                    hasty.probe(clip)
                waiting = threads.submit(patient.probe, clip)
                eventually(lambda: server.stats()["loader"]["refused"] > 1)
            assert waiting.result().num_frames == 60
        assert server.stats()["loader"]["cancelled"] == 1

        start = {"type": "init", "prompt": "noise stalled", "size": "640x480"}
        with connect(
            server.socket_url + SOCKETS[1], proxy=None, max_size=None, max_queue=1, close_timeout=0.1
        ) as viewer:
            viewer.send(need_module("msgpack").packb(start))
            eventually(lambda: server.journal("noise stalled", "ended"))


def test_a_port_or_a_data_folder_in_use_is_one_line_of_error(bare, tmp_path):
    for flags, word in [
        (["--port", str(urlsplit(bare.url).port), "--data-dir", tmp_path], "--port"),
        (["--port", "0", "--data-dir", bare.data], "--data-dir"),
    ]:
        ended = subprocess.run(
            [sys.executable, "-m", "framewire", "serve", *flags],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert (ended.returncode, ended.stderr.count("\n"), word in ended.stderr) == (2, 1, True)
