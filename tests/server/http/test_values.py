"""Bodies of very many values, which the event loop would have to wait for."""

import asyncio
import time
import tracemalloc

import pytest

from framewire._core.fairness import current_client
from tests.server.helpers import refused

# isort: split
from framewire.server.chat.completions import ChatBody
from framewire.server.generation.bodies import VideoBody
from framewire.server.http.bodies import parse
from framewire.server.http.errors import ApiError
from framewire.server.http.quotas import ParsingPace
from framewire.server.http.values import ValueCount
from framewire.server.media.routes import FramesBody

TEXT = {"type": "text", "text": "a"}


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (ChatBody, "messages", [1] * 490_000),
        (ChatBody, "messages", [{"role": "user", "content": [TEXT] * 200}] * 200),
        (ChatBody, "stop", [1] * 490_000),
        (FramesBody, "indices", ["x"] * 490_000),
        (FramesBody, "source", dict.fromkeys(map(str, range(200_000)))),
        (VideoBody, "seed", [[]] * 200_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_long_list_is_refused_before_its_items_are_validated(model, name, value):
    with pytest.raises(ApiError):
        parse(model, {name: [[]]})
    tracemalloc.start()
    try:
        with pytest.raises(ApiError, match=f"{name} has too many items") as refusal:
            parse(model, {name: value})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (refusal.value.status, peak < 1 << 20) == (413, True)


def test_a_list_of_faults_is_refused_with_its_first():
    with pytest.raises(ApiError, match=r"indices\.0: .*integer"):
        parse(FramesBody, {"indices": ["x"] * 5000})
    with pytest.raises(ApiError, match="over 1,000 invalid values"):
        parse(FramesBody, {"indices": [1] * 10 + ["x"] * 5000})


def test_long_chats_many_indices_and_large_free_form_values_pass():
    chat = {"messages": [{"role": "user", "content": [TEXT]}] * 3000, "tools": [{"a": [1]}] * 100_000}
    assert len(parse(ChatBody, chat).messages) == 3000
    assert len(parse(FramesBody, {"indices": list(range(50_000))}).indices) == 50_000
    assert parse(VideoBody, {"prompt": "p", "extra_params": {"action": [0.5] * 400_000}}).extra_params


def test_the_server_refuses_a_megabyte_of_numbers_for_messages(server):
    refused(server.http.post("/v1/chat/completions", json={"messages": [1] * 300_000}), 413, "messages")


@pytest.mark.parametrize("kind", [str, str.encode])
def test_commas_and_brackets_are_counted_exactly(kind):
    values = ValueCount()
    values.add(kind(("a" * 70_001 + ",[{" * 30_000) * 3))
    assert values.count == 270_000


def test_a_clients_dense_bodies_wait_for_each_other_and_not_for_anothers():
    pace, order = ParsingPace(), []

    async def send(client, values):
        current_client.set(client)
        await pace.wait(values)
        order.append((client, values))
        ends_at = time.thread_time() + 0.01
        while time.thread_time() < ends_at:
            pass

    async def main():
        await asyncio.gather(send("a", 100_000), send("a", 100_001), send("b", 100_000), send("a", 10))

    began = time.monotonic()
    asyncio.run(main())
    assert time.monotonic() - began >= 0.09
    assert order == [("a", 100_000), ("b", 100_000), ("a", 10), ("a", 100_001)]
