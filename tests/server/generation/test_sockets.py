"""Both sockets, through clients that know only the published protocols and none of framewire's code."""

import gzip
import io
import json
import time
from contextlib import contextmanager

import av
import numpy as np
import pytest
from PIL import Image

from tests.server.helpers import KEY, data_url, numbers_in, picture
from tests.support.clips import paint, painted_numbers
from tests.support.needs import need_module
from tests.support.server import PATIENCE, eventually

msgpack, psutil, websockets = need_module("msgpack"), need_module("psutil"), need_module("websockets")
connect = need_module("websockets.sync.client").connect
OMNI, SGLANG = "/v1/realtime/video", "/v1/realtime_video/generate"


@contextmanager
def opened(server, path, first=None):
    headers = {"Authorization": f"Bearer {KEY}"}
    options = {"max_size": None, "max_queue": 1, "proxy": None, "close_timeout": 0.2}
    with connect(server.socket_url + path, additional_headers=headers, **options) as socket:
        if first is not None:
            socket.send(json.dumps(first) if path == OMNI else msgpack.packb(first))
        yield socket


def omni(server, prompt, **fields):
    return opened(server, OMNI, {"type": "session.start", "prompt": prompt, **fields})


def omni_message(socket):
    message = json.loads(socket.recv(PATIENCE))
    if message["type"] == "video.chunk_metadata":
        message["data"] = socket.recv(PATIENCE)
        assert len(message["data"]) == message["byte_length"]
    return message


def omni_until(socket, *types):
    messages = [omni_message(socket)]
    while messages[-1]["type"] not in types:
        messages.append(omni_message(socket))
    return messages


def mp4_of(messages):
    return b"".join(message.get("data", b"") for message in messages)


@contextmanager
def sglang(server, prompt, **fields):
    """Yields the socket and a function that gives the next chunk's frames, headers and stats, or an error."""
    previous = None

    def frames_of(header, payload):
        nonlocal previous
        assert len(payload) == header["total_size"]
        if header["content_type"].startswith("image/"):
            ends = np.cumsum(header["payload_lengths"])
            pieces = [
                payload[end - size : end] for end, size in zip(ends, header["payload_lengths"], strict=True)
            ]
            return [np.asarray(Image.open(io.BytesIO(piece))) for piece in pieces]
        is_delta = header["content_type"].endswith("delta-gzip")
        shape = header["num_frames"], header["height"], header["width"], header["channels"]
        frames = (
            np.frombuffer(gzip.decompress(payload) if is_delta else payload, np.uint8).reshape(shape).copy()
        )
        if header.get("delta_reference") == "previous-frame":
            frames[0] ^= previous
        frames = np.bitwise_xor.accumulate(frames) if is_delta else frames
        previous = frames[-1]
        return list(frames)

    def next_chunk():
        frames, headers = [], []
        while (message := msgpack.unpackb(socket.recv(PATIENCE)))["type"].startswith("frame_batch"):
            is_inline = message["type"] == "frame_batch"
            assert is_inline == (message["total_size"] < 65536)
            frames += frames_of(message, message["payload"] if is_inline else socket.recv(PATIENCE))
            headers.append(message)
        return frames, headers, message

    with opened(server, SGLANG, {"type": "init", "prompt": prompt, "size": "96x64", **fields}) as socket:
        yield socket, next_chunk
    eventually(lambda: not server.stats()["requests"]["using_models"])


def close_of(socket):
    with pytest.raises(websockets.ConnectionClosed) as closed:
        socket.recv(PATIENCE)
    return closed.value.rcvd.code, closed.value.rcvd.reason


def test_fragments_join_into_the_video_and_each_chunk_plays_on_arrival(server):
    fields = {
        "video_params": {"width": 128, "height": 72, "num_frames": 10},
        "sampling_params": {"seed": 20, "strength": 1},
    }
    with omni(
        server, "omni", format="m4s", image_reference={"image_url": data_url(picture(5))}, **fields
    ) as socket:
        start, *chunks, done = omni_until(socket, "session.done", "error")
        assert close_of(socket)[0] == 1000
    assert (start["type"], start["format"], start["config"]["width"]) == ("video.start", "m4s", 128)
    assert [(c["kind"], c["transport_chunk_index"], c["num_frames"]) for c in chunks] == [
        ("media", 0, 4),
        ("media", 1, 4),
        ("media", 2, 2),
    ]
    assert (done["chunks"], done["stopped"], done["request_id"]) == (3, False, start["request_id"])
    assert numbers_in(chunks[0]["data"]) == [20, 21, 22, 23]
    assert numbers_in(mp4_of(chunks)) == list(range(20, 30))
    assert not av.open(io.BytesIO(mp4_of(chunks))).streams.audio
    assert server.journal("omni")[0].items() >= {"images": [5], "extra": {"strength": 1}}.items()


def test_sound_is_streamed_on_request_and_ends_in_a_trailer(server):
    with omni(server, "sound", generate_sound=True) as socket:
        _, *chunks, done = omni_until(socket, "session.done", "error")
    assert (chunks[-1]["kind"], chunks[-1]["num_frames"], done["chunks"]) == ("trailer", 0, len(chunks))
    with av.open(io.BytesIO(mp4_of(chunks))) as container:
        seconds = sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))
    assert seconds == pytest.approx(1, abs=0.07)


def test_pings_interactions_and_bad_control_messages(server, tmp_path):
    def say(message, *types):
        socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
        seen.extend(omni_until(socket, *types))
        return seen[-1]

    def interaction(**fields):
        return {"type": "session.interaction", "interaction": fields}

    with omni(server, f"hold {tmp_path}/latch", seed=0, num_frames=16) as socket:
        seen = omni_until(socket, "video.chunk_metadata")
        say({"type": "session.ping"}, "session.pong")
        for bad in ("{", b"binary", {"type": "other"}, interaction(event={}), "x" * 200_000):
            say(bad, "error")
        assert (
            say(interaction(event={"multi_modal_data": {}, "prompt": "x"}), "error")["code"]
            == "interaction_failed"
        )
        change = interaction(event_id="e1", event={"prompt": "a dog"}, transition_chunks=2)
        assert say(change, "session.interaction.queued")["event_id"] == "e1"
        assert say(change, "error").items() >= {"code": "event_id_conflict", "event_id": "e1"}.items()
        (tmp_path / "latch").touch()
        seen += omni_until(socket, "session.done")
    assert numbers_in(mp4_of(seen)) == [0, 1, 2, 3, *range(504, 516)]
    states = [
        [c[f"{state}_event_ids"] for state in ("started", "active", "completed")] for c in seen if "data" in c
    ]
    assert states == [[[], [], []], [["e1"], ["e1"], []], [[], [], ["e1"]], [[], [], []]]


def test_stop_ends_the_session_and_frees_the_model(server, tmp_path):
    with omni(server, prompt := f"hold {tmp_path}/never") as socket:
        omni_until(socket, "video.chunk_metadata")
        socket.send(json.dumps({"type": "session.stop"}))
        assert omni_until(socket, "session.done")[-1].items() >= {"stopped": True, "chunks": 1}.items()
        eventually(lambda: server.journal(prompt, "ended"))


@pytest.mark.parametrize(
    ("start", "word"),
    [
        ({"type": "session.ping"}, "type"),
        ({"type": "session.start", "prompt": "p", "format": "webm"}, "m4s"),
        ({"type": "session.start", "prompt": "p", "n": 2}, "one output"),
        ({"type": "session.start", "prompt": "fail"}, "strings broke"),
    ],
)
def test_a_bad_start_or_a_failure_ends_the_session_with_no_done(server, start, word):
    with opened(server, OMNI, start) as socket:
        assert word in omni_until(socket, "error", "session.done")[-1]["message"]
        assert close_of(socket)[0] in (1008, 1011)


@pytest.mark.parametrize("format", [None, "raw", "delta", "rgba-delta"])
def test_lossless_formats_give_the_very_pixels(server, format):
    with sglang(server, "exact", max_chunks=3, realtime_output_format=format) as (socket, next_chunk):
        for index in range(3):
            frames, headers, stats = next_chunk()
            assert np.array_equal(np.stack(frames)[..., :3], [paint(42 + 4 * index + at) for at in range(4)])
            assert (stats["type"], stats["chunk_index"], stats["num_batches"]) == (
                "chunk_stats",
                index,
                len(headers),
            )
            assert stats["ws_payload_bytes"] == sum(header["total_size"] for header in headers)
            assert all(
                isinstance(value, int) and value >= 0 for name, value in stats.items() if name.endswith("_ms")
            )
        assert close_of(socket) == (1000, "generation complete")


@pytest.mark.parametrize("format", ["jpeg", "webp"])
def test_previews_are_shrunk_images(server, format):
    fields = {
        "size": None,
        "realtime_output_format": format,
        "realtime_preview_max_width": 208,
        "max_chunks": 1,
    }
    with sglang(server, format, first_frame=picture(8), **fields) as (_, next_chunk):
        frames, (header,), _ = next_chunk()
    assert (header["source_width"], header["width"], frames[0].shape) == (832, 208, (120, 208, 3))
    assert painted_numbers(frames) == [42, 43, 44, 45]
    assert server.journal(format)[0]["images"] == [8]


def test_events_steer_and_errors_leave_the_socket_open(server, tmp_path):
    with sglang(server, "bad init", realtime_output_format="gif") as (socket, next_chunk):
        assert "webp" in next_chunk()[2]["content"]
        socket.send(
            msgpack.packb({"type": "init", "prompt": f"hold {tmp_path}/latch", "size": "96x64", "seed": 0})
        )
        assert "event_id" not in next_chunk()[1][0]
        socket.send(msgpack.packb({"type": "event", "kind": "prompt", "payload": "a dog", "event_id": 7}))
        for bad in (
            b"\xc1",
            "text",
            msgpack.packb({"type": "event", "kind": "camera_actions", "payload": []}),
        ):
            socket.send(bad)
            assert next_chunk()[2]["type"] == "error"
        with opened(server, SGLANG) as second:
            assert "Another" in msgpack.unpackb(second.recv(PATIENCE))["content"]
            assert close_of(second)[0] == 1008
        (tmp_path / "latch").touch()
        for first in (504, 508, 512):
            frames, (header,), stats = next_chunk()
            assert (painted_numbers(frames)[0], header["event_id"], stats["event_id"]) == (first, 7, 7)


def test_pacing_spaces_chunks_by_their_length(server):
    began = time.monotonic()
    with sglang(server, "paced", max_chunks=3, realtime_output_pacing=True) as (_, next_chunk):
        assert [len(next_chunk()[0]) for _ in range(3)] == [4, 4, 4]
        assert time.monotonic() - began >= 1


@pytest.mark.parametrize("path", [OMNI, SGLANG])
def test_a_slow_viewer_holds_the_model_back_and_a_disconnect_frees_it(server, path):
    def chunks_made():
        return len(server.journal(prompt, "chunk"))

    def stands_still():
        before = chunks_made()
        time.sleep(1)
        return chunks_made() == before > 0

    prompt, process = f"noise {path}", psutil.Process(server.process.pid)
    start = {
        "prompt": prompt,
        "size": "640x480",
        "num_frames": 10_000,
        "quality": "lossless",
        "x264_preset": "ultrafast",
    }
    memory = process.memory_info().rss
    with opened(server, path, {"type": "init" if path == SGLANG else "session.start", **start}) as socket:
        eventually(stands_still)
        held_at = chunks_made()
        assert held_at < 30
        assert process.memory_info().rss - memory < 150 << 20
        while chunks_made() < held_at + 2:
            socket.recv(PATIENCE)
    eventually(lambda: server.journal(prompt, "ended"))
    eventually(lambda: not server.stats()["requests"]["using_models"])
    assert server.finished(server.create("after"))["status"] == "completed"


def test_progress_comes_between_chunks_only_if_it_is_asked_for(server, tmp_path):
    seed = 2**63 - 25
    with omni(server, f"hold {tmp_path}/latch", progress=True, seed=seed) as socket:
        start, *_, told = omni_until(socket, "video.progress")
        assert (start["config"]["seed"], told["progress"]) == (seed, 50)
        (tmp_path / "latch").touch()
        omni_until(socket, "session.done")
    with omni(server, "unasked", pacing=True, num_frames=12) as socket:
        assert "video.progress" not in [message["type"] for message in omni_until(socket, "session.done")]


@pytest.mark.parametrize("path", [OMNI, SGLANG])
@pytest.mark.parametrize("quick_reads", [0, 2], ids=["while it is checked", "while it is read"])
def test_leaving_ends_the_download_of_a_reference(server, web, path, quick_reads):
    faults, prompt = [None] * quick_reads + ["drip"], f"left {path} {quick_reads}"
    url = web.serve("/left.png", picture(1) + bytes(50_000), etag=None, faults=faults)
    start = {"type": "init" if path == SGLANG else "session.start", "prompt": prompt, "input_reference": url}
    with opened(server, path, start) as socket:
        eventually(lambda: not faults)
        socket.send("a message before the disconnect")
    eventually(
        lambda: server.stats()["loader"]["busy"] == server.stats()["requests"]["using_models"] == 0, 20
    )
    assert not server.journal(prompt)


def test_a_message_that_comes_while_a_reference_downloads_is_answered(server, web):
    url = web.serve("/awaited.png", picture(1))
    web.answering.clear()
    try:
        with omni(server, "early", input_reference=url, num_frames=10_000, pacing=True) as socket:
            socket.send(json.dumps({"type": "session.ping"}))
            eventually(lambda: any(seen.target == "/awaited.png" for seen in web.seen))
            web.answering.set()
            assert omni_until(socket, "session.pong", "error")[-1]["type"] == "session.pong"
    finally:
        web.answering.set()
