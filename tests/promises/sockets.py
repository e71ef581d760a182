"""What the two WebSockets offer, by a session on each."""

import json

from tests.promises.keywords import listed_keywords
from tests.promises.record import NONSENSE
from tests.support.needs import need_module
from tests.support.server import PATIENCE, eventually

FRAGMENTS, FRAMES = "/v1/realtime/video", "/v1/realtime_video/generate"
# Long enough that a session is still under way when its client has had its say.
ENDLESS = {"prompt": "a", "num_frames": 10_000}


def fields(value):
    """The dotted names in a JSON value."""
    if isinstance(value, list):
        return [name for each in value for name in fields(each)]
    if not isinstance(value, dict):
        return []
    return [name for key, inner in value.items() for name in (key, *(f"{key}.{it}" for it in fields(inner)))]


def survey(server):
    yield from _fragments(server)
    yield from _frames(server)


def _fragments(server):
    def talk(*turns):
        return _talk(
            server, FRAGMENTS, json.dumps, lambda data: isinstance(data, str) and json.loads(data), turns
        )

    heard = talk(({"type": "session.start", NONSENSE: 1}, "error"))
    yield f"WS {FRAGMENTS} session.start takes", listed_keywords(heard[-1]["message"])
    heard += talk(
        ({"type": "session.start", **ENDLESS, "pacing": True}, "video.chunk_metadata"),
        ({"type": "session.ping"}, "session.pong"),
        (
            {"type": "session.interaction", "interaction": {"event": {"prompt": "b"}}},
            "session.interaction.queued",
        ),
        ({"type": "session.interaction", "interaction": {NONSENSE: 1}}, "error"),
        ({"type": "session.stop"}, "session.done"),
    )
    refusal = [message for message in heard if message["type"] == "error"][-1]
    yield f"WS {FRAGMENTS} session.interaction takes", listed_keywords(refusal["message"])
    yield from ((f"WS {FRAGMENTS} {message['type']} gives", fields(message)) for message in heard)


def _frames(server):
    msgpack = need_module("msgpack")
    init = {"type": "init", **ENDLESS, "realtime_output_pacing": True}
    heard = _talk(
        server,
        FRAMES,
        msgpack.packb,
        msgpack.unpackb,
        [
            ({"type": "init", NONSENSE: 1}, "error"),
            # A batch this small travels inside its header.
            ({**init, "size": "48x32"}, "chunk_stats"),
            ({"type": "event", "kind": "prompt", "payload": "b"}, "chunk_stats"),
            ({"type": "event", NONSENSE: 1}, "error"),
        ],
    )
    refusals = [message["content"] for message in heard if message["type"] == "error"]
    for name, refusal in zip(("init", "event"), refusals, strict=True):
        yield f"WS {FRAMES} {name} takes", listed_keywords(refusal)
    for format in ("raw", "delta", "rgba-delta", "jpeg", "webp"):
        wanted = "frame_batch_header" if format == "raw" else "frame_batch"
        start = {**init, "size": "256x256" if format == "raw" else "48x32", "realtime_output_format": format}
        heard += _talk(server, FRAMES, msgpack.packb, msgpack.unpackb, [(start, wanted)])
        yield f"WS {FRAMES} init realtime_output_format serves", [format]
    yield from ((f"WS {FRAMES} {message['type']} gives", fields(message)) for message in heard)


def _talk(server, path, pack, unpack, turns):
    """Send each message, and read up to the type of answer that goes with it. Gives all that was read."""
    heard = []
    # A session that has just ended may still hold the model.
    eventually(lambda: not server.stats()["requests"]["using_models"])
    with need_module("websockets.sync.client").connect(
        server.socket_url + path, proxy=None, max_queue=None
    ) as socket:
        for message, wanted in turns:
            socket.send(pack(message))
            while not (answer := unpack(socket.recv(PATIENCE))) or answer["type"] != wanted:
                assert not answer or answer["type"] != "error", f"{path} answers {message} with {answer}"
                heard += [answer] if answer else []
            heard.append(answer)
    return heard
