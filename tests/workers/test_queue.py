"""Clients take turns at the workers, and a download that stalls holds none of them."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import framewire as fw
from framewire._core.cancellation import Cancellation
from framewire._core.fairness import current_client
from framewire.limits import Deadline
from framewire.workers.pool import WorkItem
from framewire.workers.queue import QueuedRequest, RequestQueue
from tests.support.http import FileServer
from tests.workers import jobs
from tests.workers.loaders import Loader
from tests.workers.watching import eventually, is_gone

BOUNDS = {"limits": fw.Limits(deadline_seconds=60), "access": fw.Access.trusted()}


def queue_of(workers, clients):
    queue = RequestQueue(workers)
    add(queue, clients)
    return queue


def add(queue, clients):
    for client in clients:
        queue.add(QueuedRequest(WorkItem(int, (), {}, Deadline(None), client=client)))


def take_all(queue):
    return list(iter(lambda: queue.take(0), None))


def clients_of(requests):
    return "".join(request.work.client for request in requests)


def test_clients_are_served_in_turn_however_many_requests_each_has():
    queue, order = queue_of(1, "aaaabbc"), []
    while taken := take_all(queue):
        order += taken
        queue.finish(*taken)
    assert clients_of(order) == "abcabaa"


def test_a_newcomer_starts_at_once_and_the_client_that_had_every_worker_gives_one_up():
    queue = queue_of(2, "aaaa")
    first, _ = take_all(queue)
    add(queue, "bbc")
    newcomer = take_all(queue)
    assert clients_of(newcomer) == "b"
    queue.finish(first)
    assert not take_all(queue)
    queue.finish(*newcomer)
    assert clients_of(take_all(queue)) == "c"


def test_a_worker_waits_a_moment_for_its_client_before_another_gets_it_as_a_second(monkeypatch):
    monkeypatch.setattr("framewire.workers.queue.RETURN_SECONDS", 0.3)
    queue = queue_of(2, "aaab")
    _, polite = take_all(queue)
    queue.finish(polite)
    assert not take_all(queue)
    assert clients_of([queue.take(60) or queue.take(0)]) == "a"


def test_stalled_requests_free_their_workers_up_to_each_clients_share_of_processes():
    queue, stalled = queue_of(2, ""), []
    for client in "abcde":
        add(queue, client * 9)
        while taken := take_all(queue):
            for request in taken:
                queue.set_stalled(request, True)
            stalled += taken
    assert clients_of(stalled) == "aaaabbcd"
    assert queue.busy == queue.most_processes


def test_the_last_idle_process_is_kept_for_a_client_that_has_none():
    queue = queue_of(2, "aaaa")
    for process in range(3):
        queue.set_ready(process, True)
    for request in take_all(queue):
        queue.set_stalled(request, True)
    assert (take_all(queue), queue.wanted_processes) == ([], 4)
    add(queue, "b")
    (newcomer,) = take_all(queue)
    queue.finish(newcomer)
    queue.set_ready(3, True)
    assert clients_of([newcomer, *take_all(queue)]) == "ba"


def test_a_program_with_no_named_clients_keeps_no_spare():
    queue = queue_of(2, [""] * 4)
    assert (len(take_all(queue)), queue.wanted_processes) == (2, 2)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_dripping_download_leaves_its_worker_to_a_spare_which_ends_when_idle(monkeypatch, ranges):
    cancellation = Cancellation()

    def download(url):
        with cancellation.in_force():
            loader._read(jobs.read, url)

    with FileServer() as web, ThreadPoolExecutor() as threads, Loader(1, **BOUNDS) as loader:
        worker = loader._run(os.getpid)
        # With ranges the source opens, and only a later read has to wait.
        faults = [None] * ranges + ["drip"]
        slow = threads.submit(download, web.serve("/a", bytes(1 << 20), ranges=ranges, faults=faults))
        eventually(lambda: web.seen)
        spare = loader._run(os.getpid)
        assert (spare != worker, slow.done()) == (True, False)
        cancellation.cancel()
        with pytest.raises(fw.Cancelled):
            slow.result()
        monkeypatch.setattr("framewire.workers.local.supervisor.SPARE_SECONDS", 0.1)
        eventually(lambda: is_gone(spare))
        assert loader._run(jobs.echo, 1) == 1


def test_a_queue_that_one_client_has_filled_refuses_only_that_client(tmp_path):
    async def run_for(client, *call):
        current_client.set(client)
        return await loader._arun(*call)

    async def main():
        greedy = [asyncio.create_task(run_for("a", jobs.wait_for, tmp_path / "gate")) for _ in range(4)]
        await asyncio.to_thread(eventually, lambda: loader.stats().busy == 2)
        with pytest.raises(fw.QueueFull):
            await run_for("a", os.getpid)
        assert await run_for("b", jobs.echo, "served") == "served"
        (tmp_path / "gate").touch()
        await asyncio.gather(*greedy)

    with Loader(2, max_queue=2, **BOUNDS) as loader:
        asyncio.run(main())
