import asyncio
import signal
import time
import weakref

import numpy as np
import psutil
import pytest

from framewire import DeadlineExceeded, InvalidRequest
from framewire.errors import TransferFailed
from framewire.integrations.dynamo.nixl_link import NixlLink
from tests.integrations.dynamo.peer import digest, noise, running_peer

pytestmark = [pytest.mark.extras, pytest.mark.usefixtures("nixl")]
# Large enough that freeing it unmaps it.
SIZE = 40 << 20


@pytest.fixture(scope="module")
def peer(nixl):
    with running_peer() as peer:
        yield peer


def run(scenario, **options):
    async def main():
        async with NixlLink(**options) as link:
            await asyncio.wait_for(scenario(link), 60)
            assert link.held_bytes == 0

    asyncio.run(main())


def test_bytes_arrive_unchanged_both_ways_and_whichever_side_offers(peer):
    async def scenario(link):
        ours = noise(SIZE)
        await link.write(ours, await peer("offer", "writable", SIZE))
        assert await peer("wait") == digest(ours)

        offer = await link.offer_readable(ours)
        assert await peer("read", offer.metadata) == digest(ours)
        await offer.wait()

        await link.read(await peer("offer", "readable", SIZE), ours)
        assert np.array_equal(ours, noise(SIZE, seed=1))

    run(scenario)


def test_transfers_at_once_keep_to_their_own_buffers():
    async def scenario(link):
        async with NixlLink() as other:
            buffers = [np.zeros(100_000 + size, np.uint8) for size in range(30)]
            offers = [await other.offer_writable(buffer) for buffer in buffers]
            sent = [noise(buffer.size, seed) for seed, buffer in enumerate(buffers)]
            await asyncio.gather(*map(link.write, sent, (offer.metadata for offer in offers)))
            await asyncio.gather(*(offer.wait() for offer in offers))
            assert all(map(np.array_equal, buffers, sent))

    run(scenario)


def test_one_buffer_can_be_on_offer_twice(peer):
    async def scenario(link):
        ours = noise(1000)
        for offer in [await link.offer_readable(ours), await link.offer_readable(ours)]:
            assert await peer("read", offer.metadata) == digest(ours)
            await offer.wait()

    run(scenario)


def test_a_wrong_size_or_direction_is_refused_before_any_byte_moves(peer):
    async def scenario(link):
        metadata = await peer("offer", "writable", 1000)
        for size in (999, 1001):
            with pytest.raises(InvalidRequest, match="has 1,000 bytes"):
                await link.write(noise(size), metadata)
        with pytest.raises(InvalidRequest, match="readable"):
            await link.read(metadata, noise(1000))
        for buffer in (noise(2000)[::2], noise(0), bytes(1000)):
            with pytest.raises(InvalidRequest, match="A buffer"):
                await link.write(buffer, metadata)
        assert await peer("digest") == digest(noise(1000, seed=1))

    run(scenario)


def test_damaged_metadata_is_an_error_and_the_link_goes_on(peer):
    async def scenario(link):
        good = await peer("offer", "writable", 1000)
        (place,) = good["descriptors"]
        for change in (
            {"descriptors": []},
            {"descriptors": [place, place]},
            {"descriptors": [{**place, "ptr": 0}]},
            {"descriptors": [{**place, "device": "tpu"}]},
            {"nixl_metadata": good["nixl_metadata"][:-12]},
            {"nixl_metadata": None},
            {"notification_key": ""},
        ):
            with pytest.raises(InvalidRequest, match=next(iter(change))):
                await link.write(noise(1000), {**good, **change})
        with pytest.raises(TransferFailed):
            await link.write(noise(1000), {**good, "descriptors": [{**place, "ptr": place["ptr"] + 1}]})
        await link.write(noise(1000), good)
        assert await peer("wait") == digest(noise(1000))

    run(scenario)


def test_an_offer_nobody_takes_is_freed_and_a_late_reader_gets_an_error(peer):
    async def scenario(link):
        frames = noise(SIZE)
        alive, offer = weakref.ref(frames), await link.offer_readable(frames)
        del frames
        assert link.held_bytes == SIZE
        with pytest.raises(DeadlineExceeded, match=r"0\.3 s"):
            await offer.wait()
        assert alive() is None
        assert await peer("read", offer.metadata) == "TransferFailed"

        link.timeout_seconds = 30
        offer = await link.offer_readable(noise(1000))
        assert await peer("read", offer.metadata) == digest(noise(1000))
        await offer.wait()

    run(scenario, timeout_seconds=0.3)


def test_one_expired_offer_does_not_spoil_the_others(peer):
    async def scenario(link):
        doomed = await link.offer_readable(noise(SIZE))
        link.timeout_seconds = 30
        wanted = await link.offer_readable(noise(1000))
        with pytest.raises(DeadlineExceeded):
            await doomed.wait()
        assert await peer("read", wanted.metadata) == digest(noise(1000))
        await wanted.wait()

    run(scenario, timeout_seconds=0.2)


def test_a_peer_that_freezes_or_dies_costs_only_the_deadline():
    async def scenario(link):
        with running_peer() as peer:
            metadata = await peer("offer", "writable", SIZE)
            peer.send_signal(signal.SIGSTOP)
            with pytest.raises(DeadlineExceeded):
                await link.write(noise(SIZE), metadata)
            assert link.held_bytes == 0
            peer.kill()
            peer.wait()
            link.timeout_seconds = 30
            with pytest.raises(TransferFailed):
                await link.write(noise(SIZE), metadata)

    run(scenario, timeout_seconds=0.5)


def test_closing_ends_offers_and_refuses_more():
    async def scenario(link):
        offer = await link.offer_writable(noise(10))
        await link.aclose()
        with pytest.raises(TransferFailed, match="closed"):
            await offer.wait()
        with pytest.raises(InvalidRequest, match="closed"):
            await link.offer_readable(noise(10))

    run(scenario)


def test_an_idle_link_does_not_spin_and_listens_only_where_it_is_told(peer):
    asyncio.run(peer("offer", "readable", 10))
    process = psutil.Process(peer.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(0.5)
    assert sum(process.cpu_times()[:2]) - before < 0.15
    assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}
