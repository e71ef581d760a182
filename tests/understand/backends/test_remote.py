"""The remote backend against a server on loopback, with vLLM's rules for what it receives."""

import base64
import io
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image

import framewire as fw
from framewire.errors import ModelError
from framewire.understand.backends import remote
from framewire.understand.backends.base import Message, ReplyOptions, RequestRejected, RequestTooLarge
from framewire.understand.backends.opening import open_backend
from tests.support.server import PATIENCE, eventually
from tests.support.upstream import error_event, event_stream, upstream
from tests.understand.screens import write_video

HELLO = [Message("Hello")]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Twenty seconds in which frame n has the grey level n."""
    frames = [np.full((36, 64, 3), n, np.uint8) for n in range(200)]
    return write_video(tmp_path_factory.mktemp("remote") / "grey.mp4", frames)


def sent(transport, *parts):
    with upstream() as server:
        open_backend(upstream=server.url, transport=transport).chat([Message([*parts, "What?"])]).read()
    body = server.requests[0]["body"]
    return body, body["messages"][0]["content"]


def level(encoded):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)))).mean()


def test_a_reply_streams_with_its_finish_and_the_request_has_the_options(monkeypatch):
    monkeypatch.setenv("FRAMEWIRE_UPSTREAM_KEY", "secret")
    with upstream(event_stream("One", "\u2028two", finish="length")) as server:
        reply = open_backend(upstream=server.url).chat(HELLO, ReplyOptions(max_new_tokens=2, stop="x"))
        assert list(reply) == ["One", "\u2028two"]
    assert (reply.finish.reason, reply.finish.prompt_tokens) == ("length", 7)
    [request] = server.requests
    assert (request["path"], request["headers"]["Authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert [request["body"][key] for key in ("model", "max_tokens", "stop")] == ["served-7B", 2, ["x"]]


def test_images_each_follow_their_true_time(video):
    _, content = sent("images", fw.load_video(video, indices=[0, 7, 150]))
    assert [it["text"].strip() for it in content[:6:2]] == [
        f"Frame at {s} s:" for s in ("0.00", "0.70", "15.00")
    ]
    levels = [level(it["image_url"]["url"].split(",")[1]) for it in content[1:6:2]]
    assert levels == pytest.approx([0, 7, 150], abs=2)


def test_a_frame_list_keeps_frames_past_32_and_their_times(video):
    clip = fw.load_video(video, num_frames=40)
    body, content = sent("frames", clip)
    head, *frames = content[0]["video_url"]["url"].split(",")
    timing = body["media_io_kwargs"]["video"]
    kept = frames[: timing.get("num_frames", 32)]
    assert head == "data:video/jpeg;base64"
    assert list(map(level, kept)) == pytest.approx(clip.indices, abs=2)
    assert np.array(timing["frames_indices"]) / timing["fps"] == pytest.approx(clip.timestamps)
    assert timing["total_num_frames"] / timing["fps"] == timing["duration"] == pytest.approx(20)
    assert timing["do_sample_frames"] is False


def test_a_small_video_plays_the_frames_at_their_times_and_needs_no_flag(video):
    clip = fw.load_video(video, fps=0.25)
    body, content = sent("video", clip)
    with av.open(io.BytesIO(base64.b64decode(content[0]["video_url"]["url"].split(",")[1]))) as container:
        played = [
            (frame.time, frame.to_ndarray(format="rgb24").mean()) for frame in container.decode(video=0)
        ]
    times, levels = zip(*played, strict=True)
    assert times == pytest.approx([0, 4, 8, 12, 16, 20])
    assert levels == pytest.approx([0, 40, 80, 120, 160, 160], abs=4)
    assert "media_io_kwargs" not in body


@pytest.mark.parametrize("transport", ["frames", "video"])
@pytest.mark.parametrize("sampling", [{"indices": [0, 7, 199]}, {"start": 10, "num_frames": 4}, {"first": 1}])
def test_times_that_a_video_cannot_express_go_as_images(video, transport, sampling, caplog):
    body, content = sent(transport, fw.load_video(video, **sampling))
    assert {part["type"] for part in content} == {"text", "image_url"}
    assert "media_io_kwargs" not in body
    assert "time-labelled" in caplog.text


@pytest.mark.parametrize(
    "indices", [[*range(0, 90, 18), *range(90, 200, 21)], range(30, 200, 40)], ids=["drifting", "late"]
)
def test_frames_that_an_mp4_would_move_go_as_images_though_a_frame_list_holds_them(video, indices):
    clip = fw.load_video(video, indices=indices)
    assert {part["type"] for part in sent("video", clip)[1]} == {"text", "image_url"}
    assert {part["type"] for part in sent("frames", clip)[1]} == {"text", "video_url"}


def test_two_frame_lists_cannot_share_a_timing(video):
    _, content = sent("frames", fw.load_video(video, num_frames=2), fw.load_video(video, num_frames=3))
    assert sum(part["type"] == "image_url" for part in content) == 5


def test_passing_faults_are_tried_again():
    faults = (503, {}, "busy"), (429, {"Retry-After": "0"}, ""), error_event(503, "The queue is full.")
    with upstream(*faults, event_stream("Fine.")) as server:
        assert open_backend("m", upstream=server.url).chat(HELLO).read() == "Fine."


def test_a_server_without_schemas_or_streams_still_answers(caplog):
    whole = json.dumps({"choices": [{"message": {"content": "{}"}, "finish_reason": "stop"}]})
    with upstream(lambda body: (400, {}, "no") if "response_format" in body else (200, {}, whole)) as server:
        assert open_backend("m", upstream=server.url).chat(HELLO, schema={"type": "object"}).read() == "{}"
    assert "not held to its schema" in caplog.text


@pytest.mark.parametrize("refusal", [(400, {}, "No such type"), error_event(400, "No such type")])
def test_one_refused_schema_does_not_turn_off_the_next(refusal):
    with upstream(refusal, event_stream("{}")) as server:
        backend = open_backend("m", upstream=server.url)
        for schema in ({"type": "thing"}, {"type": "object"}):
            backend.chat(HELLO, schema=schema).read()
    assert ["response_format" in request["body"] for request in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("status", "kind", "requests"), [(400, RequestRejected, 2), (413, RequestTooLarge, 1)]
)
def test_a_request_that_is_refused_whatever_its_schema_keeps_its_error(status, kind, requests):
    with upstream((status, {}, "Too long")) as server, pytest.raises(kind, match="Too long"):
        open_backend("m", upstream=server.url).chat(HELLO, schema={"type": "object"}).read()
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("given", "base", "query"),
    [
        ("?api-version=2025-04-01", "/v1", "?api-version=2025-04-01"),
        ("/a%2Fb/v1/?key=x%26y&z", "/a%2Fb/v1", "?key=x%26y&z"),
        ("/deployments/d/chat/completions?v=1", "/deployments/d", "?v=1"),
        ("/v1/", "/v1", ""),
    ],
)
def test_the_query_of_a_base_url_is_kept(given, base, query):
    with upstream() as server:
        open_backend(upstream=server.url.replace("//", "//me:secret@") + given).chat(HELLO).read()
    [request] = server.requests
    assert (server.listings, request["path"]) == (
        [f"{base}/models{query}"],
        f"{base}/chat/completions{query}",
    )
    assert request["headers"]["Authorization"] == "Basic " + base64.b64encode(b"me:secret").decode()


def test_a_retry_after_that_is_too_long_to_wait_for_is_told_at_once():
    busy = 429, {"Retry-After": "3600"}, "Slow down"
    with upstream(busy) as server, pytest.raises(ModelError, match=r"Slow down\. Try again in 3600 s"):
        open_backend("m", upstream=server.url).chat(HELLO).read()
    assert len(server.requests) == 1


def test_a_silent_server_is_not_asked_for_its_models_for_long(monkeypatch):
    monkeypatch.setattr(remote, "LISTING_SECONDS", 0.05)
    with upstream() as server, pytest.raises(ModelError, match="did not answer in time"):
        server.awake.clear()
        open_backend(upstream=server.url).chat(HELLO).read()


def test_closing_a_reply_frees_the_thread_that_waits_for_a_silent_server():
    with ThreadPoolExecutor() as threads, upstream() as server:
        server.awake.clear()
        reply = open_backend("m", upstream=server.url).chat(HELLO)
        reading = threads.submit(reply.read)
        eventually(lambda: server.requests)
        reply.close()
        assert reading.result(PATIENCE) == ""
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        ((503, {}, '{"error": {"message": "Warming up"}}'), "503: Warming up", 4),
        ((401, {}, '{"detail": "No key"}'), "FRAMEWIRE_UPSTREAM_KEY", 1),
        ((400, {}, '{"error": {"param": "media_io_kwargs"}}'), "--trust-request-mm-kwargs", 1),
        (error_event(400, "Too long"), "400: Too long", 1),
        ((200, {}, "<html>"), "did not reply as", 1),
        (event_stream("Half", finish=None), "broke off", 1),
        ((200, {"Content-Type": "text/event-stream"}, "data: [DONE]\n\n"), "before it began", 1),
        ((200, {"Content-Type": "text/event-stream"}, 'data: {"error": {"message": "OOM"}}\n\n'), "OOM", 1),
    ],
)
def test_failures_say_what_happened_and_keep_credentials_out(reply, message, requests):
    with upstream(reply) as server, pytest.raises(ModelError, match=message) as raised:
        open_backend("m", upstream=server.url.replace("//", "//me:secret@")).chat(HELLO).read()
    assert len(server.requests) == requests
    assert "secret" not in str(raised.value)


def test_a_server_that_is_down():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match="could not be reached"):
            open_backend("m", upstream=f"http://127.0.0.1:{unused.getsockname()[1]}").chat(HELLO).read()


def test_several_served_models_need_a_choice():
    with upstream(models=("a", "b")) as server, pytest.raises(fw.InvalidRequest, match="serves a, b"):
        open_backend(upstream=server.url).chat(HELLO).read()


@pytest.mark.parametrize(
    ("name", "is_small"),
    [("x/SmolVLM2-500M-Video", True), ("SmolVLM2-2.2B", True), ("Qwen3-VL-30B-A3B", False), ("mine", False)],
)
def test_the_name_tells_a_small_model(name, is_small):
    with upstream() as server:
        assert open_backend(name, upstream=server.url).capacity.is_small is is_small


@pytest.mark.parametrize("options", [{"upstream": "localhost"}, {"transport": "video"}, {"upstrem": "x"}])
def test_bad_options_are_refused(options):
    with pytest.raises(fw.InvalidRequest):
        open_backend(**options)


@pytest.mark.parametrize(("no_proxy", "is_direct"), [("fd00::/8,127.0.0.0/8", True), ("10.0.0.0/8", False)])
def test_no_proxy_may_name_networks_for_a_backend_and_a_client(no_proxy, is_direct):
    own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with upstream((400, {}, "{}")) as server, upstream((400, {}, "{}")) as proxy:
        with mock.patch.dict(os.environ, own | {"http_proxy": proxy.url, "NO_PROXY": no_proxy}, clear=True):
            backend, client = fw.open_backend("served", upstream=server.url), fw.Client(server.url)
        with pytest.raises(fw.FramewireError):
            backend.chat([fw.Message("Hello")]).read()
        with client, pytest.raises(fw.FramewireError):
            client.probe(f"{server.url}/a.mp4")
    assert (len(server.requests), len(proxy.requests)) == ((2, 0) if is_direct else (0, 2))
