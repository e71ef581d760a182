"""What happens to requests when workers hang, crash, swell or are all busy."""

import asyncio
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from framewire import DeadlineExceeded, InvalidRequest, LimitExceeded, Limits, WorkerCrashed
from framewire._core import cpus
from framewire.errors import QueueFull
from tests.workers import jobs
from tests.workers.loaders import Loader
from tests.workers.watching import allow_a_slow_stop, eventually, is_gone

LIMITS = Limits(deadline_seconds=60)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this reads /proc")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as executor:
        yield executor


@pytest.fixture
def single(threads):
    with Loader(1, max_queue=1, limits=LIMITS) as loader:
        loader._run(os.getpid)
        yield loader


def within(seconds, loader, function, *args):
    loader.limits = Limits(deadline_seconds=seconds)
    try:
        return loader._run(function, *args)
    finally:
        loader.limits = LIMITS


def test_each_fault_has_its_own_error_and_spares_the_request_beside_it(tmp_path, threads):
    with Loader(2, limits=LIMITS, max_worker_bytes=300 << 20) as loader:
        bystander = threads.submit(loader._run, jobs.wait_for, tmp_path / "gate", "unharmed")
        eventually(lambda: loader.stats().busy == 1)
        with pytest.raises(WorkerCrashed, match="Segmentation fault"):
            loader._run(jobs.segfault)
        if sys.platform == "linux":
            with pytest.raises(LimitExceeded, match="max_worker_bytes"):
                loader._run(jobs.hoard, 600, then_sleep=30)
        hung = loader._run(os.getpid)
        started = time.monotonic()
        with pytest.raises(DeadlineExceeded, match="within 1 s"):
            within(1, loader, jobs.hang)
        assert time.monotonic() - started < 15
        assert loader._run(os.getpid) != hung
        assert is_gone(hung)
        (tmp_path / "gate").touch()
        assert bystander.result() == "unharmed"
        stats = loader.stats()
        assert stats.restarts == stats.failed == 2 + (sys.platform == "linux")
        assert (stats.workers, stats.busy, stats.queued, stats.completed) == (2, 0, 0, 3)


@linux_only
def test_memory_left_by_one_request_is_not_charged_to_the_next_nor_are_frames():
    with Loader(1, limits=LIMITS, max_worker_bytes=400 << 20) as loader:
        for _ in range(2):
            loader._run(jobs.hoard, 310, then_sleep=0.1)
        assert loader._run(jobs.numbered, (100, 5 << 20))[99, -1] == 99


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_worker_lost_while_idle_costs_no_request(single, blow):
    pid = single._run(os.getpid)
    os.kill(pid, blow)
    assert single._run(len, list(range(200_000))) == 200_000
    assert is_gone(pid)


def test_a_full_queue_refuses_and_a_queued_request_meets_its_deadline(single, tmp_path, threads):
    running = threads.submit(single._run, jobs.wait_for, tmp_path / "gate", 1)
    eventually(lambda: single.stats().busy == 1)
    with pytest.raises(DeadlineExceeded):
        within(0.1, single, os.getpid)
    waiting = threads.submit(single._run, jobs.echo, 2)
    eventually(lambda: single.stats().queued == 1)
    with pytest.raises(QueueFull, match="max_queue"):
        single._run(os.getpid)
    (tmp_path / "gate").touch()
    assert (running.result(), waiting.result()) == (1, 2)
    assert (single.stats().refused, single.stats().restarts) == (1, 0)


@pytest.mark.parametrize(("job", "restarts"), [(jobs.work_until_stopped, 0), (jobs.hang, 1)])
def test_cancelling_stops_the_work_and_kills_only_a_worker_that_will_not_stop(
    single, tmp_path, monkeypatch, job, restarts
):
    if job is jobs.work_until_stopped:
        allow_a_slow_stop(monkeypatch)

    async def cancel():
        running = asyncio.create_task(single._arun(job, tmp_path / "started"))
        queued = asyncio.create_task(single._arun(job, tmp_path / "never"))
        await asyncio.to_thread(eventually, (tmp_path / "started").exists)
        queued.cancel()
        running.cancel()
        await asyncio.gather(running, queued, return_exceptions=True)
        return await single._arun(jobs.echo, "next")

    assert asyncio.run(cancel()) == "next"
    assert (single.stats().restarts, single.stats().cancelled) == (restarts, 2)
    assert not (tmp_path / "never").exists()


def test_closing_fails_what_is_unfinished_and_ends_the_workers(single, threads):
    pid = single._run(os.getpid)
    unfinished = [threads.submit(single._run, jobs.hang) for _ in range(2)]
    eventually(lambda: (single.stats().busy, single.stats().queued) == (1, 1))
    single.close()
    assert is_gone(pid)
    for future in [*unfinished, threads.submit(single._run, os.getpid)]:
        with pytest.raises(InvalidRequest, match="closed"):
            future.result()


def test_a_loader_that_is_dropped_ends_its_workers():
    pid = Loader(1)._run(os.getpid)
    eventually(lambda: is_gone(pid))


def test_workers_that_cannot_start_fail_requests_until_they_can(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/no/such/python")
        loader = Loader(1, limits=LIMITS)
        with pytest.raises(WorkerCrashed, match="No worker could be started"):
            loader._run(os.getpid)
    with loader:
        assert loader._run(jobs.echo, 1) == 1


def test_a_budget_of_threads_is_split_between_the_requests_at_hand(tmp_path, threads):
    with Loader(2, threads=8, limits=LIMITS) as loader:
        assert loader._read(jobs.threads_given, tmp_path) == 8
        assert loader._read(jobs.threads_given, tmp_path, threads=3) == 3
        first = threads.submit(loader._read, jobs.threads_given, tmp_path / "gate")
        eventually(lambda: loader.stats().busy == 1)
        assert loader._read(jobs.threads_given, tmp_path) == 4
        (tmp_path / "gate").touch()
        first.result()


def test_a_running_request_gives_up_cores_and_gets_them_back(tmp_path, threads):
    whole = cpus.usable_cpus()
    half = -(-whole // 2)
    with Loader(2, limits=LIMITS) as loader:
        shrinking = threads.submit(loader._run, jobs.wait_for_share, half)
        other = threads.submit(loader._run, jobs.wait_for, tmp_path / "gate")
        assert shrinking.result() == half
        growing = threads.submit(loader._run, jobs.wait_for_share, whole)
        eventually(lambda: loader.stats().busy == 2 or growing.done())
        (tmp_path / "gate").touch()
        assert (growing.result(), other.result()) == (whole, None)


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"threads": 1.5},
        {"max_queue": None},
        {"access": "all"},
        {"limits": 5},
        {"cache": "/tmp"},
    ],
)
def test_senseless_settings_are_refused(options):
    with pytest.raises(InvalidRequest, match=next(iter(options))):
        Loader(**options)
